//! Weights from each row to its nearest anchors.

use super::bipartite::Bipartite;
use crate::comm::Comm;
use crate::linalg::vectorized;
use crate::matrix::RowSlices;
use crate::search::{Neighbors, Queries};
use ndarray::{Array2, ArrayRef2, s};
use serde::{Deserialize, Serialize};

/// Keeps a far row, whose Gaussian weights all underflow, tied to its nearest anchors.
const LEAST_WEIGHT: f32 = 1e-9;

/// How a distance becomes a weight.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    /// SRC's: one bandwidth, the mean distance from rows to their anchors.
    Gaussian,
    /// Exponential, with each row's bandwidth set by its first and next-after-last anchors.
    Local,
    /// FCAPBK's kernel-free weights: linear, and zero at the next-after-last anchor.
    Linear,
}

impl Kernel {
    /// Collective. Links each row to its `neighbors` nearest anchors.
    pub fn link(
        self,
        comm: &Comm,
        rows: &Queries,
        anchors: &ArrayRef2<f32>,
        neighbors: usize,
    ) -> Bipartite {
        self.link_by(comm, |count| rows.nearest(comm, anchors, count), anchors.nrows(), neighbors)
    }

    /// Collective. The same, where `nearest` finds so many of the `anchors` for each row.
    pub fn link_by(
        self,
        comm: &Comm,
        nearest: impl FnOnce(usize) -> Neighbors,
        anchors: usize,
        neighbors: usize,
    ) -> Bipartite {
        let extra = usize::from(self != Self::Gaussian && anchors > 1);
        let near = nearest(neighbors + extra);
        let kept = near.index.ncols() - extra;
        let weight = match self {
            Self::Gaussian => {
                let rate = -0.5 / mean_distance(comm, &near.squared).powi(2).max(1e-30);
                exponential(near.squared * rate) + LEAST_WEIGHT
            }
            Self::Local => sum_to_one(exponential(relative(&near.squared, kept) * -4.0)),
            Self::Linear => sum_to_one(1.0 - relative(&near.squared, kept)),
        };
        let column = near.index.slice(s![.., ..kept]).as_standard_layout().into_owned();
        Bipartite { column, weight, columns: anchors, copies: None }
    }
}

/// The first `kept` of each row's sorted values, scaled to 0 at the first and 1 at the last.
fn relative(squared: &ArrayRef2<f32>, kept: usize) -> Array2<f32> {
    let mut scaled = Array2::zeros((squared.nrows(), kept));
    for (scaled, squared) in scaled.each_mut().zip(squared.each()) {
        let scale = 1.0 / (squared[squared.len() - 1] - squared[0]).max(1e-30);
        scaled
            .iter_mut()
            .zip(squared)
            .for_each(|(out, d)| *out = ((d - squared[0]) * scale).min(1.0));
    }
    scaled
}

/// exp(x) for x ≤ 0 to five digits, as (a series for x/64)⁶⁴: libm's call does not vectorise.
fn exponential(mut values: Array2<f32>) -> Array2<f32> {
    vectorized(
        #[inline(always)]
        || {
            for value in values.as_slice_mut().expect("row-major") {
                let x = value.max(-30.0) / 64.0;
                let tail = 1.0 / 6.0 + x * (1.0 / 24.0 + x * (1.0 / 120.0 + x / 720.0));
                let series = 1.0 + x * (1.0 + x * (0.5 + x * tail));
                *value = (0..6).fold(series, |power, _| power * power);
            }
        },
    );
    values
}

fn sum_to_one(mut weights: Array2<f32>) -> Array2<f32> {
    for row in weights.each_mut() {
        let scale = 1.0 / row.iter().sum::<f32>();
        row.iter_mut().for_each(|weight| *weight *= scale);
    }
    weights
}

/// Summed in fixed point, so that it is the same on any number of ranks.
fn mean_distance(comm: &Comm, squared: &ArrayRef2<f32>) -> f32 {
    let largest =
        comm.largest(squared.flat().iter().fold(1e-30_f32, |a, &b| if b > a { b } else { a }));
    let scale = (1 << 28) as f32 / largest.sqrt();
    let steps = squared.flat().iter().map(|squared| (squared.sqrt() * scale) as i32 as u64).sum();
    let mut sums = [steps, squared.len() as u64];
    comm.sum(&mut sums);
    sums[0] as f32 / sums[1] as f32 / scale
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Search;
    use ndarray::array;

    fn weights(kernel: Kernel, anchors: &Array2<f32>) -> Vec<f32> {
        let rows = array![[0.0]];
        kernel
            .link(&Comm::solo(), &Search::Exhaustive.queries(&rows), anchors, 2)
            .weight
            .flat()
            .to_vec()
    }

    #[test]
    fn weights_follow_the_formulas() {
        let anchors = array![[1.0], [2.0], [3.0], [9.0]];
        let local = (-4.0_f32 * 3.0 / 8.0).exp();
        for (kernel, expected) in [
            (Kernel::Gaussian, [(-1.0_f32 / 4.5).exp(), (-4.0_f32 / 4.5).exp()]),
            (Kernel::Local, [1.0 / (1.0 + local), local / (1.0 + local)]),
            (Kernel::Linear, [8.0 / 13.0, 5.0 / 13.0]),
        ] {
            let found = weights(kernel, &anchors);
            assert!(
                found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 2e-5),
                "{kernel:?} {found:?}"
            );
        }
    }

    #[test]
    fn tied_anchors_share_equally() {
        assert_eq!(weights(Kernel::Linear, &array![[1.0], [-1.0], [1.0]]), [0.5, 0.5]);
    }
}
