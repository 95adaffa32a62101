//! Spectral ensemble clustering of very large matrices on MPI.

mod cli;
mod comm;
mod config;
mod consensus;
mod distance;
mod error;
mod graph;
mod io;
mod kmeans;
mod linalg;
mod member;
mod memory;
mod metrics;
mod model;
mod pipeline;
mod preprocess;
mod report;
mod rng;
mod sampling;
mod search;
mod summary;
mod timing;

#[doc(hidden)]
pub use cli::main;
