//! Labelling prepared rows by the vote of their nearest anchors.

use super::screen::Screen;
use super::settled::{OPEN, Settled};
use super::verdicts::Verdicts;
use super::voters::{Level, Voters};
use crate::comm::Comm;
use crate::matrix::{RowSlices, arg_max};
use crate::search::{Index, Neighbors, Queries};
use ndarray::{Array2, ArrayRef2};

/// The share of the confidence in which the voting anchors count alike, however near.
const EVEN_SHARE: f32 = 0.5;

/// One level's answers for a batch of rows.
#[derive(Default)]
pub struct Answers {
    pub labels: Vec<i32>,
    /// Empty, like `region`, for a method with no vote.
    pub confidence: Vec<f32>,
    /// 0 in the core, 1 in the fringe.
    pub region: Vec<u8>,
    /// (row in the batch, cluster) for each fringe that a row lies in.
    pub fringes: Vec<(usize, u32)>,
}

/// A far row of a batch.
pub struct FarRow {
    pub at: usize,
    /// From the voting anchors.
    pub squared: f32,
    pub squared_score: f32,
}

pub struct Labelled {
    pub levels: Vec<Answers>,
    pub far: Vec<u8>,
    pub far_rows: Vec<FarRow>,
    /// Empty unless it was asked for.
    pub outlier_score: Vec<f32>,
    pub embedding: Option<Array2<f32>>,
    pub member_labels: Option<Array2<i32>>,
}

pub struct Labeller<'a> {
    voters: &'a Voters,
    index: Index<'a>,
    settled: Option<Settled>,
    screen: Option<Screen<'a>>,
    /// Whether each row gets its outlier score.
    pub scores: bool,
    /// Per level, each anchor's support for its own cluster.
    own_support: Vec<Vec<f32>>,
    /// Per level.
    verdicts: Vec<Verdicts>,
}

impl Level {
    /// The (cluster, share of the votes) pairs of one anchor.
    fn votes(&self, anchor: u32) -> impl Iterator<Item = (u32, f32)> {
        self.support.iter().flat_map(move |support| {
            let range = support.indptr().outer_inds_sz(anchor as usize);
            support.indices()[range.clone()]
                .iter()
                .copied()
                .zip(support.data()[range].iter().copied())
        })
    }

    fn support_for(&self, anchor: u32, cluster: u32) -> f32 {
        self.votes(anchor).find(|vote| vote.0 == cluster).map_or(0.0, |vote| vote.1)
    }
}

impl<'a> Labeller<'a> {
    /// Collective. `rows` is roughly how many all ranks will label. It affects only the speed.
    /// With `scores`, each row gets its outlier score.
    pub fn new(comm: &Comm, voters: &'a Voters, rows: usize, scores: bool) -> Self {
        let own = |level: &Level| {
            level.cluster.iter().zip(0..).map(|(&c, a)| level.support_for(a, c)).collect()
        };
        let own_support: Vec<Vec<f32>> = voters.levels.iter().map(own).collect();
        let verdicts = voters.levels.iter().zip(&own_support).map(|(level, own)| {
            Verdicts::new(level.cluster.iter().zip(own).map(|(&cluster, &own)| {
                // A core that no rival can tie needs no look at the other clusters' votes.
                let is_plain = level.support.is_none() || voters.thresholds.is_sure(own);
                (is_plain && level.outside.is_empty()).then_some((cluster, own.to_bits()))
            }))
        });
        let verdicts = Vec::from_iter(verdicts);
        let index = match voters.filing.clone() {
            Some(filing) => filing.index(&voters.anchors, voters.neighbors),
            None => voters.search.index(comm, &voters.anchors, voters.neighbors),
        };
        let (mut settled, mut screen) = (None, None);
        if !scores && voters.embedding.is_none() && voters.member_labels.is_none() {
            let always = verdicts.iter().cloned().reduce(Verdicts::and).expect("a level");
            settled = Settled::new(comm, voters, &always, rows);
            screen = Screen::new(voters, &index, always, rows / comm.size());
        }
        Self { voters, index, settled, screen, scores, own_support, verdicts }
    }

    /// Each row's proven anchor or [`OPEN`], the open rows, and their nearest anchors.
    fn search(
        &self,
        comm: &Comm,
        rows: &ArrayRef2<f32>,
        dropped: &[f32],
    ) -> (Vec<u32>, Vec<usize>, Neighbors) {
        let search = &self.voters.search;
        let screened = self.screen.as_ref().map(|screen| (screen, search.queries(rows)));
        let proven = match (&screened, &self.settled) {
            (Some((screen, queries)), _) => screen.look_up(queries, dropped),
            (_, Some(grid)) if dropped.is_empty() => grid.look_up(rows),
            _ => vec![OPEN; rows.nrows()],
        };
        let open: Vec<usize> = (0..rows.nrows()).filter(|&row| proven[row] == OPEN).collect();
        let picked = (open.len() < rows.nrows()).then(|| rows.pick(open.iter().copied()));
        let rows = picked.as_deref().unwrap_or(rows);
        let groups = screened
            .map_or_else(|| search.group(rows), |all| all.1.groups.of_only(open.iter().copied()));
        (proven, open, Queries { rows, groups: groups.into() }.search_together(comm, &self.index))
    }

    /// Collective. `dropped` is each row's squared length outside the projection, or empty.
    /// `outside` holds the rows' keys in each label column from another tool.
    pub fn label(
        &self,
        comm: &Comm,
        rows: &ArrayRef2<f32>,
        dropped: &[f32],
        outside: &[Vec<i64>],
    ) -> Labelled {
        let voters = self.voters;
        let (proven, open, near) = self.search(comm, rows, dropped);
        let (mut far, mut far_rows, mut outlier_score) =
            (vec![0; rows.nrows()], Vec::new(), Vec::new());
        for ((&at, anchors), squared) in open.iter().zip(near.index.each()).zip(near.squared.each())
        {
            let dropped = dropped.get(at).unwrap_or(&0.0);
            let Some(reach) = voters.reach.get(anchors[0] as usize) else {
                far[at] = u8::from(squared[0] + dropped > voters.far_beyond);
                continue;
            };
            let squared = squared.iter().sum::<f32>() / squared.len() as f32 + dropped;
            let squared_score = (squared / reach).min(f32::MAX);
            outlier_score.extend(self.scores.then(|| squared_score.sqrt()));
            if squared_score > voters.far_beyond {
                far[at] = 1;
                far_rows.push(FarRow { at, squared, squared_score });
            }
        }
        let mut weights = near.squared;
        weights.each_mut().for_each(inverse_square_weights);

        let level = |level: usize| {
            let mut answers = self.copy_proven(level, &proven);
            let mut tally = Vec::new();
            for ((&row, anchors), weights) in open.iter().zip(near.index.each()).zip(weights.each())
            {
                let ballot = Ballot { row, anchors, weights, outside };
                self.vote(level, &ballot, &mut tally, &mut answers);
            }
            self.doubt(&far_rows, &mut answers);
            answers
        };
        let blend = |table: &Array2<f32>| {
            Array2::from_shape_fn((open.len(), table.ncols()), |(row, column)| {
                let near = near.index.at(row).iter().zip(weights.at(row));
                near.map(|(&anchor, weight)| weight * table[[anchor as usize, column]]).sum()
            })
        };
        let of_nearest = |table: &Array2<u32>| {
            table
                .pick(near.index.each().map(|anchors| anchors[0] as usize))
                .mapv(|label| label as i32)
        };
        Labelled {
            levels: (0..voters.levels.len()).map(level).collect(),
            far,
            far_rows,
            outlier_score,
            embedding: voters.embedding.as_ref().map(blend),
            member_labels: voters.member_labels.as_ref().map(of_nearest),
        }
    }

    /// The anchors know nothing about a far row, so it is in no core, whatever their vote.
    fn doubt(&self, far_rows: &[FarRow], answers: &mut Answers) {
        for far in if answers.region.is_empty() { &[] } else { far_rows } {
            answers.confidence[far.at] *= 0.5 * self.voters.far_beyond / far.squared_score;
            if std::mem::replace(&mut answers.region[far.at], 1) == 0 && self.voters.lists_fringes {
                answers.fringes.push((far.at, answers.labels[far.at] as u32));
            }
        }
        answers.fringes.sort_by_key(|fringe| fringe.0);
    }

    /// The answers of the proven rows. Those of the others are placeholders.
    fn copy_proven(&self, level: usize, proven: &[u32]) -> Answers {
        let (own, level) = (&self.own_support[level], &self.voters.levels[level]);
        let anchors = || proven.iter().map(|&anchor| (anchor as usize).min(own.len() - 1));
        let mut answers = Answers {
            labels: anchors().map(|a| level.cluster[a] as i32).collect(),
            ..Answers::default()
        };
        if level.support.is_some() {
            answers.confidence = anchors().map(|anchor| own[anchor]).collect();
            answers.region = vec![0; proven.len()];
        }
        answers
    }

    fn vote(
        &self,
        level_index: usize,
        ballot: &Ballot,
        tally: &mut Vec<(u32, f32)>,
        answers: &mut Answers,
    ) {
        let (level, row) = (&self.voters.levels[level_index], ballot.row);
        let first = ballot.anchors[0] as usize;
        if self.verdicts[level_index].agree(ballot.anchors) {
            answers.labels[row] = level.cluster[first] as i32;
            if let Some(confidence) = answers.confidence.get_mut(row) {
                *confidence = self.own_support[level_index][first];
            }
            return;
        }
        let near = || ballot.anchors.iter().copied().zip(ballot.weights.iter().copied());
        let mut label = if let Some(tree) = &self.voters.tree {
            tally.clear();
            tally.extend(near());
            level.cluster[tree.winner(tally) as usize]
        } else {
            count(tally, near().map(|(anchor, weight)| (level.cluster[anchor as usize], weight)));
            tally[arg_max(tally.iter().map(|vote| vote.1))].0
        };
        if level.support.is_some() {
            let columns = level.outside.iter().zip(ballot.outside);
            let outside = columns.filter_map(|(votes, keys)| votes.get(&keys[row]));
            // The anchors vote in place of a column that has no label for this row.
            let inside = 1.0 - level.outside_share * outside.clone().count() as f32;
            // A row on an anchor takes its label, but another run may side with the anchors around.
            let even = if self.voters.rivals.is_some() { EVEN_SHARE } else { 0.0 };
            let members = near().flat_map(|(anchor, weight)| {
                let weight = weight + even * ((ballot.anchors.len() as f32).recip() - weight);
                level.votes(anchor).map(move |(cluster, share)| (cluster, inside * weight * share))
            });
            count(tally, members.chain(outside.map(|&cluster| (cluster, level.outside_share))));
            let share_of =
                |label| tally.iter().find(|vote| vote.0 == label).map_or(0.0, |vote| vote.1);
            // The anchors know only the fit rows' outside labels; this row's own may outvote them.
            if let Some(leader) = tally.get(arg_max(tally.iter().map(|vote| vote.1)))
                && self.voters.tree.is_none()
                && !level.outside.is_empty()
                && leader.1 > share_of(label) + 1e-4
            {
                label = leader.0;
            }
            answers.confidence[row] = share_of(label).min(1.0);
            if !self.voters.thresholds.in_core(tally, label) {
                answers.region[row] = 1;
                if self.voters.lists_fringes {
                    answers.fringes.extend(
                        self.voters.thresholds.fringes(tally).into_iter().map(|c| (row, c)),
                    );
                }
            }
        }
        answers.labels[row] = label as i32;
    }
}

/// What one row's vote is made from.
struct Ballot<'a> {
    row: usize,
    anchors: &'a [u32],
    weights: &'a [f32],
    outside: &'a [Vec<i64>],
}

/// Sums `votes` by cluster into `tally`.
fn count(tally: &mut Vec<(u32, f32)>, votes: impl Iterator<Item = (u32, f32)>) {
    tally.clear();
    votes.for_each(|(cluster, share)| match tally.iter_mut().find(|vote| vote.0 == cluster) {
        Some(vote) => vote.1 += share,
        None => tally.push((cluster, share)),
    });
}

/// Turns sorted squared distances into weights that sum to 1. A row on an anchor is that anchor.
fn inverse_square_weights(values: &mut [f32]) {
    let nearest = values[0];
    values
        .iter_mut()
        .for_each(|value| *value = if *value > nearest { nearest / *value } else { 1.0 });
    let scale = values.iter().sum::<f32>().recip();
    values.iter_mut().for_each(|value| *value *= scale);
}
