//! A fitted model.

use super::clustering::Clustering;
use super::learn::{Keep, learn};
use super::rows::Rows;
use super::run::{Watch, run};
use crate::comm::{Comm, MAX_THREADS, usable_cores};
use crate::config::Config;
use crate::error::Result;
use crate::fit::{Estimate, update};
use crate::io::hdf5_turn;
use crate::io::input::Missing;
use crate::io::output::{BLOCK_ROWS, Draft, Store};
use crate::io::source::Source;
use crate::memory::on_affordable;
use crate::model::{self, Labeller, check_columns, label_rows_with};
use crate::summary::{FitSummary, LevelSummary, Summary};
use crate::timing::{Clock, Progress};
use ndarray::Array2;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

/// So few values are labelled in a moment, and a thread for watching would only add to it.
const UNWATCHED_VALUES: usize = 1 << 15;

/// A fitted model. A row's label depends on the row and the model alone. Clones share its memory.
#[derive(Clone)]
pub struct Model {
    fitted: Arc<model::Model>,
    /// For calls with few rows, which take less time than building its search index: one
    /// without outlier scores, and one with.
    kept: Arc<[OnceLock<KeptLabeller>; 2]>,
    /// A result of the program's `predict` has none.
    summary: Option<Arc<FitSummary>>,
    pub(super) labelling: Labelling,
}

/// How a model is run. None of it is stored.
#[derive(Clone, Copy, Default)]
pub struct Labelling {
    pub missing: Missing,
    pub threads: Option<usize>,
    pub scores: bool,
}

self_cell::self_cell!(
    struct KeptLabeller {
        owner: Arc<model::Model>,
        #[not_covariant]
        dependent: Labeller,
    }
);

/// How a model's finest clusters merge. Each level of it is one k.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Tree {
    /// SciPy's linkage matrix: each row joins two nodes, at a height, into one of so many leaves.
    pub linkage: Array2<f64>,
    /// Each leaf's cluster at the model's own k.
    pub leaf_labels: Vec<i32>,
}

impl Model {
    pub(super) fn new(fitted: model::Model, summary: Option<FitSummary>) -> Self {
        let (fitted, summary) = (Arc::new(fitted), summary.map(Arc::new));
        Self { fitted, kept: Arc::default(), summary, labelling: Labelling::default() }
    }

    /// The number of clusters; the first, if a list was given.
    pub fn k(&self) -> usize {
        self.fitted.voters.levels[0].k()
    }

    /// The number of columns that it was fitted on.
    pub fn columns(&self) -> usize {
        self.fitted.preparation.columns()
    }

    /// Their names, if they had any.
    pub fn column_names(&self) -> Option<&[String]> {
        self.fitted.column_names.as_deref()
    }

    /// What the user should know before trusting the model, as the program prints it.
    pub fn warnings(&self) -> Vec<String> {
        self.summary.iter().flat_map(|summary| summary.warnings()).collect()
    }

    /// What the fit found and which settings it used, as the `fit` part of the program's summary.
    pub fn summary_json(&self) -> String {
        serde_json::to_string(&self.summary.as_deref()).expect("plain data")
    }

    /// Sets the most threads that predictions run on. It starts as in the fit's options.
    pub fn set_threads(&mut self, count: usize) {
        self.labelling.threads = Some(count.clamp(1, MAX_THREADS));
    }

    /// Sets what predictions do with a missing value. It starts as in the fit's options.
    pub fn set_missing(&mut self, missing: Missing) {
        self.labelling.missing = missing;
    }

    /// Sets whether predictions give outlier scores. It starts as in the fit's options.
    pub fn set_outlier_score(&mut self, wanted: bool) {
        self.labelling.scores = wanted;
    }

    /// Labels rows.
    ///
    /// # Errors
    /// [`Error::Input`](crate::Error::Input) for a NaN, or columns that are not those of the fit.
    pub fn predict<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Clustering> {
        self.predict_with(&rows.into(), None)
    }

    /// Like [`Self::predict`]. It calls `watch` on this thread, about twenty times a second.
    ///
    /// # Errors
    /// Also [`Error::Failure`](crate::Error::Failure), soon after `watch` breaks.
    pub fn predict_watched<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        mut watch: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Clustering> {
        self.predict_with(&rows.into(), Some(&mut watch))
    }

    fn predict_with(&self, rows: &Rows, watch: Watch) -> Result<Clustering> {
        let Labelling { missing, threads, scores } = self.labelling;
        let (source, fitted) = (rows.source(missing)?, &*self.fitted);
        check_columns(fitted, &source)?;
        let (rows, columns) = (source.rows(), source.columns());
        let found = Mutex::new(Clustering::blank(&fitted.voters.levels, rows, scores));
        let label = |comm: &Comm, labeller: &Labeller, clock: &Clock| {
            label_rows_with(labeller, comm, &source, fitted, clock, |batch, labelled| {
                found.lock().expect("never poisoned").put(&fitted.voters.levels, batch, labelled);
                Ok(())
            })
        };
        if rows <= BLOCK_ROWS {
            let watch = watch.filter(|_| rows * columns > UNWATCHED_VALUES);
            run(1, watch, |comm, mut clock| {
                clock.phase("label");
                let new = || {
                    KeptLabeller::new(self.fitted.clone(), |own| {
                        Labeller::new(comm, &own.voters, 0, scores)
                    })
                };
                self.kept[usize::from(scores)]
                    .get_or_init(new)
                    .with_dependent(|_, kept| label(comm, kept, &clock))
            })?;
        } else {
            let threads = rows.div_ceil(BLOCK_ROWS).min(threads.unwrap_or_else(usable_cores));
            let anchors = fitted.voters.anchors.dim();
            run(threads, watch, |comm, mut clock| {
                clock.phase("label");
                let bytes = |ranks| Estimate::labelling_bytes((rows, columns), anchors, ranks);
                on_affordable(comm, bytes, |comm| {
                    label(comm, &Labeller::new(comm, &fitted.voters, rows, scores), &clock)
                })
            })?;
        }
        Ok(found.into_inner().expect("never poisoned"))
    }

    /// Learns from new rows as `srec-mpi update` does, and gives the new model and their labels.
    /// Clusters keep their numbers, so one that has merged leaves a gap below [`Self::k`].
    ///
    /// # Errors
    /// As [`Self::predict`], and for a model that keeps no rows to go on from.
    pub fn update<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<(Self, Clustering)> {
        self.update_with(&rows.into(), None)
    }

    /// [`Self::update`], watched as in [`Self::predict_watched`].
    pub fn update_watched<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        mut watch: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<(Self, Clustering)> {
        self.update_with(&rows.into(), Some(&mut watch))
    }

    fn update_with(&self, rows: &Rows, watch: Watch) -> Result<(Self, Clustering)> {
        let Labelling { missing, threads, scores } = self.labelling;
        let (source, old) = (rows.source(missing)?, &*self.fitted);
        let job = (&source as _, Estimate::of_update(old, &source)?);
        let make = |comm: &Comm, clock: &mut Clock| update(comm, old, &source, clock);
        let (fitted, summary, found) = learn(job, (threads, Keep::labels(scores)), watch, make)?;
        Ok((Self { labelling: self.labelling, ..Self::new(fitted, Some(summary)) }, found))
    }

    /// After a fit with known classes: each cluster's class, if it has one.
    pub fn classes(&self) -> Option<Vec<Option<String>>> {
        let names = self.fitted.voters.cluster_classes(0)?.into_iter();
        Some(names.map(|name| (!name.is_empty()).then_some(name)).collect())
    }

    /// The tree of all levels. Only `srec`, `src` and `fcapbk` make one.
    pub fn tree(&self) -> Option<Tree> {
        let voters = &self.fitted.voters;
        let tree = voters.tree.as_ref()?;
        let mut leaf_labels = vec![0; tree.leaves()];
        for (&leaf, &cluster) in tree.leaf.iter().zip(&voters.levels[0].cluster) {
            leaf_labels[leaf as usize] = cluster as i32;
        }
        Some(Tree { linkage: tree.linkage(), leaf_labels })
    }

    /// The model for other numbers of clusters, from the tree and with no new fit.
    ///
    /// # Errors
    /// [`Error::Input`](crate::Error::Input) if it has no tree, or the tree has no such level.
    pub fn at_levels(&self, levels: &[usize]) -> Result<Self> {
        Config::from_table(toml::Table::new(), &[format!("cluster.k={levels:?}")])?;
        let mut fitted = model::Model::clone(&self.fitted);
        fitted.voters.choose_levels(&Comm::solo(), levels)?;
        Ok(Self { fitted: fitted.into(), kept: Arc::default(), ..self.clone() })
    }

    /// Writes the model as a result with no rows, which `srec-mpi predict` reads too. The file
    /// appears whole or not at all.
    ///
    /// # Errors
    /// [`Error::Input`](crate::Error::Input) if `path` holds anything but an earlier result, and
    /// [`Error::Failure`](crate::Error::Failure) if a write fails.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        hdf5_turn(|| {
            let summary = Summary {
                output: path.display().to_string(),
                columns: self.columns(),
                column_names: self.fitted.column_names.clone(),
                first: LevelSummary { k: self.k(), ..LevelSummary::default() },
                fit: self.summary.as_deref().cloned(),
                ..Summary::of_this_build()
            };
            let draft = Draft::begin(path, [], Store::is_result)?;
            let store = Store::create(draft.path(), path)?;
            self.fitted.save(&store)?;
            store.reserve::<i32>("labels", &[0], None)?;
            store.put_json("/", "summary", &summary)?;
            store.close()?;
            draft.commit()
        })
    }

    /// Reads the model in a result of the program, or of [`Self::save`]. It predicts on every
    /// usable core, and refuses missing values.
    ///
    /// # Errors
    /// [`Error::Input`](crate::Error::Input) if `path` holds no whole result.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        hdf5_turn(|| {
            let store = Store::open(path.as_ref())?;
            let summary = store.get_json::<Summary>("/", "summary")?.fit;
            Ok(Self::new(model::Model::load(&store)?, summary))
        })
    }
}

impl std::fmt::Debug for Model {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.debug_struct("Model")
            .field("k", &self.k())
            .field("columns", &self.columns())
            .finish_non_exhaustive()
    }
}
