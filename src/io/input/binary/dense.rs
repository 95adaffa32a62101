//! Tiles from the fields of arrays.

use super::field::Field;
use super::number::{Number, Target};
use super::transpose::reorder;
use crate::error::Result;
use crate::io::input::part::Matrix;
use crate::io::input::tile::{Element, Tile};
use crate::matrix::matrix;
use ndarray::Array2;
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

// Room for a tile in column order, which is kept so that it need not be cleared each time.
thread_local!(static BY_COLUMN: Cell<Vec<f64>> = Cell::default());

/// Features that lie side by side, both in the file and in a tile.
pub struct Run {
    pub first: Field,
    number: Number,
    columns: Range<usize>,
}

impl Run {
    /// Reads a run that is all of its array's row.
    fn read_whole<T: Target + Element>(&self, rows: Range<usize>, values: &mut [T]) -> Result<()> {
        let Self { first, number, .. } = self;
        if *number == T::NATIVE {
            first.array.read_into(rows.start * first.width, bytemuck::cast_slice_mut(values))?;
        } else {
            let mut rest = &mut *values;
            first.visit(rows, |bytes| {
                let out = rest.split_off_mut(..bytes.len() / number.size).expect("counted");
                number.convert([(bytes, out)].into_iter());
            })?;
        }
        if !first.array.packing.is_plain() {
            first.array.packing.unpack(values, T::FILL);
        }
        Ok(())
    }
}

pub struct Dense {
    pub runs: Vec<Run>,
    pub columns: usize,
}

impl Dense {
    pub fn push(&mut self, field: &Field, number: Number) {
        let columns = self.columns..self.columns + 1;
        let continues = |run: &&mut Run| {
            Rc::ptr_eq(&run.first.array, &field.array)
                && run.number == number
                && run.columns.end == columns.start
                && run.first.offset + run.columns.len() * number.size == field.offset
        };
        self.columns += 1;
        match self.runs.last_mut().filter(continues) {
            Some(run) => run.columns.end += 1,
            None => self.runs.push(Run { first: field.clone(), number, columns }),
        }
    }

    /// Whether f32 holds all the values exactly.
    fn is_single(&self) -> bool {
        let exact =
            |run: &Run| run.number.fits_single() && run.first.array.packing.scaling.is_none();
        self.runs.iter().all(exact)
    }

    fn read_as<T: Target + Element>(&self, rows: Range<usize>) -> Result<Array2<T>> {
        let mut values = bytemuck::zeroed_vec::<T>(rows.len() * self.columns);
        let is_whole = |run: &Run| run.first.row_bytes() == run.columns.len() * run.number.size;
        if let [run] = &self.runs[..]
            && is_whole(run)
            && run.columns.len() == self.columns
        {
            run.read_whole(rows, &mut values)?;
        } else if self.runs.iter().all(|run| is_whole(run) && run.columns.len() == 1) {
            // With an array for each column, one transposition beats a scattered write for each.
            let mut spare = BY_COLUMN.take();
            spare.resize(values.len(), 0.0);
            let by_column = &mut bytemuck::cast_slice_mut::<f64, T>(&mut spare)[..values.len()];
            for run in &self.runs {
                run.read_whole(
                    rows.clone(),
                    &mut by_column[run.columns.start * rows.len()..][..rows.len()],
                )?;
            }
            let (from, to) =
                (bytemuck::cast_slice(by_column), bytemuck::cast_slice_mut(&mut values));
            reorder(from, to, &[rows.len(), self.columns], &[1, 0], size_of::<T>());
            BY_COLUMN.set(spare);
        } else {
            for runs in self.runs.chunk_by(|a, b| Rc::ptr_eq(&a.first.array, &b.first.array)) {
                self.read_runs(runs, rows.clone(), &mut values)?;
            }
        }
        Ok(matrix(values, self.columns))
    }

    /// Fills the columns of `runs`, which share an array.
    fn read_runs<T: Target + Element>(
        &self,
        runs: &[Run],
        rows: Range<usize>,
        mut values: &mut [T],
    ) -> Result<()> {
        let (row_bytes, packing) = (runs[0].first.row_bytes(), &runs[0].first.array.packing);
        runs[0].first.visit(rows, |bytes| {
            let len = bytes.len() / row_bytes * self.columns;
            let out = values.split_off_mut(..len).expect("counted");
            for Run { first, number, columns } in runs {
                let stored = first.offset..first.offset + columns.len() * number.size;
                let rows = bytes.chunks_exact(row_bytes).zip(out.chunks_exact_mut(self.columns));
                number.convert(
                    rows.map(|(row, out)| (&row[stored.clone()], &mut out[columns.clone()])),
                );
                for row in out.chunks_exact_mut(self.columns).take_while(|_| !packing.is_plain()) {
                    packing.unpack(&mut row[columns.clone()], T::FILL);
                }
            }
        })
    }
}

impl Matrix for Dense {
    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        match self.is_single() {
            true => self.read_as(rows).map(Tile::Single),
            false => self.read_as(rows).map(Tile::Double),
        }
    }

    fn inflated_bytes(&self) -> usize {
        let arrays = self.runs.chunk_by(|a, b| Rc::ptr_eq(&a.first.array, &b.first.array));
        arrays.map(|runs| runs[0].first.array.inflated_bytes()).fold(0, usize::saturating_add)
    }

    fn jumps_freely(&self) -> bool {
        self.runs.iter().all(|run| run.first.array.is_plain())
    }

    fn row_bytes(&self, columns: usize) -> usize {
        columns * if self.is_single() { 4 } else { 8 }
    }
}
