//! How the clusters are shared out among the input files.

use super::heatmap::{Side, heatmap};
use super::panel::{Width, panel};
use super::words::{count, file_names};
use crate::error::Result;
use crate::io::output::Store;
use crate::summary::Summary;
use maud::{Markup, html};
use ndarray::{Array2, Axis};

/// More files than this are thinned, to keep the picture small.
const MAX_FILES: usize = 500;
/// The deepest colour is for a share that differs by 2 to this power.
const DEEPEST_DOUBLINGS: f64 = 2.0;
/// Added to a count and to what was expected of it, so that chance in a few rows stays pale.
const DAMPING_ROWS: f64 = 10.0;

/// `filled` are the clusters that have rows.
pub fn sizes_by_file(store: &Store, summary: &Summary, filled: &[usize]) -> Result<Markup> {
    const NAME: &str = "files/cluster_sizes";
    if summary.inputs.len() < 2 || !store.has(NAME) {
        return Ok(html! {});
    }
    let (all, sizes): (Array2<u64>, _) = (store.get(NAME)?, &summary.first.sizes);
    if all.dim() != (summary.inputs.len(), sizes.len()) {
        return Err(store.damaged(format!("/{NAME} does not match the summary")));
    }
    let step = all.nrows().div_ceil(MAX_FILES);
    let counts = all.slice(ndarray::s![..;step, ..]).select(Axis(1), filled);
    let (in_file, rows) = (counts.sum_axis(Axis(1)), sizes.iter().sum::<u64>() as f64);
    let shades = Array2::from_shape_fn(counts.dim(), |(file, at)| {
        let expected = in_file[file] as f64 * sizes[filled[at]] as f64 / rows;
        let ratio = (counts[[file, at]] as f64 + DAMPING_ROWS) / (expected + DAMPING_ROWS);
        ratio.log2() / DEEPEST_DOUBLINGS
    });
    let mut caption = String::from(
        "Rows by file and cluster. Blue is a larger share of the file than of all rows and orange a \
         smaller one, deepest at fourfold. A cluster that only some files have is a finding or a batch effect.",
    );
    if step > 1 {
        caption += &format!(" One file in {step} is shown.");
    }
    let files =
        Side { title: "file", names: file_names(summary).into_iter().step_by(step).collect() };
    let text = |file, at| count(counts[[file, at]] as usize);
    let figure = heatmap(&shades, &files, &Side::of_clusters(filled).names, text);
    Ok(panel(Width::Full, "Sizes by file", &caption, figure))
}
