//! From the paths in the settings to opened files.

use super::part::{Column, Part};
use super::scratch::Scratch;
use super::settings::InputSettings;
use super::tile::Cells;
use super::{hdf, npy, text, tree};
use crate::comm::Comm;
use crate::error::{Context, Result, refuse};
use crate::io::output::{Export, Store};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

enum Format {
    Hdf5,
    Npy,
    Text,
}

/// Formats that we know by their first bytes and do not read, each with the way out.
const FOREIGN: [(&[u8], &str); 8] = [
    (b"CDF\x01", "a NetCDF-3 file; convert it with nccopy -k nc4"),
    (b"CDF\x02", "a NetCDF-3 file; convert it with nccopy -k nc4"),
    (b"CDF\x05", "a NetCDF-3 file; convert it with nccopy -k nc4"),
    (b"MATLAB 5.0", "a MATLAB file older than v7.3; save it with -v7.3"),
    (b"PK\x03\x04", "a zip archive, such as .npz or .xlsx; unzip it, or save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"\x1f\x8b", "compressed with gzip, which ranks cannot read in parallel; gunzip it"),
    (b"PAR1", "a Parquet file; save it as HDF5, .npy or CSV"),
];

fn format_of(path: &Path) -> Result<Format> {
    let name = path.display();
    let opening = || format!("cannot open {name}");
    if !path.metadata().or_input(opening)?.is_file() {
        refuse!("{name} is a folder or a pipe; name a file, or several with a pattern like *.h5");
    }
    let file = std::fs::File::open(path).or_input(opening)?;
    let holds = |at: u64, mark: &[u8]| {
        let mut found = vec![0; mark.len()];
        file.read_exact_at(&mut found, at).is_ok() && found == mark
    };
    // HDF5 may follow a user block of 512, 1024, 2048... bytes, as it does in MATLAB's files.
    if [0].into_iter().chain((9..32).map(|bit| 1 << bit)).any(|at| holds(at, b"\x89HDF\r\n\x1a\n"))
    {
        return Ok(Format::Hdf5);
    }
    if holds(0, npy::MAGIC) {
        return Ok(Format::Npy);
    }
    if let Some((_, what)) = FOREIGN.iter().find(|(mark, _)| holds(0, mark)) {
        refuse!("{name} is {what}");
    }
    let binary = ["h5", "hdf5", "h5ad", "nc", "mat", "npy"];
    if let Some(ending) = binary.iter().find(|&&ending| path.extension() == Some(ending.as_ref())) {
        refuse!("{name} does not start as a .{ending} file does; check that it is whole");
    }
    Ok(Format::Text)
}

/// Collective.
pub fn open_part(
    comm: &Comm,
    scratch: &Scratch,
    path: &Path,
    settings: &InputSettings,
) -> Result<Part> {
    match (comm.agree(format_of(path))?, settings.dataset.first()) {
        (Format::Hdf5, _) => {
            comm.agree(hdf::with_root(path, |root| tree::open(root, settings, scratch)))
        }
        (_, Some(dataset)) => refuse!(
            "{} is not HDF5, and so has no dataset {dataset:?}; remove input.dataset, or choose \
             columns with input.columns",
            path.display()
        ),
        (Format::Npy, _) => comm.agree(npy::open(path, settings)),
        (Format::Text, _) => text::open(comm, scratch, path, settings),
    }
}

/// Collective. One labelling and its length: `name` picks the dataset or column.
pub fn open_labels(
    comm: &Comm,
    path: &Path,
    name: Option<&str>,
) -> Result<(usize, Box<dyn Column>)> {
    open_column(comm, &Scratch::new(comm), path, name, false)
}

fn open_column(
    comm: &Comm,
    scratch: &Scratch,
    path: &Path,
    name: Option<&str>,
    verbatim: bool,
) -> Result<(usize, Box<dyn Column>)> {
    match comm.agree(format_of(path))? {
        Format::Hdf5 => comm.agree(hdf::with_root(path, |root| tree::open_labels(root, name))),
        Format::Npy => comm.agree(npy::open_labels(path, name)),
        Format::Text => text::open_column(comm, scratch, path, name, verbatim),
    }
}

/// The files that `patterns` name. A pattern's matches come in the order of their names.
pub fn expand(patterns: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for pattern in patterns {
        let name = pattern.to_string_lossy();
        if pattern.exists() || !name.contains(['*', '?', '[']) {
            paths.push(pattern.clone());
            continue;
        }
        // The part that exists is no pattern, whatever characters its name has.
        let folder = pattern.ancestors().find(|folder| folder.is_dir()).unwrap_or("".as_ref());
        let escaped = Path::new(&glob::Pattern::escape(&folder.to_string_lossy()))
            .join(pattern.strip_prefix(folder).expect("an ancestor"));
        let options =
            glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let searching = || format!("cannot search for {name}");
        let before = paths.len();
        for path in glob::glob_with(&escaped.to_string_lossy(), options).or_input(searching)? {
            let path = path.or_input(searching)?;
            if path.is_file() && !Store::is_result(&path) && !Export::is_ours(&path) {
                paths.push(path);
            }
        }
        if paths.len() == before {
            refuse!("no data file matches {name}");
        }
    }
    Ok(paths)
}

/// A column in a file of its own, written as `FILE` or `FILE:NAME`.
pub struct SideFile {
    pub path: PathBuf,
    pub rows: usize,
    column: Rc<dyn Column>,
}

impl SideFile {
    /// Collective. `None` if `name` is no file beside `data` or in the current folder.
    pub fn open(
        comm: &Comm,
        scratch: &Scratch,
        data: &Path,
        name: &str,
        verbatim: bool,
    ) -> Result<Option<Self>> {
        let found = comm.on_root(|| {
            let split = name.rsplit_once(':').map(|(file, column)| (file, Some(column.to_owned())));
            [(name, None)].into_iter().chain(split).find_map(|(file, column)| {
                let places = [data.with_file_name("").join(file), file.into()];
                let is_data = |path: &PathBuf| path.extension().is_some() && path.is_file();
                places.into_iter().find(is_data).map(|path| (path, column))
            })
        });
        let Some((path, column)): Option<(PathBuf, Option<String>)> = found else {
            return Ok(None);
        };
        let (rows, column) = open_column(comm, scratch, &path, column.as_deref(), verbatim)?;
        Ok(Some(Self { path, rows, column: column.into() }))
    }

    /// The column from row `first` on.
    pub fn starting_at(&self, first: usize) -> Box<dyn Column> {
        Box::new(Shifted { column: self.column.clone(), first })
    }
}

struct Shifted {
    column: Rc<dyn Column>,
    first: usize,
}

impl Column for Shifted {
    fn read(&self, rows: Range<usize>) -> Result<Cells> {
        self.column.read(self.first + rows.start..self.first + rows.end)
    }

    fn holds_integers(&self) -> bool {
        self.column.holds_integers()
    }
}
