//! Datasets that are open only while they are in use.
//!
//! HDF5 1.10 reads text of any length through the first opening of its dataset, even once that is
//! closed, and another thread may have made that one. So a dataset with such text is only ever
//! open within one hold of the library's lock.

use super::types::{self, Value};
use crate::io::input::pool::Pool;
use hdf5::Dataset;
use hdf5::sync::sync;
use std::path::PathBuf;

/// A file, and the path from its root that leads to a dataset, perhaps through links.
pub type Address = (PathBuf, String);

static DATASETS: Pool<Address, Dataset> = Pool::new();

pub struct Handle {
    address: Address,
    may_stay_open: bool,
}

impl Handle {
    pub fn new(dataset: &Dataset, address: Address) -> Self {
        let is_fixed = |value: &Value| matches!(value, Value::Fixed { .. });
        let may_stay_open = match dataset.dtype().and_then(|stored| types::classify(&stored)) {
            Ok(Value::Record(members)) => members.iter().all(|member| is_fixed(&member.value)),
            value => value.is_ok_and(|value| is_fixed(&value)),
        };
        Self { address, may_stay_open }
    }

    pub fn with<T>(&self, read: impl FnOnce(&Dataset) -> hdf5::Result<T>) -> hdf5::Result<T> {
        let open = || crate::io::open_hdf5(&self.address.0)?.dataset(&self.address.1);
        match self.may_stay_open {
            true => read(&DATASETS.get(&self.address, open)?),
            false => sync(|| read(&open()?)),
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        DATASETS.close(&self.address);
    }
}
