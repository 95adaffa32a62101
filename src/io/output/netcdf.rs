//! The labels as NetCDF, on the input's dimensions and with its coordinates.
//!
//! The classic format is a header and then each variable, so it is written as a stream. Every
//! reader opens CDF-2. CDF-5 is used only where sizes or integers need 64 bits.

use super::values::Values;
use crate::error::{Context, Result};
use crate::io::input::{Attribute, Cells, Input, Positions, Side, unnamed};
use std::fs::File;
use std::io::Write;
use std::ops::Range;

const VALUES_PER_READ: usize = 1 << 16;

/// A type, with its code and size.
#[derive(Clone, Copy, PartialEq)]
struct Type(u32, usize);

const BYTE: Type = Type(1, 1);
const CHAR: Type = Type(2, 1);
const INT: Type = Type(4, 4);
const FLOAT: Type = Type(5, 4);
const DOUBLE: Type = Type(6, 8);
const INT64: Type = Type(10, 8);

type Attributes = Vec<(String, Attribute)>;
type Reader<'a> = Box<dyn Fn(Range<usize>) -> Result<Positions> + 'a>;

struct Variable<'a> {
    name: String,
    axes: Vec<usize>,
    attributes: Attributes,
    kind: Type,
    /// How many values there are, and the bytes in each.
    count: usize,
    item: usize,
    read: Reader<'a>,
}

fn pieces(count: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(VALUES_PER_READ).map(move |first| first..count.min(first + VALUES_PER_READ))
}

fn text(name: &str, value: &str) -> (String, Attribute) {
    (name.into(), Attribute::Texts(vec![value.into()]))
}

fn is_legal(name: &str) -> bool {
    name.starts_with(|first: char| first.is_alphanumeric() || first == '_')
        && !name.contains(|letter: char| letter == '/' || letter.is_control())
        && !name.ends_with(' ')
}

/// Big-endian values, each of `item` bytes.
fn encode(values: Positions, kind: Type, item: usize) -> Vec<u8> {
    match values {
        Positions::Integers(all) if kind == DOUBLE => {
            all.iter().flat_map(|&value| (value as f64).to_be_bytes()).collect()
        }
        Positions::Integers(all) => {
            all.iter().flat_map(|value| value.to_be_bytes().into_iter().skip(8 - item)).collect()
        }
        Positions::Floats(all) if kind == FLOAT => {
            all.iter().flat_map(|&value| (value as f32).to_be_bytes()).collect()
        }
        Positions::Floats(all) => all.iter().flat_map(|value| value.to_be_bytes()).collect(),
        Positions::Text(all) => all
            .iter()
            .flat_map(|text| text.bytes().chain(std::iter::repeat(0)).take(item))
            .collect(),
    }
}

struct Layout<'a> {
    dimensions: Vec<(String, usize)>,
    variables: Vec<Variable<'a>>,
}

impl<'a> Layout<'a> {
    /// Without a `kind`, a first pass finds the narrowest that holds the values.
    fn add(
        &mut self,
        name: &str,
        mut axes: Vec<usize>,
        mut attributes: Attributes,
        kind: Option<Type>,
        read: Reader<'a>,
    ) -> Result<()> {
        let count = axes.iter().map(|&axis| self.dimensions[axis].1).product();
        let (mut found, mut longest, mut has_gaps) = (INT, 1, false);
        for piece in pieces(count).take_while(|_| kind.is_none()) {
            match read(piece)? {
                Positions::Integers(all)
                    if found == DOUBLE || all.iter().all(|&value| i32::try_from(value).is_ok()) => {
                }
                Positions::Integers(_) => found = INT64,
                Positions::Floats(all) => {
                    (found, has_gaps) = (DOUBLE, has_gaps || all.iter().any(|value| value.is_nan()))
                }
                Positions::Text(all) => {
                    (found, longest) = (CHAR, all.iter().map(String::len).fold(longest, usize::max))
                }
            }
        }
        let kind = kind.unwrap_or(found);
        if has_gaps {
            attributes.push(("_FillValue".into(), Attribute::Numbers(vec![f64::NAN], Some(8))));
        }
        if kind == CHAR {
            axes.push(self.dimensions.len());
            self.dimensions.push((format!("{name}_length"), longest));
            attributes.push(text("_Encoding", "utf-8"));
        }
        // A dimension or a coordinate of the input may have the name of one of our columns.
        let mut name = name.to_owned();
        while self.variables.iter().any(|other| other.name == name)
            || self
                .dimensions
                .iter()
                .enumerate()
                .any(|(axis, other)| other.0 == name && axes.first() != Some(&axis))
        {
            name.push('_');
        }
        self.variables.push(Variable {
            name,
            axes,
            attributes,
            kind,
            count,
            item: kind.1 * longest,
            read,
        });
        Ok(())
    }

    /// Adds what says where the rows lie. Returns the attributes that point to it.
    fn add_coordinates(&mut self, input: &'a Input) -> Result<Attributes> {
        let (all, mut links): (Vec<usize>, _) = ((0..self.dimensions.len()).collect(), Vec::new());
        for coordinate in input.grid().iter().flat_map(|grid| &grid.coordinates) {
            let (axes, attributes) = (coordinate.axes.clone(), coordinate.attributes.clone());
            self.add(&coordinate.name, axes, attributes, None, Box::new(&coordinate.read))?;
        }
        if input.has(Side::Ids) {
            let read = move |rows| {
                let (mut integers, mut texts) = (Vec::new(), Vec::new());
                for rows in input.tiles(rows) {
                    match input.read_side(Side::Ids, rows)? {
                        Cells::Integers(ids) if input.has_integer_ids() => integers.extend(ids),
                        ids => texts.extend(ids.into_text()),
                    }
                }
                Ok(if texts.is_empty() {
                    Positions::Integers(integers)
                } else {
                    Positions::Text(texts)
                })
            };
            self.add("id", all, Vec::new(), None, Box::new(read))?;
        }
        let names = self.variables.iter().map(|variable| &*variable.name);
        let auxiliary: Vec<_> =
            names.filter(|name| self.dimensions.iter().all(|axis| axis.0 != *name)).collect();
        links.extend((!auxiliary.is_empty()).then(|| text("coordinates", &auxiliary.join(" "))));
        if let Some((name, attributes)) = input.grid().and_then(|grid| grid.projection.clone()) {
            self.add(
                &name,
                Vec::new(),
                attributes,
                Some(INT),
                Box::new(|_| Ok(Positions::Integers(vec![0]))),
            )?;
            links.push(text("grid_mapping", &name));
        }
        Ok(links)
    }

    /// `start` is where the first variable's values begin.
    fn header(&self, mut start: usize) -> Vec<u8> {
        let needs_64_bits = |variable: &Variable| {
            variable.kind == INT64 || variable.count * variable.item > i32::MAX as usize - 3
        };
        let is_wide = self.variables.iter().any(needs_64_bits);
        let mut out = Header {
            bytes: vec![b'C', b'D', b'F', if is_wide { 5 } else { 2 }],
            count_size: if is_wide { 8 } else { 4 },
        };
        out.count(0);
        out.list(10, self.dimensions.len());
        for (name, len) in &self.dimensions {
            out.values(name.len(), name.as_bytes());
            out.count(*len);
        }
        out.attributes(&[
            // 64-bit integers came with 1.9.
            text("Conventions", if is_wide { "CF-1.9" } else { "CF-1.8" }),
            text("source", concat!("srec-mpi ", env!("CARGO_PKG_VERSION"))),
        ]);
        out.list(11, self.variables.len());
        for variable in &self.variables {
            out.values(variable.name.len(), variable.name.as_bytes());
            out.count(variable.axes.len());
            variable.axes.iter().for_each(|&axis| out.count(axis));
            out.attributes(&variable.attributes);
            let size = (variable.count * variable.item).next_multiple_of(4);
            out.bytes.extend(variable.kind.0.to_be_bytes());
            out.count(size);
            out.bytes.extend((start as u64).to_be_bytes());
            start += size;
        }
        out.bytes
    }
}

struct Header {
    bytes: Vec<u8>,
    count_size: usize,
}

impl Header {
    fn count(&mut self, count: usize) {
        self.bytes.extend(&(count as u64).to_be_bytes()[8 - self.count_size..]);
    }

    fn list(&mut self, tag: u32, len: usize) {
        self.bytes.extend(if len == 0 { 0 } else { tag }.to_be_bytes());
        self.count(len);
    }

    fn values(&mut self, count: usize, bytes: &[u8]) {
        self.count(count);
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }

    fn attributes(&mut self, attributes: &[(String, Attribute)]) {
        let is_int = |&value: &f64| f64::from(value as i32) == value;
        let stored = |(name, value): &(String, Attribute)| {
            let (kind, bytes) = match value {
                Attribute::Texts(texts) => (CHAR, texts.join(" ").into_bytes()),
                Attribute::Numbers(all, None) if all.iter().all(is_int) => {
                    (INT, all.iter().flat_map(|&value| (value as i32).to_be_bytes()).collect())
                }
                Attribute::Numbers(all, _) => {
                    (DOUBLE, all.iter().flat_map(|value| value.to_be_bytes()).collect())
                }
                Attribute::Other => return None,
            };
            Some((name.clone(), kind, bytes))
        };
        let all: Vec<_> = attributes.iter().filter_map(stored).collect();
        self.list(12, all.len());
        for (name, kind, bytes) in all {
            self.values(name.len(), name.as_bytes());
            self.bytes.extend(kind.0.to_be_bytes());
            self.values(bytes.len() / kind.1, &bytes);
        }
    }
}

pub fn write(
    mut out: impl Write,
    result: &File,
    input: &Input,
    columns: &[(String, Values)],
    failed: &dyn Fn() -> String,
) -> Result<()> {
    let shape = input.shape();
    let name = |axis: usize| match input.grid().map(|grid| &grid.dimensions[..=axis]) {
        // Zarr and HDF5 allow any names, and the same one twice.
        Some([earlier @ .., own]) if is_legal(own) && !earlier.contains(own) => own.clone(),
        None if shape.len() == 1 => "row".into(),
        _ => unnamed(axis),
    };
    let dimensions = shape.iter().enumerate().map(|(axis, &len)| (name(axis), len)).collect();
    let mut layout = Layout { dimensions, variables: Vec::new() };
    let links = layout.add_coordinates(input)?;
    for &(ref name, values) in columns {
        let read = move |rows| {
            let read = match values {
                Values::Labels(slot) => {
                    slot.read::<i32>(result, rows).map(|all| Positions::Integers(widened(all)))
                }
                Values::Shares(slot) => {
                    slot.read::<f32>(result, rows).map(|all| Positions::Floats(widened(all)))
                }
                Values::Flags(slot) => {
                    slot.read::<u8>(result, rows).map(|all| Positions::Integers(widened(all)))
                }
            };
            read.or_failure(failed)
        };
        let (mut attributes, kind) = (
            links.clone(),
            match values {
                Values::Labels(_) => INT,
                Values::Shares(_) => FLOAT,
                Values::Flags(_) => BYTE,
            },
        );
        // So a map leaves the cells without data blank.
        attributes.extend(
            (kind == INT).then(|| ("_FillValue".into(), Attribute::Numbers(vec![-1.0], None))),
        );
        layout.add(name, (0..shape.len()).collect(), attributes, Some(kind), Box::new(read))?;
    }
    out.write_all(&layout.header(layout.header(0).len())).or_failure(failed)?;
    for Variable { kind, count, item, read, .. } in layout.variables {
        for piece in pieces(count) {
            out.write_all(&encode(read(piece)?, kind, item)).or_failure(failed)?;
        }
        // The padding is of the type's fill value.
        let padding = [if kind == BYTE { 0x81 } else { 0 }; 3];
        out.write_all(&padding[..(count * item).wrapping_neg() % 4]).or_failure(failed)?;
    }
    Ok(())
}

fn widened<T, U: From<T>>(values: Vec<T>) -> Vec<U> {
    values.into_iter().map(U::from).collect()
}
