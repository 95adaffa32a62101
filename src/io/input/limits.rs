//! The sizes past which a file is refused.

/// The most columns that an input may have.
pub const MAX_COLUMNS: usize = 1 << 18;
/// The most rows that a file may have.
pub const MAX_ROWS: usize = 1 << 40;
/// The most bytes in one row of a table, or one line of text.
pub const MAX_ROW_BYTES: usize = 1 << 24;

/// The most bytes in the temporary copy of a file or matrix that cannot be read in parts.
pub const MAX_UNPACKED_BYTES: u64 = 64 << 30;
/// The most rows in a sparse matrix that is stored by columns.
pub const MAX_TURNED_ROWS: usize = 1 << 25;
/// The most categories in a text column that is a feature.
pub const MAX_CATEGORIES: usize = 256;
/// The most bytes that a format may make a rank decode at once: a Zarr chunk, or one page of
/// each Parquet column.
pub const MAX_DECODED_BYTES: usize = 2 << 30;
