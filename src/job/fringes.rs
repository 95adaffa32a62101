//! The three-way ensemble's lists of which rows lie in which clusters' fringes.

use crate::comm::Comm;
use crate::error::{Context, Result};
use crate::io::output::{Draft, RowWriter, Store};
use crate::model::{Batch, Labelled};
use std::io::{Read, Seek, Write};
use std::path::Path;

/// This rank's (row, cluster) pairs. They wait on disk until all ranks know where theirs go.
pub struct Fringes {
    spill: std::fs::File,
    pairs: usize,
}

impl Fringes {
    const PAIRS_PER_WRITE: usize = 1 << 16;

    fn failed() -> String {
        "cannot keep the fringe lists in the output's folder".into()
    }

    pub fn new(output: &Path) -> Result<Self> {
        let folder = Path::new(".").join(output).with_file_name("");
        Ok(Self { spill: tempfile::tempfile_in(folder).or_failure(Self::failed)?, pairs: 0 })
    }

    pub fn add(&mut self, batch: &Batch, labelled: &Labelled) -> Result<()> {
        let pair = |&(at, cluster): &(usize, u32)| [batch.row_number(at) as i64, cluster.into()];
        let pairs: Vec<[i64; 2]> = labelled.levels[0].fringes.iter().map(pair).collect();
        self.pairs += pairs.len();
        self.spill.write_all(bytemuck::cast_slice(&pairs)).or_failure(Self::failed)
    }

    /// Collective. Only the root has the `draft` of the result at `path`.
    pub fn write(mut self, comm: &Comm, draft: Option<&Draft>, path: &Path) -> Result<()> {
        let (first, total) = (comm.total_before(self.pairs), comm.total(self.pairs));
        let [rows, clusters] = comm.on_root(|| {
            let store = Store::extend(draft.expect("the root has the draft").path(), path)?;
            let slots = [
                store.reserve::<i64>("fringe/rows", &[total], None)?,
                store.reserve::<i32>("fringe/clusters", &[total], None)?,
            ];
            store.close().map(|()| slots)
        })?;
        let writer = RowWriter::open(comm, draft)?;
        let copy = || {
            self.spill.rewind().or_failure(Self::failed)?;
            for done in (0..self.pairs).step_by(Self::PAIRS_PER_WRITE) {
                let mut pairs = vec![[0_i64; 2]; Self::PAIRS_PER_WRITE.min(self.pairs - done)];
                self.spill
                    .read_exact(bytemuck::cast_slice_mut(&mut pairs))
                    .or_failure(Self::failed)?;
                writer.write(
                    rows,
                    first + done,
                    &pairs.iter().map(|pair| pair[0]).collect::<Vec<_>>(),
                )?;
                writer.write(
                    clusters,
                    first + done,
                    &pairs.iter().map(|pair| pair[1] as i32).collect::<Vec<_>>(),
                )?;
            }
            writer.finish()
        };
        comm.agree(copy())
    }
}
