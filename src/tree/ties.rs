//! The tree's upper merges. One score weighs how cleanly two groups are set apart against how many
//! rows they hold, and the pair with the strongest tie joins first.
//!
//! The score is a sum of logs, so each weight below is an exponent. docs/methods.md says what
//! each term is worth.

use super::agglomerate::{Linkage, agglomerate};
use super::bonds::{Bond, Bonds, Group};
use super::pairs::Sway;
use crate::survey::NEIGHBORS;

/// The weight of the link as the members see it at the border. The rest goes to the clusters they share.
const AGREED: f32 = 0.75;
/// Of the smaller and the larger group's rows. More gives clusters of more even size.
const SMALLER: f32 = 1.6;
const LARGER: f32 = 0.7;
/// Of their spread. More keeps a tight group whole, and sets outliers apart.
const SPREAD: f32 = 0.85;
/// Of the fall in density at the border, in four dimensions. Density is ever less certain in
/// more, so this shrinks with their square.
const VALLEY: f32 = 1.05;
/// Of Fisher's separation, within [`TOUCHING`] and within [`DISTANT`].
const SEPARATION: [f32; 2] = [1.25, 5.0];

/// The rows that link any two neighbours at least, so that a few rows are never a cluster just
/// because nothing links them.
const LEAST_LINK: f32 = 0.75;
/// Between groups of one size, that link falls with this power of the squared gap. The power
/// shrinks as their sizes differ, so that no distance lets a few rows outrank a cluster.
const GAP_POWER: f32 = 0.6;
/// Past this a valley is as good as empty, and sizes decide.
const DEEPEST: f32 = 3.0;
/// Seeds' worth of the deepest valley that every border starts with: one with no seeds is empty.
const EMPTY_BORDER: f32 = 0.3;
/// The valley that a gap counts as, if it is as wide as a seed's usual link is long. With more,
/// chance gaps would break a curve.
const SPACE: f32 = 0.5;
/// Below the first, groups lie around each other and their centres say nothing. Past the second,
/// they do not touch.
const TOUCHING: [f32; 2] = [0.5, 3.2];
/// Here no border has links or density left to compare, so the separation tells distant groups
/// from the parts of one.
const DISTANT: [f32; 2] = [4.0, 8.0];
/// Distance begins to count at the first share of the rows, and counts in full from the second.
/// Fewer rows may be outliers.
const DISTANT_SHARES: [f32; 2] = [0.007, 0.03];
/// Members can put a small group in a cluster that it has no link with. So their shared clusters
/// count for at most this many times the links.
const MOST_SHARED: f32 = 20.0;
/// Gaps past this many squared spacings are all alike.
const WIDEST_GAP: f32 = 1e6;
/// Puts every merge across parts after all merges within them.
const ACROSS_PARTS: f32 = 1000.0;

/// What is known about the border that one merge closed.
#[derive(Debug, Clone, Copy)]
pub struct Split {
    pub tie: f32,
    /// The rows on the smaller side.
    pub rows: f32,
    /// Their share of all rows.
    pub share: f32,
    /// The seeds on the side that has fewer.
    pub seeds: f32,
    /// The log of the fall in density from the sparser side to the border.
    pub valley: f32,
    /// The seeds on the border.
    pub border: f32,
    pub separation: f32,
    /// The links across, over those that a cut through one round lump of that size would have.
    pub leak: f32,
}

struct Ties {
    groups: Vec<Group>,
    sway: Sway,
    total_rows: f32,
    squared_spacing: f32,
    dimension: f32,
    keeps_parts: bool,
    splits: Vec<Split>,
}

/// Merges the clumps down to one. With `keeps_parts`, each part is whole before any two join.
pub fn merge(
    Bonds { groups, links, squared_spacing, sway }: Bonds,
    dimension: f32,
    keeps_parts: bool,
) -> (Vec<[u32; 2]>, Vec<Split>) {
    let (total_rows, splits) = (groups.iter().map(|group| group.rows).sum(), Vec::new());
    let mut ties =
        Ties { groups, sway, total_rows, squared_spacing, dimension, keeps_parts, splits };
    (agglomerate(&mut ties, links), ties.splits)
}

impl Ties {
    fn valley(&self, a: &Group, b: &Group, bond: &Bond) -> f32 {
        let inside = (a.sparseness / a.seeds).max(b.sparseness / b.seeds);
        let fall = (bond.sparseness - inside * bond.border) * self.dimension;
        let thinning = (fall + EMPTY_BORDER * DEEPEST) / (bond.border + EMPTY_BORDER);
        // Curves that run side by side are no thinner for the space between them.
        let space = SPACE * (2.0 * (bond.narrowest - inside)).exp();
        thinning.max(space).min(DEEPEST)
    }

    /// The tie is this, less [`Self::apart`].
    fn pull(&self, a: &Group, b: &Group, bond: &Bond) -> f32 {
        let gap = (bond.squared_gap / self.squared_spacing).clamp(1.0, WIDEST_GAP);
        let (smaller, larger) = (a.rows.min(b.rows), a.rows.max(b.rows));
        let floor = LEAST_LINK * gap.powf(-GAP_POWER * (smaller / larger).sqrt());
        let log_share = |rows: f32| (rows / self.total_rows).ln();
        let link = AGREED * log_share(bond.agreed + floor)
            + (1.0 - AGREED) * log_share(bond.shared.min(MOST_SHARED * bond.rows) + floor);
        let size = SMALLER * log_share(smaller) + LARGER * log_share(larger);
        let spacing = f64::from(self.squared_spacing);
        let spread = a.shape.spread_with(&b.shape, spacing) / spacing;
        let certainty = (4.0 / self.dimension.max(2.0)).powi(2);
        link - size
            - SPREAD * (spread + 1e-3).ln() as f32
            - VALLEY * certainty * self.valley(a, b, bond).max(0.0)
    }

    fn apart(&self, a: &Group, b: &Group, separation: f64) -> f32 {
        let (separation, share) = (separation as f32, a.rows.min(b.rows) / self.total_rows);
        let trust = log_within(share, DISTANT_SHARES) / log_within(1.0, DISTANT_SHARES);
        SEPARATION[0] * separation.clamp(TOUCHING[0], TOUCHING[1]).ln()
            + SEPARATION[1] * trust * log_within(separation, DISTANT)
    }
}

/// The log of how far `value` has come from `low` towards `high`.
#[inline]
fn log_within(value: f32, [low, high]: [f32; 2]) -> f32 {
    if value > low { (value.min(high) / low).ln() } else { 0.0 }
}

impl Linkage for Ties {
    type Link = Bond;

    fn score(&self, a: usize, b: usize, bond: &Bond, least: f32) -> Option<f32> {
        let (a, b) = (&self.groups[a], &self.groups[b]);
        let across = self.keeps_parts && a.part != b.part;
        let sway =
            self.sway.between([a.rows, b.rows].map(|rows| rows / self.total_rows), bond.pairs);
        // No number of pairs may join two parts before each is whole.
        let most = if self.keeps_parts { ACROSS_PARTS / 4.0 } else { f32::MAX };
        let (pull, behind) = (self.pull(a, b, bond), if across { ACROSS_PARTS } else { 0.0 });
        let score =
            |separation| pull - self.apart(a, b, separation) + sway.clamp(-most, most) - behind;
        // The separation costs more than all the rest.
        (score(0.0) >= least).then(|| score(a.shape.separation(&b.shape)))
    }

    fn join(&mut self, kept: usize, gone: usize, bond: &Bond) {
        let (a, b) = (&self.groups[kept], &self.groups[gone]);
        let through_lump = (NEIGHBORS as f32 / (a.seeds + b.seeds)).powf(self.dimension.recip());
        let separation = a.shape.separation(&b.shape);
        self.splits.push(Split {
            tie: self.pull(a, b, bond) - self.apart(a, b, separation),
            rows: a.rows.min(b.rows),
            share: a.rows.min(b.rows) / self.total_rows,
            seeds: a.seeds.min(b.seeds),
            valley: self.valley(a, b, bond),
            border: bond.border,
            separation: separation.min(1e6) as f32,
            leak: bond.rows * (a.rows.recip() + b.rows.recip()) / through_lump,
        });
        let [a, b] = self.groups.get_disjoint_mut([kept, gone]).expect("two groups");
        a.join(b, self.squared_spacing);
    }
}
