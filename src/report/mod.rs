//! One self-contained HTML page about a result.

use crate::error::{Context, Result};
use crate::io::output::{Draft, Store};
use crate::summary::Summary;
use std::io::Read;
use std::path::Path;

/// Every report starts so, which is how an earlier one is told from a user's own page.
const OPENING: &str = "<!DOCTYPE html><!-- srec-mpi report -->";

/// A report whose path has been checked.
pub struct Report(Draft);

impl Report {
    /// Refuses a path that is one of `inputs`, or that holds anything but an earlier report.
    pub fn claim<'a>(path: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<Self> {
        let is_report = |path: &Path| {
            let mut start = [0; OPENING.len()];
            let read = std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start));
            read.is_ok() && start == OPENING.as_bytes()
        };
        Draft::begin(path, inputs, is_report).map(Self)
    }

    /// Draws the page from the finished `result` alone.
    pub fn write(self, result: &Path) -> Result<()> {
        let summary: Summary = Store::open(result)?.get_json("/", "summary")?;
        let page = maud::html! { (maud::PreEscaped(OPENING)) pre { (summary.to_string()) } };
        std::fs::write(self.0.path(), page.0).or_failure(|| "cannot write the report".into())?;
        self.0.commit()
    }
}
