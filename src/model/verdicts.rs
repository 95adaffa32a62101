//! Which anchors vote alike on every level, so that a row among them needs no count of the votes.

use rustc_hash::FxHashMap;

/// An anchor's vote that needs a count even where its neighbours share it.
const DOUBTFUL: u32 = u32::MAX;

/// A number for each anchor, which is equal for those whose votes are.
#[derive(Clone)]
pub struct Verdicts(Vec<u32>);

impl Verdicts {
    /// `None` marks an anchor whose vote always needs a count.
    pub fn new<T: Eq + std::hash::Hash>(votes: impl Iterator<Item = Option<T>>) -> Self {
        let mut numbers = FxHashMap::default();
        let mut number = |vote| {
            let next = numbers.len() as u32;
            *numbers.entry(vote).or_insert(next)
        };
        Self(votes.map(|vote| vote.map_or(DOUBTFUL, &mut number)).collect())
    }

    /// Those of two levels together.
    pub fn and(self, other: Self) -> Self {
        let pairs = self.0.into_iter().zip(other.0);
        Self::new(pairs.map(|(a, b)| (a.max(b) != DOUBTFUL).then_some((a, b))))
    }

    /// Whether any mix of these anchors gives the first one's answer.
    #[inline]
    pub fn agree(&self, anchors: &[u32]) -> bool {
        let first = self.0[anchors[0] as usize];
        first != DOUBTFUL && anchors.iter().all(|&anchor| self.0[anchor as usize] == first)
    }
}
