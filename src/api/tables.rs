//! The ways that rows can lie in memory.

use crate::error::{Result, refuse};
use crate::io::input::Tile;
use crate::linalg::Sparse;
use crate::matrix::matrix;
use ndarray::{ArrayView2, Axis};
use std::any::TypeId;
use std::ops::{AddAssign, Range};

type Runs<'a> = &'a mut dyn Iterator<Item = Range<usize>>;

pub trait Table: Send + Sync {
    /// Rows and columns.
    fn shape(&self) -> (usize, usize);

    /// Joins `runs` of rows, which hold `count` in all.
    fn read(&self, runs: Runs, count: usize) -> Tile;

    /// The mean number of entries in a row, if reads give [`Tile::Sparse`].
    fn entries_per_row(&self) -> Option<usize> {
        None
    }
}

fn is_single<U: 'static>() -> bool {
    TypeId::of::<U>() == TypeId::of::<f32>()
}

pub struct Dense<'a, T, F> {
    pub view: ArrayView2<'a, T>,
    pub convert: F,
}

impl<T: Copy, U: Into<f64>, F: Fn(T) -> U> Dense<'_, T, F> {
    fn copy<V>(&self, runs: Runs, count: usize, narrow: impl Fn(f64) -> V) -> Vec<V> {
        let convert = |&value: &T| narrow((self.convert)(value).into());
        let mut values = Vec::with_capacity(count * self.view.ncols());
        for part in runs.map(|run| self.view.slice_axis(Axis(0), run.into())) {
            match part.as_slice() {
                Some(adjacent) => values.extend(adjacent.iter().map(convert)),
                None => part.iter().for_each(|value| values.push(convert(value))),
            }
        }
        values
    }
}

impl<T: Copy + Sync, U: Into<f64> + 'static, F: Fn(T) -> U + Send + Sync> Table
    for Dense<'_, T, F>
{
    fn shape(&self) -> (usize, usize) {
        self.view.dim()
    }

    fn read(&self, runs: Runs, count: usize) -> Tile {
        let width = self.view.ncols();
        match is_single::<U>() {
            true => Tile::Single(matrix(self.copy(runs, count, |value| value as f32), width)),
            false => Tile::Double(matrix(self.copy(runs, count, |value| value), width)),
        }
    }
}

/// Compressed sparse rows. Those with many entries are made dense, one tile at a time.
pub struct Compressed<'a, I, T, F> {
    pub columns: usize,
    pub starts: &'a [I],
    pub indices: &'a [I],
    pub values: &'a [T],
    pub convert: F,
}

/// A negative number lies past every end.
fn place(index: impl TryInto<usize>) -> usize {
    index.try_into().unwrap_or(usize::MAX)
}

impl<I: Copy + TryInto<usize>, T: Copy, U: Into<f64>, F: Fn(T) -> U> Compressed<'_, I, T, F> {
    pub fn checked(self) -> Result<Self> {
        let starts = || self.starts.iter().map(|&start| place(start));
        let stored = self.indices.len().min(self.values.len());
        let Some(end) = starts().next_back().filter(|&end| end <= stored && starts().is_sorted())
        else {
            refuse!("the sparse matrix's row starts fall, or pass its last value; build it again")
        };
        if self.indices[..end].iter().any(|&column| place(column) >= self.columns) {
            refuse!(
                "the sparse matrix has a value outside its {} columns; build it again",
                self.columns
            );
        }
        Ok(self)
    }

    fn entries(&self, row: usize) -> impl Iterator<Item = (usize, f64)> {
        let stored = place(self.starts[row])..place(self.starts[row + 1]);
        let entries = self.indices[stored.clone()].iter().zip(&self.values[stored]);
        entries.map(|(&column, &value)| (place(column), (self.convert)(value).into()))
    }

    fn gather(&self, runs: Runs, count: usize) -> Sparse<f64> {
        let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        for row in runs.flatten() {
            let mut own = Vec::from_iter(self.entries(row));
            own.sort_by_key(|entry| entry.0);
            for same in own.chunk_by(|one, next| one.0 == next.0) {
                columns.push(same[0].0 as u32);
                values.push(same.iter().map(|entry| entry.1).sum());
            }
            starts.push(values.len());
        }
        Sparse::new((count, self.columns), starts, columns, values)
    }

    fn spread<V: Copy + AddAssign>(
        &self,
        runs: Runs,
        count: usize,
        narrow: impl Fn(f64) -> V,
    ) -> Vec<V> {
        let mut dense = vec![narrow(0.0); count * self.columns];
        for (row, out) in runs.flatten().zip(dense.chunks_mut(self.columns)) {
            self.entries(row).for_each(|(column, value)| out[column] += narrow(value));
        }
        dense
    }
}

impl<I, T, U, F> Table for Compressed<'_, I, T, F>
where
    I: Copy + Sync + TryInto<usize>,
    T: Copy + Sync,
    U: Into<f64> + 'static,
    F: Fn(T) -> U + Send + Sync,
{
    fn shape(&self) -> (usize, usize) {
        (self.starts.len() - 1, self.columns)
    }

    fn entries_per_row(&self) -> Option<usize> {
        Tile::entries_per_row(self.values.len(), self.shape())
    }

    fn read(&self, runs: Runs, count: usize) -> Tile {
        let width = self.columns;
        match is_single::<U>() {
            _ if self.entries_per_row().is_some() => Tile::Sparse(self.gather(runs, count)),
            true => Tile::Single(matrix(self.spread(runs, count, |value| value as f32), width)),
            false => Tile::Double(matrix(self.spread(runs, count, |value| value), width)),
        }
    }
}
