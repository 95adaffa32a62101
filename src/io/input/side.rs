//! A side column in a file of its own.

use super::files::open_column;
use super::part::Column;
use super::scratch::Scratch;
use super::tile::Cells;
use crate::comm::Comm;
use crate::error::Result;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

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
                let is_data = |path: &PathBuf| {
                    path.extension().is_some() && (path.is_file() || super::zarr::is_store(path))
                };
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
