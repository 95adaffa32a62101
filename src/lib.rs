//! Spectral ensemble clustering (SREC) of very large matrices.
//!
//! The `srec-mpi` program runs on files, under MPI. [`cluster`] runs the same code on a matrix
//! in memory:
//!
//! ```
//! use ndarray::Array2;
//! use srec_mpi::{Options, cluster};
//!
//! // Two rings, one inside the other, with their rows taking turns.
//! let rings = Array2::from_shape_fn((2000, 2), |(row, axis)| {
//!     let (radius, angle) = ((1 + 2 * (row % 2)) as f32, row as f32);
//!     radius * if axis == 0 { angle.cos() } else { angle.sin() }
//! });
//! let labels = cluster(rings, &Options::default().k(2))?.labels;
//! assert_ne!(labels[0], labels[1]);
//! assert!(labels.chunks(2).all(|pair| pair == &labels[..2]));
//! # Ok::<(), srec_mpi::Error>(())
//! ```

#![warn(missing_docs)]

mod cli;
mod comm;
mod config;
mod consensus;
mod data;
mod error;
mod fit;
mod graph;
mod io;
mod job;
mod kmeans;
mod library;
mod linalg;
mod matrix;
mod member;
mod memory;
mod metrics;
mod model;
mod numbering;
mod preprocess;
mod report;
mod rng;
mod sampling;
mod search;
mod summary;
mod survey;
mod timing;
mod tree;

pub use error::{Error, Result};
pub use library::{Clustering, Options, cluster};

#[doc(hidden)]
pub use cli::main;
