//! The library: fit, predict, save and load, on rows in memory and on threads.

mod clustering;
mod learn;
mod model;
mod options;
#[cfg(test)]
mod properties;
mod rows;
mod run;
mod settings;
mod tables;

pub use clustering::Clustering;
pub use model::{Model, Tree};
pub use options::Options;
pub use rows::Rows;
pub use settings::Settings;

use crate::error::Result;
use ndarray::ArcArray2;

/// Fits a model to the rows of a matrix, and labels them.
///
/// # Errors
/// [`Error::Input`](crate::Error::Input) for an unknown key, a NaN, or fewer distinct rows than k.
pub fn cluster<T: Copy + Into<f64> + Sync + 'static>(
    rows: impl Into<ArcArray2<T>>,
    options: &Options,
) -> Result<Clustering> {
    Ok(options.check()?.fit_predict(&rows.into())?.1)
}
