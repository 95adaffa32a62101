//! Matrices and label columns in HDF5 files.

use super::{Cells, Column, InputSettings, Matrix, Part, Tile};
use crate::error::{Context, Result, refuse};
use hdf5::Dataset;
use ndarray::s;
use std::ops::Range;
use std::path::Path;

struct Values {
    dataset: Dataset,
    single: bool,
}

fn reading(dataset: &Dataset) -> String {
    format!("cannot read {} in {}", dataset.name(), dataset.filename())
}

impl Matrix for Values {
    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        let tile = match self.single {
            true => self.dataset.read_slice_2d(s![rows, ..]).map(Tile::Single),
            false => self.dataset.read_slice_2d(s![rows, ..]).map(Tile::Double),
        };
        tile.or_input(|| reading(&self.dataset))
    }
}

impl Column for Dataset {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        Ok(Cells::Integers(self.read_slice_1d(rows).or_input(|| reading(self))?.to_vec()))
    }
}

fn find(path: &Path, name: Option<&str>, axes: usize) -> Result<Dataset> {
    let opening =
        || format!("cannot open {} as HDF5; check that it exists and is whole", path.display());
    let file = crate::io::open_hdf5(path).or_input(opening)?;
    let mut candidates = file.datasets().or_input(opening)?;
    candidates.retain(|dataset| dataset.ndim() == axes);
    let names: Vec<String> = candidates.iter().map(|dataset| dataset.name()).collect();
    let found = match name {
        Some(name) => file.dataset(name).ok().filter(|dataset| dataset.ndim() == axes),
        None => candidates.pop().filter(|_| candidates.is_empty()),
    };
    let Some(dataset) = found else {
        refuse!(
            "{} has no {axes}-D dataset {:?}; name one of {names:?}",
            path.display(),
            name.unwrap_or("")
        )
    };
    Ok(dataset)
}

pub fn open(path: &Path, settings: &InputSettings) -> Result<Part> {
    let dataset = find(path, settings.dataset.as_deref(), 2)?;
    let shape = dataset.shape();
    let column = |name: &String| -> Result<Box<dyn Column>> {
        let (rows, column) = open_labels(path, Some(name))?;
        if rows != shape[0] {
            refuse!(
                "{name} in {} has {rows} rows, but the matrix has {}",
                path.display(),
                shape[0]
            );
        }
        Ok(column)
    };
    let single = dataset.dtype().is_ok_and(|kind| kind.is::<f32>() || kind.size() <= 2);
    Ok(Part {
        path: path.into(),
        shape: vec![shape[0]],
        columns: shape[1],
        column_names: None,
        matrix: Box::new(Values { dataset, single }),
        truth: settings.truth.as_ref().map(column).transpose()?,
        ids: None,
        member_labels: settings.member_labels.iter().map(column).collect::<Result<_>>()?,
        notes: Vec::new(),
    })
}

pub fn open_labels(path: &Path, name: Option<&str>) -> Result<(usize, Box<dyn Column>)> {
    let dataset = find(path, name.or(Some("labels")), 1)?;
    Ok((dataset.size(), Box::new(dataset)))
}
