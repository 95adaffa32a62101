//! A fitted model, and what it says about rows.

use super::rows::Rows;
use super::run::{Watch, run};
use crate::comm::{Comm, MAX_THREADS, usable_cores};
use crate::error::Result;
use crate::fit::Estimate;
use crate::io::hdf5_turn;
use crate::io::input::Missing;
use crate::io::output::{BLOCK_ROWS, Draft, Store};
use crate::io::source::Source;
use crate::memory::on_affordable;
use crate::model::{self, Batch, Level, check_columns, label_rows};
use crate::summary::{FitSummary, LevelSummary, Summary};
use crate::timing::Progress;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Mutex;

/// A fitted model. A row's label depends on the row and the model alone.
pub struct Model {
    pub(super) fitted: model::Model,
    /// A result of the program's `predict` has none.
    pub(super) summary: Option<FitSummary>,
    pub(super) missing: Missing,
    pub(super) threads: Option<usize>,
}

/// The same values that the program writes for the same rows.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Clustering {
    /// The number of clusters; the first, if a list was given.
    pub k: usize,
    /// Each row's cluster, from 0 to k − 1, or −1 for a skipped row.
    pub labels: Vec<i32>,
    /// Each row's share of the votes. Empty for `kmeans` and `ap`.
    pub confidence: Vec<f32>,
    /// 0 for a row in its cluster's core, and 1 in the fringe. Empty for `kmeans` and `ap`.
    pub region: Vec<u8>,
    /// 1 for a row that lies far from all that was fitted. Empty in the other levels.
    pub far: Vec<u8>,
    /// The clusterings for the rest of a list of k.
    pub other_levels: Vec<Clustering>,
}

impl Clustering {
    fn blank(level: &Level, rows: usize) -> Self {
        let voted = if level.support.is_some() { rows } else { 0 };
        Self {
            k: level.k(),
            labels: vec![0; rows],
            confidence: vec![0.0; voted],
            region: vec![0; voted],
            ..Self::default()
        }
    }
}

/// Puts a batch's values in their place in `all`, unless that is not kept.
fn put<T: Copy>(all: &mut [T], batch: &Batch, values: &[T], skipped: T) {
    if let Some(place) = all.get_mut(batch.rows.clone()) {
        place.copy_from_slice(&batch.with_skipped(values, 1, skipped));
    }
}

impl Model {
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
        self.summary.iter().flat_map(FitSummary::warnings).collect()
    }

    /// What the fit found and which settings it used, as the `fit` part of the program's summary.
    pub fn summary_json(&self) -> String {
        serde_json::to_string(&self.summary).expect("plain data")
    }

    /// Sets the most threads that predictions run on. It starts as in the fit's options.
    pub fn set_threads(&mut self, count: usize) {
        self.threads = Some(count.clamp(1, MAX_THREADS));
    }

    /// Sets what predictions do with a missing value. It starts as in the fit's options.
    pub fn set_missing(&mut self, missing: Missing) {
        self.missing = missing;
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
        let (source, voters) = (rows.source(self.missing)?, &self.fitted.voters);
        check_columns(&self.fitted, &source)?;
        let (rows, columns) = (source.rows(), source.columns());
        let levels =
            Vec::from_iter(voters.levels.iter().map(|level| Clustering::blank(level, rows)));
        let found = Mutex::new((levels, vec![0; rows]));
        let threads = match rows.div_ceil(BLOCK_ROWS) {
            1 => 1,
            blocks => blocks.min(self.threads.unwrap_or_else(usable_cores)),
        };
        run(threads, watch, |comm, mut clock| {
            clock.phase("label");
            let label = |comm: &Comm| {
                label_rows(comm, &source, &self.fitted, true, &clock, |batch, labelled| {
                    let (levels, far) = &mut *found.lock().expect("never poisoned");
                    for (level, answers) in levels.iter_mut().zip(&labelled.levels) {
                        put(&mut level.labels, batch, &answers.labels, -1);
                        put(&mut level.confidence, batch, &answers.confidence, 0.0);
                        put(&mut level.region, batch, &answers.region, 1);
                    }
                    put(far, batch, &labelled.far, 0);
                    Ok(())
                })
            };
            let bytes =
                |ranks| Estimate::labelling_bytes((rows, columns), voters.anchors.dim(), ranks);
            on_affordable(comm, bytes, label)
        })?;
        let (mut other_levels, far) = found.into_inner().expect("never poisoned");
        let first = other_levels.remove(0);
        Ok(Clustering { far, other_levels, ..first })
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
                fit: self.summary.clone(),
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
            let fitted = model::Model::load(&store)?;
            Ok(Self { fitted, summary, missing: Missing::default(), threads: None })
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
