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
use srec_mpi::{Clustering, Options, Settings};
use std::path::PathBuf;
use std::sync::Mutex;
use table::Table;
use watch::{Show, watched};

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

/// The linkage matrix, and each leaf's cluster.
type Tree<'py> = (Bound<'py, PyArray2<f64>>, Bound<'py, PyArray1<i32>>);

/// Each row's values by name, handed to NumPy with no copy.
type Answers<'py> = Bound<'py, PyDict>;

fn answers(py: Python, found: Clustering) -> PyResult<Answers> {
    /// What was not asked for, or the method does not give, is empty and is left out.
    fn put<T: Element>(answers: &Answers, name: &str, values: Vec<T>) -> PyResult<()> {
        match values.is_empty() {
            true => Ok(()),
            false => answers.set_item(name, values.into_pyarray(answers.py())),
        }
    }
    let flags = |values: Vec<u8>| Vec::from_iter(values.into_iter().map(|flag| flag != 0));
    let answers = PyDict::new(py);
    put(&answers, "labels", found.labels)?;
    put(&answers, "confidence", found.confidence)?;
    put(&answers, "fringe", flags(found.region))?;
    put(&answers, "far", flags(found.far))?;
    put(&answers, "outlier_scores", found.outlier_score)?;
    if !found.other_levels.is_empty() {
        let levels = PyDict::new(py);
        for level in found.other_levels {
            levels.set_item(level.k, level.labels.into_pyarray(py))?;
        }
        answers.set_item("other_levels", levels)?;
    }
    Ok(answers)
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn fit<'py>(
        py: Python<'py>,
        table: Table,
        request: Request,
        show: Show,
    ) -> PyResult<(Self, Answers<'py>)> {
        let settings = request.check()?;
        let (model, found) = table
            .lend(|rows| watched(py, show, |watch| settings.fit_predict_watched(rows, watch)))?;
        Ok((Self::new(model), answers(py, found)?))
    }

    fn update<'py>(
        &self,
        py: Python<'py>,
        table: Table,
        request: Request,
        show: Show,
    ) -> PyResult<(Self, Answers<'py>)> {
        let old = request.check()?.apply_to(self.model.clone());
        let (model, found) =
            table.lend(|rows| watched(py, show, |watch| old.update_watched(rows, watch)))?;
        Ok((Self::new(model), answers(py, found)?))
    }

    fn predict<'py>(
        &self,
        py: Python<'py>,
        table: Table,
        request: Request,
        show: Show,
    ) -> PyResult<Answers<'py>> {
        let model = request.check()?.apply_to(self.model.clone());
        answers(
            py,
            table.lend(|rows| watched(py, show, |watch| model.predict_watched(rows, watch)))?,
        )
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

    fn tree<'py>(&self, py: Python<'py>) -> Option<Tree<'py>> {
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
    fn classes(&self) -> Option<Vec<Option<String>>> {
        self.model.classes()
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
