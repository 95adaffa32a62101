//! `k = "auto"`: going down the tree for as long as its splits are real and matter.

use super::ties::Split;
use crate::matrix::arg_max;
use crate::survey::FEWEST_ROWS;
use serde::{Deserialize, Serialize};

/// Below this many dimensions a thin shape leaks as little as a real border, so only a valley
/// or clear space tells them apart.
const FEW_DIMENSIONS: f32 = 3.5;
/// A valley is real from this depth, plus the chance depth on a border of its length.
const LEAST_VALLEY: f32 = 0.25;
const CHANCE_VALLEY: f32 = 1.0;
/// A line has a border at every gap, so chance digs this much deeper there. That holds for sides
/// that are no farther apart than the halves of an even bar.
const CHANCE_ON_LINE: f32 = 0.75;
const BAR_SEPARATION: f32 = 1.75;
/// In more dimensions, a real border leaks less than this. A cut through one lump leaks 0.2 to 1.
const MOST_LEAK: f32 = 0.13;
/// A border that leaks less than this is clear space.
const NO_LEAK: f32 = 0.005;
/// Groups that are this far apart, and leak under this, are separate in any dimension.
const CLEAR_SEPARATION: f32 = 2.6;
const CLEAR_LEAK: f32 = 0.075;
/// A real split with a weaker tie than this is worth its cluster. Higher gives more clusters.
const WORTH_A_CLUSTER: f32 = -2.7;
/// How much more than in the tie a split's separation and valley count for its worth.
const SEPARATION_WEIGHT: f32 = 3.5;
const VALLEY_WEIGHT: f32 = 0.7;
/// What a clear split is worth however strong its tie, which grows with the number of clusters.
const CLEAR_WORTH: f32 = 0.05;
/// A split counts by this power of its share of the rows.
const SHARE_POWER: f32 = 0.3;
/// Fewer rows than this, or than a tenth of a tiny input, are outliers and no cluster.
const LEAST_ROWS: f32 = 10.0;

/// A level of the tree that is worth a look.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Candidate {
    /// The number of clusters.
    pub k: usize,
    /// How much stronger the next split's tie is than this level's last.
    pub score: f64,
}

impl Split {
    pub(super) fn is_clear(&self) -> bool {
        self.leak < NO_LEAK || self.separation > CLEAR_SEPARATION && self.leak < CLEAR_LEAK
    }

    /// Whether the rows thin out at the border by more than chance. A seed or two in a tail have no
    /// density of their own to fall from.
    fn has_valley(&self, dimension: f32) -> bool {
        let is_line =
            f32::from(self.separation < BAR_SEPARATION) * (2.0 - dimension).clamp(0.0, 1.0);
        let chance = (CHANCE_VALLEY + is_line * CHANCE_ON_LINE) / (self.border + 0.3).sqrt();
        self.seeds >= FEWEST_ROWS as f32 && self.valley > LEAST_VALLEY + chance
    }

    /// Whether it is more than a cut through one lump.
    pub(super) fn is_real(&self, dimension: f32) -> bool {
        let is_narrow = dimension >= FEW_DIMENSIONS && self.leak < MOST_LEAK;
        (self.rows >= LEAST_ROWS || self.share > 0.1)
            && (self.has_valley(dimension) || is_narrow || self.is_clear())
    }

    /// Above 0 if the clusters gain by it.
    fn worth(&self, dimension: f32) -> f32 {
        let evidence = SEPARATION_WEIGHT * (self.separation / 2.0).ln().clamp(-0.3, 0.5)
            + VALLEY_WEIGHT * self.valley.clamp(-1.0, 1.0);
        let least = if self.is_clear() { CLEAR_WORTH } else { -1.0 };
        let worth = (WORTH_A_CLUSTER - self.tie + evidence).clamp(least, 1.0);
        self.share.powf(SHARE_POWER) * if self.is_real(dimension) { worth } else { -1.0 }
    }
}

/// The chosen level, then the coarser and the finer one that stand out most, if there are any.
/// `splits` start at the root.
pub fn choose_k(splits: &[Split], dimension: f32) -> Vec<Candidate> {
    let totals = splits.iter().scan(0.0, |total, split| {
        *total += split.worth(dimension);
        Some(*total)
    });
    let chosen = 1 + arg_max(std::iter::once(0.0).chain(totals));
    let candidate = |k: usize| {
        let jump = |last: usize| Some(splits.get(last + 1)?.tie - splits[last].tie);
        Candidate { k, score: k.checked_sub(2).and_then(jump).unwrap_or(0.0).max(0.0).into() }
    };
    let best = |levels: std::ops::Range<usize>| {
        let real = levels.filter(|k| splits[k - 2].is_real(dimension)).map(candidate);
        real.max_by(|a, b| a.score.total_cmp(&b.score)).filter(|best| best.score > 0.0)
    };
    let finer = chosen + 1..(4 * chosen).min(splits.len() + 1);
    [Some(candidate(chosen)), best(2..chosen), best(finer)].into_iter().flatten().collect()
}
