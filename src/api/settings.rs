//! Checked settings, and the fit.

use super::clustering::Clustering;
use super::learn::{Keep, learn};
use super::model::{Labelling, Model};
use super::rows::Rows;
use super::run::Watch;
use crate::config::Config;
use crate::error::Result;
use crate::fit::{Estimate, fit};
use crate::timing::Progress;
use std::ops::ControlFlow;

/// Settings that have passed [`Options::check`](crate::Options::check).
#[derive(Debug, Clone)]
pub struct Settings {
    pub(super) config: Config,
    pub(super) threads: Option<usize>,
}

impl Settings {
    /// Fits a model on a bounded random sample of the rows, and looks through all of them for
    /// rare groups.
    ///
    /// # Errors
    /// [`Error::Input`](crate::Error::Input) for a NaN, fewer distinct rows than k,
    /// or a fit that the memory cannot hold.
    pub fn fit<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<Model> {
        Ok(self.fit_with(&rows.into(), Keep::Nothing, None)?.0)
    }

    /// Like [`Self::fit`]. It calls `watch` on this thread, about twenty times a second.
    ///
    /// # Errors
    /// Also [`Error::Failure`](crate::Error::Failure), soon after `watch` breaks.
    pub fn fit_watched<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        mut watch: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Model> {
        Ok(self.fit_with(&rows.into(), Keep::Nothing, Some(&mut watch))?.0)
    }

    /// Like [`Self::fit`], and gives the rows' labels with no further pass.
    pub fn fit_predict<'a>(&self, rows: impl Into<Rows<'a>>) -> Result<(Model, Clustering)> {
        self.fit_with(&rows.into(), Keep::labels(self.config.output.outlier_score), None)
    }

    /// [`Self::fit_predict`], watched as in [`Self::fit_watched`].
    pub fn fit_predict_watched<'a>(
        &self,
        rows: impl Into<Rows<'a>>,
        mut watch: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<(Model, Clustering)> {
        let keep = Keep::labels(self.config.output.outlier_score);
        self.fit_with(&rows.into(), keep, Some(&mut watch))
    }

    fn fit_with(&self, rows: &Rows, keep: Keep, watch: Watch) -> Result<(Model, Clustering)> {
        let config = &self.config;
        let source = rows.source(config.input.missing)?;
        let job = (&source as _, Estimate::of(&source, config)?);
        let (fitted, summary, found) = learn(job, (self.threads, keep), watch, |comm, clock| {
            fit(comm, &source, config, clock)
        })?;
        Ok((self.apply_to(Model::new(fitted, Some(summary))), found))
    }

    /// Makes `model` follow these settings in its threads, missing values and outlier scores.
    pub fn apply_to(&self, mut model: Model) -> Model {
        let Config { input, output, .. } = &self.config;
        model.labelling = Labelling {
            missing: input.missing,
            threads: self.threads,
            scores: output.outlier_score,
        };
        model
    }
}
