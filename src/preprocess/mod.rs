//! From a source's values to the f32 rows that are clustered.

mod fit;
mod pca;
mod preparation;

pub use fit::{PreprocessSettings, sample_rows};
pub use pca::principal_axes;
pub use preparation::{Metric, Preparation, Preparer, RowSteps, Transform};
