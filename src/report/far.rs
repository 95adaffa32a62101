//! The rows that resemble nothing that was fitted.

use super::clusters::badge;
use super::map::Mapped;
use super::panel::{Width, panel};
use super::tables::Tables;
use super::words::{RowNames, count, percent};
use crate::error::Result;
use crate::summary::Summary;
use maud::{Markup, html};

const EXAMPLES_SHOWN: usize = 2;

pub fn far_rows(
    summary: &Summary,
    tables: &Tables,
    mapped: &Mapped,
    names: &RowNames,
) -> Result<Markup> {
    let Some(counts) = tables.far.as_ref().filter(|counts| counts.sum() > 0) else {
        return Ok(html! {});
    };
    let mut clusters = Vec::from_iter(tables.filled.iter().copied().filter(|&at| counts[at] > 0));
    clusters.sort_by_key(|&cluster| std::cmp::Reverse(counts[cluster]));
    let table = html! {
        div.scroll.short { table {
            tr { th { "nearest cluster" } th { "far rows" } th { "of its rows" } th.text { "examples" } }
            @for cluster in clusters {
                tr {
                    td { (badge(cluster)) }
                    td { (count(counts[cluster] as usize)) }
                    td { (percent(counts[cluster] as f64 / summary.first.sizes[cluster] as f64)) }
                    td.text.examples {
                        @for row in mapped.far_rows(cluster).take(EXAMPLES_SHOWN) { span.mark { (names.of(row)?) } " " }
                    }
                }
            }
        } }
    };
    let caption = format!(
        "These lie far from the fitted rows, and only borrow the nearest cluster's label. They may be \
         faults in the data, or something new. /far marks them all. {}",
        names.meaning()
    );
    Ok(panel(Width::Half, "Far rows", &caption, table))
}
