//! The config's tables and keys.

use crate::consensus::Weighting;
use crate::graph::{Kernel, Selection};
use crate::io::input::InputSettings;
use crate::preprocess::{Cofactor, Metric, Transform};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// A whole config file.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub seed: u64,
    pub input: InputSettings,
    pub preprocess: Preprocess,
    pub cluster: Cluster,
    pub output: Output,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preprocess {
    pub transform: Option<Transform>,
    pub cofactor: Option<Cofactor>,
    pub metric: Metric,
    pub standardize: Option<Standardize>,
    pub pca: Option<Pca>,
}

/// Keys left unset are filled in by the preset.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    pub method: Method,
    pub k: Option<Clusters>,
    pub preset: Preset,
    pub fit_rows: Option<SampleSize>,
    pub members: Option<usize>,
    pub member_kinds: Option<Vec<Kind>>,
    pub member_k: Option<Span>,
    pub anchors: Option<Span>,
    pub neighbors: Option<Span>,
    pub layers: Option<Vec<usize>>,
    pub blocks: Option<usize>,
    pub anchor_selection: Option<Selection>,
    pub kernel: Option<Kernel>,
    pub weights: Option<Weighting>,
    pub overcut: Option<usize>,
    pub exact_search: bool,
    pub damping: Option<f32>,
    pub preference: Option<f64>,
    pub max_iterations: Option<usize>,
    pub core_threshold: Option<f32>,
    pub fringe_threshold: Option<f32>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    pub path: PathBuf,
    pub report: Option<PathBuf>,
    pub embedding: bool,
    pub member_labels: bool,
    pub outlier_score: bool,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            path: "result.h5".into(),
            report: None,
            embedding: false,
            member_labels: false,
            outlier_score: false,
        }
    }
}

/// How the clusters are found.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Method {
    /// A weighted ensemble of spectral clusterings.
    #[default]
    Srec,
    /// One spectral clustering on an anchor graph.
    Src,
    /// The same on several layers of anchors.
    Fcapbk,
    /// Affinity propagation.
    Ap,
    /// An ensemble whose vote puts each row in a core or in fringes.
    ThreeWay,
    /// k-means.
    Kmeans,
}

/// What one member of an ensemble runs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// As [`Method::Src`].
    Src,
    /// As [`Method::Fcapbk`].
    Fcapbk,
    /// As [`Method::Ap`].
    Ap,
    /// As [`Method::Kmeans`].
    Kmeans,
}

/// Where unset keys get their values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Preset {
    /// From a survey of the data.
    #[default]
    Auto,
    /// From the method's paper.
    Paper,
}

/// Declares a type whose only value is one word.
macro_rules! words {
    ($($word:ident),*) => {$(
        #[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum $word { $word }
    )*};
}
words!(Auto, Off, All);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number, a list of them, or \"auto\"")]
pub enum Clusters {
    One(usize),
    Levels(Vec<usize>),
    Auto(Auto),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false or \"auto\"")]
pub enum Standardize {
    Fixed(bool),
    Auto(Auto),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number of components, \"auto\" or \"off\"")]
pub enum Pca {
    Components(usize),
    Auto(Auto),
    Off(Off),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number or \"all\"")]
pub enum SampleSize {
    Count(usize),
    All(All),
}

/// A number, or a range that each member draws its own number from.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a whole number or a range such as [3, 5]")]
pub enum Span {
    Fixed(usize),
    Between([usize; 2]),
}

impl Span {
    pub fn ends(self) -> [usize; 2] {
        match self {
            Self::Fixed(value) => [value, value],
            Self::Between(ends) => ends,
        }
    }
}

impl Cluster {
    /// The numbers of clusters asked for; none for `"auto"`.
    pub fn levels(&self) -> &[usize] {
        match &self.k {
            Some(Clusters::One(k)) => std::slice::from_ref(k),
            Some(Clusters::Levels(levels)) => levels,
            Some(Clusters::Auto(_)) | None => &[],
        }
    }

    pub fn largest_level(&self) -> Option<usize> {
        self.levels().iter().copied().max()
    }

    /// Whether the clusters come from a transfer cut.
    pub fn cuts(&self) -> bool {
        matches!(self.method, Method::Srec | Method::Src | Method::Fcapbk)
    }

    pub fn is_ensemble(&self) -> bool {
        matches!(self.method, Method::Srec | Method::ThreeWay)
    }

    /// What the members run, in turn; for a single run, what it is.
    pub fn kinds(&self) -> &[Kind] {
        self.member_kinds.as_deref().unwrap_or(match self.method {
            Method::Srec | Method::Src => &[Kind::Src],
            Method::Fcapbk => &[Kind::Fcapbk],
            Method::Ap | Method::ThreeWay => &[Kind::Ap],
            Method::Kmeans => &[Kind::Kmeans],
        })
    }
}
