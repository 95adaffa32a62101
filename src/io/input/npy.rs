//! NumPy's .npy files.

use super::axes;
use super::binary::{
    Array, Class, Entry, Field, Geometry, Kind, Number, Packing, RawFile, Storage, Table,
};
use super::limits::MAX_ROW_BYTES;
use super::part::{Column, Part};
use super::scratch::Scratch;
use super::settings::InputSettings;
use super::writers;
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

/// Python 2 wrote a shape as `(3L, 4L)`.
fn without_long_marks(header: &str) -> String {
    let Some((start, rest)) = header.split_once("'shape':") else { return header.into() };
    let (shape, end) = rest.split_at(rest.find(')').unwrap_or(0));
    format!("{start}'shape':{}{end}", shape.replace('L', ""))
}

/// The header, and the offset of the values.
fn read_header(path: &Path) -> Result<(NpyHeader, usize)> {
    let name = path.display();
    let damaged = || format!("the header of {name} is damaged");
    let mut start = Vec::new();
    let file = std::fs::File::open(path).or_input(|| format!("cannot open {name}"))?;
    file.take(u64::from(MAX_HEADER_BYTES) + 12).read_to_end(&mut start).or_input(damaged)?;
    let (version, from, len) = match start.get(MAGIC.len()..12) {
        Some(&[1, 0, a, b, _, _]) => (1, 10, u16::from_le_bytes([a, b]).into()),
        Some(&[version @ (2 | 3), 0, a, b, c, d]) => {
            (version, 12, u32::from_le_bytes([a, b, c, d]))
        }
        _ => refuse!("{}, or of a version after 3.0", damaged()),
    };
    if len > MAX_HEADER_BYTES {
        refuse!("{}: it claims more than the limit of {MAX_HEADER_BYTES} bytes", damaged());
    }
    let end = from + len as usize;
    let Some(bytes) = start.get(from..end) else { refuse!("{}: it is truncated", damaged()) };
    // Before version 3 the text is Latin-1, and the parser knows only UTF-8.
    let text = match version {
        3 => str::from_utf8(bytes).or_input(damaged)?.to_owned(),
        _ => bytes.iter().copied().map(char::from).collect(),
    };
    let text = if version == 3 { text } else { without_long_marks(&text) };
    let recoded = [MAGIC, &[3, 0], &(text.len() as u32).to_le_bytes(), text.as_bytes()].concat();
    match NpyHeader::from_reader(&recoded[..]) {
        Err(_) if text.contains("((") => refuse!(
            "{name} has fields with titles, which are not supported; save it after \
             .astype([(name, x.dtype[name]) for name in x.dtype.names])"
        ),
        Err(cause)
            if cause.to_string().contains("type string") && text.to_lowercase().contains("m8") =>
        {
            refuse!(
                "{name} has times in a unit that is not supported; save them in a plain one, such as \
             m8[s] or M8[s]"
            )
        }
        header => Ok((header.or_input(damaged)?, end)),
    }
}

fn open_array(path: &Path) -> Result<(Rc<Array>, DType)> {
    let (name, (header, offset)) = (path.display().to_string(), read_header(path)?);
    if header.uses_pickled_array() {
        refuse!(
            "{name} holds pickled Python objects; save it after .astype(float) or .astype(str)"
        );
    }
    if header.shape().is_empty() {
        refuse!("{name} holds a single value, and no rows");
    }
    let geometry = Geometry::new(
        header.shape().iter().map(|&len| len as usize).collect(),
        header.order() == Order::Fortran,
        header.dtype().num_bytes().unwrap_or(usize::MAX),
    );
    geometry.check(&name)?;
    let raw = RawFile::open(path, offset as u64, &geometry)?;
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

fn table(path: &Path, array: Rc<Array>, dtype: &DType, axes: Option<&[usize]>) -> Result<Table> {
    let DType::Record(members) = dtype else {
        let kind = require_kind(&array, dtype)?;
        return Table::of_matrix(path, &Field::whole(array, kind), axes);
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

/// NumPy maps a file at its full size before it is filled, and many keep the map once it is. So
/// only a last row of zeros shows that a writer has not finished.
fn check_finished(path: &Path, array: &Array) -> Result<()> {
    let Geometry { shape, item, .. } = &array.geometry;
    if array.items() == 0 || !writers::is_held(path) {
        return Ok(());
    }
    let len = (array.items() / shape[0]).min(MAX_ROW_BYTES / item);
    let mut last = vec![0; len * item];
    array.read_into(array.items() - len, &mut last)?;
    if last.iter().all(|&byte| byte == 0) { Err(writers::unfinished(path)) } else { Ok(()) }
}

pub fn open(path: &Path, settings: &InputSettings, scratch: &Scratch) -> Result<Part> {
    let (array, dtype) = open_array(path)?;
    check_finished(path, &array)?;
    let elsewhere = |name: &str| {
        refuse!(
            "{name:?} is no column of {}, and no file beside it; give a field's name, a column's \
             number or a file such as \"labels.npy\"",
            path.display()
        )
    };
    if !matches!(dtype, DType::Record(_)) {
        let axes = axes::given(settings, path.display(), array.geometry.shape.len(), None)?;
        return table(path, array, &dtype, axes.as_deref())?.into_part(path, settings, elsewhere);
    }
    let table = table(path, array, &dtype, None)?;
    match axes::turns_table(settings, path.display())? {
        true => axes::turned(
            table.into_part(path, &axes::before_turning(settings), elsewhere)?,
            settings,
            scratch,
        ),
        false => table.into_part(path, settings, elsewhere),
    }
}

pub fn open_labels(path: &Path, name: Option<&str>) -> Result<(usize, Box<dyn Column>)> {
    let (array, dtype) = open_array(path)?;
    if name.is_none() && !matches!(dtype, DType::Record(_)) {
        let kind = require_kind(&array, &dtype)?;
        return Ok((array.items(), Box::new(Field::whole(array, kind))));
    }
    table(path, array, &dtype, None)?.labels(path, name)
}
