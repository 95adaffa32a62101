//! A file's columns as a table, with a column for each value of a vector.

use super::cursor::File;
use super::leaf::{Leaf, nulls};
use crate::error::{Result, refuse};
use crate::io::input::binary::{Entry, Field, Geometry, Kind, Storage, Table};
use crate::io::input::columns::{check_width, listed};
use crate::io::input::part::Part;
use crate::io::input::settings::{InputSettings, Pick};
use parquet::basic::{ConvertedType, Repetition};
use parquet::schema::types::Type;
use std::path::Path;
use std::rc::Rc;

struct Columns {
    table: Table,
    /// The name and length of each column of vectors.
    vectors: Vec<(String, usize)>,
    /// The other columns of numbers.
    numbers: Vec<String>,
    /// The places in `table` of the numbers that index the rows.
    index: Vec<usize>,
}

/// The name of the list that lies along `path` from `root`: the path without the list's wrapping.
/// `None` for a map, whose values keep no order.
fn list_name(root: &Type, path: &[String]) -> Option<String> {
    let mut steps = vec![root];
    for name in &path[1..] {
        steps.push(steps[steps.len() - 1].get_fields().iter().find(|field| field.name() == name)?);
    }
    let marked = |step: &Type| step.get_basic_info().converted_type();
    if steps
        .iter()
        .any(|step| matches!(marked(step), ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE))
    {
        return None;
    }
    let at =
        steps.iter().position(|step| step.get_basic_info().repetition() == Repetition::REPEATED)?;
    let (mut names, repeated) = (path.to_vec(), steps[at]);
    if at > 0 && marked(steps[at - 1]) == ConvertedType::LIST {
        // In older files, the repeated field may be the element itself.
        let is_element = !repeated.is_group()
            || repeated.get_fields().len() > 1
            || ["array", &format!("{}_tuple", path[at - 1])].contains(&repeated.name());
        names.drain(at..at + if is_element { 1 } else { 2 });
    }
    Some(names.join("."))
}

/// The columns in which pandas has stored a frame's index.
fn pandas_index(file: &File) -> Option<Vec<serde_json::Value>> {
    let pairs = file.metadata.file_metadata().key_value_metadata()?;
    let json = pairs.iter().find(|pair| pair.key == "pandas")?.value.as_ref()?;
    serde_json::from_str::<serde_json::Value>(json).ok()?.get("index_columns")?.as_array().cloned()
}

fn columns(path: &Path) -> Result<Columns> {
    let file = File::open(path)?;
    let (schema, rows) = (file.metadata.file_metadata().schema_descr(), file.rows());
    check_width(path, schema.num_columns())?;
    let mut all = Columns {
        table: Table::of_records(vec![rows]),
        vectors: Vec::new(),
        numbers: Vec::new(),
        index: Vec::new(),
    };
    let index = pandas_index(&file).unwrap_or_default();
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
            if column < 2 || nulls(&file, column - 2) != Some(rows as u64) {
                refuse!(
                    "{:?} in {} may hold sparse vectors; save it after vector_to_array",
                    root.name(),
                    file.name
                );
            }
            name = root.name().into();
        } else if leaf.is_list() {
            let Some(list) = list_name(root, leaf.schema.path().parts()) else {
                all.table.push(name, Entry::Unreadable);
                continue;
            };
            name = list;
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
                match is_list {
                    true => all.vectors.push((name, width)),
                    false if index.iter().any(|own| *own == *name) => {
                        all.index.push(all.table.entries.len() - 1)
                    }
                    false => all.numbers.push(name),
                }
            }
        }
    }
    Ok(all)
}

pub fn table(path: &Path) -> Result<Table> {
    Ok(columns(path)?.table)
}

pub fn open(path: &Path, settings: &InputSettings) -> Result<Part> {
    let (Columns { mut table, vectors, numbers, index }, mut settings) =
        (columns(path)?, settings.clone());
    settings.columns.extend(settings.dataset.iter().cloned().map(Pick::Name));
    let mut note = None;
    if settings.columns.is_empty() && settings.fitted_columns.is_none() {
        for at in index {
            if let Entry::Field(field) = &table.entries[at] {
                table.entries[at] = Entry::Labels(Rc::new(field.clone()));
            }
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::RowSlices;
    use parquet::data_type::{ByteArrayType, Int32Type};
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    /// pyarrow writes none of these forms.
    #[test]
    fn lists_of_older_writers_and_decimals_of_any_length_are_read() {
        let schema = "message m {
            repeated int32 bare;
            required group s { required group two (LIST) { repeated int32 element; } }
            required group one (LIST) { repeated group array { required int32 x; } }
            required group three (LIST) { repeated group bag { required int32 item; } }
            required binary price (DECIMAL(9, 2));
        }";
        let (file, schema) = (tempfile::NamedTempFile::new().unwrap(), parse_message_type(schema));
        let mut writer =
            SerializedFileWriter::new(file.as_file(), schema.unwrap().into(), <_>::default())
                .unwrap();
        let mut group = writer.next_row_group().unwrap();
        for at in 0..5 {
            let mut column = group.next_column().unwrap().unwrap();
            let (lists, prices) =
                (Some(&[0, 1, 0, 1][..]), [vec![1, 44].into(), vec![0xce].into()]);
            match at {
                4 => column.typed::<ByteArrayType>().write_batch(&prices, None, None),
                _ => column.typed::<Int32Type>().write_batch(&[at, 1, 2, 3], Some(&[1; 4]), lists),
            }
            .unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
        writer.close().unwrap();

        let columns =
            ["bare", "s.two", "one.x", "three", "price"].map(|name| Pick::Name(name.into()));
        let settings = InputSettings { columns: columns.into(), ..Default::default() };
        let rows = open(file.path(), &settings).unwrap().matrix.read(0..2).unwrap().into_double();
        assert_eq!(rows.at(0), [0.0, 1.0, 1.0, 1.0, 2.0, 1.0, 3.0, 1.0, 3.0]);
        assert_eq!(rows.at(1), [2.0, 3.0, 2.0, 3.0, 2.0, 3.0, 2.0, 3.0, -0.5]);
    }
}
