//! Clustering a matrix that is already in memory, on one core and without MPI.

use crate::comm::Comm;
use crate::config::Config;
use crate::error::Result;
use crate::fit::fit;
use crate::io::input::{Input, Matrix, Part, Tile};
use crate::matrix::RowSlices;
use crate::model::label_rows;
use crate::timing::Clock;
use ndarray::{ArcArray2, Array2};
use std::ops::Range;

/// Settings for [`cluster`]. The default is SREC, with k chosen from the data.
#[derive(Debug, Clone, Default)]
pub struct Options(Vec<String>);

impl Options {
    /// Sets the number of clusters.
    pub fn k(self, k: usize) -> Self {
        self.set("cluster.k", k)
    }

    /// Sets a config key as `--set` does, as in `set("preprocess.metric", "cosine")`.
    pub fn set(mut self, key: &str, value: impl std::fmt::Display) -> Self {
        self.0.push(format!("{key}={value}"));
        self
    }
}

/// The result of [`cluster`]: the same values that the program writes for the same rows.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Clustering {
    /// The number of clusters; the first, if a list was given.
    pub k: usize,
    /// Each row's cluster, from 0 to k − 1, or −1 for a skipped row.
    pub labels: Vec<i32>,
    /// Each row's share of the votes. Empty for `kmeans` and `ap`.
    pub confidence: Vec<f32>,
}

struct InMemory<T>(ArcArray2<T>);

impl<T: Copy + Into<f64>> Matrix for InMemory<T> {
    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        let rows = self.0.part(rows);
        Ok(Tile::Double(Array2::from_shape_fn(rows.dim(), |at| rows[at].into())))
    }
}

/// Clusters the rows of a matrix. It sets OpenBLAS to one thread for the whole process.
///
/// # Errors
/// [`Error::Input`](crate::Error::Input) for an unknown key, a NaN, or fewer distinct rows than k.
pub fn cluster<T: Copy + Into<f64> + 'static>(
    rows: impl Into<ArcArray2<T>>,
    options: &Options,
) -> Result<Clustering> {
    crate::linalg::use_one_thread();
    let (config, rows) = (Config::from_table(toml::Table::new(), &options.0)?, rows.into());
    let part = Part {
        path: "the matrix".into(),
        shape: vec![rows.nrows()],
        columns: rows.ncols(),
        column_names: None,
        matrix: Box::new(InMemory(rows)),
        truth: None,
        ids: None,
        member_labels: Vec::new(),
        notes: Vec::new(),
    };
    let (comm, input, mut clock) =
        (Comm::solo(), Input::new(vec![part], config.input.missing)?, Clock::new(false));
    let (model, _) = fit(&comm, &input, &config, &mut clock)?;
    let level = &model.voters.levels[0];
    let mut clustering = Clustering { k: level.k(), ..Clustering::default() };
    label_rows(&comm, &input, &model, false, &clock, |batch, labelled| {
        clustering.labels.extend(&*batch.with_skipped(&labelled.levels[0].labels, 1, -1));
        if level.support.is_some() {
            clustering.confidence.extend(&*batch.with_skipped(
                &labelled.levels[0].confidence,
                1,
                0.0,
            ));
        }
        Ok(())
    })?;
    Ok(clustering)
}
