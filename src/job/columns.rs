//! The one list of the values that a result holds for each row.

use crate::error::Result;
use crate::io::output::{RowWriter, Slot, Store, Values};
use crate::matrix::RowSlices;
use crate::model::{Batch, Labelled, Voters};
use ndarray::Array2;

/// A per-row dataset.
pub struct Column {
    dataset: String,
    /// Its name in an export, if it goes there.
    heading: Option<String>,
    /// The values in each row of a two-dimensional dataset.
    width: Option<usize>,
    level: usize,
    content: Content,
}

/// Finds a level's values for a batch's usable rows.
type Getter<T> = fn(&Labelled, usize) -> &[T];

/// Where a column's values come from, and the value of a skipped row.
enum Content {
    Integers(Getter<i32>, i32),
    Floats(Getter<f32>, f32),
    Flags(Getter<u8>, u8),
}

/// The columns that these voters fill, in an export's order.
pub fn columns(voters: &Voters, scores: bool) -> Vec<Column> {
    use Content::{Flags, Floats, Integers};
    let plain = |name: &str, content| Column {
        dataset: name.into(),
        heading: Some(name.into()),
        width: None,
        level: 0,
        content,
    };
    let table =
        |name, width, content| Column { heading: None, width: Some(width), ..plain(name, content) };
    let mut columns = Vec::new();
    for (level, own) in voters.levels.iter().enumerate() {
        let of_level = |name: &str, content| {
            let heading = match level {
                0 => Some(name.into()),
                _ => (name == "labels").then(|| format!("labels_k{}", own.k())),
            };
            Column { dataset: folder(voters, level) + name, heading, level, ..plain(name, content) }
        };
        columns.push(of_level("labels", Integers(|rows, at| &rows.levels[at].labels, -1)));
        if own.support.is_some() {
            columns
                .push(of_level("confidence", Floats(|rows, at| &rows.levels[at].confidence, 0.0)));
            columns.push(of_level("region", Flags(|rows, at| &rows.levels[at].region, 1)));
        }
        if level == 0 {
            columns.push(plain("far", Flags(|rows, _| &rows.far, 0)));
            let score = Floats(|rows, _| &rows.outlier_score, f32::NAN);
            columns.extend(scores.then(|| plain("outlier_score", score)));
        }
    }
    if let Some(width) = voters.embedding.as_ref().map(Array2::ncols) {
        columns.push(table("embedding", width, Floats(|rows, _| flat(&rows.embedding), f32::NAN)));
    }
    if let Some(width) = voters.member_labels.as_ref().map(Array2::ncols) {
        columns.push(table(
            "member_labels",
            width,
            Integers(|rows, _| flat(&rows.member_labels), -1),
        ));
    }
    columns
}

fn flat<T: Copy>(table: &Option<Array2<T>>) -> &[T] {
    table.as_ref().expect("the voters have this table").flat()
}

/// The group that holds a level's datasets.
pub fn folder(voters: &Voters, level: usize) -> String {
    if voters.levels.len() > 1 {
        format!("levels/{}/", voters.levels[level].k())
    } else {
        String::new()
    }
}

impl Column {
    /// Makes room for rows of this `shape`.
    pub fn reserve(&self, store: &Store, shape: &[usize]) -> Result<Slot> {
        match self.content {
            Content::Integers(..) => store.reserve::<i32>(&self.dataset, shape, self.width),
            Content::Floats(..) => store.reserve::<f32>(&self.dataset, shape, self.width),
            Content::Flags(..) => store.reserve::<u8>(&self.dataset, shape, self.width),
        }
    }

    pub fn write(
        &self,
        writer: &RowWriter,
        slot: Slot,
        batch: &Batch,
        labelled: &Labelled,
    ) -> Result<()> {
        let (first, width, level) = (batch.rows.start, self.width.unwrap_or(1), self.level);
        match self.content {
            Content::Integers(get, skipped) => {
                writer.write(slot, first, &batch.with_skipped(get(labelled, level), width, skipped))
            }
            Content::Floats(get, skipped) => {
                writer.write(slot, first, &batch.with_skipped(get(labelled, level), width, skipped))
            }
            Content::Flags(get, skipped) => {
                writer.write(slot, first, &batch.with_skipped(get(labelled, level), width, skipped))
            }
        }
    }

    /// Its heading and values, if an export has it.
    pub fn exported(&self, slot: Slot) -> Option<(String, Values)> {
        let values = match self.content {
            Content::Integers(..) => Values::Labels(slot),
            Content::Floats(..) => Values::Shares(slot),
            Content::Flags(..) => Values::Flags(slot),
        };
        Some((self.heading.clone()?, values))
    }
}
