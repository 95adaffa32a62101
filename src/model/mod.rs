//! The fitted model: all that labelling needs. A row's label is the vote of its nearest anchors.

mod distil;
mod labeller;
mod levels;
mod pass;
mod settled;
mod store;
mod voters;

pub use labeller::{Answers, Labelled, Labeller};
pub use pass::{Batch, batch_rows, check_columns, label_rows, label_rows_with};
pub use voters::{Level, Model, Voters};
