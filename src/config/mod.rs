//! The config as users write it. The fit makes its plan from it.

mod load;
mod tables;

pub use load::{MAX_CLUSTERS, read_table, set};
pub use tables::{
    Cluster, Clusters, Config, Kind, Method, Output, Pca, Preset, SampleSize, Span, Standardize,
};
