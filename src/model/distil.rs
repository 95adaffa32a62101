//! From the fit rows' clusters to one anchor set, so that labelling takes one search, not one
//! per member. Each anchor is the mean of fit rows that share a seed and a cluster.

use super::labeller::Labeller;
use super::voters::{Level, Voters};
use crate::consensus::{Thresholds, align};
use crate::data::Data;
use crate::graph::cross_counts;
use crate::kmeans::{means, recentre};
use crate::linalg::Sparse;
use crate::matrix::{RowSlices, matrix, side_by_side};
use crate::search::Search;
use ndarray::{Array2, s};

/// A row is far beyond this many times the distance within which nearly all fit rows lie.
const FAR: f32 = 3.0;
/// How many anchors vote on a row.
const VOTING_NEIGHBORS: usize = 5;
/// How many fit rows the vote is checked on.
const CHECKED_ROWS: usize = 4096;

/// One level's clusters of this rank's fit rows.
pub struct FitLevel {
    pub labels: Vec<u32>,
    pub k: usize,
    /// rows × members: the cluster that each member votes for.
    pub votes: Array2<u32>,
}

/// These are all collective.
impl Voters {
    /// Voters that give each row to its nearest centre.
    pub fn around(data: &Data, centres: Array2<f32>) -> Self {
        let search = Search::exact(centres.ncols());
        let squared = search.nearest(&data.fit.rows.local, &centres, 1).squared;
        let level = Level::new((0..centres.nrows() as u32).collect(), None, centres.clone());
        Self::new(centres, search, nearly_all(data, squared.flat()), vec![level])
    }

    fn new(anchors: Array2<f32>, search: Search, usual_squared: f32, levels: Vec<Level>) -> Self {
        Self {
            anchors,
            search,
            neighbors: 1,
            far_beyond: (FAR * FAR * usual_squared).min(f32::MAX),
            thresholds: Thresholds::default(),
            lists_fringes: false,
            levels,
            embedding: None,
            member_labels: None,
        }
    }

    /// The first `seeds` fit rows are the seeds. `embedding` and `members` describe the local rows.
    pub fn distil(
        data: &Data,
        seeds: usize,
        levels: &[FitLevel],
        embedding: Option<&Array2<f32>>,
        members: Option<&Array2<u32>>,
    ) -> Self {
        let (comm, rows) = (data.comm, &data.fit.rows);
        let seeds = data.search.arrange(comm, rows.replicate(comm, 0..seeds));
        let mut nearest = data.queries().nearest(comm, &seeds, 1);
        let mut seed_of: Vec<u32> = (0..seeds.nrows() as u32).collect();
        let mut clusters: Vec<Vec<u32>> = Vec::new();
        for level in levels {
            let pairs = crate::graph::split_by_label(
                comm,
                &mut nearest.index,
                seed_of.len(),
                &level.labels,
                level.k,
            );
            let inherit =
                |old: &[u32]| pairs.iter().map(|pair| old[pair.0 as usize]).collect::<Vec<_>>();
            seed_of = inherit(&seed_of);
            clusters.iter_mut().for_each(|cluster| *cluster = inherit(cluster));
            clusters.push(pairs.iter().map(|pair| pair.1).collect());
        }
        let mut anchors = seeds.pick(seed_of.iter().map(|&seed| seed as usize));
        recentre(comm, &rows.local, None, &mut anchors, &nearest);

        let (anchor_of, count) = (&nearest.index, anchors.nrows());
        let tally = |labels: &Array2<u32>, k: usize| {
            cross_counts(comm, (anchor_of, count), (labels, k), None, std::convert::identity)
        };
        let level = |(fit, cluster): (&FitLevel, Vec<u32>)| {
            Level::new(
                cluster,
                Some(shares(&tally(&fit.votes, fit.k))),
                means(comm, &rows.local, &fit.labels, fit.k),
            )
        };
        let levels = levels.iter().zip(clusters).map(level).collect();
        let usual = nearly_all(data, nearest.squared.flat())
            .max(nearly_all(data, &spacing(data, &anchors)));
        let commonest = |members: &Array2<u32>| {
            let k = comm.largest(members.fold(0, |a, &b| b.max(a)) + 1);
            let of_member = |member| {
                align(&tally(
                    &members.slice(s![.., member..=member]).as_standard_layout().into_owned(),
                    k as usize,
                ))
            };
            let labels: Vec<Vec<u32>> = (0..members.ncols()).map(of_member).collect();
            side_by_side(&labels)
        };
        Self {
            embedding: embedding.map(|embedding| means(comm, embedding, anchor_of.flat(), count)),
            member_labels: members.map(commonest),
            neighbors: VOTING_NEIGHBORS,
            ..Self::new(anchors, data.search.clone(), usual, levels)
        }
    }

    /// The share of fit rows whose vote gives their own `labels`, judged on the last of them.
    pub fn agreement(&self, data: &Data, labels: &[u32]) -> f64 {
        let checked = data.fit.distinct.saturating_sub(CHECKED_ROWS)..data.fit.distinct;
        let rows = data.fit.rows.slice(data.comm, checked.clone());
        let labels =
            data.fit.rows.with(matrix(labels.to_vec(), 1)).slice(data.comm, checked.clone()).local;
        let voted = Labeller::new(data.comm, self, 0).label(&rows.local, &[], &[]);
        let same = voted.levels[0].labels.iter().zip(&labels).filter(|&(&a, &b)| a as u32 == b);
        data.comm.total(same.count()) as f64 / checked.len() as f64
    }
}

fn shares(counts: &Sparse<u64>) -> Sparse<f32> {
    let mut shares = counts.map(|&count| count as f32);
    for mut row in shares.outer_iterator_mut() {
        let total: f32 = row.data().iter().sum();
        row.map_inplace(|count| count / total);
    }
    shares
}

/// For this rank's share of some anchors, the squared distance to the next anchor.
fn spacing(data: &Data, anchors: &Array2<f32>) -> Vec<f32> {
    let some = anchors.pick((0..anchors.nrows()).step_by(anchors.nrows().div_ceil(256)));
    let near =
        Search::exact(some.ncols()).nearest(&some.part(data.comm.share(some.nrows())), anchors, 2);
    near.squared.each().map(|pair| pair[pair.len() - 1]).collect()
}

/// The value that all but a thousandth of the ranks' `values` lie below.
fn nearly_all(data: &Data, values: &[f32]) -> f32 {
    crate::comm::nth_smallest(data.comm, values, data.comm.total(values.len()) * 999 / 1000)
}
