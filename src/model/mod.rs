//! The fitted model: all that labelling needs. A row's label is the vote of its nearest anchors.

mod distil;
mod graft;
mod kept;
mod labeller;
mod levels;
mod naming;
mod pass;
mod rare;
mod reach;
mod screen;
mod settled;
mod store;
mod verdicts;
mod voters;

pub use graft::{Lookout, with_rare_groups};
pub use kept::{Classes, History, Reservoir};
pub use labeller::{Answers, Labelled, Labeller};
pub use pass::{Batch, batch_rows, check_columns, label_rows, label_rows_with};
pub use rare::RareGroup;
pub use voters::{Level, Model, Room, Voters};
