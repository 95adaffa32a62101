//! `score`: the agreement of two labellings.

use super::print::print_either;
use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::io::counted;
use crate::io::input::{Cells, Column, open_labels};
use crate::metrics::Contingency;
use std::path::Path;

#[derive(clap::Args)]
pub struct Score {
    /// The clusters: a file, with :NAME for a dataset or column other than "labels"
    #[arg(value_name = "FILE[:NAME]")]
    clusters: String,
    /// The true classes, or other clusters, as in data.h5:y
    #[arg(value_name = "FILE[:NAME]")]
    classes: String,
    /// Print the scores as JSON
    #[arg(long)]
    json: bool,
}

impl Score {
    /// Collective. Rows that are −1 in either labelling are left out.
    pub fn run(&self, comm: &Comm) -> Result<()> {
        const BATCH: usize = 1 << 16;
        let ((rows, clusters), (other_rows, classes)) =
            (open(comm, &self.clusters)?, open(comm, &self.classes)?);
        if rows != other_rows {
            refuse!(
                "{} has {}, but {} has {other_rows}; they must label the same rows",
                self.clusters,
                counted(rows, "label", "labels"),
                self.classes
            );
        }
        let (own, mut table) = (comm.share(rows), Contingency::default());
        comm.agree(own.clone().step_by(BATCH).try_for_each(|first| {
            let rows = first..own.end.min(first + BATCH);
            let (a, b) = (clusters.read(rows.clone())?, classes.read(rows)?);
            let (a, b) = (a.keys(), b.keys());
            let pairs = a.iter().copied().zip(b.iter().copied());
            table.add_pairs(pairs.filter(|&(a, b)| a != Cells::NO_CLASS && b != Cells::NO_CLASS))
        }))?;
        let table = table.gather(comm);
        comm.on_root(|| match table.scores() {
            Some(scores) => print_either(&scores, self.json),
            None => refuse!("no row has a label in both, so there is nothing to score"),
        })
    }
}

fn open(comm: &Comm, argument: &str) -> Result<(usize, Box<dyn Column>)> {
    match argument.rsplit_once(':').filter(|_| !Path::new(argument).exists()) {
        Some((path, name)) => open_labels(comm, Path::new(path), Some(name)),
        None => open_labels(comm, Path::new(argument), None),
    }
}
