//! What can be asked of the preparation.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// How rows are compared.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Metric {
    /// By straight-line distance.
    #[default]
    Euclidean,
    /// By angle: each row is scaled to length 1.
    Cosine,
}

/// A function applied to every value first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Transform {
    /// `Counts` for raw counts in a single-cell file, `Arcsinh` for a cytometer's, and else `None`.
    #[default]
    Auto,
    /// The value itself.
    None,
    /// ln(1 + x), for counts.
    Log1p,
    /// arcsinh(x / cofactor), for cytometry.
    Arcsinh,
    /// Single cells' counts: each row is scaled to the median total, then ln(1 + x) is taken of
    /// the most variable columns.
    Counts,
}

/// What arcsinh divides by.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected a number, a list with one for each column, or a table of columns' names"
)]
pub enum Cofactor {
    All(f64),
    Each(Vec<f64>),
    /// The other columns keep the default.
    Named(BTreeMap<String, f64>),
}

impl Cofactor {
    pub fn is_positive(&self) -> bool {
        let positive = |value: &f64| value.is_normal() && *value > 0.0;
        match self {
            Self::All(value) => positive(value),
            Self::Each(values) => values.iter().all(positive),
            Self::Named(values) => values.values().all(positive),
        }
    }
}

#[derive(Debug, Clone)]
pub struct PreprocessSettings {
    pub transform: Transform,
    pub cofactor: Option<Cofactor>,
    pub metric: Metric,
    /// `None` leaves it to the columns' spreads.
    pub standardize: Option<bool>,
    /// Principal components to keep.
    pub pca: Option<usize>,
}
