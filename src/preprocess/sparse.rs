//! Preparing sparse rows at a cost that follows their entries. Each value comes out with the bits
//! that it would have in a dense row.

use super::settings::Metric;
use super::steps::{RowSteps, scale_to_unit, total_of_entries};
use crate::linalg::Sparse;

/// A preparation's steps before the projection, laid out for sparse rows.
pub struct SparseSteps {
    /// With counts, each input column's place among the genes that are kept.
    places: Vec<Option<u32>>,
    /// The columns whose centre is not zero, so that a zero there becomes an entry.
    off_centre: Vec<u32>,
}

impl SparseSteps {
    pub fn new(steps: &RowSteps, centre: &[f64]) -> Self {
        let mut places = vec![None; steps.counts.as_ref().map_or(0, |counts| counts.columns)];
        let genes = steps.counts.iter().flat_map(|counts| &counts.genes);
        genes.zip(0..).for_each(|(&gene, place)| places[gene] = Some(place));
        let off_centre = (0..).zip(centre).filter(|pair| *pair.1 != 0.0).map(|pair| pair.0);
        Self { places, off_centre: off_centre.collect() }
    }

    /// The rows after `steps` and `rescale`, which gets a column and its value. `None` if one is
    /// unusable or needs imputing: the dense steps see to those.
    pub fn apply(
        &self,
        steps: &RowSteps,
        rows: &Sparse<f64>,
        rescale: impl Fn(usize, f64) -> f32,
    ) -> Option<Sparse<f32>> {
        if steps.medians.contains(&None) {
            return None;
        }
        let (mut ends, mut indices, mut data) = (vec![0], Vec::new(), Vec::new());
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for row in rows.outer_iterator() {
            let entries = row.indices().iter().copied().zip(row.data().iter().copied());
            columns.clear();
            values.clear();
            let total =
                steps.counts.as_ref().map_or(Some(0.0), |_| total_of_entries(entries.clone()))?;
            for (column, value) in entries {
                if let Some(place) =
                    self.places.get(column as usize).copied().unwrap_or(Some(column))
                {
                    columns.push(place);
                    values.push(steps.curve(column as usize, value, total));
                }
            }
            let is_usable = values.iter().all(|value| value.is_finite())
                && (steps.metric == Metric::Euclidean || scale_to_unit(&mut values));
            is_usable.then_some(())?;

            let mut push = |column: u32, value: f64| {
                let value = rescale(column as usize, value);
                if value != 0.0 {
                    indices.push(column);
                    data.push(value);
                }
            };
            let mut zeros = self.off_centre.iter().copied().peekable();
            for (&column, &value) in columns.iter().zip(&values) {
                while let Some(zero) = zeros.next_if(|&zero| zero <= column) {
                    if zero < column {
                        push(zero, 0.0);
                    }
                }
                push(column, value);
            }
            zeros.for_each(|zero| push(zero, 0.0));
            ends.push(indices.len());
        }
        Some(Sparse::new((rows.rows(), steps.width(rows.cols())), ends, indices, data))
    }
}
