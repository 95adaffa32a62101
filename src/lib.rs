//! Spectral ensemble clustering (SREC) of very large matrices.
//!
//! The `srec-mpi` program runs on files, on threads or under MPI. This library runs the same code
//! on rows in memory, on threads. [`Options`] are checked into [`Settings`], whose `fit` returns a
//! [`Model`] that can `predict`, `save` and `load`. [`cluster`] fits and labels in one call.
//!
//! ```
//! use ndarray::Array2;
//! use srec_mpi::Options;
//!
//! // Two rings, one inside the other, with their rows taking turns.
//! let rings = Array2::from_shape_fn((2000, 2), |(row, axis)| {
//!     let (radius, angle) = ((1 + 2 * (row % 2)) as f32, row as f32);
//!     radius * if axis == 0 { angle.cos() } else { angle.sin() }
//! });
//! let model = Options::default().k(2).check()?.fit(&rings)?;
//! let labels = model.predict(&rings)?.labels;
//! assert_ne!(labels[0], labels[1]);
//! assert!(labels.chunks(2).all(|pair| pair == &labels[..2]));
//! # Ok::<(), srec_mpi::Error>(())
//! ```
//!
//! It sets no signal handler, panic hook, resource limit or allocator option, and prints nothing.
//! OpenBLAS runs on one thread during a call, and gets its thread count back at the end.

#![warn(missing_docs)]

mod api;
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
mod linalg;
mod matrix;
mod member;
mod memory;
mod metrics;
mod model;
mod numbering;
mod preprocess;
mod process;
mod report;
mod rng;
mod sampling;
mod search;
mod shares;
mod summary;
mod survey;
mod timing;
mod tree;

pub use api::{Clustering, Model, Options, Rows, Settings, Tree, cluster};
pub use config::{Kind, Method, Preset};
pub use consensus::Weighting;
pub use error::{Error, Result};
pub use graph::{Kernel, Selection};
pub use io::input::Missing;
pub use preprocess::{Metric, Transform};
pub use timing::Progress;

#[doc(hidden)]
pub use cli::main;
