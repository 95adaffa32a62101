//! `srec_mpi._engine`: the library's public API, for the Python code beside it.
//! `_engine.pyi` gives its types.

mod errors;
mod table;
mod watch;

use errors::raise;
use numpy::{Element, IntoPyArray, PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use srec_mpi::{Options, Settings};
use std::path::PathBuf;
use std::sync::Mutex;
use table::Table;
use watch::watched;

/// Config keys with their values in TOML, and the most threads to run on.
#[derive(FromPyObject)]
struct Request(Vec<(String, String)>, Option<usize>);

impl Request {
    fn check(&self) -> PyResult<Settings> {
        let start = self.1.map_or(Options::default(), |count| Options::default().threads(count));
        let set = |options: Options, (key, value): &(String, String)| options.set(key, value);
        self.0.iter().fold(start, set).check().map_err(raise)
    }
}

#[pyclass(frozen, module = "srec_mpi._engine")]
struct Model {
    model: srec_mpi::Model,
    /// Kept so that a stream of single rows at another k is quick too.
    last_level: Mutex<Option<srec_mpi::Model>>,
}

impl Model {
    fn new(model: srec_mpi::Model) -> Self {
        Self { model, last_level: Mutex::default() }
    }
}

/// Hands `values` to NumPy with no copy. What a method does not give is empty, and is left out.
fn put<T: Element>(columns: &Bound<PyDict>, name: &str, values: Vec<T>) -> PyResult<()> {
    match values.is_empty() {
        true => Ok(()),
        false => columns.set_item(name, values.into_pyarray(columns.py())),
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn fit(py: Python, table: Table, request: Request, show: Option<Py<PyAny>>) -> PyResult<Self> {
        let settings = request.check()?;
        table
            .lend(|rows| watched(py, show.as_ref(), |watch| settings.fit_watched(rows, watch)))
            .map(Self::new)
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        table: Table,
        request: Request,
        show: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let model = request.check()?.apply_to(self.model.clone());
        let found = table
            .lend(|rows| watched(py, show.as_ref(), |watch| model.predict_watched(rows, watch)))?;
        let flags = |values: Vec<u8>| Vec::from_iter(values.into_iter().map(|flag| flag != 0));
        let columns = PyDict::new(py);
        put(&columns, "labels", found.labels)?;
        put(&columns, "confidence", found.confidence)?;
        put(&columns, "fringe", flags(found.region))?;
        put(&columns, "far", flags(found.far))?;
        Ok(columns)
    }

    fn at_level(&self, py: Python, k: isize) -> PyResult<Self> {
        let k = k.try_into().map_err(|_| PyValueError::new_err(format!("k is {k}, below 1")))?;
        let level = || {
            let mut last = self.last_level.lock().expect("never poisoned");
            let kept = last.take().filter(|model| model.k() == k);
            Ok(last.insert(kept.map_or_else(|| self.model.at_levels(&[k]), Ok)?).clone())
        };
        py.detach(level).map(Self::new).map_err(raise)
    }

    fn tree<'py>(
        &self,
        py: Python<'py>,
    ) -> Option<(Bound<'py, PyArray2<f64>>, Bound<'py, PyArray1<i32>>)> {
        let tree = self.model.tree()?;
        Some((tree.linkage.into_pyarray(py), tree.leaf_labels.into_pyarray(py)))
    }

    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        py.detach(|| srec_mpi::Model::load(path)).map(Self::new).map_err(raise)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.model.save(path)).map_err(raise)
    }

    #[getter]
    fn k(&self) -> usize {
        self.model.k()
    }

    #[getter]
    fn columns(&self) -> usize {
        self.model.columns()
    }

    #[getter]
    fn column_names(&self) -> Option<Vec<String>> {
        self.model.column_names().map(Vec::from)
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.model.warnings()
    }

    #[getter]
    fn summary_json(&self) -> String {
        self.model.summary_json()
    }
}

#[pymodule]
fn _engine(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Model>()
}
