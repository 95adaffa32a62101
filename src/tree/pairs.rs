//! Pairs of rows as evidence on whether the groups around them are one cluster.

use serde::{Deserialize, Serialize};

/// Two anchors, or two clumps, that belong in one cluster, or do not.
#[derive(Clone, Copy)]
pub struct Pair {
    pub ends: [u32; 2],
    pub together: bool,
}

/// A smaller group than this share of the rows is moved less by a must-link, whose row may be a stray.
const SMALL_SHARE: f32 = 0.01;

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
    pub const FIRM: Self = Self { must: 100.0, cannot: 100.0, crowding: 0.0 };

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
}
