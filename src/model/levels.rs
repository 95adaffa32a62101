//! The levels that voters answer for, made from what the model stores. A level that `predict`
//! makes later is the same as the fit's.

use super::voters::{Level, Voters};
use crate::error::{Result, refuse};
use crate::linalg::{Sparse, sum_rows};
use crate::matrix::RowSlices;
use ndarray::Array2;

impl Voters {
    /// Answers for these levels of the tree from now on.
    pub fn choose_levels(&mut self, levels: &[usize]) -> Result<()> {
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
            let support = self.ballots.as_ref().map(|ballots| ballots.support_for(&cluster, k));
            let mut level = self.level(cluster, k, support);
            if let Some(rivals) = &self.rivals
                && let Some(votes) = rivals.votes(&level.cluster, &self.rows, k)
            {
                level.support = level
                    .support
                    .map(|support| contested(&support, &level.cluster, &rivals.group, &votes));
            }
            level
        };
        self.levels = levels.iter().map(level).collect();
        Ok(())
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
            (self.sizes(&cluster, k), Array2::zeros((k, self.anchors.ncols())));
        for ((anchor, &cluster), &rows) in self.anchors.each().zip(&cluster).zip(&self.rows) {
            let share = rows as f32 / sizes[cluster as usize] as f32;
            centres.row_mut(cluster as usize).scaled_add(share, &ndarray::aview1(anchor));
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
    let rows = support.outer_iterator().enumerate().map(|(anchor, members)| {
        let votes = group.get(anchor).map_or(&[][..], |&group| votes.at(group as usize));
        let against = votes.iter().filter(|&&vote| vote != Some(cluster[anchor]));
        let kept = 1.0 - each * against.clone().count() as f32;
        let members = members.iter().map(|(cluster, share)| (cluster as u32, kept * share));
        Vec::from_iter(members.chain(against.flatten().map(|&cluster| (cluster, each))))
    });
    sum_rows(rows, support.cols())
}
