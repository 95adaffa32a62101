//! Telling a file's format, and opening it with that format's reader.

use super::part::{Column, Part};
use super::pool::Bytes;
use super::scratch::Scratch;
use super::settings::InputSettings;
use super::tree::Node;
use super::{axes, binary, fcs, hdf, matlab, netcdf3, npy, parquet, text, tree, writers, zarr};
use crate::comm::Comm;
use crate::error::{Context, Result, refuse};
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Tree(Container),
    Npy,
    Parquet,
    Fcs,
    Text,
}

#[derive(Clone, Copy, PartialEq)]
enum Container {
    Hdf5,
    Zarr,
    NetCdf3,
    Matlab5,
}

/// The first bytes of each format but HDF5 and text.
const MARKS: [(&[u8], Format); 9] = [
    (npy::MAGIC, Format::Npy),
    (b"PAR1", Format::Parquet),
    (b"FCS2.", Format::Fcs),
    (b"FCS3.", Format::Fcs),
    (b"CDF\x01", Format::Tree(Container::NetCdf3)),
    (b"CDF\x02", Format::Tree(Container::NetCdf3)),
    (b"CDF\x05", Format::Tree(Container::NetCdf3)),
    (b"MATLAB 5.0", Format::Tree(Container::Matlab5)),
    (b"PK\x03\x04", Format::Tree(Container::Zarr)),
];

/// Formats that we know by their first bytes and do not read, each with the way out.
const FOREIGN: [(&[u8], &str); 6] = [
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"ARROW1", "an Arrow or Feather file; save it as Parquet"),
    (b"%%MatrixMarket", "a Matrix Market file; give Cell Ranger's .h5 file, or save it as .h5ad"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it"),
    (b"\xfd7zXZ", "compressed with xz; unpack it"),
    (b"BZh91AY", "compressed with bzip2; unpack it"),
];

/// Endings that promise a format other than text.
const BINARY: [&str; 11] =
    ["h5", "hdf5", "h5ad", "loom", "nc", "mat", "npy", "parquet", "fcs", "zarr", "zip"];

fn format_of(path: &Path) -> Result<Format> {
    let name = path.display();
    let opening = || format!("cannot open {name}");
    if zarr::is_store(path) {
        return Ok(Format::Tree(Container::Zarr));
    }
    if !path.metadata().or_input(opening)?.is_file() {
        refuse!("{name} is a folder or a pipe; name a file");
    }
    let bytes = Bytes::open(path).or_input(opening)?;
    // HDF5 may follow a user block of 512, 1024, 2048... bytes, as it does in MATLAB's files.
    let mut places = [0].into_iter().chain((9..32).map(|bit| 1 << bit));
    let marked = MARKS.iter().find(|(mark, _)| bytes.holds(0, mark)).map(|pair| pair.1);
    let format = marked.or_else(|| {
        places
            .any(|at| bytes.holds(at, b"\x89HDF\r\n\x1a\n"))
            .then_some(Format::Tree(Container::Hdf5))
    });
    if format != Some(Format::Npy) && writers::is_held(path) {
        return Err(writers::unfinished(path));
    }
    if let Some(format) = format {
        return Ok(format);
    }
    if let Some((_, what)) = FOREIGN.iter().find(|(mark, _)| bytes.holds(0, mark)) {
        refuse!("{name} is {what}");
    }
    if let Some(ending) = BINARY.iter().find(|&&ending| path.extension() == Some(ending.as_ref())) {
        refuse!("{name} does not start as a .{ending} file does; check that it is whole");
    }
    Ok(Format::Text)
}

/// Collective. The file's format, with the temporary files made that it may need. Ranks cannot
/// make them together once a reader is at work.
fn prepare(comm: &Comm, scratch: &Scratch, path: &Path) -> Result<Format> {
    use {Container::*, Format::*};
    let format = comm.agree(format_of(path))?;
    if matches!(format, Tree(Hdf5 | Zarr | Matlab5) | Text) {
        scratch.open(comm);
    }
    if matches!(format, Tree(Hdf5 | Zarr) | Parquet) {
        binary::open_shelf(comm);
    }
    Ok(format)
}

impl Container {
    fn with_root<T>(
        self,
        path: &Path,
        scratch: &Scratch,
        work: impl FnOnce(&Node) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Hdf5 => hdf::with_root(path, work),
            Self::Zarr => work(&zarr::root(path)?),
            Self::NetCdf3 => work(&netcdf3::root(path)?),
            Self::Matlab5 => work(&matlab::root(path, scratch)?),
        }
    }
}

/// Collective.
pub fn open_part(
    comm: &Comm,
    scratch: &Scratch,
    path: &Path,
    settings: &InputSettings,
) -> Result<Part> {
    let format = prepare(comm, scratch, path)?;
    if !settings.feature_axis.is_empty() {
        scratch.open(comm);
    }
    let table = |settings: &InputSettings| match format {
        Format::Parquet => comm.agree(parquet::open(path, settings)),
        Format::Fcs => {
            comm.agree(fcs::File::open(path).and_then(|file| file.into_part(path, settings)))
        }
        _ => text::open(comm, scratch, path, settings),
    };
    match (format, settings.dataset.first()) {
        (Format::Tree(container), _) => comm
            .agree(container.with_root(path, scratch, |root| tree::open(root, settings, scratch))),
        (Format::Npy | Format::Fcs | Format::Text, Some(dataset)) => refuse!(
            "{} holds one table, and so has no dataset {dataset:?}; remove input.dataset, or \
             choose columns with input.columns",
            path.display()
        ),
        (Format::Npy, _) => comm.agree(npy::open(path, settings, scratch)),
        _ if axes::turns_table(settings, path.display())? => {
            comm.agree(axes::turned(table(&axes::before_turning(settings))?, settings, scratch))
        }
        _ => table(settings),
    }
}

/// Collective. One labelling and its length: `name` picks the dataset or column.
pub fn open_labels(
    comm: &Comm,
    path: &Path,
    name: Option<&str>,
) -> Result<(usize, Box<dyn Column>)> {
    open_column(comm, &Scratch::default(), path, name, false)
}

/// Collective. Text is tidied as classes are, unless it is wanted `verbatim`.
pub fn open_column(
    comm: &Comm,
    scratch: &Scratch,
    path: &Path,
    name: Option<&str>,
    verbatim: bool,
) -> Result<(usize, Box<dyn Column>)> {
    comm.agree(match prepare(comm, scratch, path)? {
        Format::Tree(container) => {
            container.with_root(path, scratch, |root| tree::open_labels(root, name))
        }
        Format::Npy => npy::open_labels(path, name),
        Format::Parquet => parquet::table(path).and_then(|table| table.labels(path, name)),
        Format::Fcs => fcs::File::open(path).and_then(|file| file.table.labels(path, name)),
        Format::Text => text::open_column(comm, scratch, path, name, verbatim),
    })
}
