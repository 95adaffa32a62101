//! A file's columns as a table, with a column for each value of a vector.

use super::cursor::File;
use super::leaf::{Leaf, nulls};
use crate::error::{Result, refuse};
use crate::io::input::binary::{Entry, Field, Geometry, Kind, Storage, Table};
use crate::io::input::columns::{check_width, listed};
use crate::io::input::part::Part;
use crate::io::input::settings::{InputSettings, Pick};
use std::path::Path;
use std::rc::Rc;

struct Columns {
    table: Table,
    /// The name and length of each column of vectors.
    vectors: Vec<(String, usize)>,
    /// The other columns of numbers.
    numbers: Vec<String>,
}

fn columns(path: &Path) -> Result<Columns> {
    let file = File::open(path)?;
    let (schema, rows) = (file.metadata.file_metadata().schema_descr(), file.rows());
    check_width(path, schema.num_columns())?;
    let mut all =
        Columns { table: Table::of_records(vec![rows]), vectors: Vec::new(), numbers: Vec::new() };
    for column in 0..schema.num_columns() {
        let (leaf, root) = (Leaf::open(&file, column)?, schema.get_column_root(column));
        let fields = Vec::from_iter(
            root.is_group()
                .then(|| root.get_fields())
                .into_iter()
                .flatten()
                .map(|field| field.name()),
        );
        let mut name = leaf.schema.path().string();
        if fields == ["type", "size", "indices", "values"] {
            // This is one of Spark's vectors, which has a size only where it is sparse.
            if leaf.schema.path().parts()[1] != "values" {
                continue;
            }
            if nulls(&file, column - 2) != Some(rows as u64) {
                refuse!(
                    "{:?} in {} may hold sparse vectors; save it after vector_to_array",
                    root.name(),
                    file.name
                );
            }
            name = root.name().into();
        } else if leaf.is_list() {
            // The last two steps of a list's path are only its wrapping.
            let steps = leaf.schema.path().parts();
            name = steps[..steps.len().saturating_sub(2).max(1)].join(".");
        }
        let (width, is_list) = (leaf.width, leaf.is_list());
        match leaf.number.filter(|_| width > 0) {
            None if is_list => all.table.push(name, Entry::Unreadable),
            None => all.table.push(name, Entry::Labels(Rc::new(leaf))),
            Some(number) => {
                let (place, geometry) = (
                    format!("{name:?} in {}", file.name),
                    Geometry::new(vec![rows, width], false, number.size),
                );
                geometry.check(&place)?;
                let whole = Field::of(
                    place,
                    geometry,
                    Storage::Stream(Box::new(leaf)),
                    Kind::Number(number),
                );
                all.table.push_field(path, &name, Field { width, ..whole }, width)?;
                if is_list { all.vectors.push((name, width)) } else { all.numbers.push(name) }
            }
        }
    }
    Ok(all)
}

pub fn table(path: &Path) -> Result<Table> {
    Ok(columns(path)?.table)
}

pub fn open(path: &Path, settings: &InputSettings) -> Result<Part> {
    let (Columns { table, vectors, numbers }, mut settings) = (columns(path)?, settings.clone());
    settings.columns.extend(settings.dataset.iter().cloned().map(Pick::Name));
    let mut note = None;
    if settings.columns.is_empty() && settings.fitted_columns.is_none() {
        // Beside a long vector, the other numbers describe the rows and do not place them.
        let long: Vec<_> = vectors
            .iter()
            .filter(|vector| vector.1 > numbers.len())
            .map(|vector| &vector.0)
            .collect();
        if long.len() > 1 {
            refuse!(
                "{} has several columns of vectors; set input.columns to one of {}",
                path.display(),
                listed(long)
            );
        }
        settings.columns.extend(long.first().map(|&name| Pick::Name(name.clone())));
        note = long.first().map(|name| {
            format!("the features are the vectors in {name:?}; input.columns chooses others")
        });
    }
    let names = listed(table.names.iter().flatten().filter(|name| !name.ends_with(']')));
    let mut part = table.into_part(path, &settings, |name| {
        refuse!("{} has no column {name:?}; it has {names}", path.display())
    })?;
    part.notes.extend(note);
    Ok(part)
}
