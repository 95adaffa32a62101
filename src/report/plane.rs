//! The flat view of rows that keeps most of their spread.

use crate::comm::{Comm, Spread};
use crate::linalg::Padded;
use crate::preprocess::principal_axes;
use crate::rng::Seed;
use ndarray::Array2;

/// The first two principal components of `points`, which have at least two columns.
pub fn principal_plane(points: &Array2<f32>) -> Array2<f32> {
    let alone = Comm::solo();
    let axes = principal_axes(&alone, Spread::new(&alone, points.clone()), 2, Seed(0));
    Padded::new(&axes).multiply(points)
}
