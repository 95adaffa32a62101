//! One dataset, as a table or as a single column.

use super::chunks::Reader;
use super::types::{self, Member, Value};
use super::{attributes, storage};
use crate::error::{Context, Result, refuse};
use crate::io::input::binary::{
    Array, Entry, Field, Geometry, Kind, Packing, RawFile, Storage, Table,
};
use crate::io::input::{Cells, Column};
use hdf5::{Dataset, Datatype, Location};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

/// An object's name for messages.
pub fn describe(object: &Location) -> String {
    format!("{} in {}", object.name(), object.filename())
}

pub fn reading(object: &Location) -> String {
    format!("cannot read {}", describe(object))
}

pub fn is_matlab(dataset: &Dataset) -> bool {
    attributes::has(dataset, "MATLAB_class")
}

/// The shape that the dataset's writer sees: MATLAB stores its arrays with the axes reversed.
pub fn shape_of(dataset: &Dataset) -> Vec<usize> {
    let mut shape = dataset.shape();
    if is_matlab(dataset) {
        shape.reverse();
    }
    shape
}

/// A shape without its axes of length 1.
pub fn squeezed(shape: &[usize]) -> Vec<usize> {
    let long: Vec<usize> = shape.iter().copied().filter(|&len| len != 1).collect();
    if long.is_empty() { vec![1] } else { long }
}

/// What a dataset holds, unless it is something that would be misread as numbers.
pub fn value_of(dataset: &Dataset) -> Result<Value> {
    let name = || describe(dataset);
    if let Some(class) = attributes::text(dataset, "MATLAB_class") {
        let numeric = ["double", "single", "logical"].contains(&&*class) || class.contains("int");
        if !numeric || attributes::has(dataset, "MATLAB_empty") {
            let class = if numeric { "empty array" } else { &class };
            refuse!("{} is a MATLAB {class}; save it as a numeric array", name());
        }
    }
    if dataset.ndim() == 0 {
        refuse!("{} holds a single value, and no rows", name());
    }
    let stored = dataset.dtype().and_then(|stored| types::classify(&stored));
    let value = stored.or_input(|| reading(dataset))?;
    if let Value::Record(members) = &value
        && let [real, imaginary] = &members[..]
        && [("r", "i"), ("real", "imag")].contains(&(&real.name, &imaginary.name))
    {
        refuse!("{} holds complex numbers; save their magnitudes or their parts", name());
    }
    Ok(value)
}

/// The geometry of a dataset that can be read, and whether parts of it were never written.
fn geometry_of(dataset: &Dataset, item: usize) -> Result<(Geometry, bool)> {
    let geometry = Geometry { shape: shape_of(dataset), column_major: is_matlab(dataset), item };
    geometry.check(&describe(dataset))?;
    Ok((geometry, storage::has_gaps(dataset, 0)?))
}

fn array(dataset: &Dataset, memory: Datatype, packing: Packing) -> Result<Rc<Array>> {
    let (geometry, has_gaps) = geometry_of(dataset, memory.size())?;
    let as_stored = dataset.dtype().is_ok_and(|stored| stored == memory);
    let storage = match dataset.offset().filter(|_| as_stored && dataset.storage_size() > 0) {
        Some(offset) => {
            Storage::Raw(RawFile::open(dataset.filename().as_ref(), offset, &geometry)?)
        }
        None => {
            let reader = Reader::new(dataset, memory, as_stored).or_input(|| reading(dataset))?;
            Storage::Library(Box::new(reader), dataset.chunk())
        }
    };
    let mut array = Array::new(describe(dataset), geometry, storage, packing);
    array.has_gaps = has_gaps;
    Ok(Rc::new(array))
}

/// Text of any length, in a dataset of its own or in a `member` of records.
struct Texts {
    dataset: Dataset,
    member: Option<String>,
    text: Datatype,
    shape: Vec<usize>,
}

impl Texts {
    fn entry(dataset: &Dataset, member: Option<&str>, text: &Datatype) -> Result<Entry> {
        let shape = geometry_of(dataset, 1)?.0.shape;
        let (dataset, member, text) = (dataset.clone(), member.map(Into::into), text.clone());
        Ok(Entry::Labels(Rc::new(Self { dataset, member, text, shape })))
    }
}

impl Column for Texts {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        let inner: usize = self.shape[1..].iter().product();
        let mut block: Vec<_> = self.shape.iter().map(|&len| 0..len).collect();
        block[0] = rows.start / inner..rows.end.div_ceil(inner);
        let cells = types::read_text(&self.dataset, self.member.as_deref(), &self.text, &block);
        let cells = cells.or_input(|| reading(&self.dataset))?.into_iter();
        Ok(Cells::Text(cells.skip(rows.start % inner).take(rows.len()).collect()))
    }
}

/// All of a dataset's values, as one column.
pub fn entry(dataset: &Dataset) -> Result<Entry> {
    match value_of(dataset)? {
        Value::Fixed { mut kind, count: 1, memory, .. } => {
            let packing = match &mut kind {
                Kind::Number(number) => attributes::packing(dataset, number)?,
                _ => Packing::default(),
            };
            Ok(Entry::Field(Field::whole(array(dataset, memory, packing)?, kind)))
        }
        Value::Text(text) => Texts::entry(dataset, None, &text),
        _ => Ok(Entry::Unreadable),
    }
}

pub fn table(path: &Path, dataset: &Dataset) -> Result<Table> {
    match value_of(dataset)? {
        Value::Record(members) => records(path, dataset, &members),
        Value::Fixed { kind, count: count @ 2.., memory, .. } => {
            let mut table = Table::of_records(shape_of(dataset));
            let field = Field::whole(array(dataset, memory, Packing::default())?, kind);
            table.push_field(path, "", field, count)?;
            Ok(Table { names: None, mixed: false, ..table })
        }
        _ => match entry(dataset)? {
            Entry::Field(field @ Field { kind: Kind::Number(_), .. }) => {
                let shape = squeezed(&field.array.geometry.shape);
                // MATLAB has no 1-D arrays: a vector is 1 × n or n × 1.
                match is_matlab(dataset) && shape.len() == 1 {
                    true => Ok(Table {
                        shape,
                        entries: vec![Entry::Field(field)],
                        names: None,
                        mixed: false,
                    }),
                    false => Table::of_matrix(path, field.array, field.kind),
                }
            }
            _ => refuse!("{} does not hold numbers; set input.dataset", describe(dataset)),
        },
    }
}

fn records(path: &Path, dataset: &Dataset, members: &[Member]) -> Result<Table> {
    let fixed = members.iter().filter_map(|member| match &member.value {
        Value::Fixed { memory, .. } => Some((member, memory)),
        _ => None,
    });
    // Records that need no conversion are read as they are stored, which is far quicker.
    let as_stored =
        fixed.clone().filter(|(member, memory)| member.stored == **memory).count() == members.len();
    let memory = match as_stored {
        true => dataset.dtype(),
        false => types::record(&fixed.map(|(m, memory)| (&*m.name, memory)).collect::<Vec<_>>()),
    };
    let array = array(dataset, memory.or_input(|| reading(dataset))?, Packing::default())?;
    let (mut table, mut packed) = (Table::of_records(shape_of(dataset)), 0);
    for Member { name, offset, value, .. } in members {
        match value {
            &Value::Fixed { kind, count, is_category, .. } => {
                let offset = if as_stored { *offset } else { packed };
                packed += count * kind.size();
                if offset + count * kind.size() > array.geometry.item {
                    refuse!("{} is damaged: {name} lies outside its record", array.name);
                }
                let field = Field { offset, ..Field::whole(array.clone(), kind) };
                match is_category {
                    true => table.push(name.clone(), Entry::Labels(Rc::new(field))),
                    false => table.push_field(path, name, field, count)?,
                }
            }
            Value::Text(text) => table.push(name.clone(), Texts::entry(dataset, Some(name), text)?),
            _ => table.push(name.clone(), Entry::Unreadable),
        }
    }
    Ok(table)
}
