//! What needs the reader's attention, and then what is merely good to know.

use super::tables::{SHAKY_BELOW, Tables};
use super::words::{percent, some_clusters};
use crate::summary::{FitSummary, Summary};
use maud::{Markup, html};

/// Clean data have a tenth of this share of far rows, at the most.
const MANY_FAR: f64 = 0.01;

pub fn notes(summary: &Summary, tables: &Tables) -> Markup {
    let is_choice =
        |note: &String| summary.fit.iter().any(|fit| fit.preparation_notes.contains(note));
    let of_fit = summary.fit.iter().flat_map(FitSummary::warnings);
    let mut warnings = Vec::from_iter(of_fit.filter(|note| !is_choice(note)));
    let shaky = Vec::from_iter(tables.filled.iter().copied().filter(|&at| tables.is_shaky(at)));
    if !shaky.is_empty() {
        warnings.push(format!(
            "another run may move over {:.0}% of the rows in {}; rely on their core rows, or try another k",
            100.0 * (1.0 - SHAKY_BELOW),
            some_clusters(&shaky)
        ));
    }
    let far = summary.far_rows.unwrap_or(0) as f64 / summary.first.sizes.iter().sum::<u64>() as f64;
    if far > MANY_FAR {
        warnings.push(format!(
            "{} of the rows lie far from the fitted rows, so their labels say little; check them, or fit on them too",
            percent(far)
        ));
    }
    html! {
        @for warning in &warnings { p.warning { (warning) } }
        @for note in summary.notes.iter().filter(|note| !warnings.contains(note)) { p.note { (note) } }
    }
}
