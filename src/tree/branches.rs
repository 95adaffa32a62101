//! A first tree with all that is known about it, for stages that impose groups on the second.

use super::grow::{Grown, TreeSettings, grow_on};
use super::stored::Tree;
use super::ties::Split;
use super::web::Web;
use crate::comm::Comm;
use crate::consensus::Anchoring;
use crate::survey::Seeds;
use std::ops::Range;

/// One side of a split.
pub struct Branch {
    pub leaves: Range<usize>,
    /// The first level that has it.
    pub k: usize,
    /// Whether its split is more than a cut through one lump, and whether it runs through clear space.
    pub is_real: bool,
    pub is_clear: bool,
    /// As in [`Split`]; infinite inside a clump.
    pub leak: f32,
}

pub struct Sketch<'a> {
    pub web: Web<'a>,
    pub tree: Tree,
    /// The level of `k = "auto"`.
    pub level: usize,
    /// From the root down.
    pub branches: Vec<Branch>,
    /// Each seed's leaf; `None` for a stray.
    pub leaf: Vec<Option<usize>>,
}

impl<'a> Sketch<'a> {
    pub fn new(seeds: &'a Seeds, anchoring: &Anchoring, settings: &TreeSettings) -> Self {
        let web = Web::new(&Comm::solo(), seeds, anchoring, settings.dimension);
        let (Grown { tree, candidates, .. }, splits) =
            grow_on(&Comm::solo(), &web, anchoring, settings).expect("a lone rank is the root");
        let (parted, mut branches) = (&tree.parted_at, Vec::new());
        for (gap, &k) in parted.iter().enumerate() {
            let start = parted[..gap].iter().rposition(|&other| other < k).map_or(0, |at| at + 1);
            let end = gap + 1 + parted[gap..].iter().take_while(|&&other| other >= k).count();
            let split = splits.get(k as usize - 2);
            branches.extend([start..gap + 1, gap + 1..end].map(|leaves| Branch {
                leaves,
                k: k as usize,
                is_real: split.is_some_and(|split| split.is_real(settings.dimension)),
                is_clear: split.is_some_and(Split::is_clear),
                leak: split.map_or(f32::INFINITY, |split| split.leak),
            }));
        }
        branches.sort_by_key(|branch| branch.k);
        let leaf_of = |own: &Option<u32>| own.map(|anchor| tree.leaf[anchor as usize] as usize);
        let leaf = anchoring.of_seed.iter().map(leaf_of).collect();
        Self { web, tree, level: candidates[0].k, branches, leaf }
    }
}

/// A value for each leaf, ready to be summed over any branch.
pub struct LeafSums(Vec<f64>);

impl LeafSums {
    pub fn new(tree: &Tree, values: impl Iterator<Item = (usize, f64)>) -> Self {
        let mut sums = vec![0.0; tree.leaves() + 1];
        values.for_each(|(leaf, value)| sums[leaf + 1] += value);
        (1..sums.len()).for_each(|at| sums[at] += sums[at - 1]);
        Self(sums)
    }

    pub fn over(&self, leaves: &Range<usize>) -> f64 {
        self.0[leaves.end] - self.0[leaves.start]
    }
}
