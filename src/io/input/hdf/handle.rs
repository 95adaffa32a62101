//! Datasets that are open only while they are in use: each open file costs the library half a
//! megabyte, and an input can have thousands.

use super::types::{self, Value};
use hdf5::Dataset;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;

const MOST_OPEN: usize = 64;

/// A file's path, and a dataset's within it.
type Address = (String, String);

thread_local! {
    /// The most recently used comes last. At exit, the bindings' own thread state may be gone.
    static OPEN: ManuallyDrop<RefCell<VecDeque<(Address, Dataset)>>> = ManuallyDrop::default();
}

pub enum Handle {
    Named(Address),
    /// It cannot be opened again. Its name may not lead back to it, behind an external link; and
    /// HDF5 1.10 reads text of any length through the first opening, even once that is closed.
    Held(Dataset),
}

impl Handle {
    pub fn new(dataset: &Dataset) -> Self {
        let named = Self::Named((dataset.filename(), dataset.name()));
        let token =
            |dataset: &Dataset| dataset.loc_info().ok().map(|info| (info.fileno, info.token));
        let is_fixed = |value: &Value| matches!(value, Value::Fixed { .. });
        let has_fixed_size = match dataset.dtype().and_then(|stored| types::classify(&stored)) {
            Ok(Value::Record(members)) => members.iter().all(|member| is_fixed(&member.value)),
            value => value.is_ok_and(|value| is_fixed(&value)),
        };
        match has_fixed_size && named.open().is_ok_and(|found| token(&found) == token(dataset)) {
            true => named,
            false => Self::Held(dataset.clone()),
        }
    }

    pub fn open(&self) -> hdf5::Result<Dataset> {
        let address = match self {
            Self::Named(address) => address,
            Self::Held(dataset) => return Ok(dataset.clone()),
        };
        OPEN.with(|open| {
            let mut open = open.borrow_mut();
            let known = open.iter().rposition(|entry| entry.0 == *address);
            let entry = match known.and_then(|at| open.remove(at)) {
                Some(entry) => entry,
                None => {
                    let dataset = crate::io::open_hdf5(address.0.as_ref())?.dataset(&address.1)?;
                    (address.clone(), dataset)
                }
            };
            let dataset = entry.1.clone();
            open.push_back(entry);
            if open.len() > MOST_OPEN {
                open.pop_front();
            }
            Ok(dataset)
        })
    }
}
