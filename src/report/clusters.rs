//! The table of clusters.

use super::colors;
use super::panel::{Width, panel};
use super::profiles::Profiles;
use super::tables::Tables;
use super::words::{RowNames, column_name, count, percent, shorten};
use crate::error::Result;
use crate::matrix::arg_max;
use crate::summary::Summary;
use maud::{Markup, html};

const MARKERS_SHOWN: usize = 5;
const EXAMPLES_SHOWN: usize = 2;
/// A smaller effect size is no marker to a reader, and may be the sample's noise.
const LEAST_EFFECT: f32 = 0.5;

/// A cluster's number, with its colour.
pub fn badge(cluster: usize) -> Markup {
    html! { (cluster) i style=(colors::background(colors::of_cluster(cluster))) {} }
}

/// Nothing for NaN.
fn two_decimals(value: f64) -> String {
    if value.is_nan() { String::new() } else { format!("{value:.2}") }
}

fn marks(summary: &Summary, marks: &[(usize, f32)], are_effects: bool) -> Markup {
    let telling = marks.iter().filter(|mark| !are_effects || mark.1.abs() >= LEAST_EFFECT);
    html! {
        @for &(column, effect) in telling.take(MARKERS_SHOWN) {
            span.mark {
                (if effect > 0.0 { "▲ " } else { "▼ " })
                @if summary.column_names.is_none() { "col " } (column_name(summary, column))
                @if are_effects { " " small { (format!("({:.1})", effect.abs())) } }
            } " "
        }
    }
}

pub fn listing(
    summary: &Summary,
    tables: &Tables,
    profiles: Option<&Profiles>,
    names: &RowNames,
) -> Result<Markup> {
    let sizes = &summary.first.sizes;
    let (rows, most) = (sizes.iter().sum::<u64>() as f64, *sizes.iter().max().unwrap_or(&1) as f64);
    let main_class = |counts: ndarray::ArrayView1<u64>| {
        let (class, rows) = (arg_max(counts), counts.sum());
        let share = percent(counts[class] as f64 / rows as f64);
        (rows > 0).then(|| format!("{} ({share})", shorten(&summary.classes[class])))
    };
    let examples = |rows: ndarray::ArrayView1<i64>| {
        let rows = rows.iter().filter_map(|&row| usize::try_from(row).ok()).take(EXAMPLES_SHOWN);
        rows.map(|row| names.of(row)).collect::<Result<Vec<_>>>()
    };
    let table = html! {
        div.scroll.tall { table.listing {
            tr {
                th { "cluster" } th { "rows" } th { "share" }
                @if tables.classes.is_some() { th.text { "known class" } }
                @if tables.stability.is_some() { th { "stability" } }
                @if tables.silhouette.is_some() { th { "silhouette" } }
                @if tables.confusion.is_some() { th.text { "main class" } }
                @if tables.markers.is_some() { th.text { "markers" } }
                @else if profiles.is_some() { th.text { "means that stand out" } }
                @if tables.examples.is_some() { th.text { "examples" } }
            }
            @for &cluster in &tables.filled {
                @let size = sizes[cluster];
                tr {
                    td { (badge(cluster)) }
                    td { (count(size as usize)) }
                    td.share style=(format!("background-size:{:.0}% 60%", 100.0 * size as f64 / most)) {
                        (percent(size as f64 / rows))
                    }
                    @if let Some(classes) = &tables.classes { td.text { (shorten(&classes[cluster])) } }
                    @if let Some(shares) = &tables.stability {
                        td.shaky[tables.is_shaky(cluster)] { (two_decimals(shares[cluster])) }
                    }
                    @if let Some(values) = &tables.silhouette { td { (two_decimals(values[cluster])) } }
                    @if let Some(counts) = &tables.confusion {
                        td.text { (main_class(counts.row(cluster)).unwrap_or_default()) }
                    }
                    @if let Some(markers) = &tables.markers {
                        td.text.marks { (marks(summary, &markers[cluster], true)) }
                    } @else if let Some(profiles) = profiles {
                        td.text.marks { (marks(summary, &profiles.standing_out(cluster), false)) }
                    }
                    @if let Some(rows) = &tables.examples {
                        td.text.examples { @for name in examples(rows.row(cluster))? { span.mark { (name) } " " } }
                    }
                }
            }
        } }
    };
    let sentences = [
        (
            tables.stability.is_some(),
            "Stability is the share of a cluster's rows that another run should keep in it.",
        ),
        (
            tables.silhouette.is_some(),
            "A silhouette nears 1 for a tight cluster far from the others, and is low for any long or curved one.",
        ),
        (
            tables.markers.is_some(),
            "Markers are higher (▲) or lower (▼) than in the other rows, by so many standard deviations.",
        ),
        (
            tables.markers.is_none(),
            "This result holds no markers, stability or silhouettes; predict with it adds them.",
        ),
        (tables.examples.is_some(), names.meaning()),
        (tables.filled.len() < sizes.len(), "Clusters with no rows are left out."),
    ];
    let caption = Vec::from_iter(sentences.iter().filter(|said| said.0).map(|said| said.1));
    Ok(panel(Width::Full, "Clusters", &caption.join(" "), table))
}
