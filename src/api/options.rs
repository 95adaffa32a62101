//! Settings as the caller gives them.

use super::settings::Settings;
use crate::comm::MAX_THREADS;
use crate::config::{Config, Kind, Method, Preset};
use crate::consensus::Weighting;
use crate::error::{Result, refuse};
use crate::graph::{Kernel, Selection};
use crate::io::input::Missing;
use crate::preprocess::{Metric, Transform};
use serde::Serialize;
use std::ops::RangeInclusive;

/// Settings that have not been checked yet. Each method sets the config key that it names, and a
/// later call wins. The default is SREC, with k chosen from the data, on every usable core.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Options {
    /// As `--set` takes them, so that the program and the library share one set of checks.
    assignments: Vec<String>,
    threads: Option<usize>,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident($value:ty) = $key:literal;)*) => {$(
        $(#[$doc])*
        #[doc = concat!("Sets `", $key, "`.")]
        pub fn $name(self, value: $value) -> Self {
            self.set_typed($key, value)
        }
    )*};
}

impl Options {
    setters! {
        /// The number of clusters.
        k(usize) = "cluster.k";
        /// Several numbers of clusters, from one fit.
        levels(&[usize]) = "cluster.k";
        /// What all random choices follow from.
        seed(u64) = "seed";
        /// The clustering method.
        method(Method) = "cluster.method";
        /// Where unset keys get their values.
        preset(Preset) = "cluster.preset";
        /// How many random rows to fit on.
        fit_rows(usize) = "cluster.fit_rows";
        /// The ensemble's size.
        members(usize) = "cluster.members";
        /// What the members run, in turn.
        member_kinds(&[Kind]) = "cluster.member_kinds";
        /// How much each member counts.
        weights(Weighting) = "cluster.weights";
        /// FCAPBK's anchors in each layer.
        layers(&[usize]) = "cluster.layers";
        /// How anchors are chosen.
        anchor_selection(Selection) = "cluster.anchor_selection";
        /// How a distance becomes a weight.
        kernel(Kernel) = "cluster.kernel";
        /// Whether to do without the inverted lists.
        exact_search(bool) = "cluster.exact_search";
        /// Affinity propagation's damping.
        damping(f32) = "cluster.damping";
        /// Affinity propagation's preference.
        preference(f64) = "cluster.preference";
        /// Affinity propagation's iteration limit.
        max_iterations(usize) = "cluster.max_iterations";
        /// The share of votes that puts a row in a core.
        core_threshold(f32) = "cluster.core_threshold";
        /// The share of votes that puts a row in a fringe, in a three-way vote.
        fringe_threshold(f32) = "cluster.fringe_threshold";
        /// The function that is applied to every value first.
        transform(Transform) = "preprocess.transform";
        /// What arcsinh divides by.
        cofactor(f64) = "preprocess.cofactor";
        /// How rows are compared.
        metric(Metric) = "preprocess.metric";
        /// Whether to divide each column by its standard deviation.
        standardize(bool) = "preprocess.standardize";
        /// What becomes of a row with a NaN or an infinity.
        missing(Missing) = "input.missing";
        /// Whether each labelled row also gets an outlier score.
        outlier_score(bool) = "output.outlier_score";
    }

    /// The principal components to keep, or `None` to keep the columns. Sets `preprocess.pca`.
    pub fn pca(self, components: Option<usize>) -> Self {
        match components {
            Some(count) => self.set("preprocess.pca", count),
            None => self.set("preprocess.pca", "off"),
        }
    }

    /// The range of the members' numbers of clusters. Sets `cluster.member_k`.
    pub fn member_k(self, range: RangeInclusive<usize>) -> Self {
        self.set_typed("cluster.member_k", range.into_inner())
    }

    /// The range of the members' numbers of anchors. Sets `cluster.anchors`.
    pub fn anchors(self, range: RangeInclusive<usize>) -> Self {
        self.set_typed("cluster.anchors", range.into_inner())
    }

    /// The range of the numbers of anchors that a row is linked to. Sets `cluster.neighbors`.
    pub fn neighbors(self, range: RangeInclusive<usize>) -> Self {
        self.set_typed("cluster.neighbors", range.into_inner())
    }

    /// The most threads to run on. No result depends on it.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: Some(count), ..self }
    }

    /// Sets any config key as `--set` does, as in `set("preprocess.metric", "cosine")`.
    pub fn set(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        self.assignments.push(format!("{key}={value}"));
        self
    }

    /// JSON's numbers, words and lists are TOML's too.
    fn set_typed(self, key: &str, value: impl Serialize) -> Self {
        self.set(key, serde_json::to_value(value).expect("plain data"))
    }

    /// Checks the settings against their limits and each other.
    ///
    /// # Errors
    /// [`Error::Input`](crate::Error::Input), with the message that the program gives.
    pub fn check(&self) -> Result<Settings> {
        if let Some(count) = self.threads.filter(|count| !(1..=MAX_THREADS).contains(count)) {
            refuse!("threads is {count}, but it must be from 1 to {MAX_THREADS}");
        }
        let config = Config::from_table(toml::Table::new(), &self.assignments)?;
        let mut keys = self.assignments.iter().filter_map(|text| text.split('=').next());
        if let Some(key) = keys.find(|key| key.starts_with("input") && *key != "input.missing") {
            refuse!("{key} applies only to files; remove it, and pass the rows that you want");
        }
        Ok(Settings { config, threads: self.threads })
    }
}
