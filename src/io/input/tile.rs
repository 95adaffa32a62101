//! What a read returns.

use crate::linalg::Sparse;
use crate::matrix::RowSlices;
use ndarray::Array2;
use serde::{Deserialize, Serialize};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// With more than one entry in this many values, dense rows are the quicker.
const SPARSE_ONE_IN: usize = 16;

/// Row-major values, in the narrowest float type that holds them exactly.
#[derive(Clone, Serialize, Deserialize)]
pub enum Tile {
    Single(Array2<f32>),
    Double(Array2<f64>),
    /// Rows that are nearly all zeros.
    Sparse(Sparse<f64>),
}

impl Tile {
    /// The mean number of entries in a row of a sparse matrix, if its tiles should be sparse too.
    pub fn entries_per_row(entries: usize, (rows, columns): (usize, usize)) -> Option<usize> {
        Some(entries.div_ceil(rows.max(1))).filter(|&mean| mean < columns / SPARSE_ONE_IN)
    }

    /// The room to allow a row, in dense values.
    pub fn row_values(entries_per_row: Option<usize>, columns: usize) -> usize {
        // An entry takes the room of three values, and some rows have far more than the mean.
        entries_per_row.map_or(columns, |entries| (4 * entries).max(columns.div_ceil(32)))
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Single(values) => values.nrows(),
            Self::Double(values) => values.nrows(),
            Self::Sparse(values) => values.rows(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Single(values) => size_of_val(values.flat()),
            Self::Double(values) => size_of_val(values.flat()),
            Self::Sparse(values) => size_of_val(values.data()) + size_of_val(values.indices()),
        }
    }

    /// A copy of the rows at these places.
    pub fn pick(&self, places: impl IntoIterator<Item = usize>) -> Self {
        match self {
            Self::Single(values) => Self::Single(values.pick(places)),
            Self::Double(values) => Self::Double(values.pick(places)),
            Self::Sparse(values) => {
                let row = |at| values.outer_view(at).expect("the row is in the tile");
                let none = Sparse::zero((0, values.cols()));
                Self::Sparse(places.into_iter().map(row).fold(none, Sparse::append_outer_csvec))
            }
        }
    }

    pub fn into_double(self) -> Array2<f64> {
        match self {
            Self::Single(values) => {
                values.mapv(|value| if value.is_fill() { f64::FILL } else { value.into() })
            }
            Self::Double(values) => values,
            Self::Sparse(values) => values.to_dense(),
        }
    }
}

/// A tile's number type.
pub trait Element: Copy + Into<f64> + 'static {
    /// A NaN of our own that stands for the file's declared fill value.
    const FILL: Self;
    fn is_fill(self) -> bool;
}

impl Element for f32 {
    const FILL: Self = Self::from_bits(0x7fc5_f111);
    fn is_fill(self) -> bool {
        self.to_bits() == Self::FILL.to_bits()
    }
}

impl Element for f64 {
    const FILL: Self = Self::from_bits(0x7ff8_0000_0005_f111);
    fn is_fill(self) -> bool {
        self.to_bits() == Self::FILL.to_bits()
    }
}

/// One column's values.
pub enum Cells {
    Integers(Vec<i64>),
    Text(Vec<String>),
}

impl Cells {
    /// The key of a row with no class: −1, as in our own labels, or empty text.
    pub const NO_CLASS: i64 = -1;

    /// A number per row that is equal for equal cells, on every rank.
    pub fn keys(&self) -> std::borrow::Cow<'_, [i64]> {
        let key = |text: &String| match text.is_empty() {
            true => Self::NO_CLASS,
            // A class has one key, whether a file stores it as a number or as text.
            false => plain_integer(text).unwrap_or_else(|| {
                BuildHasherDefault::<DefaultHasher>::default().hash_one(text) as i64
            }),
        };
        match self {
            Self::Integers(values) => values.into(),
            Self::Text(values) => values.iter().map(key).collect(),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Integers(values) => values.len(),
            Self::Text(values) => values.len(),
        }
    }

    pub fn into_text(self) -> Vec<String> {
        match self {
            Self::Integers(values) => values.iter().map(i64::to_string).collect(),
            Self::Text(values) => values,
        }
    }
}

/// The integer that prints as exactly `text`: not "007" or "+7".
pub fn plain_integer(text: &str) -> Option<i64> {
    let padded = text.strip_prefix('-').unwrap_or(text).starts_with(['0', '+']) && text != "0";
    text.parse().ok().filter(|_| !padded)
}
