//! The engine's errors as Python's.

use pyo3::PyErr;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use srec_mpi::Error;

pub fn raise(error: Error) -> PyErr {
    match error {
        Error::Input(message) => PyValueError::new_err(message),
        Error::Failure(message) => PyRuntimeError::new_err(message),
    }
}
