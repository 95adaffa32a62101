//! The config's `[input]` table.

use serde::{Deserialize, Deserializer, Serialize};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InputSettings {
    /// Files or glob patterns, read as one matrix in this order.
    #[serde(deserialize_with = "names")]
    pub path: Vec<PathBuf>,
    /// One matrix or table, or several datasets of one column each.
    #[serde(deserialize_with = "names")]
    pub dataset: Vec<String>,
    /// The features; empty for all that hold measurements.
    #[serde(deserialize_with = "picks")]
    pub columns: Vec<Pick>,
    /// The axes that hold the features, by name or by number; empty to go by their names.
    #[serde(deserialize_with = "axes")]
    pub feature_axis: Vec<String>,
    /// What identifies each row. Empty text turns off the automatic choice.
    #[serde(deserialize_with = "name")]
    pub ids: Option<String>,
    /// True classes, used only to score the result.
    #[serde(deserialize_with = "name")]
    pub truth: Option<String>,
    /// Labels from other tools, to join the ensemble.
    #[serde(deserialize_with = "names")]
    pub member_labels: Vec<String>,
    /// Classes that some rows are known to have, which guide the fit.
    #[serde(deserialize_with = "name")]
    pub known: Option<String>,
    /// Files of row pairs that belong in one cluster, and of pairs that do not.
    pub must_link: Option<PathBuf>,
    pub cannot_link: Option<PathBuf>,
    /// `RESULT:CLUSTER`: only the rows of that earlier cluster are used.
    pub within: Option<String>,
    pub missing: Missing,
    /// Whether a text file has a row of names, where its contents do not tell.
    pub header: Option<bool>,
    /// A text file's decimal mark, where its contents do not tell.
    pub decimal: Option<Decimal>,
    /// Whether to apply an FCS file's spillover matrix, where its values do not tell.
    pub compensate: Option<bool>,
    /// The columns of a fitted model, which are looked for by name.
    #[serde(skip)]
    pub fitted_columns: Option<Arc<[String]>>,
}

impl InputSettings {
    /// These settings, with no column read beside the matrix.
    pub(super) fn without_sides(&self) -> Self {
        Self { truth: None, known: None, ids: None, member_labels: Vec::new(), ..self.clone() }
    }

    /// The names of the columns that are read beside the matrix.
    pub(super) fn side_names(&self) -> impl Iterator<Item = &str> {
        let names =
            self.truth.iter().chain(&self.known).chain(&self.ids).chain(&self.member_labels);
        names.map(String::as_str).filter(|name| !name.is_empty())
    }
}

/// What to do with a row that holds NaN or infinity.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Missing {
    /// Refuse the input.
    #[default]
    Error,
    /// Give the row the label −1.
    Skip,
    /// The column's median stands in for the value.
    Impute,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Decimal {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// One entry of `columns`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a name in quotes, or a column number from 0")]
pub enum Pick {
    Index(usize),
    /// A name, or a range such as `"2:10"` or `"width:weight"`.
    Name(String),
}

impl Pick {
    fn into_name(self) -> String {
        match self {
            Self::Index(index) => index.to_string(),
            Self::Name(name) => name,
        }
    }
}

fn picks<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<Pick>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a name in quotes, a number from 0, or a list of them")]
    enum Picks {
        One(Pick),
        Many(Vec<Pick>),
    }
    Ok(match Picks::deserialize(source)? {
        Picks::One(pick) => vec![pick],
        Picks::Many(picks) => picks,
    })
}

fn names<'de, D: Deserializer<'de>, T: From<String>>(source: D) -> Result<Vec<T>, D::Error> {
    Ok(picks(source)?.into_iter().map(|pick| pick.into_name().into()).collect())
}

fn name<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<Pick>::deserialize(source)?.map(Pick::into_name))
}

fn axes<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a dimension's name in quotes, its number, or a list")]
    enum Axes {
        Number(i64),
        Name(String),
        Many(Vec<Axes>),
    }
    fn flat(axes: Axes) -> Vec<String> {
        match axes {
            Axes::Number(number) => vec![number.to_string()],
            Axes::Name(name) => vec![name],
            Axes::Many(all) => all.into_iter().flat_map(flat).collect(),
        }
    }
    Axes::deserialize(source).map(flat)
}
