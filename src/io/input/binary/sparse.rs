//! Compressed sparse matrices. Those with many entries are made dense, one tile at a time.

use super::array::{Array, Storage};
use super::field::{Field, Kind};
use super::geometry::Geometry;
use super::number::{Class, Number, Target};
use super::packing::Packing;
use super::raw::RawFile;
use crate::error::{Result, refuse};
use crate::io::input::limits::MAX_TURNED_ROWS;
use crate::io::input::part::Matrix;
use crate::io::input::scratch::{Draft, Scratch};
use crate::io::input::tile::{Element, Tile};
use crate::linalg;
use crate::matrix::matrix;
use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use ndarray::Array2;
use std::ops::{AddAssign, Range};
use std::rc::Rc;

const ENTRIES_PER_READ: usize = 1 << 18;
/// Entries that are sorted by row in memory at once, and that wait to be written before that.
const ENTRIES_PER_BAND: usize = 1 << 21;

struct Vector(Field, Number);

impl Vector {
    fn len(&self) -> usize {
        self.0.array.items() / self.0.width
    }

    fn read<T: Target>(&self, range: Range<usize>) -> Result<Vec<T>> {
        self.0.numbers(self.1, range)
    }
}

/// A matrix that is stored by lines, which are its rows or its columns.
pub struct Sparse {
    name: String,
    /// The number of lines, and the length of each.
    shape: [usize; 2],
    starts: Vector,
    indices: Vector,
    values: Vector,
    is_single: bool,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Triplet {
    row: u32,
    column: u32,
    value: f64,
}

impl Sparse {
    /// `parts` are the lines' starts, the entries' indices and their values.
    pub fn new(name: String, shape: [usize; 2], parts: [Field; 3]) -> Result<Self> {
        let [Some(starts), Some(indices), Some(values)] = parts.map(|field| match field.kind {
            Kind::Number(number) => Some(Vector(field, number)),
            _ => None,
        }) else {
            refuse!("{name} is damaged: its parts do not all hold numbers")
        };
        // MATLAB may store more indices than there are entries.
        if starts.len().checked_sub(1) != Some(shape[0]) || indices.len() < values.len() {
            refuse!("{name} is damaged: its shape, indptr, indices and data do not fit");
        }
        Ok(Self { name, shape, starts, indices, is_single: values.1.fits_single(), values })
    }

    /// Hands `take` the line, index and value of each entry in `lines`.
    fn visit<T: Target>(
        &self,
        lines: Range<usize>,
        mut take: impl FnMut(usize, usize, T) -> Result<()>,
    ) -> Result<()> {
        let starts = self.starts.read::<i64>(lines.start..lines.end + 1)?;
        let (first, end) = (starts[0], starts[lines.len()]);
        if !starts.is_sorted() || first < 0 || end as usize > self.values.len() {
            refuse!("{} is damaged: indptr is out of order near {}", self.name, lines.start);
        }
        let mut line = 0;
        for first in (first as usize..end as usize).step_by(ENTRIES_PER_READ) {
            let entries = first..(end as usize).min(first + ENTRIES_PER_READ);
            let indices = self.indices.read::<i64>(entries.clone())?;
            let values = self.values.read::<T>(entries.clone())?;
            for ((at, index), value) in entries.zip(indices).zip(values) {
                while starts[line + 1] as usize <= at {
                    line += 1;
                }
                if index as usize >= self.shape[1] {
                    refuse!("{} is damaged: entry {at} has the index {index}", self.name);
                }
                take(line, index as usize, value)?;
            }
        }
        Ok(())
    }

    /// A copy by rows of a matrix that is stored by columns.
    pub fn turned(&self, scratch: &Scratch) -> Result<Self> {
        let (name, [columns, rows]) = (&self.name, self.shape);
        if rows > MAX_TURNED_ROWS {
            refuse!(
                "{name} is stored by columns, and has more than the limit of {MAX_TURNED_ROWS} \
                 rows for that; save it after .tocsr()"
            );
        }
        let bytes = scratch.make(name, |draft| self.write_by_rows(draft))?;
        let (offset, item) = (8 * (rows as u64 + 1), size_of::<Triplet>());
        let array = |offset, len, item| -> Result<_> {
            let geometry = Geometry::new(vec![len], false, item);
            let raw = Storage::Raw(RawFile::within(name, &bytes, offset, &geometry, None)?);
            Ok(Rc::new(Array::new(name.clone(), geometry, raw, Packing::default())))
        };
        let field = |array, offset, class, size| Field {
            array,
            width: 1,
            offset,
            kind: Kind::Number(Number { class, size, swapped: false }),
        };
        let triplets = array(offset, (bytes.len() - offset) as usize / item, item)?;
        let parts = [
            field(array(0, rows + 1, 8)?, 0, Class::Unsigned, 8),
            field(triplets.clone(), 4, Class::Unsigned, 4),
            field(triplets, 8, Class::Float, 8),
        ];
        Ok(Self { is_single: self.is_single, ..Self::new(name.clone(), [rows, columns], parts)? })
    }

    /// Writes each row's start and then the triplets. They are dealt into bands of rows, and each
    /// band is sorted.
    fn write_by_rows(&self, draft: &Draft) -> Result<u64> {
        let [columns, rows] = self.shape;
        let place = |entry: u64| 8 * (rows as u64 + 1) + entry * size_of::<Triplet>() as u64;
        draft.check_size(place(self.values.len() as u64))?;
        let mut starts = vec![0_u64; rows + 1];
        self.visit::<f32>(0..columns, |_, row, _| {
            starts[row + 1] += 1;
            Ok(())
        })?;
        (0..rows).for_each(|row| starts[row + 1] += starts[row]);
        draft.write_at(cast_slice(&starts), 0)?;

        let band_of = |row: usize| starts[row] as usize / ENTRIES_PER_BAND;
        let bands = band_of(rows) + 1;
        let edge =
            |band| starts[..rows].partition_point(|&at| (at as usize) < band * ENTRIES_PER_BAND);
        let edges: Vec<u64> = (0..=bands).map(|band| starts[edge(band)]).collect();
        let (mut ends, mut waiting) = (edges.clone(), vec![Vec::new(); bands]);
        let mut flush = |band: usize, waiting: &mut Vec<Triplet>| {
            let written = draft.write_at(cast_slice(waiting), place(ends[band]));
            ends[band] += waiting.len() as u64;
            waiting.clear();
            written
        };
        self.visit(0..columns, |column, row, value| {
            let band = band_of(row);
            waiting[band].push(Triplet { row: row as u32, column: column as u32, value });
            match waiting[band].len() * bands < ENTRIES_PER_BAND {
                true => Ok(()),
                false => flush(band, &mut waiting[band]),
            }
        })?;
        for (band, mut triplets) in waiting.into_iter().enumerate() {
            flush(band, &mut triplets)?;
            triplets.resize((edges[band + 1] - edges[band]) as usize, Triplet::zeroed());
            draft.read_at(cast_slice_mut(&mut triplets), place(edges[band]))?;
            triplets.sort_by_key(|triplet| triplet.row);
            draft.write_at(cast_slice(&triplets), place(edges[band]))?;
        }
        Ok(place(starts[rows]))
    }

    /// The matrix whose rows are these lines, and whose columns are their `features`.
    pub fn into_matrix(self, features: &[usize]) -> Box<dyn Matrix> {
        let mut places = vec![None; self.shape[1]];
        features.iter().zip(0..).for_each(|(&column, place)| places[column] = Some(place));
        Box::new(Rows { sparse: self, places, columns: features.len() })
    }
}

struct Rows {
    sparse: Sparse,
    /// Each stored column's place in a tile, if it is a feature.
    places: Vec<Option<u32>>,
    columns: usize,
}

impl Rows {
    fn read_as<T: Target + AddAssign>(&self, rows: Range<usize>) -> Result<Array2<T>> {
        let mut tile = bytemuck::zeroed_vec::<T>(rows.len() * self.columns);
        self.sparse.visit(rows, |row, column, value| {
            if let Some(place) = self.places[column] {
                // Entries that repeat a column add up, as in SciPy.
                tile[row * self.columns + place as usize] += value;
            }
            Ok(())
        })?;
        Ok(matrix(tile, self.columns))
    }

    fn read_entries<T: Target + Element + AddAssign>(&self, rows: Range<usize>) -> Result<Tile> {
        let (mut entries, mut ends) = (Vec::<((u32, u32), T)>::new(), vec![0; rows.len() + 1]);
        self.sparse.visit(rows.clone(), |row, column, value| {
            entries.extend(self.places[column].map(|place| ((row as u32, place), value)));
            Ok(())
        })?;
        entries.sort_by_key(|entry| entry.0);
        entries.dedup_by(|later, first| (later.0 == first.0).then(|| first.1 += later.1).is_some());
        entries.iter().for_each(|&((row, _), _)| ends[row as usize + 1] += 1);
        (0..rows.len()).for_each(|row| ends[row + 1] += ends[row]);
        let widen = |value: T| if value.is_fill() { <f64 as Element>::FILL } else { value.into() };
        let (columns, values) = entries.iter().map(|&((_, at), value)| (at, widen(value))).unzip();
        Ok(Tile::Sparse(linalg::Sparse::new((rows.len(), self.columns), ends, columns, values)))
    }
}

impl Matrix for Rows {
    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        match (self.entries_per_row(), self.sparse.is_single) {
            (Some(_), true) => self.read_entries::<f32>(rows),
            (Some(_), false) => self.read_entries::<f64>(rows),
            (None, true) => self.read_as(rows).map(Tile::Single),
            (None, false) => self.read_as(rows).map(Tile::Double),
        }
    }

    fn inflated_bytes(&self) -> usize {
        let Sparse { starts, indices, values, .. } = &self.sparse;
        [starts, indices, values]
            .iter()
            .map(|part| part.0.array.inflated_bytes())
            .fold(0, usize::saturating_add)
    }

    fn entries_per_row(&self) -> Option<usize> {
        Tile::entries_per_row(self.sparse.values.len(), (self.sparse.shape[0], self.columns))
    }
}
