//! Named arrays and JSON in a result file.

use super::draft::write_failed;
use super::rows::{BLOCK_ROWS, Slot};
use crate::error::{Context, Error, Result, refuse};
use crate::io::input::{Attribute, read_attribute, read_texts};
use hdf5::dataset::{AllocTime, FillTime};
use hdf5::types::VarLenUnicode;
use hdf5::{Dataset, H5Type};
use ndarray::{Array, ArrayView, Dimension};
use serde::{Serialize, de::DeserializeOwned};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// Raise this when an older build could misread a new file, and add a migration to `Model::load`.
const FORMAT_VERSION: u32 = 2;

pub struct Store {
    file: hdf5::File,
    /// The name that messages use.
    name: PathBuf,
}

fn text(value: &str) -> VarLenUnicode {
    value.replace('\0', "\u{fffd}").parse().expect("no NUL is left")
}

/// The library buries the system's reason, such as a full disk, in a line of addresses and sizes.
fn write_error(name: &Path, cause: &hdf5::Error) -> Error {
    let cause = cause.to_string();
    let reason = cause.split("error message = '").nth(1).and_then(|rest| rest.split('\'').next());
    Error::Failure(format!("{}: {}", write_failed(name), reason.unwrap_or(&cause)))
}

/// With no sieve buffer a write fails at once. HDF5 2 crashes after one that fails as a dataset closes.
fn writing_options() -> hdf5::FileBuilder {
    let (mut options, page) = (crate::io::hdf5_options(), BLOCK_ROWS as u64);
    options.with_fapl(|access| access.alignment(page, page).sieve_buf_size(0));
    options
}

impl Store {
    /// Starts a result at `path`, which will be renamed to `name`.
    pub fn create(path: &Path, name: &Path) -> Result<Self> {
        let store = Self::writable(writing_options().create(path), name)?;
        let version = store.file.new_attr::<u32>().create("format_version");
        store.wrote(version.and_then(|attribute| attribute.write_scalar(&FORMAT_VERSION)))?;
        Ok(store)
    }

    /// Opens a result that is being built, to add to it.
    pub fn extend(path: &Path, name: &Path) -> Result<Self> {
        Self::writable(writing_options().open_rw(path), name)
    }

    fn writable(file: hdf5::Result<hdf5::File>, name: &Path) -> Result<Self> {
        Ok(Self { file: file.map_err(|cause| write_error(name, &cause))?, name: name.into() })
    }

    /// Opens a finished result to read.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        std::fs::File::open(path).or_input(|| format!("cannot open {name}"))?;
        match Self::version_of(path) {
            Some((file, ..=FORMAT_VERSION)) => Ok(Self { file, name: path.into() }),
            Some((_, version)) => {
                refuse!("{name} has format version {version}; upgrade srec-mpi to read it")
            }
            None => {
                refuse!("{name} is not a whole srec-mpi result; give the .h5 file that a run wrote")
            }
        }
    }

    pub fn is_result(path: &Path) -> bool {
        Self::version_of(path).is_some()
    }

    /// Whether `path` is an HDF5 file whose root has this attribute.
    pub fn has_attribute(path: &Path, name: &str) -> bool {
        crate::io::open_hdf5(path).is_ok_and(|file| file.attr(name).is_ok())
    }

    fn version_of(path: &Path) -> Option<(hdf5::File, u32)> {
        let file = crate::io::open_hdf5(path).ok()?;
        let version = file.attr("format_version").ok()?.read_scalar().ok()?;
        (file.attr("summary").is_ok() && file.link_exists("labels")).then_some((file, version))
    }

    /// Reports what the library could not write until now.
    pub fn close(self) -> Result<()> {
        let closed = self.file.flush().and_then(|()| self.file.close());
        closed.map_err(|cause| write_error(&self.name, &cause))
    }

    fn wrote<T>(&self, outcome: hdf5::Result<T>) -> Result<T> {
        outcome.map_err(|cause| write_error(&self.name, &cause))
    }

    /// The error for a result whose contents make no sense.
    pub fn damaged(&self, what: impl std::fmt::Display) -> Error {
        Error::Input(format!("{} is damaged ({what}); run the job again", self.name.display()))
    }

    /// Makes room for a dataset of `shape` rows, each of one value or of `columns`.
    pub fn reserve<T: H5Type>(
        &self,
        name: &str,
        shape: &[usize],
        columns: Option<usize>,
    ) -> Result<Slot> {
        let builder =
            self.file.new_dataset::<T>().shape([shape, columns.as_slice()].concat()).no_chunk();
        let dataset = self.wrote(
            builder.alloc_time(Some(AllocTime::Early)).fill_time(FillTime::Never).create(name),
        )?;
        // An empty dataset has no place, and gets no writes.
        Ok(Slot { offset: dataset.offset().unwrap_or(0), values_per_row: columns.unwrap_or(1) })
    }

    pub fn put<'a, T: H5Type, D: Dimension>(
        &self,
        name: &str,
        values: impl Into<ArrayView<'a, T, D>>,
    ) -> Result<()> {
        self.wrote(self.file.new_dataset_builder().with_data(values).create(name)).map(drop)
    }

    /// Writes `values` from `first` on, in a dataset of `len` that the first call makes.
    pub fn put_part<T: H5Type>(
        &self,
        name: &str,
        len: usize,
        first: usize,
        values: &[T],
    ) -> Result<()> {
        let create = || self.file.new_dataset::<T>().shape([len]).create(name);
        let all = if self.has(name) { self.file.dataset(name) } else { create() };
        self.wrote(all.and_then(|all| all.write_slice(values, first..first + values.len())))
    }

    /// Like [`Self::put_part`], for text.
    pub fn put_text(&self, name: &str, len: usize, first: usize, values: &[String]) -> Result<()> {
        self.put_part(name, len, first, &values.iter().map(|value| text(value)).collect::<Vec<_>>())
    }

    /// Sets an attribute of the object at `place`.
    pub fn put_json(&self, place: &str, name: &str, value: &impl Serialize) -> Result<()> {
        let json = text(&serde_json::to_string(value).expect("plain data"));
        let attribute =
            self.file.group(place).and_then(|group| group.new_attr::<VarLenUnicode>().create(name));
        self.wrote(attribute.and_then(|attribute| attribute.write_scalar(&json)))
    }

    pub fn link(&self, existing: &str, name: &str) -> Result<()> {
        self.wrote(self.file.link_hard(existing, name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.file.link_exists(name)
    }

    /// Our datasets are never compressed, so one that outgrows the file has a damaged header.
    fn dataset(&self, name: &str) -> Result<Dataset> {
        let dataset =
            self.file.dataset(name).map_err(|_| self.damaged(format!("/{name} is missing")))?;
        let values =
            dataset.shape().iter().try_fold(1_u64, |total, &len| total.checked_mul(len as u64));
        match values.is_some_and(|values| values <= self.file.size()) {
            true => Ok(dataset),
            false => Err(self.damaged(format!("/{name} claims to be larger than the file"))),
        }
    }

    pub fn shape(&self, name: &str) -> Result<Vec<usize>> {
        Ok(self.dataset(name)?.shape())
    }

    pub fn get<T: H5Type, D: Dimension>(&self, name: &str) -> Result<Array<T, D>> {
        self.dataset(name)?.read().map_err(|error| self.damaged(format!("/{name}: {error}")))
    }

    /// The values at `outer` along the first axis, flattened.
    pub fn get_part<T: H5Type>(&self, name: &str, outer: Range<usize>) -> Result<Vec<T>> {
        let dataset = self.dataset(name)?;
        if dataset.shape().first().is_none_or(|&len| len < outer.end) {
            return Err(self.damaged(format!("/{name} is too short")));
        }
        let mut axes: Vec<hdf5::SliceOrIndex> = vec![(..).into(); dataset.ndim()];
        axes[0] = outer.into();
        let values = dataset.read_slice::<T, _, ndarray::IxDyn>(hdf5::Hyperslab::from(axes));
        Ok(values
            .map_err(|error| self.damaged(format!("/{name}: {error}")))?
            .into_raw_vec_and_offset()
            .0)
    }

    /// One value of a flat dataset of integers or of text, as text.
    pub fn get_text(&self, name: &str, at: usize) -> Result<String> {
        let (dataset, row) = (self.dataset(name)?, at..at + 1);
        if dataset.ndim() != 1 || dataset.size() <= at {
            return Err(self.damaged(format!("/{name} has the wrong shape")));
        }
        let number = self.get_part::<i64>(name, row.clone()).map(|found| found[0].to_string());
        number.or_else(|_| {
            let texts = read_texts(&dataset, None, &[row]);
            Ok(texts.map_err(|error| self.damaged(format!("/{name}: {error}")))?.concat())
        })
    }

    pub fn get_json<T: DeserializeOwned>(&self, place: &str, name: &str) -> Result<T> {
        let group = self.file.group(place).ok();
        let Some(Attribute::Texts(json)) = group.and_then(|group| read_attribute(&group, name))
        else {
            return Err(self.damaged(format!("the attribute {name} cannot be read")));
        };
        serde_json::from_str(&json.concat()).map_err(|error| self.damaged(error))
    }
}
