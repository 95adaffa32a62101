//! From labelled fit rows to one bounded set of anchors, which is all that later stages need.
//! Each anchor is the mean of the rows that share a nearest seed and a label.

use super::assembly::Assembly;
use super::ballots::Ballots;
use crate::data::Data;
use crate::graph::split_by_label;
use crate::kmeans::Grouped;
use crate::matrix::RowSlices;
use crate::numbering::count_clusters;
use crate::search::Neighbors;
use crate::survey::Seeds;
use ndarray::Array2;

/// All but `of_row` is the same on every rank.
pub struct Anchoring {
    pub points: Array2<f32>,
    /// How many drawn rows each anchor stands for.
    pub rows: Vec<u64>,
    pub seed: Vec<u32>,
    pub label: Vec<u32>,
    /// Each seed's own anchor, which holds the seed's row. A stray has none.
    pub of_seed: Vec<Option<u32>>,
    /// `None` in a single run.
    pub ballots: Option<Ballots>,
    /// Each local fit row's anchor, and its distance from that anchor's seed.
    pub of_row: Neighbors,
}

impl Anchoring {
    /// Collective. `labels` are the local fit rows'.
    pub fn new(data: &Data, seeds: &Seeds, labels: &[u32], assembly: Option<&Assembly>) -> Self {
        let comm = data.comm;
        let mut of_row = seeds.home.clone();
        let count = count_clusters(comm, labels);
        let pairs = split_by_label(comm, &mut of_row.index, seeds.count(), labels, count);
        let (seed, label): (Vec<u32>, Vec<u32>) = pairs.into_iter().unzip();
        let grouped = Grouped {
            rows: &data.fit.rows.local,
            weights: None,
            nearest: &of_row,
            count: seed.len(),
        };
        let points = grouped.means(comm, |anchor| seeds.points.at(seed[anchor] as usize));

        let (mut rows, mut own) = (vec![0_u64; seed.len()], vec![0_u64; seeds.count()]);
        let local = of_row.index.iter().zip(&of_row.squared).zip(&data.fit.stands_for);
        for ((&anchor, squared), &count) in local {
            rows[anchor as usize] += u64::from(count);
            // The nearest row has the highest key, and the key is never 0.
            let key = u64::from(!squared.to_bits() >> 1) << 32 | u64::from(anchor);
            let own = &mut own[seed[anchor as usize] as usize];
            *own = key.max(*own);
        }
        comm.sum(&mut rows);
        comm.max(&mut own);
        let of_seed = own.into_iter().map(|key| (key > 0).then_some(key as u32)).collect();
        let ballots =
            assembly.map(|assembly| assembly.ensemble.ballots(comm, &of_row.index, seed.len()));
        Self { points, rows, seed, label, of_seed, ballots, of_row }
    }

    /// How many labels some seed has. A tree that keeps them whole has them as this level.
    pub fn labels_on_seeds(&self) -> usize {
        let labels = self.of_seed.iter().flatten().map(|&anchor| self.label[anchor as usize]);
        rustc_hash::FxHashSet::from_iter(labels).len()
    }
}
