//! HDF5 files, and the formats that are built on them: AnnData, MATLAB v7.3 and NetCDF-4.

mod anndata;
mod attributes;
mod chunks;
mod dataset;
mod dimensions;
mod find;
mod handle;
mod storage;
mod types;

use super::binary::{Entry, Table};
use super::columns::{Heading, check_width};
use super::{Column, InputSettings, Part};
use crate::error::{Context, Result, refuse};
use anndata::SparseRows;
use dataset::{describe, shape_of, squeezed};
use find::Object;
use hdf5::Group;
use std::path::Path;

fn open_root(path: &Path) -> Result<Group> {
    let opening = || format!("cannot open {} as HDF5; check that it is whole", path.display());
    crate::io::open_hdf5(path).and_then(|file| file.group("/")).or_input(opening)
}

pub fn open(path: &Path, settings: &InputSettings) -> Result<Part> {
    let root = open_root(path)?;
    let (mut names, mut choice) = (settings.dataset.clone(), None);
    if names.is_empty() {
        find::check_layout(&root)?;
        let (name, note) = find::obvious_matrix(&root, &settings.side_names().collect::<Vec<_>>())?;
        (names, choice) = (vec![name], note);
    }
    let name = names[0].trim_matches('/');
    let of_cells = ["X", "raw", "layers", "obsm"].contains(&name.split('/').next().unwrap_or(name));
    let index = anndata::index_of(&root, "obs").filter(|_| of_cells);
    let mut settings = settings.clone();
    if index.is_some() {
        // A column of obs wins over a gene of the same name.
        let InputSettings { truth, ids, member_labels, .. } = &mut settings;
        let sides = truth.iter_mut().chain(ids).chain(member_labels);
        sides.filter(|side| !side.is_empty()).for_each(|side| *side = in_obs(&root, side));
    }
    let settings = &settings;
    let mut part = match find::require(&root, &names[0])? {
        _ if names.len() > 1 => {
            let table = Table { mixed: false, ..columns_table(path, &root, &names)? };
            table_part(path, &root, name, table, settings)?
        }
        Object::Dataset(found) => {
            let mut parent: Vec<&str> = name.split('/').collect();
            parent.pop();
            // Loom's layers lie the same way round as its matrix.
            parent.pop_if(|group| *group == "layers");
            root.group(&format!("/{}", parent.join("/")))
                .iter()
                .try_for_each(find::check_layout)?;
            let mut table = dataset::table(path, &found)?;
            table.names = table.names.or(variable_names(&root, name, table.entries.len())?);
            table_part(path, &root, name, table, settings)?
        }
        Object::Group(group) => {
            find::check_layout(&group)?;
            match anndata::encoding(&group) == "csr_matrix" {
                true => sparse_part(path, &root, name, &group, settings)?,
                false => {
                    let table = group_table(path, &group)?;
                    let first = table.names.iter().flatten().next().map_or("", String::as_str);
                    table_part(path, &root, &format!("{name}/{first}"), table, settings)?
                }
            }
        }
    };
    if let Some(index) = index.filter(|_| settings.ids.is_none() && part.ids.is_none()) {
        part.ids = Some(side(&root, &index, &part.shape)?);
    }
    part.notes.extend(choice);
    if part.shape.len() > 1 {
        let features = if names.len() > 1 {
            "each dataset is a feature"
        } else {
            "the last axis holds the features"
        };
        part.notes.push(format!("{features}, and the rows form a grid of {:?}", part.shape));
    }
    Ok(part)
}

/// `first` is the dataset that holds the first column.
fn table_part(
    path: &Path,
    root: &Group,
    first: &str,
    table: Table,
    settings: &InputSettings,
) -> Result<Part> {
    let shape = table.shape.clone();
    if table.mixed {
        let heading = table.heading(path);
        for name in settings.side_names().filter(|name| !root.link_exists(&in_obs(root, name))) {
            heading.require(name)?;
        }
    }
    table.into_part(path, settings, |name| {
        let column = side(root, name, &shape)?;
        dimensions::check(root, name, first, &shape).map(|()| column)
    })
}

fn sparse_part(
    path: &Path,
    root: &Group,
    name: &str,
    group: &Group,
    settings: &InputSettings,
) -> Result<Part> {
    let [rows, count] = SparseRows::shape(group)?;
    check_width(path, count)?;
    let names = variable_names(root, name, count)?;
    // No column of a sparse matrix serves as a side column, whatever its name.
    let choice = InputSettings { columns: settings.columns.clone(), ..InputSettings::default() };
    let roles = Heading { path, count, names: names.as_deref() }.assign(None, &choice)?;
    let matrix = Box::new(SparseRows::open(group, &roles.features)?);
    Part::new(path, vec![rows], roles, matrix)
        .with_sides(settings, |_, name| side(root, name, &[rows]))
}

/// The names that AnnData gives the columns of the matrix at `name`.
fn variable_names(root: &Group, name: &str, count: usize) -> Result<Option<Vec<String>>> {
    let frame = match name.split_once('/') {
        None if name == "X" => "var",
        Some(("layers", _)) => "var",
        Some(("raw", "X")) => "raw/var",
        _ => return Ok(None),
    };
    let Some(index) = anndata::index_of(root, frame).filter(|_| count > 0) else { return Ok(None) };
    Ok(Some(side(root, &index, &[count])?.read(0..count)?.into_text()))
}

/// The object at `name` as one column, with its shape.
fn entry(parent: &Group, name: &str) -> Result<(Vec<usize>, Entry)> {
    match find::require(parent, name)? {
        Object::Dataset(found) => Ok((shape_of(&found), dataset::entry(&found)?)),
        Object::Group(group) if anndata::is_column(&group) => {
            anndata::encoded_column(&group).map(|(len, entry)| (vec![len], entry))
        }
        Object::Group(group) => refuse!("{} is a group, and not a column", describe(&group)),
    }
}

/// A table of the datasets `names`. netCDF variables may be grids, as their axes have names.
fn columns_table(path: &Path, parent: &Group, names: &[String]) -> Result<Table> {
    check_width(path, names.len())?;
    let mut table = Table::of_records(vec![0]);
    for name in names {
        let (shape, entry) = entry(parent, name)?;
        let is_grid =
            find::dataset(parent, name).is_ok_and(|found| attributes::is_netcdf_variable(&found));
        if squeezed(&shape).len() > 1 && !is_grid {
            refuse!(
                "{name} in {} has the shape {shape:?}; set input.dataset to one matrix, or to a \
                 list of datasets with one column each",
                path.display()
            );
        }
        if table.entries.is_empty() {
            table.shape = squeezed(&shape);
        } else if squeezed(&shape) != table.shape {
            let (file, first, other) = (path.display(), &names[0], &table.shape);
            refuse!("{name} in {file} has the shape {shape:?}, but {first} has {other:?}");
        }
        dimensions::check(parent, name, &names[0], &table.shape)?;
        table.push(name.clone(), entry);
    }
    Ok(table)
}

/// A group of columns, such as one of AnnData's data frames.
fn group_table(path: &Path, group: &Group) -> Result<Table> {
    let names = match attributes::text(group, "_index") {
        Some(index) => [vec![index], attributes::texts(group, "column-order")].concat(),
        None => group.member_names().or_input(|| format!("cannot list {}", describe(group)))?,
    };
    columns_table(path, group, &names)
}

/// The path of `name` in AnnData's `obs`, if it is there and not at the root.
fn in_obs(root: &Group, name: &str) -> String {
    let path = format!("obs/{name}");
    if !root.link_exists(name) && root.link_exists(&path) { path } else { name.into() }
}

/// A dataset, a column of AnnData's `obs`, or a field of records written as `DATASET/FIELD`.
fn column(root: &Group, name: &str) -> Result<(Vec<usize>, Box<dyn Column>)> {
    let name = &in_obs(root, name);
    if let Some((parent, field)) = name.rsplit_once('/')
        && let Ok(records) = root.dataset(parent)
    {
        let file = root.filename();
        let (path, table) = (Path::new(&file), dataset::table(file.as_ref(), &records)?);
        return Ok((table.shape.clone(), table.column(path, table.heading(path).require(field)?)?));
    }
    let (shape, entry) = entry(root, name)?;
    match entry.column() {
        Some(column) => Ok((shape, column)),
        None => refuse!("{name} in {} holds neither numbers nor text", root.filename()),
    }
}

/// A column with a value for each of the rows, which have the shape `rows`.
fn side(root: &Group, name: &str, rows: &[usize]) -> Result<Box<dyn Column>> {
    let (shape, column) = column(root, name)?;
    let count: usize = rows.iter().product();
    if squeezed(&shape) != squeezed(rows) && squeezed(&shape) != [count] {
        refuse!(
            "{name} in {} has the shape {shape:?}, but needs one value for each of the {rows:?} rows",
            root.filename()
        );
    }
    Ok(column)
}

pub fn open_labels(path: &Path, name: Option<&str>) -> Result<(usize, Box<dyn Column>)> {
    let (shape, column) = column(&open_root(path)?, name.unwrap_or("labels"))?;
    Ok((shape.iter().product(), column))
}
