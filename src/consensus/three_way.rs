//! The three-way vote: members are aligned to a reference, and each row's votes put it in a
//! cluster's core or in some clusters' fringes.

use crate::linalg::Sparse;
use crate::matrix::arg_max;
use serde::{Deserialize, Serialize};

/// Shares are sums of floats, so "at least" and "equal" allow for this much.
const ROUNDING: f32 = 1e-5;

/// The vote of a member that gave a row no label.
pub const NO_VOTE: u32 = u32::MAX;

/// Shares of the votes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Thresholds {
    pub core: f32,
    pub fringe: f32,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { core: 0.5, fringe: 0.25 }
    }
}

impl Thresholds {
    /// Whether this share makes a core whatever the other votes are.
    pub fn is_sure(self, share: f32) -> bool {
        share > self.core.max(0.5) + ROUNDING
    }

    /// `tally` holds (cluster, share). A tie with another cluster is no core.
    pub fn in_core(self, tally: &[(u32, f32)], label: u32) -> bool {
        let own = tally.iter().find(|vote| vote.0 == label).map_or(0.0, |vote| vote.1);
        own >= self.core - ROUNDING
            && tally.iter().all(|vote| vote.0 == label || vote.1 < own - ROUNDING)
    }

    /// For a row in no core: the clusters that reach the fringe share, or else all with a vote.
    pub fn fringes(self, tally: &[(u32, f32)]) -> Vec<u32> {
        let reached = tally.iter().any(|vote| vote.1 >= self.fringe - ROUNDING);
        let least = if reached { self.fringe - ROUNDING } else { 0.0 };
        let mut clusters: Vec<u32> =
            tally.iter().filter(|vote| vote.1 > least).map(|vote| vote.0).collect();
        clusters.sort_unstable();
        clusters
    }
}

/// For each row of `overlap`, the reference cluster that it shares most rows with; the lowest of equals.
pub fn align(overlap: &Sparse<u64>) -> Vec<u32> {
    let best = |row: sprs::CsVecViewI<u64, u32>| {
        row.indices().get(arg_max(row.data())).copied().unwrap_or(0)
    };
    overlap.outer_iterator().map(best).collect()
}

/// The cluster with most of one row's votes; of equals, the reference's own, else the lowest.
pub fn plurality(votes: &[u32], reference: u32) -> u32 {
    let standing = |&cluster: &u32| {
        (
            votes.iter().filter(|&&vote| vote == cluster).count(),
            cluster == reference,
            u32::MAX - cluster,
        )
    };
    votes.iter().copied().filter(|&vote| vote != NO_VOTE).max_by_key(standing).unwrap_or(NO_VOTE)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A row's core, or its fringes, from whole votes per cluster.
    fn place(thresholds: Thresholds, counts: &[u32]) -> Result<u32, Vec<u32>> {
        let members = counts.iter().sum::<u32>() as f32;
        let tally: Vec<_> =
            (0..).zip(counts).map(|(cluster, &n)| (cluster, n as f32 / members)).collect();
        let label = arg_max(counts) as u32;
        if thresholds.in_core(&tally, label) { Ok(label) } else { Err(thresholds.fringes(&tally)) }
    }

    #[test]
    fn each_rule_of_the_paper() {
        let paper = Thresholds::default();
        assert_eq!(place(paper, &[1, 4, 2]), Ok(1));
        assert_eq!(place(paper, &[1, 3, 4]), Ok(2), "exactly half is a core");
        assert_eq!(place(paper, &[4, 0, 4]), Err(vec![0, 2]), "two halves are two fringes");
        assert_eq!(
            place(paper, &[3, 2, 1, 2]),
            Err(vec![0, 1, 3]),
            "exactly a quarter is a fringe"
        );
        assert_eq!(
            place(paper, &[1, 1, 0, 1, 1, 1]),
            Err(vec![0, 1, 3, 4, 5]),
            "else any vote counts"
        );
    }

    #[test]
    fn thresholds_move_the_regions() {
        assert_eq!(place(Thresholds { core: 0.8, fringe: 0.1 }, &[5, 1, 1]), Err(vec![0, 1, 2]));
        assert_eq!(place(Thresholds { core: 0.4, fringe: 0.25 }, &[3, 2, 2]), Ok(0));
    }

    #[test]
    fn ties_in_overlap_and_votes() {
        let overlap = Sparse::new((2, 3), vec![0, 2, 4], vec![1, 2, 0, 2], vec![5, 5, 1, 9]);
        assert_eq!(align(&overlap), [1, 2]);
        assert_eq!(plurality(&[3, 1, 3, 1], 3), 3);
        assert_eq!(plurality(&[3, 1, 3, 1, 0], 0), 1);
        assert_eq!(plurality(&[2, 1, 1], 2), 1);
    }
}
