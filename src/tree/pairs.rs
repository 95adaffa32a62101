//! Pairs of rows as evidence on whether the groups around them are one cluster.

use super::choose_k::Candidate;
use super::stored::Tree;
use serde::{Deserialize, Serialize};

/// Two anchors that belong in one cluster, or do not.
#[derive(Clone, Copy)]
pub struct Pair {
    pub ends: [u32; 2],
    pub together: bool,
}

/// A smaller group than this share of the rows is moved less by a must-link, whose row may be a stray.
const SMALL_SHARE: f32 = 0.01;
/// Up to this many pairs were chosen one by one, and each is worth a worse border.
const FEW_PAIRS: usize = 12;

/// How pairs change the tie between two groups, which is a log.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Sway {
    must: f32,
    cannot: f32,
    /// Large groups gather must-links by chance. This is taken off, times both their shares.
    crowding: f32,
}

impl Sway {
    /// Pairs outweigh any border.
    pub const FIRM: Self = Self { must: 40.0, cannot: 40.0, crowding: 0.0 };

    /// Pairs are evidence, since a row may lie among those of another class.
    pub fn gentle(pairs: &[Pair]) -> Self {
        let must_links = pairs.iter().filter(|pair| pair.together).count();
        Self { must: 2.0, cannot: 1.0, crowding: 2.0 * must_links as f32 }
    }

    /// For groups with these shares of the rows, and so many must-links and cannot-links between.
    pub fn between(&self, [a, b]: [f32; 2], [must, cannot]: [f32; 2]) -> f32 {
        let trust = (a.min(b) / SMALL_SHARE).min(1.0);
        trust * self.must * must - self.cannot * cannot - self.crowding * a * b
    }

    /// Whether the firm tree is the better one, by the pairs that each breaks.
    pub fn prefers_firm(pairs: usize, gentle: i64, firm: i64) -> bool {
        firm < gentle && (firm == 0 || pairs <= FEW_PAIRS)
    }
}

/// How many pairs each level of `tree` breaks, at k − 1.
pub fn broken_by_level(tree: &Tree, pairs: &[Pair]) -> Vec<i64> {
    let mut changes = vec![0; tree.leaves()];
    for pair in pairs {
        let [a, b] = pair.ends.map(|anchor| tree.leaf[anchor as usize] as usize);
        changes[0] += i64::from(!pair.together);
        if let Some(&k) = tree.parted_at[a.min(b)..a.max(b)].iter().min() {
            changes[k as usize - 1] += if pair.together { 1 } else { -1 };
        }
    }
    (1..changes.len()).for_each(|at| changes[at] += changes[at - 1]);
    changes
}

/// `k = "auto"` moves from the level that the rows suggest, if another keeps more pairs.
pub fn heed(tree: &Tree, pairs: &[Pair], candidates: &mut Vec<Candidate>) {
    let (broken, chosen) = (broken_by_level(tree, pairs), candidates[0].k);
    // A level twice or half as fine must keep this many more pairs. Counts vary by their root.
    let price = 0.5 * (broken[chosen.min(broken.len()) - 1] as f32).sqrt().max(1.0);
    let worth = |k: usize| -broken[k - 1] as f32 - price * (k as f32 / chosen as f32).log2().abs();
    let k = 1 + crate::matrix::arg_max((1..=broken.len()).map(worth));
    if k != chosen {
        candidates.retain(|other| other.k != k);
        candidates.insert(0, Candidate { k, score: 0.0 });
    }
}
