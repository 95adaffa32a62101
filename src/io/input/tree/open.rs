//! From a tree and the settings to the rows that are clustered.

use super::cells::{self, Annotations};
use super::compressed::{Compressed, is_sparse};
use super::node::{Node, split, squeezed};
use super::{column, cube, find};
use crate::error::{Result, refuse};
use crate::io::input::axes;
use crate::io::input::binary::{Entry, Field, Kind, Table};
use crate::io::input::columns::{Heading, check_width, listed};
use crate::io::input::part::{Column, Origin, Part};
use crate::io::input::scratch::Scratch;
use crate::io::input::settings::InputSettings;
use crate::io::input::settings::Pick;

pub fn open(root: &Node, settings: &InputSettings, scratch: &Scratch) -> Result<Part> {
    let (names, choice) = datasets(root, settings)?;
    let mut annotations = Annotations::of(root, &names[0])?;
    if !settings.feature_axis.is_empty()
        && annotations.frame.is_some()
        && axes::turns_table(settings, root.place())? != annotations.is_turned
    {
        // The genes are clustered, and the cells are their features.
        annotations = Annotations {
            ids: annotations.genes,
            genes: annotations.ids,
            ..Annotations::default()
        };
    }
    let mut settings = settings.clone();
    // A column of the cells wins over a gene of the same name.
    let InputSettings { truth, known, ids, member_labels, .. } = &mut settings;
    for side in truth
        .iter_mut()
        .chain(known)
        .chain(ids)
        .chain(member_labels)
        .filter(|side| !side.is_empty())
    {
        *side = cells::in_frame(root, annotations.frame.as_deref(), side);
    }
    let reader = Reader { root, settings: &settings, annotations, scratch };
    let mut part = match root.find(&names[0])? {
        Some(group) if names.len() == 1 && is_sparse(&group) => reader.sparse(&group)?,
        _ => reader.dense(&names)?,
    };
    if let (Some(index), None, None) = (&reader.annotations.ids, &settings.ids, &part.ids)
        && part.rows() > 0
    {
        part.ids = Some(reader.side(index, &part.shape)?);
    }
    if reader.annotations.is_expression {
        part.origin = Origin::Expression;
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

/// A table, and what is known about where its rows lie.
struct Rows {
    table: Table,
    /// The array that holds the first column, and the names of the rows' axes.
    first: Option<Node>,
    dimensions: Option<Vec<String>>,
    note: Option<String>,
    /// Whether `feature_axis` has been applied.
    took_axes: bool,
}

impl Rows {
    fn of(table: Table) -> Self {
        Self { table, first: None, dimensions: None, note: None, took_axes: false }
    }
}

fn grid_note(features: &str, shape: &[usize], dimensions: &Option<Vec<String>>) -> String {
    let names = dimensions.as_ref().map(|names| format!(" over ({})", names.join(", ")));
    format!("{features}, and the rows form a grid of {shape:?}{}", names.unwrap_or_default())
}

struct Reader<'a> {
    root: &'a Node,
    settings: &'a InputSettings,
    annotations: Annotations,
    scratch: &'a Scratch,
}

impl Reader<'_> {
    fn dense(&self, names: &[String]) -> Result<Part> {
        let (root, name, file) = (self.root, &names[0], &self.root.place().file);
        let rows = if names.len() > 1 {
            self.variables(names)?
        } else if let Some(table) = field_table(root, name)? {
            Rows::of(table)
        } else {
            let node = find::require(root, name)?;
            if node.shape().is_some() { self.array(&node)? } else { group_table(&node)? }
        };
        if !rows.took_axes && axes::turns_table(self.settings, file.display())? {
            let settings = axes::before_turning(self.settings);
            let table =
                rows.table.into_part(file, &settings, |_| unreachable!("it has no sides"))?;
            return axes::turned(table, self.settings, self.scratch);
        }
        let Rows { mut table, first, dimensions, note, .. } = rows;
        if table.names.is_none() {
            table.names = self.per_column(&self.annotations.genes, table.entries.len())?;
        }
        if table.mixed {
            let heading = table.heading(file);
            for name in self.settings.side_names().filter(|name| !column::exists(root, name)) {
                heading.require(name)?;
            }
        }
        let shape = table.shape.clone();
        let mut part = table.into_part(file, self.settings, |name| {
            let column = self.side(name, &shape)?;
            let Some((first, dimensions)) = first.as_ref().zip(dimensions.as_ref()) else {
                return Ok(column);
            };
            check_dimensions(&root.find(name)?, first, dimensions, &shape).map(|()| column)
        })?;
        part.notes.extend(note);
        part.grid =
            first.zip(dimensions).map(|(first, names)| cube::grid(root, &first, names, &shape));
        Ok(part)
    }

    fn array(&self, array: &Node) -> Result<Rows> {
        let place = array.place();
        let parent = find::require(self.root, split(&place.path).0)?;
        find::check_layout(&parent)?;
        if is_sparse(&parent) {
            refuse!("{place} is a part of a sparse matrix; remove input.dataset to read it whole");
        }
        if let Some(table) = array.records()? {
            return Ok(Rows::of(table));
        }
        let Entry::Field(whole @ Field { kind: Kind::Number(_), .. }) = array.entry()? else {
            refuse!("{place} does not hold numbers; set input.dataset")
        };
        let (shape, names) = (&whole.array.geometry.shape, array.dimensions());
        let axes = match (axes::given(self.settings, place, shape.len(), names.as_deref())?, &names)
        {
            (Some(axes), _) => axes,
            _ if self.annotations.is_turned && shape.len() == 2 => vec![0],
            // MATLAB has no 1-D arrays: a vector is 1 × n or n × 1.
            _ if array.has("MATLAB_class") && squeezed(shape).len() == 1 => {
                let long = shape.iter().position(|&len| len != 1).unwrap_or(0);
                (0..shape.len()).filter(|&axis| axis != long).collect()
            }
            (None, Some(names)) => cube::feature_axes(self.root, array, names, shape)?,
            (None, None) => (1..shape.len()).last().into_iter().collect(),
        };
        let mut table = Table::of_matrix(&place.file, &whole, Some(&axes))?;
        let named = |axis: usize| {
            names.as_ref().map_or(format!("axis {axis}"), |names| names[axis].clone())
        };
        if let (&[axis], Some(names)) = (&axes[..], &names) {
            table.names = cube::labels(self.root, array, &names[axis], shape[axis]);
        }
        let rest = (0..shape.len()).filter(|axis| !axes.contains(axis));
        let dimensions: Option<Vec<_>> = names.is_some().then(|| rest.map(named).collect());
        let features = match &axes[..] {
            [] => "each value is a row".into(),
            &[axis] if names.is_none() && axis + 1 == shape.len() => {
                "the last axis holds the features".into()
            }
            _ => format!("the features run along {}", listed(axes.iter().map(|&axis| named(axis)))),
        };
        let is_plain = table.shape.len() == 1 && (names.is_none() || axes != [0]);
        let note = (!is_plain).then(|| grid_note(&features, &table.shape, &dimensions));
        Ok(Rows { table, first: Some(array.clone()), dimensions, note, took_axes: true })
    }

    /// A list of datasets. Each is one feature, or a feature for each index of `feature_axis`.
    fn variables(&self, names: &[String]) -> Result<Rows> {
        let mut rows = columns_table(self.root, names)?;
        rows.table.mixed = false;
        if self.settings.feature_axis.is_empty() || rows.table.shape.len() == 1 {
            return Ok(rows);
        }
        let mut all = Rows::of(Table::of_records(Vec::new()));
        for name in names {
            let mut own = self.array(&find::require(self.root, name)?)?;
            let (entries, shape) =
                (std::mem::take(&mut own.table.entries), own.table.shape.clone());
            if all.first.is_none() {
                all = Rows { table: Table { mixed: false, ..Table::of_records(shape) }, ..own };
            } else if shape != all.table.shape {
                refuse!("{name} and {} differ in their axes; save them on one grid", names[0]);
            }
            check_width(&self.root.place().file, all.table.entries.len() + entries.len())?;
            for (at, entry) in entries.into_iter().enumerate() {
                all.table.push(format!("{name}[{at}]"), entry);
            }
        }
        Ok(all)
    }

    fn sparse(&self, group: &Node) -> Result<Part> {
        let (mut matrix, path) = (Compressed::of(group)?, &*group.place().file);
        if axes::turns_table(self.settings, group.place())? {
            matrix = matrix.transposed();
        }
        let [rows, count] = matrix.shape;
        check_width(path, count)?;
        let names = self.per_column(&self.annotations.genes, count)?;
        // No column of a sparse matrix serves as a side column, whatever its name.
        let mut choice = self.settings.without_sides();
        let kinds = self.per_column(&self.annotations.kinds, count)?.unwrap_or_default();
        let genes = (0..kinds.len()).filter(|&column| kinds[column] == "Gene Expression");
        let (genes, mut note) = (genes.map(Pick::Index).collect::<Vec<_>>(), None);
        if choice.columns.is_empty() && (1..count).contains(&genes.len()) {
            let others = count - genes.len();
            note = Some(format!("columns left out as not gene expression: {others}"));
            choice.columns = genes;
        }
        let mut roles =
            Heading { path, count, names: names.as_deref() }.assign(None, &|_| false, &choice)?;
        roles.notes.extend(note);
        let matrix = matrix.open(self.scratch)?.into_matrix(&roles.features);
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
                "{name} in {} has the shape {shape:?}, but needs one value for each row, and \
                 the rows have the shape {rows:?}",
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
fn columns_table(parent: &Node, names: &[String]) -> Result<Rows> {
    let file = &parent.place().file;
    check_width(file, names.len())?;
    let mut rows = Rows::of(Table::of_records(vec![0]));
    for name in names {
        let (node, (shape, entry)) =
            (find::require(parent, name)?, column::measurements(parent, name)?);
        if squeezed(&shape).len() > 1 && node.dimensions().is_none() {
            refuse!(
                "{name} in {} has the shape {shape:?}; set input.dataset to one matrix, or to a \
                 list of datasets with one column each",
                file.display()
            );
        }
        let Rows { table, first, dimensions, .. } = &mut rows;
        if first.is_none() {
            table.shape = squeezed(&shape);
            *dimensions = long_dimensions(&node).filter(|names| names.len() == table.shape.len());
        } else if squeezed(&shape) != table.shape {
            let (file, first, other) = (file.display(), &names[0], &table.shape);
            refuse!("{name} in {file} has the shape {shape:?}, but {first} has {other:?}");
        }
        let first = first.get_or_insert_with(|| node.clone());
        check_dimensions(
            &Some(node),
            first,
            dimensions.as_deref().unwrap_or_default(),
            &table.shape,
        )?;
        table.push(name.clone(), entry);
    }
    let shape = &rows.table.shape;
    rows.note =
        (shape.len() > 1).then(|| grid_note("each dataset is a feature", shape, &rows.dimensions));
    Ok(rows)
}

/// A group of columns, such as one of AnnData's data frames.
fn group_table(group: &Node) -> Result<Rows> {
    find::check_layout(group)?;
    let names = match group.has("_index") {
        true => [group.texts("_index"), group.texts("column-order")].concat(),
        false => group.members(),
    };
    columns_table(group, &names)
}

fn long(names: impl IntoIterator<Item = String>, shape: &[usize]) -> Vec<String> {
    names.into_iter().zip(shape).filter(|(_, len)| **len != 1).map(|(name, _)| name).collect()
}

/// The names of an array's axes, without those of length 1.
fn long_dimensions(array: &Node) -> Option<Vec<String>> {
    Some(long(array.dimensions()?, &array.shape()?))
}

/// Refuses a `column` that lies along other dimensions than the rows of the variable `first`,
/// which have these `names` and this `shape`. A flat column beside a grid has none to compare.
fn check_dimensions(
    column: &Option<Node>,
    first: &Node,
    names: &[String],
    shape: &[usize],
) -> Result<()> {
    let wanted = long(names.iter().cloned(), shape);
    if let Some(column) = column
        && let Some(own) = long_dimensions(column)
        && own.len() == wanted.len()
        && own != wanted
    {
        refuse!(
            "{} has the dimensions ({}), but the rows of {} have ({}); save both with the same \
             dimensions in the same order",
            column.place(),
            own.join(", "),
            first.place().path,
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
