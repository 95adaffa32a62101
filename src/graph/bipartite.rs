//! The matrix B of the papers, with a fixed number of entries in each row, and its products.

use super::cross::{Side, cross, cross_counts};
use crate::comm::Comm;
use crate::linalg::Sparse;
use crate::matrix::RowSlices;
use ndarray::Array2;

/// This rank's rows of B.
#[derive(Clone)]
pub struct Bipartite {
    /// rows × entries
    pub column: Array2<u32>,
    /// rows × entries, each at most 1
    pub weight: Array2<f32>,
    pub columns: usize,
    /// How many equal rows each row stands for; without it, one.
    pub copies: Option<Vec<f64>>,
}

impl Bipartite {
    pub fn rows(&self) -> usize {
        self.column.nrows()
    }

    /// Collective. How many rows have each column as their first.
    pub fn nearest_rows(&self, comm: &Comm) -> Vec<usize> {
        let mut rows = vec![0; self.columns];
        self.column.each().for_each(|columns| rows[columns[0] as usize] += 1);
        comm.sum(&mut rows);
        rows
    }

    /// Collective. This rank's share of the rows of E = Bᵀ D⁻¹ B, where D holds B's row sums.
    pub(super) fn affinity(&self, comm: &Comm) -> Sparse<f64> {
        let rows = self.copies.as_ref().map_or(self.rows(), |c| c.iter().sum::<f64>() as usize);
        // The finest fixed point whose products cannot overflow when summed over all rows.
        let unit = (1_u64 << ((62 - comm.total(rows).max(1).ilog2()) / 2)) as f32;
        let mut steps = Array2::zeros(self.weight.dim());
        for (steps, weights) in steps.each_mut().zip(self.weight.each()) {
            let scale = unit / weights.iter().sum::<f32>().sqrt();
            steps
                .iter_mut()
                .zip(weights)
                .for_each(|(step, weight)| *step = (weight * scale) as u32);
        }
        let side = Side { column: &self.column, steps: Some(&steps), columns: self.columns };
        let step = f64::from(unit).powi(-2);
        cross(comm, side, side, self.copies.as_deref()).map(|&sum| sum as f64 * step)
    }
}

/// Collective. Gives each (column, row's label) pair that occurs a column of its own.
/// Returns the pairs, in the new columns' order.
pub fn split_by_label(
    comm: &Comm,
    column: &mut Array2<u32>,
    columns: usize,
    labels: &[u32],
    k: usize,
) -> Vec<(u32, u32)> {
    let by_row = crate::matrix::matrix(labels.to_vec(), 1);
    let counts = comm.join_sparse(cross_counts(comm, (column, columns), (&by_row, k), None));
    for (row, &label) in column.each_mut().zip(labels) {
        row.iter_mut().for_each(|c| {
            *c = counts.nnz_index(*c as usize, label as usize).expect("counted").0 as u32
        });
    }
    counts.iter().map(|(_, pair)| pair).collect()
}
