//! From a tree and the settings to the rows that are clustered.

use super::cells::{self, Annotations};
use super::compressed::{Compressed, is_sparse};
use super::node::{Node, split, squeezed};
use super::{column, find};
use crate::error::{Result, refuse};
use crate::io::input::binary::{Entry, Field, Kind, Table};
use crate::io::input::columns::{Heading, check_width};
use crate::io::input::part::{Column, Part};
use crate::io::input::scratch::Scratch;
use crate::io::input::settings::InputSettings;
use crate::io::input::settings::Pick;

pub fn open(root: &Node, settings: &InputSettings, scratch: &Scratch) -> Result<Part> {
    let (names, choice) = datasets(root, settings)?;
    let annotations = Annotations::of(root, &names[0])?;
    let mut settings = settings.clone();
    // A column of the cells wins over a gene of the same name.
    let InputSettings { truth, ids, member_labels, .. } = &mut settings;
    for side in truth.iter_mut().chain(ids).chain(member_labels).filter(|side| !side.is_empty()) {
        *side = cells::in_frame(root, annotations.frame.as_deref(), side);
    }
    let reader = Reader { root, settings: &settings, annotations };
    let mut part = match root.find(&names[0])? {
        Some(group) if names.len() == 1 && is_sparse(&group) => reader.sparse(&group, scratch)?,
        _ => reader.dense(&names)?,
    };
    if let (Some(index), None, None) = (&reader.annotations.ids, &settings.ids, &part.ids) {
        part.ids = Some(reader.side(index, &part.shape)?);
    }
    part.notes.extend(choice);
    Ok(part)
}

/// The paths of the data, and a note on how they were chosen.
fn datasets(root: &Node, settings: &InputSettings) -> Result<(Vec<String>, Option<String>)> {
    find::check_layout(root)?;
    let tidy = |name: &String| match name.trim_matches('/') {
        // Before 0.7, AnnData had no group for its raw data.
        "raw/X" if root.contains("raw.X") => "raw.X".into(),
        name => name.to_owned(),
    };
    if !settings.dataset.is_empty() {
        return Ok((settings.dataset.iter().map(tidy).collect(), None));
    }
    // A Zarr store may be a bare array.
    let bare = root.shape().map(|_| String::new());
    let (name, note) = match bare.or(cells::main_matrix(root)?) {
        Some(name) => (name, None),
        None => find::obvious_matrix(root, &settings.side_names().collect::<Vec<_>>())?,
    };
    Ok((vec![name], note))
}

struct Reader<'a> {
    root: &'a Node,
    settings: &'a InputSettings,
    annotations: Annotations,
}

impl Reader<'_> {
    fn dense(&self, names: &[String]) -> Result<Part> {
        let (root, name, file) = (self.root, &names[0], &self.root.place().file);
        // The dataset that holds the first column.
        let mut first = name.clone();
        let mut table = if names.len() > 1 {
            Table { mixed: false, ..columns_table(root, names)? }
        } else if let Some(table) = field_table(root, name)? {
            table
        } else {
            let node = find::require(root, name)?;
            if node.shape().is_some() {
                self.array_table(&node)?
            } else {
                let table = group_table(&node)?;
                first = format!("{name}/{}", table.names.iter().flatten().next().unwrap_or(name));
                table
            }
        };
        table.names =
            table.names.or(self.per_column(&self.annotations.genes, table.entries.len())?);
        if table.mixed {
            let heading = table.heading(file);
            for name in self.settings.side_names().filter(|name| !column::exists(root, name)) {
                heading.require(name)?;
            }
        }
        let shape = table.shape.clone();
        let mut part = table.into_part(file, self.settings, |name| {
            let column = self.side(name, &shape)?;
            check_dimensions(root, name, &first, &shape).map(|()| column)
        })?;
        if shape.len() > 1 {
            let features = match names.len() {
                1 => "the last axis holds the features",
                _ => "each dataset is a feature",
            };
            part.notes.push(format!("{features}, and the rows form a grid of {shape:?}"));
        }
        Ok(part)
    }

    fn array_table(&self, array: &Node) -> Result<Table> {
        let place = array.place();
        let parent = find::require(self.root, split(&place.path).0)?;
        find::check_layout(&parent)?;
        if is_sparse(&parent) {
            refuse!("{place} is a part of a sparse matrix; remove input.dataset to read it whole");
        }
        if let Some(table) = array.records()? {
            return Ok(table);
        }
        let Entry::Field(whole @ Field { kind: Kind::Number(_), .. }) = array.entry()? else {
            refuse!("{place} does not hold numbers; set input.dataset")
        };
        let shape = squeezed(&whole.array.geometry.shape);
        // MATLAB has no 1-D arrays: a vector is 1 × n or n × 1.
        if array.has("MATLAB_class") && shape.len() == 1 {
            return Ok(Table {
                shape,
                entries: vec![Entry::Field(whole)],
                names: None,
                mixed: false,
            });
        }
        Table::of_matrix(&place.file, &whole, self.annotations.is_turned.then_some(&[0]))
    }

    fn sparse(&self, group: &Node, scratch: &Scratch) -> Result<Part> {
        let (matrix, path) = (Compressed::of(group)?, &*group.place().file);
        let [rows, count] = matrix.shape;
        check_width(path, count)?;
        let names = self.per_column(&self.annotations.genes, count)?;
        // No column of a sparse matrix serves as a side column, whatever its name.
        let none = Vec::new();
        let mut choice =
            InputSettings { truth: None, ids: None, member_labels: none, ..self.settings.clone() };
        let kinds = self.per_column(&self.annotations.kinds, count)?.unwrap_or_default();
        let genes = (0..kinds.len()).filter(|&column| kinds[column] == "Gene Expression");
        let (genes, mut note) = (genes.map(Pick::Index).collect::<Vec<_>>(), None);
        if choice.columns.is_empty() && (1..count).contains(&genes.len()) {
            let others = count - genes.len();
            note = Some(format!("columns left out as not gene expression: {others}"));
            choice.columns = genes;
        }
        let mut roles = Heading { path, count, names: names.as_deref() }.assign(None, &choice)?;
        roles.notes.extend(note);
        let matrix = matrix.open(scratch)?.into_matrix(&roles.features);
        Part::new(path, vec![rows], roles, matrix)
            .with_sides(self.settings, |_, name| self.side(name, &[rows]))
    }

    /// The text at `path`, which describes each of `count` columns.
    fn per_column(&self, path: &Option<String>, count: usize) -> Result<Option<Vec<String>>> {
        let read = |path: &String| Ok(self.side(path, &[count])?.read(0..count)?.into_text());
        path.as_ref().filter(|_| count > 0).map(read).transpose()
    }

    /// A column with a value for each of the rows, which have the shape `rows`.
    fn side(&self, name: &str, rows: &[usize]) -> Result<Box<dyn Column>> {
        let (shape, column) = column::open(self.root, name)?;
        let count: usize = rows.iter().product();
        if squeezed(&shape) != squeezed(rows) && squeezed(&shape) != [count] {
            refuse!(
                "{name} in {} has the shape {shape:?}, but needs one value for each of the {rows:?} rows",
                self.root.place()
            );
        }
        Ok(column)
    }
}

/// A field of records that holds many values, as AnnData's `obsm` had before 0.7.
fn field_table(root: &Node, path: &str) -> Result<Option<Table>> {
    let (parent, field) = split(path);
    let Some(table) = column::records(root, parent)?.filter(|_| !parent.is_empty()) else {
        return Ok(None);
    };
    let is_own = |name: &str| name.split('[').next() == Some(field);
    let columns = table.names.iter().flatten().zip(&table.entries);
    let entries: Vec<_> =
        columns.filter(|pair| is_own(pair.0)).map(|pair| pair.1.clone()).collect();
    if entries.is_empty() {
        table.heading(&root.place().file).require(field)?;
    }
    Ok(Some(Table { shape: table.shape, entries, names: None, mixed: false }))
}

/// A table of the datasets `names`. They may be grids if their axes have names.
fn columns_table(parent: &Node, names: &[String]) -> Result<Table> {
    let file = &parent.place().file;
    check_width(file, names.len())?;
    let mut table = Table::of_records(vec![0]);
    for name in names {
        let (shape, entry) = column::measurements(parent, name)?;
        if squeezed(&shape).len() > 1 && find::require(parent, name)?.dimensions().is_none() {
            refuse!(
                "{name} in {} has the shape {shape:?}; set input.dataset to one matrix, or to a \
                 list of datasets with one column each",
                file.display()
            );
        }
        if table.entries.is_empty() {
            table.shape = squeezed(&shape);
        } else if squeezed(&shape) != table.shape {
            let (file, first, other) = (file.display(), &names[0], &table.shape);
            refuse!("{name} in {file} has the shape {shape:?}, but {first} has {other:?}");
        }
        check_dimensions(parent, name, &names[0], &table.shape)?;
        table.push(name.clone(), entry);
    }
    Ok(table)
}

/// A group of columns, such as one of AnnData's data frames.
fn group_table(group: &Node) -> Result<Table> {
    find::check_layout(group)?;
    let names = match group.has("_index") {
        true => [group.texts("_index"), group.texts("column-order")].concat(),
        false => group.members(),
    };
    columns_table(group, &names)
}

/// The names of an array's axes, without those of length 1.
fn long_dimensions(parent: &Node, name: &str) -> Option<Vec<String>> {
    let array = parent.find(name).ok()??;
    let axes = array.dimensions()?.into_iter().zip(array.shape()?);
    Some(axes.filter(|(_, len)| *len != 1).map(|(name, _)| name).collect())
}

/// Refuses a column `name` that lies along other dimensions than the `rows` of the variable
/// `first`. A flat column beside a grid has none to compare.
fn check_dimensions(parent: &Node, name: &str, first: &str, rows: &[usize]) -> Result<()> {
    let Some(own) = long_dimensions(parent, name) else { return Ok(()) };
    let Some(mut wanted) = long_dimensions(parent, first) else { return Ok(()) };
    wanted.truncate(rows.iter().filter(|&&len| len != 1).count());
    if own.len() == wanted.len() && own != wanted {
        refuse!(
            "{name} in {} has the dimensions ({}), but the rows of {first} have ({}); save both \
             with the same dimensions in the same order",
            parent.place().file.display(),
            own.join(", "),
            wanted.join(", ")
        );
    }
    Ok(())
}

pub fn open_labels(root: &Node, name: Option<&str>) -> Result<(usize, Box<dyn Column>)> {
    let name = name.unwrap_or(if root.shape().is_some() { "" } else { "labels" });
    let frame = ["obs", "col_attrs"].into_iter().find(|frame| root.contains(frame));
    let (shape, column) = column::open(root, &cells::in_frame(root, frame, name))?;
    Ok((shape.iter().product(), column))
}
