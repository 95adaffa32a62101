//! A shortcut for many columns: most rows' vote is proven by a small part of their list.
//!
//! That part holds a few anchors with the list's usual vote, and all that vote otherwise. If a row's
//! nearest there all have the usual vote, so do its nearest in the whole list.

use super::settled::{OPEN, far_from};
use super::verdicts::Verdicts;
use super::voters::Voters;
use crate::matrix::RowSlices;
use crate::search::{Index, Queries};

/// How many anchors stand for the usual vote. With fewer, more rows would need the whole list.
const USUAL_ANCHORS: usize = 32;
/// The usual vote is the commonest among this many of a list's first anchors.
const CANDIDATES: usize = 8;
/// A part that is more than this share of its list would save too little.
const MOST_SHARE: f32 = 0.5;
/// Choosing the parts costs about as much as searching this many rows for each list.
const ROWS_PER_LIST: usize = 32;

pub struct Screen<'a> {
    parts: Index<'a>,
    /// For each list that has a part.
    usual: Vec<Option<Usual>>,
    verdicts: Verdicts,
}

struct Usual {
    /// An anchor that has the vote.
    anchor: u32,
    /// No row whose vote is the usual one is far below this squared distance.
    far_from: f32,
}

impl<'a> Screen<'a> {
    /// `rows` is roughly how many this rank will label.
    pub fn new(
        voters: &Voters,
        index: &Index<'a>,
        verdicts: Verdicts,
        rows: usize,
    ) -> Option<Self> {
        let lists = index.lists().filter(|lists| rows >= ROWS_PER_LIST * lists.len())?;
        let (parts, usual) = (lists.iter())
            .map(|list| part_of(list, voters, &verdicts).unzip())
            .map(|(part, usual)| (part.unwrap_or_default(), usual))
            .unzip();
        Some(Self { parts: index.with_lists(parts), usual, verdicts })
    }

    /// For each row, an anchor that votes as the row's own nearest would, or [`OPEN`]. `dropped` is
    /// each row's squared length outside the projection, or empty.
    pub fn look_up(&self, queries: &Queries, dropped: &[f32]) -> Vec<u32> {
        let (near, mut proven) = (queries.search_in(&self.parts), vec![OPEN; queries.rows.nrows()]);
        for (rows, usual) in queries.groups.each().zip(&self.usual) {
            let Some(usual) = usual else { continue };
            for row in rows.iter().map(|&row| row as usize) {
                let (anchors, squared) = (near.index.at(row), near.squared.at(row));
                let mean = squared.iter().sum::<f32>() / squared.len() as f32;
                if (mean + dropped.get(row).unwrap_or(&0.0)) * 1.001 < usual.far_from
                    && self.verdicts.agree(anchors)
                    && self.verdicts.agree(&[usual.anchor, anchors[0]])
                {
                    proven[row] = usual.anchor;
                }
            }
        }
        proven
    }
}

/// The part of `list` to search, in the list's order, unless it is too long.
fn part_of(list: &[u32], voters: &Voters, verdicts: &Verdicts) -> Option<(Vec<u32>, Usual)> {
    let first = &list[..list.len().min(CANDIDATES)];
    let backers = |&&a: &&u32| first.iter().filter(|&&b| verdicts.agree(&[a, b])).count();
    let leader = *first.iter().max_by_key(backers)?;
    let (mut part, mut usual) = (Vec::new(), Usual { anchor: leader, far_from: f32::MAX });
    let mut room = USUAL_ANCHORS;
    for &anchor in list {
        if !verdicts.agree(&[leader, anchor]) {
            part.push(anchor);
            continue;
        }
        usual.far_from = usual.far_from.min(far_from(voters, anchor));
        part.extend((room > 0).then_some(anchor));
        room = room.saturating_sub(1);
    }
    (part.len() as f32 <= MOST_SHARE * list.len() as f32).then_some((part, usual))
}
