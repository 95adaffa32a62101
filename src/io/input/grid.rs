//! The named dimensions of a cube's rows, and their coordinates, for an output that keeps them.

use crate::error::Result;
use std::ops::Range;

#[derive(Debug, Clone, PartialEq)]
pub enum Attribute {
    Texts(Vec<String>),
    /// With the bytes in each, if they are floats.
    Numbers(Vec<f64>, Option<usize>),
    Other,
}

/// What an axis without a name is called, as in xarray.
pub fn unnamed(axis: usize) -> String {
    format!("dim_{axis}")
}

pub struct Grid {
    pub dimensions: Vec<String>,
    /// Whether the features are the steps of a time axis.
    pub features_are_times: bool,
    pub coordinates: Vec<Coordinate>,
    /// The name and attributes of the variable that describes the map's projection.
    pub projection: Option<(String, Vec<(String, Attribute)>)>,
}

pub struct Coordinate {
    pub name: String,
    /// Places among the grid's dimensions.
    pub axes: Vec<usize>,
    pub attributes: Vec<(String, Attribute)>,
    /// Reads a range of the values, in row-major order.
    pub read: Box<dyn Fn(Range<usize>) -> Result<Positions>>,
}

#[derive(PartialEq)]
pub enum Positions {
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Text(Vec<String>),
}
