//! How the members labelled each anchor's rows. Their votes on any clustering follow from it.

use crate::linalg::Sparse;
use crate::matrix::arg_max;
use ndarray::Array2;

#[derive(Clone)]
pub struct Ballots {
    /// anchors × every member's clusters: how many of the anchor's rows are in that cluster.
    pub counts: Sparse<u32>,
    /// Each member's first column, then the number of columns.
    pub starts: Vec<u32>,
}

impl Ballots {
    pub fn members(&self) -> usize {
        self.starts.len() - 1
    }

    /// For each column, the one of `k` clusters that holds most of its rows; the lowest of equals.
    /// `cluster` is each anchor's.
    pub fn alignment(&self, cluster: &[u32], k: usize) -> Vec<u32> {
        let mut overlap = Array2::<u32>::zeros((self.counts.cols(), k));
        for (&rows, (anchor, column)) in &self.counts {
            overlap[[column as usize, cluster[anchor as usize] as usize]] += rows;
        }
        overlap.rows().into_iter().map(|rows| arg_max(rows) as u32).collect()
    }

    /// anchors × `k`: the shares of the votes, where the first columns vote as `alignment` says.
    pub fn support(&self, alignment: &[u32], k: usize) -> Sparse<f32> {
        let (mut starts, mut clusters, mut shares) = (vec![0], Vec::new(), Vec::new());
        let mut votes = Vec::new();
        for counts in self.counts.outer_iterator() {
            votes.clear();
            votes.extend(counts.iter().filter_map(|(at, &rows)| Some((*alignment.get(at)?, rows))));
            votes.sort_unstable_by_key(|vote| vote.0);
            let total = |votes: &[(u32, u32)]| votes.iter().map(|vote| vote.1 as f32).sum::<f32>();
            let all = total(&votes);
            for same in votes.chunk_by(|a, b| a.0 == b.0) {
                clusters.push(same[0].0);
                shares.push(total(same) / all);
            }
            starts.push(clusters.len());
        }
        Sparse::new((self.counts.rows(), k), starts, clusters, shares)
    }

    /// anchors × members: each member's commonest label, or `u32::MAX` where it gave none.
    pub fn commonest(&self) -> Array2<u32> {
        let mut labels = Array2::from_elem((self.counts.rows(), self.members()), u32::MAX);
        for (mut labels, counts) in labels.rows_mut().into_iter().zip(self.counts.outer_iterator())
        {
            let (mut member, mut most) = (0, 0);
            for (column, &rows) in counts.iter() {
                while column as u32 >= self.starts[member + 1] {
                    (member, most) = (member + 1, 0);
                }
                if rows > most {
                    (labels[member], most) = (column as u32 - self.starts[member], rows);
                }
            }
        }
        labels
    }
}
