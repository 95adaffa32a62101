//! The clusters themselves: their sizes, their profiles, and how they match the true classes.

use super::charts::{self, Bar};
use super::colors;
use super::heatmap::heatmap;
use super::panel::{Width, panel};
use crate::error::Result;
use crate::io::output::Store;
use crate::summary::{LevelSummary, Summary};
use indicatif::HumanCount;
use maud::{Markup, html};
use ndarray::{Array2, Axis};
use std::cmp::Reverse;

/// Wider profiles keep only the columns whose means differ most.
const MAX_PROFILE_COLUMNS: usize = 800;

/// Each array is clusters × the columns shown.
struct Profiles {
    names: Vec<String>,
    means: Array2<f64>,
    /// How far each mean lies from the mean of all rows, from −1 to 1.
    shades: Array2<f64>,
    shares_scale: bool,
}

impl Profiles {
    fn read(store: &Store, summary: &Summary) -> Result<Self> {
        let (means, sizes): (Array2<f64>, _) = (store.get("clusters/mean")?, &summary.first.sizes);
        if means.dim() != (sizes.len(), summary.columns) || means.is_empty() {
            return Err(store.damaged("/clusters/mean does not match the summary"));
        }
        let rows = sizes.iter().sum::<u64>() as f64;
        // An empty cluster's mean is NaN.
        let filled = means.outer_iter().zip(sizes).filter(|(_, size)| **size > 0);
        let mut offsets = means.clone();
        let mut overall = ndarray::Array1::zeros(summary.columns);
        filled.for_each(|(mean, &size)| overall.scaled_add(size as f64 / rows, &mean));
        offsets -= &overall;
        let mut reach = offsets.fold_axis(Axis(0), 0.0, |most, offset| offset.abs().max(*most));

        let mut shown: Vec<usize> = (0..summary.columns).collect();
        shown.sort_by(|&a, &b| reach[b].total_cmp(&reach[a]));
        // The clustering took the columns to share a unit, unless it was told to rescale them.
        let shares_scale = summary.fit.as_ref().is_none_or(|fit| {
            fit.preprocess["standardize"] != true && fit.preprocess["transform"] == "none"
        });
        if shares_scale {
            let widest = reach[shown[0]];
            reach.fill(widest);
        }
        shown.truncate(MAX_PROFILE_COLUMNS);
        shown.sort_unstable();
        let name = |&column: &usize| match summary.column_names.iter().find_map(|n| n.get(column)) {
            Some(name) => shorten(name),
            None => column.to_string(),
        };
        Ok(Self {
            names: shown.iter().map(name).collect(),
            means: means.select(Axis(1), &shown),
            shades: (offsets / reach).select(Axis(1), &shown),
            shares_scale,
        })
    }

    /// The columns in which a cluster differs most from the rest.
    fn marks(&self, cluster: usize) -> String {
        let shades = self.shades.row(cluster);
        let mut marked: Vec<_> =
            shades.iter().zip(&self.names).filter(|m| m.0.abs() > 0.1).collect();
        marked.sort_by(|a, b| b.0.abs().total_cmp(&a.0.abs()));
        let mark = |&(&shade, name): &(&f64, &String)| {
            format!("{} {name}", if shade > 0.0 { '▲' } else { '▼' })
        };
        marked.iter().take(3).map(mark).collect::<Vec<_>>().join("\u{2003}")
    }

    fn panel(&self, columns: usize) -> Markup {
        let mut caption = String::from(
            "Each cluster's mean in the input's columns: blue above the mean of all rows, and orange below. ",
        );
        caption += match self.shares_scale {
            false => "Each column has its own colour scale.",
            true => "All columns share one colour scale.",
        };
        if self.names.len() < columns {
            caption += &format!(" The {} columns that differ most are shown.", self.names.len());
        }
        let text = |cluster, column| three_digits(self.means[[cluster, column]]);
        panel(Width::Full, "Profiles", &caption, heatmap(&self.shades, &self.names, text))
    }
}

fn percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

/// A user's name for something, cut to a length that keeps the page small and its tables narrow.
fn shorten(name: &str) -> String {
    match name.char_indices().nth(32) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.into(),
    }
}

fn three_digits(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e6 => format!("{value:.*}", (2.0 - size.log10().floor()).max(0.0) as usize),
        size if size.is_nan() => String::new(),
        _ => format!("{value:.1e}"),
    }
}

pub fn panels(store: &Store, summary: &Summary) -> Result<Markup> {
    let level = &summary.first;
    let profiles =
        store.has("clusters/mean").then(|| Profiles::read(store, summary)).transpose()?;
    let confusion = level.confusion.as_ref().map(|rows| {
        let shape = (level.sizes.len(), summary.classes.len());
        let counts = Array2::from_shape_vec(shape, rows.concat()).ok().filter(|c| !c.is_empty());
        counts.ok_or_else(|| store.damaged("the confusion matrix does not match its classes"))
    });
    let confusion = confusion.transpose()?;
    let bar = |(cluster, &size): (usize, &u64)| Bar {
        color: colors::of_cluster(cluster),
        ..Bar::new(cluster, size as f64)
    };
    let sizes = charts::bars("cluster", "rows", level.sizes.iter().enumerate().map(bar));
    Ok(html! {
        (panel(Width::Half, "Cluster sizes", "All rows, each counted in the cluster of its label.", sizes))
        (listing(summary, profiles.as_ref(), confusion.as_ref()))
        @if let Some(profiles) = profiles { (profiles.panel(summary.columns)) }
        @if level.scores.is_some() || !summary.levels.is_empty() { (scores(summary)) }
        @if let Some(counts) = confusion { (confusion_panel(&counts, &summary.classes)) }
    })
}

/// The place of the first of the largest counts.
fn largest(counts: ndarray::ArrayView1<u64>) -> usize {
    (0..counts.len()).min_by_key(|&at| Reverse(counts[at])).unwrap_or(0)
}

fn listing(
    summary: &Summary,
    profiles: Option<&Profiles>,
    confusion: Option<&Array2<u64>>,
) -> Markup {
    let main_class = |counts: ndarray::ArrayView1<u64>| {
        let (class, rows) = (largest(counts), counts.sum());
        let share = percent(counts[class] as f64 / rows as f64);
        (rows > 0).then(|| format!("{} ({share})", shorten(&summary.classes[class])))
    };
    let table = html! {
        div.scroll.tall { table {
            tr {
                th { "cluster" } th { "rows" } th { "share" }
                @if confusion.is_some() { th.text { "main class" } }
                @if profiles.is_some() { th.text { "columns that stand out" } }
            }
            @for (cluster, &size) in summary.first.sizes.iter().enumerate() {
                tr {
                    td { (cluster) i style=(colors::background(colors::of_cluster(cluster))) {} }
                    td { (HumanCount(size)) }
                    td { (percent(size as f64 / summary.rows as f64)) }
                    @if let Some(counts) = confusion {
                        td.text { (main_class(counts.row(cluster)).unwrap_or_default()) }
                    }
                    @if let Some(profiles) = profiles { td.text { (profiles.marks(cluster)) } }
                }
            }
        } }
    };
    panel(Width::Full, "Clusters", "The colours are those of the plots.", table)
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

fn confusion_panel(counts: &Array2<u64>, classes: &[String]) -> Markup {
    let mut order: Vec<usize> = (0..classes.len()).collect();
    order.sort_by_cached_key(|&class| largest(counts.column(class)));
    let counts = counts.select(Axis(1), &order);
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
    panel(Width::Full, "Confusion matrix", caption, heatmap(&shades, &names, text))
}
