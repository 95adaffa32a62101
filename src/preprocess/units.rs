//! Whether a table's columns plainly have different units.
//!
//! A column may also be wide because the clusters lie apart along it, and rescaling would then
//! bury them. So its spread *within* its groups is compared with the others' whole spread.

use crate::comm::Comm;
use crate::matrix::median;
use ndarray::{Array2, ArrayView1};

/// Columns that share a unit seldom differ by more than 10. Lower, and real shapes get distorted;
/// higher, and one column decides alone more often.
const PLAINLY: f64 = 15.0;
/// The same for a column whose name says that it measures nothing about the row.
const PLAINLY_FOR_BOOKKEEPING: f64 = 2.0;
const BOOKKEEPING: [&str; 10] =
    ["time", "timestamp", "date", "year", "run", "batch", "event", "frame", "step", "trial"];
/// Principal components may differ by up to this much, and must keep their sizes.
const COMPONENTS_DIFFER: f64 = 300.0;
/// A gap this many times the usual one parts two groups. By chance, one in 2¹⁶ is so wide.
const GAP: f64 = 16.0;
/// Wider rows come from one instrument, and their sample has too few rows to tell.
const MOST_COLUMNS: usize = 1024;
/// Fewer rows do not show a spread.
const FEWEST_ROWS: usize = 16;

/// All are in standard deviations, for normal values.
#[derive(serde::Serialize, serde::Deserialize)]
struct Spread {
    column: usize,
    within: f64,
    whole: f64,
    /// With its long tails too, but for the two outermost values.
    with_tails: f64,
}

/// The distance from the quantile `tail` to its mirror image.
fn reach(sorted: &[f64], tail: f64) -> f64 {
    let skipped = (sorted.len() as f64 * tail) as usize;
    sorted[sorted.len() - 1 - skipped] - sorted[skipped]
}

/// `None` for a constant column.
fn spread(column: usize, values: ArrayView1<f64>) -> Option<Spread> {
    let mut values = values.to_vec();
    values.sort_unstable_by(f64::total_cmp);
    let whole = reach(&values, 0.05) / 3.3;
    let with_tails = ndarray::aview1(&values[1..values.len() - 1]).std(0.0).max(whole);
    values.dedup();
    let usual = median(&mut values.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>())?;
    if whole == 0.0 {
        // A rare mark shows its size, but it is the rows that have it that stand out.
        return Some(Spread { column, within: 0.0, whole, with_tails: reach(&values, 0.0) });
    }
    let groups = values.chunk_by(|a, b| b - a <= GAP * usual);
    let mut widths: Vec<f64> = groups
        .flat_map(|group| std::iter::repeat_n(reach(group, 0.25) / 1.35, group.len()))
        .collect();
    Some(Spread { column, within: median(&mut widths)?.min(whole), whole, with_tails })
}

/// Whether the columns are uncorrelated, and come in order of falling spread.
fn are_components(sample: &Array2<f64>) -> bool {
    let Some(mean) = sample.mean_axis(ndarray::Axis(0)).filter(|_| sample.ncols() >= 5) else {
        return false;
    };
    let centred = sample - &mean;
    let product =
        |a, b| centred.column(a).iter().zip(centred.column(b)).map(|(a, b)| a * b).sum::<f64>();
    let squares: Vec<f64> = (0..sample.ncols()).map(|column| product(column, column)).collect();
    let follows = |next: usize| {
        squares[next] < 1.5 * squares[next - 1]
            && product(next - 1, next).powi(2) < 0.04 * squares[next - 1] * squares[next]
    };
    (1..squares.len()).all(follows) && 4.0 * squares[squares.len() - 1] < squares[1]
}

/// Collective. A column that dwarfs the narrower ones of `sample`, and by what factor.
pub fn dominant_column(
    comm: &Comm,
    sample: &Array2<f64>,
    names: Option<&[String]>,
) -> Option<(usize, f64)> {
    if sample.ncols() > MOST_COLUMNS || sample.nrows() < FEWEST_ROWS {
        return None;
    }
    let spreads = comm.each_once(sample.ncols(), |column| spread(column, sample.column(column)));
    let mut spreads = Vec::from_iter(spreads.into_iter().flatten());
    spreads.sort_by(|a, b| a.with_tails.total_cmp(&b.with_tails));
    let narrow = spreads.get(spreads.len().checked_sub(1)? / 4)?.with_tails;
    let is_bookkeeping = |column: usize| {
        let name = names.map_or(String::new(), |names| names[column].to_lowercase());
        name.split(|letter: char| !letter.is_alphabetic()).any(|word| BOOKKEEPING.contains(&word))
    };
    let factor = |spread: &Spread| match is_bookkeeping(spread.column) {
        true => Some(spread.whole / narrow).filter(|&factor| factor >= PLAINLY_FOR_BOOKKEEPING),
        false => Some(spread.within / narrow).filter(|&factor| factor >= PLAINLY),
    };
    let dominant = spreads.iter().rev().find_map(|spread| Some((spread.column, factor(spread)?)));
    dominant.filter(|&(_, factor)| factor > COMPONENTS_DIFFER || !are_components(sample))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::normal_rows;

    fn table(columns: usize, change: impl Fn(usize, usize, f64) -> f64) -> Array2<f64> {
        let noise = normal_rows(1024, columns, 1);
        Array2::from_shape_fn(noise.dim(), |(row, column)| {
            change(row, column, noise[[row, column]].into())
        })
    }

    #[test]
    fn a_column_in_other_units_is_found() {
        let wide = table(6, |_, column, value| if column == 4 { value * 40.0 } else { value });
        assert_eq!(dominant_column(&Comm::solo(), &wide, None).map(|found| found.0), Some(4));
    }

    #[test]
    fn a_column_that_is_wide_for_its_clusters_is_left_alone() {
        for (groups, spacing) in [(2, 1000.0), (5, 100.0), (40, 12.0)] {
            let shift = |row: usize, column| {
                if column == 0 { (row % groups) as f64 * spacing } else { 0.0 }
            };
            assert_eq!(
                dominant_column(
                    &Comm::solo(),
                    &table(6, |row, column, value| value + shift(row, column)),
                    None
                ),
                None
            );
        }
    }

    #[test]
    fn principal_components_keep_their_sizes() {
        let components = table(20, |_, column, value| value / (1.0 + column as f64).powf(1.5));
        assert_eq!(dominant_column(&Comm::solo(), &components, None), None);
    }
}
