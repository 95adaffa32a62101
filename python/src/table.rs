//! Borrowing NumPy's arrays as the engine's rows.

use crate::errors::raise;
use bytemuck::Pod;
use numpy::{Element, PyArrayDescrMethods, PyReadonlyArray1, PyReadonlyArray2};
use numpy::{PyUntypedArray, PyUntypedArrayMethods, dtype};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use srec_mpi::Rows;

/// The class of this name in `_table.py`.
#[derive(FromPyObject)]
pub struct Table<'py> {
    values: Bound<'py, PyUntypedArray>,
    swapped: bool,
    compressed: Option<(Bound<'py, PyAny>, Bound<'py, PyAny>)>,
    columns: usize,
    names: Option<Vec<String>>,
    of_genes: bool,
    known: Option<(PyReadonlyArray1<'py, i64>, Vec<String>)>,
    must_link: Vec<[usize; 2]>,
    cannot_link: Vec<[usize; 2]>,
}

impl Table<'_> {
    /// Calls `work` with the rows, which stay where they are.
    pub fn lend<R>(&self, work: impl FnOnce(Rows) -> PyResult<R>) -> PyResult<R> {
        let work = |rows: Rows| {
            let mut rows = rows.with_pairs(self.must_link.clone(), self.cannot_link.clone());
            if self.of_genes {
                rows = rows.of_gene_expression();
            }
            if let Some(names) = &self.names {
                rows = rows.with_column_names(names);
            }
            if let Some((classes, names)) = &self.known {
                rows = rows.with_known(classes.as_slice()?, names.clone());
            }
            work(rows)
        };
        let found = self.values.dtype();
        macro_rules! types {
            ($($number:ty => $convert:expr),*) => {$(
                if found.is_equiv_to(&dtype::<$number>(found.py())) {
                    return self.lend_as::<$number, _, _>($convert, work);
                }
            )*};
        }
        types!(
            f32 => f32::from, f64 => f64::from, half::f16 => f32::from,
            i8 => f32::from, u8 => f32::from, i16 => f32::from, u16 => f32::from,
            i32 => f64::from, u32 => f64::from,
            i64 => |value| value as f64, u64 => |value| value as f64
        );
        Err(PyTypeError::new_err(format!("cannot cluster values of type {found}")))
    }

    fn lend_as<T: Element + Pod, U: Into<f64> + 'static, R>(
        &self,
        convert: impl Fn(T) -> U + Send + Sync,
        work: impl FnOnce(Rows) -> PyResult<R>,
    ) -> PyResult<R> {
        let swapped = self.swapped;
        let convert = move |mut value: T| {
            if swapped {
                bytemuck::bytes_of_mut(&mut value).reverse();
            }
            convert(value)
        };
        let Some((starts, indices)) = &self.compressed else {
            let values: PyReadonlyArray2<T> = self.values.extract()?;
            return work(Rows::converted(values.as_array(), convert));
        };
        let values: PyReadonlyArray1<T> = self.values.extract()?;
        macro_rules! with_indices {
            ($($index:ty),*) => {$(
                if let Ok(starts) = starts.extract::<PyReadonlyArray1<$index>>() {
                    let indices: PyReadonlyArray1<$index> = indices.extract()?;
                    let lists = (starts.as_slice()?, indices.as_slice()?, values.as_slice()?);
                    return work(Rows::sparse(self.columns, lists, convert).map_err(raise)?);
                }
            )*};
        }
        with_indices!(i32, i64);
        Err(PyTypeError::new_err("a sparse matrix needs indices of type int32 or int64"))
    }
}
