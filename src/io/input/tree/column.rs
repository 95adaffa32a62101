//! One column of a tree: an array, a field of records, or AnnData's categories and masks.

use super::find;
use super::node::{Node, split};
use crate::error::{Result, refuse};
use crate::io::input::binary::{Entry, Field, Geometry, Kind, Storage, Stream, Table, Target};
use crate::io::input::part::Column;
use crate::io::input::tile::Cells;
use std::ops::Range;
use std::rc::Rc;

fn require(entry: &Entry, node: &Node) -> Result<Box<dyn Column>> {
    match entry.column() {
        Some(column) => Ok(column),
        None => refuse!("{} holds neither numbers nor text", node.place()),
    }
}

fn plain(node: &Node) -> Result<Box<dyn Column>> {
    require(&node.entry()?, node)
}

/// The object at `name` as one column, with its shape.
pub fn entry(parent: &Node, name: &str) -> Result<(Vec<usize>, Entry)> {
    let node = find::require(parent, name)?;
    let labels = |values: &Node, labels| Ok((vec![values.size()], Entry::Labels(labels)));
    if let Some(shape) = node.shape() {
        // AnnData 0.7 keeps the names of categories beside their frame's columns.
        let (frame, own) = split(name);
        let names =
            node.has("categories").then(|| parent.find(&format!("{frame}/__categories/{own}")));
        return match names.transpose()?.flatten() {
            Some(names) => labels(&node, categories(plain(&node)?, node.size(), &names)?),
            None => Ok((shape, node.entry()?)),
        };
    }
    if !find::is_column(&node) {
        refuse!("{} is a group, and not a column", node.place());
    }
    if node.text("encoding-type") == "categorical" {
        let codes = node.array("codes")?;
        let names = node.array("categories/values").or_else(|_| node.array("categories"))?;
        return labels(&codes, categories(plain(&codes)?, codes.size(), &names)?);
    }
    let (values, mask) = (node.array("values")?, node.array("mask")?);
    if values.shape() != mask.shape() {
        refuse!("{} is damaged: its mask does not fit its values", node.place());
    }
    labels(&values, Rc::new(Masked { values: plain(&values)?, mask: plain(&mask)? }))
}

/// Like [`entry`], for a column that may be a feature: masked numbers become floats with NaN.
pub fn measurements(parent: &Node, name: &str) -> Result<(Vec<usize>, Entry)> {
    let (node, (shape, entry)) = (find::require(parent, name)?, entry(parent, name)?);
    if node.shape().is_none()
        && node.text("encoding-type").starts_with("nullable-")
        && let Entry::Field(values @ Field { kind: Kind::Number(_), .. }) =
            node.array("values")?.entry()?
    {
        let stream = Storage::Stream(Box::new((values, plain(&node.array("mask")?)?)));
        let geometry = Geometry::new(shape.clone(), false, size_of::<f64>());
        let field =
            Field::of(node.place().to_string(), geometry, stream, Kind::Number(f64::NATIVE));
        return Ok((shape, Entry::Field(field)));
    }
    Ok((shape, entry))
}

/// Numbers, and their mask.
impl Stream for (Field, Box<dyn Column>) {
    fn read(&self, first: usize, out: &mut [u8]) -> Result<()> {
        let (out, Kind::Number(number)) = (out.as_chunks_mut().0, self.0.kind) else {
            unreachable!("only numbers are masked")
        };
        let rows = first..first + out.len();
        let (values, mask) = (self.0.numbers::<f64>(number, rows.clone())?, self.1.read(rows)?);
        for ((out, value), &masked) in out.iter_mut().zip(values).zip(mask.keys().iter()) {
            *out = if masked == 0 { value } else { f64::NAN }.to_ne_bytes();
        }
        Ok(())
    }
}

/// The records at `path`, if that is what is there.
pub fn records(root: &Node, path: &str) -> Result<Option<Table>> {
    match root.find(path)?.filter(|node| node.shape().is_some()) {
        Some(node) => node.records(),
        None => Ok(None),
    }
}

/// Whether [`open`] would find something at `path`.
pub fn exists(root: &Node, path: &str) -> bool {
    let (parent, field) = split(path);
    let names = || records(root, parent).ok()??.names;
    root.contains(path) || names().is_some_and(|names| names.iter().any(|name| name == field))
}

/// A column with its shape. A field of records is written as `DATASET/FIELD`.
pub fn open(root: &Node, path: &str) -> Result<(Vec<usize>, Box<dyn Column>)> {
    let ((parent, field), file) = (split(path), &root.place().file);
    let Some(table) = records(root, parent)?.filter(|_| !field.is_empty() && !parent.is_empty())
    else {
        let (shape, entry) = entry(root, path)?;
        return Ok((shape, require(&entry, &find::require(root, path)?)?));
    };
    let mut column = table.column(file, table.heading(file).require(field)?)?;
    // Before 0.7, AnnData kept the names of categories among its unstructured data.
    if let Some(names) = root.find(&format!("uns/{field}_categories"))? {
        column = Box::new(categories(column, table.rows(), &names)?);
    }
    Ok((table.shape, column))
}

fn categories(codes: Box<dyn Column>, rows: usize, names: &Node) -> Result<Rc<dyn Column>> {
    if names.size() > rows.max(1 << 20) {
        refuse!("{} claims more categories than there are rows", names.place());
    }
    let names = match names.size() {
        0 => Vec::new(),
        count => plain(names)?.read(0..count)?.into_text(),
    };
    Ok(Rc::new(Categories { codes, names }))
}

struct Categories {
    /// −1 stands for no category.
    codes: Box<dyn Column>,
    names: Vec<String>,
}

impl Column for Categories {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        let name = |&code: &i64| self.names.get(code as usize).cloned().unwrap_or_default();
        Ok(Cells::Text(self.codes.read(rows)?.keys().iter().map(name).collect()))
    }
}

struct Masked {
    values: Box<dyn Column>,
    /// True where the value is missing.
    mask: Box<dyn Column>,
}

impl Column for Masked {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        let (mut cells, mask) = (self.values.read(rows.clone())?, self.mask.read(rows)?);
        for (at, _) in mask.keys().iter().enumerate().filter(|(_, masked)| **masked != 0) {
            match &mut cells {
                Cells::Integers(values) => values[at] = Cells::NO_CLASS,
                Cells::Text(values) => values[at].clear(),
            }
        }
        Ok(cells)
    }
}
