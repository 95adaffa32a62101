//! From a source's values to the f32 rows that are clustered.

mod choose;
mod fit;
mod genes;
mod pca;
mod preparation;
mod projection;
mod settings;
mod sparse;
mod steps;
mod units;

pub use choose::sample_rows;
pub use fit::Applied;
pub use pca::principal_axes;
pub use preparation::{Preparation, Preparer};
pub use settings::{Cofactor, Metric, PreprocessSettings, Transform};
pub use steps::RowSteps;
