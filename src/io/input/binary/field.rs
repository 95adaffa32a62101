//! One value in each row of an array.

use super::array::{Array, Storage};
use super::geometry::Geometry;
use super::number::{Class, Number, Target};
use super::packing::Packing;
use crate::error::{Context, Result};
use crate::io::input::part::Column;
use crate::io::input::tile::Cells;
use std::ops::Range;
use std::rc::Rc;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Number(Number),
    /// UTF-8 text in this many bytes.
    Utf8(usize),
    /// NumPy's text: this many code points, stored as this number.
    Utf32(usize, Number),
}

impl Kind {
    pub fn size(self) -> usize {
        match self {
            Self::Number(number) => number.size,
            Self::Utf8(len) => len,
            Self::Utf32(len, _) => 4 * len,
        }
    }
}

#[derive(Clone)]
pub struct Field {
    pub array: Rc<Array>,
    /// The array's items in one row.
    pub width: usize,
    /// Bytes from the start of the row.
    pub offset: usize,
    pub kind: Kind,
}

impl Field {
    /// The array's every item, as one column.
    pub fn whole(array: Rc<Array>, kind: Kind) -> Self {
        Self { array, width: 1, offset: 0, kind }
    }

    /// All of a new array, which nothing else reads.
    pub fn of(name: String, geometry: Geometry, storage: Storage, kind: Kind) -> Self {
        Self::whole(Rc::new(Array::new(name, geometry, storage, Packing::default())), kind)
    }

    pub fn row_bytes(&self) -> usize {
        self.width * self.array.geometry.item
    }

    /// Hands the bytes of `rows` to `take`, some whole rows at a time.
    pub fn visit(&self, rows: Range<usize>, take: impl FnMut(&[u8])) -> Result<()> {
        self.array.visit(rows.start * self.width..rows.end * self.width, self.width, take)
    }

    fn bytes(&self, rows: Range<usize>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.visit(rows, |piece| match self.kind.size() == self.row_bytes() {
            true => bytes.extend_from_slice(piece),
            false => piece.chunks_exact(self.row_bytes()).for_each(|row| {
                bytes.extend_from_slice(&row[self.offset..][..self.kind.size()]);
            }),
        })?;
        Ok(bytes)
    }

    /// The stored values of a field that holds `number`s.
    pub fn numbers<T: Target>(&self, number: Number, rows: Range<usize>) -> Result<Vec<T>> {
        Ok(number.values(&self.bytes(rows)?))
    }

    fn integers(&self, number: Number, rows: Range<usize>) -> Result<Cells> {
        let (mut values, packing) = (self.numbers::<i64>(number, rows)?, &self.array.packing);
        let is_absent = |stored: f64| {
            packing.fills.contains(&stored)
                || packing.valid.is_some_and(|[least, most]| stored < least || stored > most)
        };
        if (number.class, number.size) == (Class::Unsigned, 8) && values.iter().any(|&v| v < 0) {
            let text = |&value: &i64| match is_absent(value as u64 as f64) {
                true => String::new(),
                false => (value as u64).to_string(),
            };
            return Ok(Cells::Text(values.iter().map(text).collect()));
        }
        let absent = values.iter_mut().filter(|value| is_absent(**value as f64));
        absent.for_each(|value| *value = Cells::NO_CLASS);
        Ok(Cells::Integers(values))
    }

    fn floats(&self, number: Number, rows: Range<usize>) -> Result<Cells> {
        let mut values = self.numbers::<f64>(number, rows)?;
        self.array.packing.unpack(&mut values, f64::NAN);
        if values.iter().all(|&value| value.is_nan() || value as i64 as f64 == value) {
            let key = |&value: &f64| if value.is_nan() { Cells::NO_CLASS } else { value as i64 };
            return Ok(Cells::Integers(values.iter().map(key).collect()));
        }
        let text = |value: &f64| if value.is_nan() { String::new() } else { value.to_string() };
        Ok(Cells::Text(values.iter().map(text).collect()))
    }
}

impl Column for Field {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        let cells: Result<Vec<String>> = match self.kind {
            Kind::Number(number) => {
                return match number.class == Class::Float || self.array.packing.scaling.is_some() {
                    true => self.floats(number, rows),
                    false => self.integers(number, rows),
                };
            }
            Kind::Utf8(len) => {
                let text = |cell: &[u8]| {
                    let text = str::from_utf8(&cell[..memchr::memchr(0, cell).unwrap_or(len)]);
                    let text = text.or_input(|| format!("{} is not UTF-8 text", self.array.name));
                    Ok(text?.trim_end_matches(' ').to_owned())
                };
                self.bytes(rows)?.chunks_exact(len).map(text).collect()
            }
            Kind::Utf32(len, number) => {
                let letter = |&point: &i64| char::from_u32(point as u32).unwrap_or('\u{fffd}');
                let text =
                    |cell: &[i64]| cell.iter().take_while(|&&p| p != 0).map(letter).collect();
                Ok(self.numbers(number, rows)?.chunks_exact(len).map(text).collect())
            }
        };
        cells.map(Cells::Text)
    }

    fn holds_integers(&self) -> bool {
        let fits = |number: Number| match number.class {
            Class::Signed => true,
            Class::Unsigned => number.size < 8,
            Class::Float => false,
        };
        self.array.packing.scaling.is_none() && matches!(self.kind, Kind::Number(n) if fits(n))
    }
}
