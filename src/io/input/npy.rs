//! NumPy's .npy files.

use super::binary::{
    Array, Class, Entry, Field, Geometry, Kind, Number, Packing, RawFile, Storage, Table,
};
use super::{Column, InputSettings, Part};
use crate::error::{Context, Result, refuse};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

pub const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER_BYTES: u32 = 1 << 20;

/// A type's kind of value, and how many of those it holds.
fn kind_of(dtype: &DType) -> Option<(Kind, usize)> {
    let plain = match dtype {
        DType::Plain(plain) => plain,
        DType::Array(len, inner) => {
            return kind_of(inner).map(|(kind, count)| (kind, count * *len as usize));
        }
        DType::Record(_) => return None,
    };
    let swapped = ![Endianness::of_machine(), Endianness::Irrelevant].contains(&plain.endianness());
    let number = |class, size| Number { class, size, swapped };
    let kind = match (plain.type_char(), plain.size_field() as usize) {
        (TypeChar::Int, size @ (1 | 2 | 4 | 8)) => Kind::Number(number(Class::Signed, size)),
        (TypeChar::Uint | TypeChar::Bool, size @ (1 | 2 | 4 | 8)) => {
            Kind::Number(number(Class::Unsigned, size))
        }
        (TypeChar::Float, size @ (2 | 4 | 8)) => Kind::Number(number(Class::Float, size)),
        (TypeChar::ByteStr, len @ 1..) => Kind::Utf8(len),
        (TypeChar::UnicodeStr, len @ 1..) => Kind::Utf32(len, number(Class::Unsigned, 4)),
        _ => return None,
    };
    Some((kind, 1))
}

fn open_array(path: &Path) -> Result<(Rc<Array>, DType)> {
    let name = path.display().to_string();
    let damaged = || format!("the header of {name} is damaged");
    let mut start = Vec::new();
    let file = std::fs::File::open(path).or_input(|| format!("cannot open {name}"))?;
    file.take(u64::from(MAX_HEADER_BYTES) + 12).read_to_end(&mut start).or_input(damaged)?;
    // From version 2 on, a header can claim 4 GB, which the parser would allocate.
    if let Some(&[2..=255, _, a, b, c, d]) = start.get(MAGIC.len()..MAGIC.len() + 6)
        && u32::from_le_bytes([a, b, c, d]) > MAX_HEADER_BYTES
    {
        refuse!("{}: it claims more than the limit of {MAX_HEADER_BYTES} bytes", damaged());
    }
    let mut rest = &start[..];
    let header = NpyHeader::from_reader(&mut rest).or_input(damaged)?;
    if header.uses_pickled_array() {
        refuse!(
            "{name} holds pickled Python objects; save it after .astype(float) or .astype(str)"
        );
    }
    if header.shape().is_empty() {
        refuse!("{name} holds a single value, and no rows");
    }
    let geometry = Geometry {
        shape: header.shape().iter().map(|&len| len as usize).collect(),
        column_major: header.order() == Order::Fortran,
        item: header.dtype().num_bytes().unwrap_or(usize::MAX),
    };
    geometry.check(&name)?;
    let raw = RawFile::open(path, (start.len() - rest.len()) as u64, &geometry)?;
    Ok((Rc::new(Array::new(name, geometry, Storage::Raw(raw), Packing::default())), header.dtype()))
}

fn require_kind(array: &Array, dtype: &DType) -> Result<Kind> {
    match kind_of(dtype) {
        Some((kind, 1)) => Ok(kind),
        _ => refuse!(
            "{} holds values of type {}; save it after .astype(float)",
            array.name,
            dtype.descr()
        ),
    }
}

fn table(path: &Path, array: Rc<Array>, dtype: &DType) -> Result<Table> {
    let DType::Record(members) = dtype else {
        let kind = require_kind(&array, dtype)?;
        return Table::of_matrix(path, array, kind);
    };
    let (mut table, mut offset) = (Table::of_records(array.geometry.shape.clone()), 0);
    for member in members {
        match kind_of(&member.dtype) {
            Some((kind, count)) => {
                let field = Field { offset, ..Field::whole(array.clone(), kind) };
                table.push_field(path, &member.name, field, count)?;
            }
            // Padding between aligned fields has no name.
            None if member.name.is_empty() => {}
            None => table.push(member.name.clone(), Entry::Unreadable),
        }
        offset += member.dtype.num_bytes().expect("the record has a size");
    }
    Ok(table)
}

pub fn open(path: &Path, settings: &InputSettings) -> Result<Part> {
    let (array, dtype) = open_array(path)?;
    table(path, array, &dtype)?.into_part(path, settings, |name| {
        refuse!(
            "{name:?} is no column of {}, and no file beside it; give a field's name, a column's \
             number or a file such as \"labels.npy\"",
            path.display()
        )
    })
}

pub fn open_labels(path: &Path, name: Option<&str>) -> Result<(usize, Box<dyn Column>)> {
    let (array, dtype) = open_array(path)?;
    if name.is_none() && !matches!(dtype, DType::Record(_)) {
        let kind = require_kind(&array, &dtype)?;
        return Ok((array.items(), Box::new(Field::whole(array, kind))));
    }
    let table = table(path, array, &dtype)?;
    Ok((table.rows(), table.column(path, table.heading(path).labels(name)?)?))
}
