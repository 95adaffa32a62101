//! One stored column, as numbers, as vectors or as text.

use super::cursor::{File, Records};
use crate::error::{Context, Result, refuse};
use crate::io::counted;
use crate::io::input::binary::{Class, Number, Stream};
use crate::io::input::columns::{HEAD_ROWS, are_distinct};
use crate::io::input::part::Column;
use crate::io::input::tile::Cells;
use bytemuck::Pod;
use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::data_type::{
    BoolType, ByteArrayType, DataType, DoubleType, FixedLenByteArrayType, FloatType, Int32Type,
    Int64Type, Int96Type,
};
use parquet::schema::types::ColumnDescPtr;
use std::hash::Hash;
use std::ops::Range;
use std::rc::Rc;

/// The longest bytes that are taken for a key, such as a UUID. More are shapes or pictures.
const MAX_KEY_BYTES: usize = 20;
const ROWS_PER_SCAN: usize = 1 << 16;

pub struct Leaf {
    file: Rc<File>,
    column: usize,
    pub schema: ColumnDescPtr,
    /// What the values are given as, if they are measurements.
    pub number: Option<Number>,
    /// The values in each row.
    pub width: usize,
}

/// How many nulls a column has, if its statistics tell.
pub fn nulls(file: &File, column: usize) -> Option<u64> {
    let groups = file.metadata.row_groups().iter();
    groups
        .map(|group| group.column(column).statistics()?.null_count_opt())
        .try_fold(0_u64, |sum, nulls| sum.checked_add(nulls?))
}

/// A decimal's digits are a signed integer of any length, with its highest byte first.
fn unscaled(bytes: &[u8]) -> f64 {
    let sign = bytes.first().map_or(0, |&byte| byte as i8 >> 7);
    // The sum counts the bits that differ from the sign, so that it stays exact.
    let size = bytes.iter().fold(0.0, |sum, &byte| sum * 256.0 + f64::from(byte ^ sign as u8));
    if sign < 0 { -1.0 - size } else { size }
}

impl Leaf {
    pub fn open(file: &Rc<File>, column: usize) -> Result<Self> {
        let schema = file.metadata.file_metadata().schema_descr().column(column);
        let mut leaf = Self { file: file.clone(), column, schema, number: None, width: 1 };
        leaf.number = leaf.choose_number()?;
        if leaf.is_list() && leaf.number.is_some() {
            leaf.width = match leaf.schema.physical_type() {
                Type::BOOLEAN => leaf.first_length::<BoolType>(),
                Type::INT32 => leaf.first_length::<Int32Type>(),
                Type::INT64 => leaf.first_length::<Int64Type>(),
                Type::FLOAT => leaf.first_length::<FloatType>(),
                Type::DOUBLE => leaf.first_length::<DoubleType>(),
                Type::BYTE_ARRAY => leaf.first_length::<ByteArrayType>(),
                _ => leaf.first_length::<FixedLenByteArrayType>(),
            }?;
        }
        Ok(leaf)
    }

    pub fn is_list(&self) -> bool {
        self.schema.max_rep_level() > 0
    }

    fn is_unsigned(&self) -> bool {
        matches!(self.schema.converted_type(), ConvertedType::UINT_32 | ConvertedType::UINT_64)
    }

    /// Whether integers stay exact, for ids. They cannot if a null needs a NaN.
    fn is_whole(&self) -> Result<bool> {
        match (nulls(&self.file, self.column), self.schema.physical_type()) {
            _ if self.is_list() => Ok(false),
            _ if self.schema.max_def_level() == 0 => Ok(true),
            (Some(count), _) => Ok(count == 0),
            (None, Type::INT32) => self.may_be_ids::<Int32Type>(),
            (None, _) => self.may_be_ids::<Int64Type>(),
        }
    }

    /// Statistics are optional. Without them, only a column that starts as ids do is worth
    /// searching for nulls.
    fn may_be_ids<T: DataType<T: Hash + Eq>>(&self) -> Result<bool> {
        for first in (0..self.file.rows()).step_by(ROWS_PER_SCAN) {
            let rows = first..self.file.rows().min(first + ROWS_PER_SCAN);
            let values = self.file.read::<T>(self.column, 1, rows.clone())?.values;
            if values.len() < rows.len()
                || first == 0 && !are_distinct(values.iter().take(HEAD_ROWS))
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn choose_number(&self) -> Result<Option<Number>> {
        use ConvertedType::*;
        let native = |class, size| Some(Number { class, size, swapped: false });
        let (logical, converted) = (self.schema.logical_type_ref(), self.schema.converted_type());
        let is_plain = matches!(logical, None | Some(LogicalType::Integer(_)))
            && matches!(
                converted,
                NONE | INT_8 | INT_16 | INT_32 | INT_64 | UINT_8 | UINT_16 | UINT_32 | UINT_64
            );
        Ok(match self.schema.physical_type() {
            _ if self.schema.max_rep_level() > 1 => None,
            Type::BOOLEAN | Type::FLOAT => native(Class::Float, 4),
            Type::DOUBLE => native(Class::Float, 8),
            Type::FIXED_LEN_BYTE_ARRAY if logical == Some(&LogicalType::Float16) => {
                native(Class::Float, 4)
            }
            _ if converted == DECIMAL => native(Class::Float, 8),
            Type::INT32 | Type::INT64 if is_plain && self.is_whole()? => {
                native(if converted == UINT_64 { Class::Unsigned } else { Class::Signed }, 8)
            }
            Type::INT32 | Type::INT64 if is_plain => native(Class::Float, 8),
            _ => None,
        })
    }

    /// The length of the first list that is not null, or 0 if the first rows have none.
    fn first_length<T: DataType>(&self) -> Result<usize> {
        for row in 0..self.file.rows().min(1 << 16) {
            let records = self.file.read::<T>(self.column, 0, row..row + 1)?;
            if !records.values.is_empty() {
                return Ok(records.repetitions.len());
            }
        }
        Ok(0)
    }

    /// Hands `put` each place of `rows` in turn, with its value unless that is null.
    fn spread<V>(
        &self,
        records: &Records<V>,
        first_row: usize,
        mut put: impl FnMut(Option<&V>),
    ) -> Result<()> {
        let Records { values, definitions, repetitions } = records;
        let (mut values, defined) = (values.iter(), self.schema.max_def_level());
        if defined == 0 {
            values.for_each(|value| put(Some(value)));
        } else if !self.is_list() {
            definitions
                .iter()
                .for_each(|&level| put(if level == defined { values.next() } else { None }));
        } else {
            let mut levels = &definitions[..];
            for (row, list) in repetitions.chunk_by(|_, &next| next != 0).enumerate() {
                match levels.split_off(..list.len()).unwrap_or_default() {
                    own if own.len() == self.width => {
                        own.iter().for_each(|&level| {
                            put(if level == defined { values.next() } else { None })
                        });
                    }
                    &[level] if level < defined => (0..self.width).for_each(|_| put(None)),
                    own => refuse!(
                        "row {} of {} has {} in {:?}, but the first has {}; give every row \
                         the same number, or choose other features with input.columns",
                        first_row + row,
                        self.file.name,
                        counted(own.len(), "value", "values"),
                        self.schema.path().parts()[0],
                        self.width
                    ),
                }
            }
        }
        Ok(())
    }

    fn fill<T: DataType, O: Pod>(
        &self,
        first: usize,
        out: &mut [u8],
        null: O,
        convert: impl Fn(&T::T) -> O,
    ) -> Result<()> {
        let (count, first_row) = (out.len() / size_of::<O>(), first / self.width);
        let records = self.file.read::<T>(
            self.column,
            self.width,
            first_row..first_row + count / self.width,
        )?;
        let places = out.chunks_exact_mut(size_of::<O>());
        let is_regular = records.values.len() == count
            && (!self.is_list()
                || records.repetitions.len() == count
                    && records.repetitions.iter().step_by(self.width).all(|&level| level == 0));
        if is_regular {
            places.zip(&records.values).for_each(|(place, value)| {
                place.copy_from_slice(bytemuck::bytes_of(&convert(value)))
            });
            return Ok(());
        }
        let mut places = places;
        self.spread(&records, first_row, |value| {
            places.next().into_iter().for_each(|place| {
                place.copy_from_slice(bytemuck::bytes_of(&value.map_or(null, &convert)))
            });
        })
    }

    fn texts<T: DataType>(
        &self,
        rows: Range<usize>,
        text: impl Fn(&T::T) -> Result<String>,
    ) -> Result<Cells> {
        let (records, mut cells) = (self.file.read::<T>(self.column, 1, rows.clone())?, Vec::new());
        self.spread(&records, rows.start, |value| {
            cells.push(value.map_or(Ok(String::new()), &text))
        })?;
        cells.into_iter().collect::<Result<_>>().map(Cells::Text)
    }
}

impl Stream for Leaf {
    fn is_compressed(&self) -> bool {
        true
    }

    fn read(&self, first: usize, out: &mut [u8]) -> Result<()> {
        let decode = |first, out: &mut [u8]| self.decode(first, out);
        match self.number.filter(|_| !self.is_list()) {
            Some(number) => self.file.read_ahead(self.column, (first, number.size), out, decode),
            None => decode(first, out),
        }
    }
}

impl Leaf {
    fn decode(&self, first: usize, out: &mut [u8]) -> Result<()> {
        let (number, unsigned) =
            (self.number.expect("only numbers are streamed"), self.is_unsigned());
        let is_decimal = self.schema.converted_type() == ConvertedType::DECIMAL;
        let unit = 10_f64.powi(if is_decimal { self.schema.type_scale() } else { 0 });
        let widen = |&value: &i32| if unsigned { i64::from(value as u32) } else { value.into() };
        let (single, double) = (f32::NAN, f64::NAN);
        match (self.schema.physical_type(), number.class) {
            (Type::BOOLEAN, _) => {
                self.fill::<BoolType, _>(first, out, single, |&value| value.into())
            }
            (Type::FLOAT, _) => self.fill::<FloatType, _>(first, out, single, |&value| value),
            (Type::DOUBLE, _) => self.fill::<DoubleType, _>(first, out, double, |&value| value),
            (Type::INT32, Class::Float) => {
                self.fill::<Int32Type, _>(first, out, double, |value| widen(value) as f64 / unit)
            }
            (Type::INT32, _) => self.fill::<Int32Type, _>(first, out, 0, widen),
            (Type::INT64, Class::Float) => {
                self.fill::<Int64Type, _>(first, out, double, |&value| {
                    if unsigned { value as u64 as f64 } else { value as f64 / unit }
                })
            }
            (Type::INT64, _) => self.fill::<Int64Type, _>(first, out, 0, |&value| value),
            (Type::BYTE_ARRAY, _) => self.fill::<ByteArrayType, _>(first, out, double, |value| {
                unscaled(value.data()) / unit
            }),
            _ if is_decimal => self.fill::<FixedLenByteArrayType, _>(first, out, double, |value| {
                unscaled(value.data()) / unit
            }),
            _ => self.fill::<FixedLenByteArrayType, _>(first, out, single, |value| {
                value
                    .data()
                    .try_into()
                    .map_or(single, |bytes| half::f16::from_le_bytes(bytes).into())
            }),
        }
    }
}

/// Text as it is, dates and times as their stored counts, and other bytes in hexadecimal.
impl Column for Leaf {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        let hexadecimal =
            |bytes: &[u8]| Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect());
        match self.schema.physical_type() {
            Type::INT32 => self.texts::<Int32Type>(rows, |value| Ok(value.to_string())),
            Type::INT64 => self.texts::<Int64Type>(rows, |value| Ok(value.to_string())),
            Type::INT96 => self.texts::<Int96Type>(rows, |value| Ok(value.to_nanos().to_string())),
            Type::BYTE_ARRAY => self.texts::<ByteArrayType>(rows, |value| {
                // Only a mark makes bytes text, though some writers leave it out.
                let is_key = self.schema.converted_type() == ConvertedType::NONE
                    && value.len() <= MAX_KEY_BYTES
                    && !str::from_utf8(value.data())
                        .is_ok_and(|text| !text.contains(char::is_control));
                if is_key {
                    return hexadecimal(value.data());
                }
                let problem = || {
                    format!("column {} of {} is not UTF-8 text", self.schema.path(), self.file.name)
                };
                str::from_utf8(value.data()).map(String::from).or_input(problem)
            }),
            _ => self.texts::<FixedLenByteArrayType>(rows, |value| hexadecimal(value.data())),
        }
    }
}
