//! The first level's tables, read from the result and checked against its summary.

use crate::error::Result;
use crate::io::output::{Storable, Store};
use crate::summary::Summary;
use ndarray::{Array, Array1, Array2, Dimension};

/// A cluster that is expected to keep less of its rows than this needs attention.
pub const SHAKY_BELOW: f64 = 0.8;

/// A result of format version 1 has only the means and typical rows.
pub struct Tables {
    /// The clusters that have rows.
    pub filled: Vec<usize>,
    /// From `input.known`; empty text for none.
    pub classes: Option<Vec<String>>,
    pub stability: Option<Array1<f64>>,
    pub silhouette: Option<Array1<f64>>,
    pub far: Option<Array1<u64>>,
    /// Each cluster's markers, with their effect sizes.
    pub markers: Option<Vec<Vec<(usize, f32)>>>,
    pub examples: Option<Array2<i64>>,
    pub means: Option<Array2<f64>>,
    pub effects: Option<Array2<f64>>,
    /// clusters × classes
    pub confusion: Option<Array2<u64>>,
}

/// The table of this name, if there is one. It must have `k` rows, and `columns` if that is given.
fn table<T: Storable, D: Dimension>(
    store: &Store,
    name: &str,
    k: usize,
    columns: Option<usize>,
) -> Result<Option<Array<T, D>>> {
    let name = format!("clusters/{name}");
    let found: Option<Array<T, D>> = store.has(&name).then(|| store.get(&name)).transpose()?;
    let fits = |found: &Array<T, D>| {
        !found.is_empty()
            && found.shape()[0] == k
            && columns.is_none_or(|all| found.len() == k * all)
    };
    match found.as_ref().is_none_or(fits) {
        true => Ok(found),
        false => Err(store.damaged(format!("/{name} does not match the summary"))),
    }
}

impl Tables {
    pub fn read(store: &Store, summary: &Summary) -> Result<Self> {
        let (sizes, columns) = (&summary.first.sizes, Some(summary.columns));
        let k = sizes.len();
        let markers: Option<Array2<i64>> = table(store, "markers", k, None)?;
        let strengths: Option<Array2<f32>> = table(store, "marker_effects", k, None)?;
        let markers = markers.zip(strengths).map(|(markers, strengths)| {
            let of_cluster = |cluster| {
                let pairs = markers.row(cluster).into_iter().zip(strengths.row(cluster));
                let known = pairs.filter(|pair| (0..summary.columns as i64).contains(pair.0));
                known.map(|(&column, &effect)| (column as usize, effect)).collect()
            };
            (0..k).map(of_cluster).collect()
        });
        let examples = match table(store, "example_rows", k, None)? {
            None => table(store, "typical_row", k, None)?
                .map(|rows: Array1<i64>| rows.insert_axis(ndarray::Axis(1))),
            examples => examples,
        };
        let confusion = summary.first.confusion.as_ref().map(|rows| {
            let counts = Array2::from_shape_vec((k, summary.classes.len()), rows.concat());
            let counts = counts.ok().filter(|counts| !counts.is_empty());
            counts.ok_or_else(|| store.damaged("the confusion matrix does not match its classes"))
        });
        let classes = || (0..k).map(|cluster| store.get_text("clusters/class", cluster)).collect();
        Ok(Self {
            classes: store.has("clusters/class").then(classes).transpose()?,
            filled: (0..k).filter(|&cluster| sizes[cluster] > 0).collect(),
            stability: table(store, "stability", k, None)?,
            silhouette: table(store, "silhouette", k, None)?,
            far: table(store, "far_count", k, None)?,
            markers,
            examples,
            means: table(store, "mean", k, columns)?,
            effects: table(store, "effect", k, columns)?,
            confusion: confusion.transpose()?,
        })
    }

    pub fn is_shaky(&self, cluster: usize) -> bool {
        self.stability.as_ref().is_some_and(|shares| shares[cluster] < SHAKY_BELOW)
    }
}
