//! What holds for every sample.

use super::{FitRows, Sample, Sampler};
use crate::comm::{Comm, Stop, on_threads};
use crate::error::Result;
use crate::io::input::{Missing, Tile};
use crate::io::source::Source;
use crate::matrix::{RowSlices, matrix};
use crate::rng::{Seed, seeded_cases};
use proptest::collection::vec;
use proptest::prelude::*;
use std::collections::BTreeSet;
use std::ops::Range;

/// One value for each row. A zero is a row that cannot be used.
#[derive(Debug)]
struct Column {
    values: Vec<u8>,
    tile_rows: usize,
}

impl Source for Column {
    fn rows(&self) -> usize {
        self.values.len()
    }

    fn columns(&self) -> usize {
        1
    }

    fn column_names(&self) -> Option<&[String]> {
        None
    }

    fn missing(&self) -> Missing {
        Missing::Skip
    }

    fn tiles(&self, rows: Range<usize>) -> Box<dyn Iterator<Item = Range<usize>> + '_> {
        let (len, end) = (self.tile_rows, rows.end);
        Box::new(rows.step_by(len).map(move |first| first..end.min(first + len)))
    }

    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        self.pick(&Vec::from_iter(rows))
    }

    fn pick(&self, rows: &[usize]) -> Result<Tile> {
        assert!(rows.is_sorted() && rows[rows.len() - 1] - rows[0] < self.tile_rows);
        Ok(Tile::Single(matrix(rows.iter().map(|&row| self.values[row].into()).collect(), 1)))
    }

    fn place(&self, row: usize, _: usize) -> String {
        row.to_string()
    }
}

fn columns() -> impl Strategy<Value = Column> {
    let values = (1..=255_u8).prop_flat_map(|most| vec(0..=most, 1..400));
    (values, 1..100_usize).prop_map(|(values, tile_rows)| Column { values, tile_rows })
}

fn draw(comm: &Comm, sampler: &Sampler, count: usize) -> Result<Sample<f32>> {
    sampler.draw(comm, count, 1, |tile, _| {
        let Tile::Single(rows) = tile else { unreachable!("a column reads as f32") };
        let usable = Vec::from_iter((0..rows.nrows()).filter(|&at| rows[[at, 0]] > 0.0));
        Ok((rows.pick(usable.iter().copied()), usable))
    })
}

/// The numbers of the drawn rows, after checking that each came with its own value.
fn drawn(column: &Column, seed: u64, count: usize, ranks: usize) -> Vec<usize> {
    let job = |comm: &Comm| {
        let Sample { rows, origin } = draw(comm, &Sampler::new(column, Seed(seed)), count)?;
        assert_eq!(rows.local, origin.local.mapv(|row| f32::from(column.values[row])));
        Ok(origin.replicate(comm, 0..origin.total).into_iter().collect())
    };
    on_threads(ranks, &Stop::default(), job).expect("a column cannot fail")
}

proptest! {
    #![proptest_config(seeded_cases(100))]

    #[test]
    fn a_sample_starts_one_order_of_all_usable_rows_on_any_ranks(
        column in columns(), seed: u64, count in 1..450_usize, ranks in 1..7_usize,
    ) {
        let (all, some) = (drawn(&column, seed, usize::MAX, 1), drawn(&column, seed, count, ranks));
        let usable = Vec::from_iter((0..column.rows()).filter(|&row| column.values[row] > 0));
        let mut sorted = all.clone();
        sorted.sort_unstable();
        prop_assert_eq!(&sorted, &usable);
        prop_assert!(all.starts_with(&some) && some.len() <= count);
        prop_assert!(some.len() + column.rows() - usable.len() >= count.min(column.rows()));
    }

    #[test]
    fn a_sample_of_a_sorted_file_is_even(seed: u64, rows in 2000..50_000_usize) {
        let sample = drawn(&Column { values: vec![1; rows], tile_rows: 999 }, seed, 1000, 1);
        for tenth in 0..10 {
            // 100 are expected, with a deviation of 9.5.
            let found = sample.iter().filter(|&&row| row * 10 / rows == tenth).count();
            prop_assert!((55..=145).contains(&found), "{found} in tenth {tenth}");
        }
    }

    #[test]
    fn fit_rows_start_with_each_value_once_and_stand_for_all_its_copies(
        column in columns(), seed: u64, ranks in 1..7_usize,
    ) {
        let (values, weights, distinct) = on_threads(ranks, &Stop::default(), |comm| {
            let sample = draw(comm, &Sampler::new(&column, Seed(seed)), usize::MAX)?;
            let fit = FitRows::new(comm, sample);
            let values = Vec::from_iter(fit.rows.local.iter().map(|&value| value as u8));
            Ok((comm.gather(&values), comm.gather(&fit.stands_for), fit.distinct))
        }).unwrap();
        let expected = BTreeSet::from_iter(column.values.iter().filter(|&&value| value > 0));
        prop_assert_eq!(distinct, expected.len());
        prop_assert_eq!(&BTreeSet::from_iter(&values[..distinct]), &expected);
        for value in expected {
            let weight: u32 = values.iter().zip(&weights).filter(|row| row.0 == value).map(|row| row.1).sum();
            prop_assert_eq!(weight as usize, column.values.iter().filter(|&own| own == value).count());
        }
    }
}
