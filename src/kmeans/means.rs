//! The means of groups of rows, in fixed point, so that they are the same on any number of ranks.

use crate::comm::{Comm, ExactSum};
use crate::linalg::vectorized;
use crate::matrix::{RowSlices, matrix};
use crate::search::{Neighbors, group_by_key};
use crate::shares::share;
use ndarray::{Array2, ArrayRef2};

/// Offsets are rounded to this many bits of their group's radius, if the sums have room for them.
const BITS: u32 = f32::MANTISSA_DIGITS;

/// This rank's rows, each in one of `count` groups.
pub struct Grouped<'a> {
    pub rows: &'a ArrayRef2<f32>,
    /// Whole numbers; without them each row counts once.
    pub weights: Option<&'a [f64]>,
    /// Each row's group, and its squared distance from that group's origin.
    pub nearest: &'a Neighbors,
    pub count: usize,
}

impl Grouped<'_> {
    /// Collective. Each group's mean, or its `origin` if it is empty. A rank finishes its share of
    /// the groups, and gets sums for those only from the ranks that have their rows.
    pub fn means<'o>(&self, comm: &Comm, origin: impl Fn(usize) -> &'o [f32]) -> Array2<f32> {
        let (width, steps) = (self.rows.ncols(), self.steps(comm));
        let (order, ranges) = group_by_key(self.nearest.index.flat(), self.count);
        let rows_of = |group: usize| &order[ranges[group].clone()];
        // A record holds the sums, the weight, and the group's place in its rank's share.
        let for_rank = |rank: usize| {
            let mut records = Vec::new();
            let groups = share(self.count, rank, comm.size()).zip(0..);
            let others = groups.take_while(|_| rank != comm.rank());
            for (group, place) in others.filter(|&(group, _)| !rows_of(group).is_empty()) {
                let start = records.len();
                records.resize(start + width + 2, ExactSum::ZERO);
                vectorized(
                    #[inline(always)]
                    || self.add(&mut records[start..], rows_of(group), origin(group), steps[group]),
                );
                records[start + width + 1].add(f64::from(place));
            }
            records
        };
        let arrived = comm.exchange(&Vec::from_iter((0..comm.size()).map(for_rank)));
        let (arrived, own) = (matrix(arrived, width + 2), comm.share(self.count));
        let places = Vec::from_iter(arrived.each().map(|record| record[width + 1].steps() as u32));
        let (records, of_groups) = group_by_key(&places, own.len());

        let (mut sums, mut means) = (vec![ExactSum::ZERO; width + 1], vec![0.0; own.len() * width]);
        vectorized(
            #[inline(always)]
            || {
                for ((group, range), mean) in own.zip(of_groups).zip(means.chunks_exact_mut(width))
                {
                    sums.fill(ExactSum::ZERO);
                    self.add(&mut sums, rows_of(group), origin(group), steps[group]);
                    for record in records[range].iter().map(|&at| arrived.at(at as usize)) {
                        sums.iter_mut().zip(record).for_each(|(sum, &other)| sum.join(other));
                    }
                    let scale = f64::from(steps[group]) / sums[width].steps().max(1.0);
                    for ((value, origin), sum) in mean.iter_mut().zip(origin(group)).zip(&sums) {
                        *value = origin + (sum.steps() * scale) as f32;
                    }
                }
            },
        );
        comm.join_rows(matrix(means, width))
    }

    /// Collective. The size of a step in each group.
    fn steps(&self, comm: &Comm) -> Vec<f32> {
        let mut largest = vec![0.0_f32; self.count];
        for (&group, &squared) in self.nearest.index.flat().iter().zip(self.nearest.squared.flat())
        {
            largest[group as usize] = largest[group as usize].max(squared);
        }
        comm.max(&mut largest);
        let weight = self.weights.map_or(self.rows.nrows(), |all| all.iter().sum::<f64>() as usize);
        let bits = BITS.min(f64::MANTISSA_DIGITS - 2 - comm.total(weight).max(1).ilog2());
        largest.iter().map(|squared| (squared.sqrt() / (1 << bits) as f32).max(1e-30)).collect()
    }

    /// Adds the offsets of `rows` from `origin` to `sums`, and their weight to the place after.
    #[inline(always)]
    fn add(&self, sums: &mut [ExactSum], rows: &[u32], origin: &[f32], step: f32) {
        let (values, width, scale) = (self.rows.flat(), origin.len(), step.recip());
        let (sums, total) = sums.split_at_mut(width);
        let ((whole, rest), origin) = (sums.as_chunks_mut::<16>(), origin.as_chunks::<16>());
        for row in rows.iter().map(|&row| row as usize) {
            let weight = self.weights.map_or(1.0, |weights| weights[row]);
            let values = values[row * width..][..width].as_chunks::<16>();
            for ((sums, values), origin) in whole.iter_mut().zip(values.0).zip(origin.0) {
                let offsets: [f32; 16] =
                    std::array::from_fn(|at| (values[at] - origin[at]) * scale);
                sums.iter_mut()
                    .zip(offsets)
                    .for_each(|(sum, offset)| sum.add_times(offset, weight));
            }
            for ((sum, value), origin) in rest.iter_mut().zip(values.1).zip(origin.1) {
                sum.add_times((value - origin) * scale, weight);
            }
            total[0].add(weight);
        }
    }
}

/// Collective. The mean row of each of `count` groups, given the rows' squared `lengths`.
pub fn means(
    comm: &Comm,
    rows: &ArrayRef2<f32>,
    lengths: Vec<f32>,
    group: Vec<u32>,
    count: usize,
) -> Array2<f32> {
    let nearest = &Neighbors { index: matrix(group, 1), squared: matrix(lengths, 1) };
    let origin = vec![0.0; rows.ncols()];
    Grouped { rows, weights: None, nearest, count }.means(comm, |_| &origin)
}
