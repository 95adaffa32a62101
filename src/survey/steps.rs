//! Columns of rounded values. Their steps are gaps between neighbours that no cluster caused.

use crate::comm::Comm;
use crate::matrix::{RowSlices, median};
use crate::rng::Seed;
use crate::sampling::Sample;
use ndarray::Array2;
use rand::RngExt;

/// The rows that the steps are measured on.
const ROWS: usize = 4096;
/// A column with fewer values than this holds categories.
const LEAST_VALUES: usize = 4;
/// A step wider than this many deviations of every other column sets real groups apart.
const WIDEST: f32 = 2.0;
/// With fewer distinct rows than this for each cluster, the rows themselves are the groups.
const ROWS_PER_CLUSTER: usize = 16;

/// Collective. Spreads each rounded value evenly over its step, as it was before the rounding.
pub fn spread_steps(comm: &Comm, sample: &mut Sample<f32>, k: usize, seed: Seed) {
    let some = sample.rows.fetch(comm, 0..if comm.is_root() { ROWS } else { 0 });
    let steps = comm.on_root(|| steps(&some, ROWS_PER_CLUSTER * k));
    if steps.iter().all(|&step| step == 0.0) {
        return;
    }
    for (row, &number) in sample.rows.local.each_mut().zip(&sample.origin.local) {
        let mut rng = seed.index(number).rng();
        for (value, step) in row.iter_mut().zip(&steps) {
            *value += step * (rng.random::<f32>() - 0.5);
        }
    }
}

/// Each column's step, or 0. All are 0 if there are under `least_distinct` distinct rows.
fn steps(rows: &Array2<f32>, least_distinct: usize) -> Vec<f32> {
    let bits = rows.each().map(bytemuck::cast_slice::<f32, u32>);
    if rustc_hash::FxHashSet::from_iter(bits).len() < least_distinct.min(ROWS / 2) {
        return Vec::new();
    }
    let measure = |column: ndarray::ArrayView1<f32>| {
        let mut values = column.to_vec();
        values.sort_unstable_by(f32::total_cmp);
        // Two thirds of a Gaussian lie within one deviation of its middle.
        let deviation = (values[values.len() * 5 / 6] - values[values.len() / 6]) / 2.0;
        values.dedup();
        let repeats = (LEAST_VALUES..rows.nrows() / 4).contains(&values.len());
        (repeats.then(|| even_step(&values)).flatten().unwrap_or(0.0), deviation)
    };
    let (steps, deviations): (Vec<f32>, Vec<f32>) = rows.columns().into_iter().map(measure).unzip();
    let is_fine = |column: usize| {
        let mut others = deviations.iter().enumerate().filter(|other| other.0 != column);
        steps.len() == 1 || others.any(|(_, deviation)| steps[column] <= WIDEST * deviation)
    };
    (0..steps.len()).map(|column| if is_fine(column) { steps[column] } else { 0.0 }).collect()
}

/// The gap between most of the rising `values`, if they share one.
fn even_step(values: &[f32]) -> Option<f32> {
    let mut gaps = Vec::from_iter(values.windows(2).map(|pair| pair[1] - pair[0]));
    let step = median(&mut gaps)?;
    let even = gaps.iter().filter(|&gap| (gap / step - 1.0).abs() < 0.02).count();
    (2 * even > gaps.len()).then_some(step)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::normal_rows;

    #[test]
    fn only_a_fine_even_step_is_a_rounding() {
        let mut rows = normal_rows(3000, 4, 1);
        rows.column_mut(0).mapv_inplace(|value| (2.0 * value).round() / 2.0);
        rows.column_mut(1).mapv_inplace(|value| f32::from(value > 0.0));
        assert_eq!(steps(&rows, 50), [0.5, 0.0, 0.0, 0.0]);
        rows.column_mut(0).mapv_inplace(|value| 20.0 * value);
        assert_eq!(steps(&rows, 50), [0.0; 4]);
    }
}
