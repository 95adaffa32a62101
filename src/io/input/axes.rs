//! `input.feature_axis`: which axes hold the features.

use super::binary::{Field, Geometry, Kind, RawFile, Storage, Table, Target};
use super::columns::{check_width, listed};
use super::part::{Column, Part};
use super::scratch::Scratch;
use super::settings::InputSettings;
use super::tile::Cells;
use crate::error::{Result, refuse};
use crate::io::counted;
use crate::matrix::RowSlices;
use std::fmt::Display;
use std::ops::Range;

/// The axes that the settings choose among `count`, if they choose any. Numbers may count from
/// the end, as in Python, and "none" makes each value a row.
pub fn given(
    settings: &InputSettings,
    array: impl Display,
    count: usize,
    names: Option<&[String]>,
) -> Result<Option<Vec<usize>>> {
    let mut axes = Vec::new();
    for wanted in &settings.feature_axis {
        let by_name = names.and_then(|names| names.iter().position(|name| name == wanted));
        let from_start =
            |at: isize| usize::try_from(if at < 0 { at + count as isize } else { at }).ok();
        match by_name.or(wanted.parse().ok().and_then(from_start)) {
            Some(axis) if axes.contains(&axis) => {
                refuse!("input.feature_axis holds {wanted} twice")
            }
            Some(axis) if axis < count => axes.push(axis),
            None if settings.feature_axis == ["none"] => {}
            _ => refuse!(
                "input.feature_axis is {wanted:?}, but {array} has {}, numbered from 0{}",
                counted(count, "axis", "axes"),
                names.map(|names| format!(" and named {}", listed(names))).unwrap_or_default()
            ),
        }
    }
    if axes.len() == count {
        refuse!("input.feature_axis leaves {array} no axis for the rows; remove it");
    }
    Ok((!settings.feature_axis.is_empty()).then_some(axes))
}

/// Whether the settings make the first of a table's two axes hold the features.
pub fn turns_table(settings: &InputSettings, table: impl Display) -> Result<bool> {
    match given(settings, &table, 2, None)?.as_deref() {
        Some([]) => refuse!("{table} is a table, so input.feature_axis must be 0 or 1"),
        axes => Ok(axes == Some(&[0])),
    }
}

/// The settings that a table is opened with before it is [`turned`].
pub fn before_turning(settings: &InputSettings) -> InputSettings {
    let (columns, feature_axis) = (Vec::new(), Vec::new());
    InputSettings { columns, feature_axis, fitted_columns: None, ..settings.without_sides() }
}

/// A table whose features run down its rows, the right way round. Its ids become the names of
/// the features, and its columns' names become the ids.
pub fn turned(table: Part, settings: &InputSettings, scratch: &Scratch) -> Result<Part> {
    let (path, rows, name) = (&table.path, table.rows(), table.path.display().to_string());
    if rows == 0 {
        return Ok(table);
    }
    check_width(path, rows)?;
    let geometry = Geometry::new(vec![rows, table.columns], false, size_of::<f64>());
    let bytes = scratch.make(&name, |draft| {
        draft.check_size(geometry.bytes() as u64)?;
        let step = (1_usize << 16).div_ceil(table.columns);
        for first in (0..rows).step_by(step) {
            let tile = table.matrix.read(first..rows.min(first + step))?.into_double();
            draft.write_at(
                bytemuck::cast_slice(tile.flat()),
                (first * table.columns * geometry.item) as u64,
            )?;
        }
        Ok(geometry.bytes() as u64)
    })?;
    let raw = Storage::Raw(RawFile::within(&name, &bytes, 0, &geometry, None)?);
    let whole = Field::of(name.clone(), geometry, raw, Kind::Number(f64::NATIVE));
    let names = table.ids.map(|ids| ids.read(0..rows).map(Cells::into_text)).transpose()?;
    let turned = Table { names, ..Table::of_matrix(path, &whole, Some(&[0]))? };
    let mut part = turned.into_part(path, settings, |side| {
        refuse!("{side:?} names no row of {name}, whose features run down its rows, and no file beside it")
    })?;
    if let (Some(names), None) = (table.column_names, &settings.ids) {
        part.ids = Some(Box::new(names));
    }
    part.notes.push(format!(
        "{name} has {}, and its columns are clustered",
        counted(rows, "row, which is a feature", "rows, which are the features")
    ));
    part.notes.extend(table.notes.into_iter().filter(|note| note.contains("left out")));
    Ok(part)
}

impl Column for Vec<String> {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        Ok(Cells::Text(self[rows].to_vec()))
    }
}
