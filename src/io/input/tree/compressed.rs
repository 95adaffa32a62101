//! The ways in which groups stand for sparse matrices.

use super::node::Node;
use crate::error::{Result, refuse};
use crate::io::input::binary::{Entry, Sparse};
use crate::io::input::scratch::Scratch;

pub struct Compressed {
    group: Node,
    /// Rows and columns.
    pub shape: [usize; 2],
    by_rows: bool,
    /// The names of the lines' starts, the entries' indices and their values.
    parts: [&'static str; 3],
}

pub fn is_sparse(group: &Node) -> bool {
    group.has("MATLAB_sparse") || group.contains("indptr")
}

/// Whether a group is a matrix as Cell Ranger writes it.
pub fn is_10x(group: &Node) -> bool {
    ["indptr", "shape", "barcodes"].iter().all(|name| group.contains(name))
}

impl Compressed {
    pub fn of(group: &Node) -> Result<Self> {
        let mut parts = ["indptr", "indices", "data"];
        let format = group.text("encoding-type") + &group.text("h5sparse_format");
        let (shape, by_rows) = if group.has("MATLAB_sparse") {
            parts = ["jc", "ir", "data"];
            let columns = group.array("jc")?.size() as f64 - 1.0;
            ([group.numbers("MATLAB_sparse")?, vec![columns]].concat(), false)
        } else if is_10x(group) {
            // Its columns are the cells, and so our rows.
            let shape = group.array("shape")?;
            let column = shape.entry()?.column().filter(|_| shape.size() == 2);
            let lens = column.map(|column| column.read(0..2)).transpose()?;
            (
                lens.iter()
                    .flat_map(|lens| lens.keys().into_owned())
                    .rev()
                    .map(|len| len as f64)
                    .collect(),
                true,
            )
        } else if format.starts_with("csr") || format.starts_with("csc") {
            let shape = [group.numbers("shape")?, group.numbers("h5sparse_shape")?].concat();
            (shape, format.starts_with("csr"))
        } else {
            refuse!(
                "{} is a sparse matrix that does not say whether it is stored by rows or by \
                 columns; save it with anndata",
                group.place()
            )
        };
        let [rows, columns] = shape[..] else {
            refuse!("{} is damaged: it has no shape", group.place())
        };
        Ok(Self { group: group.clone(), shape: [rows as usize, columns as usize], by_rows, parts })
    }

    /// With rows and columns swapped.
    pub fn transposed(self) -> Self {
        Self { shape: [self.shape[1], self.shape[0]], by_rows: !self.by_rows, ..self }
    }

    /// The matrix, stored by rows.
    pub fn open(&self, scratch: &Scratch) -> Result<Sparse> {
        let name = self.group.place().to_string();
        let [starts, indices, values] =
            self.parts.map(|part| match self.group.array(part)?.entry()? {
                Entry::Field(field) => Ok(field),
                _ => refuse!("{name} is damaged: {part} does not hold real numbers"),
            });
        let (parts, [rows, columns]) = ([starts?, indices?, values?], self.shape);
        match self.by_rows {
            true => Sparse::new(name, [rows, columns], parts),
            false => Sparse::new(name, [columns, rows], parts)?.turned(scratch),
        }
    }
}
