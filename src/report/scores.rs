//! How the clusters match the true classes, and the levels of a list of k.

use super::heatmap::{Side, heatmap};
use super::panel::{Width, panel};
use super::tables::Tables;
use super::words::shorten;
use crate::matrix::arg_max;
use crate::summary::{LevelSummary, Summary};
use indicatif::HumanCount;
use maud::{Markup, html};
use ndarray::{Array2, Axis};

pub fn panels(summary: &Summary, tables: &Tables) -> Markup {
    html! {
        @if summary.first.scores.is_some() || !summary.levels.is_empty() { (scores(summary)) }
        @if let Some(counts) = &tables.confusion { (confusion(counts, &tables.filled, &summary.classes)) }
    }
}

fn scores(summary: &Summary) -> Markup {
    type Measure = fn(&LevelSummary) -> Option<f64>;
    let measures: [(&str, Measure); 7] = [
        ("NMI", |level| Some(level.scores.as_ref()?.nmi)),
        ("ARI", |level| Some(level.scores.as_ref()?.ari)),
        ("ACC", |level| level.scores.as_ref()?.acc),
        ("purity", |level| Some(level.scores.as_ref()?.purity)),
        ("purity of cores", |level| level.core_purity),
        ("purity of fringes", |level| level.fringe_purity),
        ("share in a fringe", |level| {
            Some(level.fringe_rows? as f64 / level.sizes.iter().sum::<u64>() as f64)
        }),
    ];
    let (levels, caption) = match &summary.levels[..] {
        [] => (
            std::slice::from_ref(&summary.first),
            "Against the true classes; 1 is a perfect match.",
        ),
        levels => (levels, "Every k that was asked for. The rest of this page shows the first."),
    };
    let known = || measures.iter().filter(|(_, of)| levels.iter().any(|level| of(level).is_some()));
    let table = html! {
        div.scroll { table {
            tr { th { "k" } @for (name, _) in known() { th { (name) } } }
            @for level in levels {
                tr {
                    td { (level.k) }
                    @for (_, of) in known() {
                        td { @if let Some(value) = of(level) { (format!("{value:.4}")) } }
                    }
                }
            }
        } }
    };
    panel(Width::Full, "Scores", caption, table)
}

fn confusion(counts: &Array2<u64>, filled: &[usize], classes: &[String]) -> Markup {
    let mut order: Vec<usize> = (0..classes.len()).collect();
    order.sort_by_cached_key(|&class| arg_max(counts.column(class)));
    let counts = counts.select(Axis(1), &order).select(Axis(0), filled);
    let rows = counts.mapv(|count| count as f64);
    // The root keeps small leaks visible.
    let shades = (&rows / &rows.sum_axis(Axis(1)).insert_axis(Axis(1))).sqrt();
    let names: Vec<String> = order.iter().map(|&class| shorten(&classes[class])).collect();
    let text = |cluster, class| match counts[[cluster, class]] {
        0 => String::new(),
        count => HumanCount(count).to_string(),
    };
    let caption = "Rows by cluster and true class, shaded by their share of the cluster. Classes \
                   are ordered by the cluster that holds most of them.";
    panel(
        Width::Full,
        "Confusion matrix",
        caption,
        heatmap(&shades, &Side::of_clusters(filled), &names, text),
    )
}
