//! The levels that voters answer for, made from what the model stores. A level that `predict`
//! makes later is the same as the fit's.

use super::voters::{Level, Voters};
use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::linalg::{Sparse, sum_rows};
use crate::matrix::RowSlices;
use ndarray::Array2;

impl Voters {
    /// Collective. Answers for these levels of the tree from now on.
    pub fn choose_levels(&mut self, comm: &Comm, levels: &[usize]) -> Result<()> {
        let Some(tree) = &self.tree else {
            refuse!(
                "this result holds no tree, so it has only the k that it was fitted with; fit \
                 again with srec, src or fcapbk"
            );
        };
        if let Some(k) = levels.iter().find(|&&k| k > tree.leaves()) {
            refuse!("k is {k}, but the fit rows give at most {} clusters; lower k", tree.leaves());
        }
        let level = |&k: &usize| {
            let mut cluster = tree.clusters(k);
            self.number_by_size(&mut cluster, k);
            let support = self.support(comm, &cluster, k);
            self.level(cluster, k, support)
        };
        self.levels = levels.iter().map(level).collect();
        Ok(())
    }

    /// Collective. An ensemble's votes on each anchor, where it is in `cluster`, one of `k`.
    pub fn support(&self, comm: &Comm, cluster: &[u32], k: usize) -> Option<Sparse<f32>> {
        let mut own = self.ballots.as_ref()?.support_for(comm, cluster, k);
        if let Some(rivals) = &self.rivals
            && let Some(votes) = rivals.votes(cluster, &self.rows, k)
        {
            let first = comm.share(cluster.len()).start;
            own = contested(
                &own,
                &cluster[first..],
                rivals.group.get(first..).unwrap_or_default(),
                &votes,
            );
        }
        Some(comm.join_sparse(own))
    }

    fn sizes(&self, cluster: &[u32], k: usize) -> Vec<u64> {
        let mut sizes = vec![0; k];
        cluster.iter().zip(&self.rows).for_each(|(&cluster, rows)| sizes[cluster as usize] += rows);
        sizes
    }

    fn number_by_size(&self, cluster: &mut [u32], k: usize) {
        crate::numbering::number_by(&self.sizes(cluster, k), cluster);
    }

    /// The level with each anchor in `cluster`. Without an ensemble's `support`, each anchor votes
    /// for its own.
    pub fn level(&self, cluster: Vec<u32>, k: usize, support: Option<Sparse<f32>>) -> Level {
        let support =
            support.unwrap_or_else(|| sum_rows(cluster.iter().map(|&own| [(own, 1.0)]), k));
        let (sizes, mut centres) =
            (self.sizes(&cluster, k), Array2::<f32>::zeros((k, self.anchors.ncols())));
        for ((anchor, &cluster), &rows) in self.anchors.each().zip(&cluster).zip(&self.rows) {
            let share = rows as f32 / sizes[cluster as usize] as f32;
            let centre = centres.row_mut(cluster as usize).into_slice().expect("row-major");
            centre.iter_mut().zip(anchor).for_each(|(sum, value)| *sum += share * value);
        }
        Level::new(cluster, Some(support), centres)
    }
}

/// The members' `support`, shared with the rivals' `votes` on each anchor's `group`. A rival that
/// leaves an anchor in its `cluster` votes as the members do.
fn contested(
    support: &Sparse<f32>,
    cluster: &[u32],
    group: &[u32],
    votes: &Array2<Option<u32>>,
) -> Sparse<f32> {
    let each = (votes.ncols() as f32).recip();
    let cast = votes.each().map(|votes| votes.iter().flatten().map(|&cluster| (cluster, 1.0_f32)));
    let cast = sum_rows(cast, support.cols());
    let rows =
        support.outer_iterator().zip(cluster).enumerate().map(|(anchor, (members, &own))| {
            let rivals = group.get(anchor).and_then(|&group| cast.outer_view(group as usize));
            let kept = rivals.map_or(1.0, |rivals| {
                rivals.get(own as usize).unwrap_or(&0.0) / votes.ncols() as f32
            });
            let against = rivals.into_iter().flat_map(move |rivals| scaled(rivals, each));
            scaled(members, kept).chain(against.filter(move |vote| vote.0 != own))
        });
    sum_rows(rows, support.cols())
}

fn scaled(votes: sprs::CsVecViewI<f32, u32>, factor: f32) -> impl Iterator<Item = (u32, f32)> {
    let (clusters, shares) = votes.into_raw_storage();
    clusters.iter().zip(shares).map(move |(&cluster, share)| (cluster, factor * share))
}
