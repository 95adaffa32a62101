//! How each cluster differs from the rest, column by column.

use super::heatmap::{Side, heatmap, shows_numbers};
use super::panel::{Width, panel};
use super::tables::Tables;
use super::words::{column_name, three_digits};
use crate::summary::Summary;
use maud::Markup;
use ndarray::{Array1, Array2, Axis};

/// Wider profiles keep only the columns that differ most.
const MAX_COLUMNS: usize = 800;
/// Past this many named columns, the markers alone are shown, so that their names can be read.
const MAX_NAMED_COLUMNS: usize = 50;
/// The effect size that gets the deepest colour.
const DEEPEST_EFFECT: f64 = 3.0;

pub struct Profiles<'a> {
    tables: &'a Tables,
    means: &'a Array2<f64>,
    /// clusters × columns, from −1 to 1
    shades: Array2<f64>,
    meaning: &'static str,
}

impl<'a> Profiles<'a> {
    pub fn new(tables: &'a Tables, summary: &Summary) -> Option<Self> {
        let means = tables.means.as_ref()?;
        let (shades, meaning) = match &tables.effects {
            Some(effects) => (
                effects / DEEPEST_EFFECT,
                "Blue is higher than in the other rows and orange lower, deepest at an effect size of 3.",
            ),
            None => shades_by_means(means, &tables.filled, summary),
        };
        Some(Self { tables, means, shades, meaning })
    }

    /// For a result without markers: the columns whose means stand out most, with their shades.
    pub fn standing_out(&self, cluster: usize) -> Vec<(usize, f32)> {
        let shades = self.shades.row(cluster).into_iter().map(|&shade| shade as f32);
        let mut marked = Vec::from_iter(shades.enumerate().filter(|mark| mark.1.abs() > 0.1));
        marked.sort_by(|a, b| b.1.abs().total_cmp(&a.1.abs()));
        marked
    }

    /// The columns to show, and a sentence if they are not all.
    fn columns(&self, summary: &Summary) -> (Vec<usize>, String) {
        let are_named = summary.column_names.is_some() && summary.columns > MAX_NAMED_COLUMNS;
        if let Some(markers) = self.tables.markers.as_ref().filter(|_| are_named) {
            let each = (MAX_NAMED_COLUMNS / self.tables.filled.len().max(1)).max(1);
            let mut shown = Vec::new();
            for own in markers {
                let new = own.iter().map(|pair| pair.0).filter(|column| !shown.contains(column));
                shown.extend(Vec::from_iter(new.take(each)));
            }
            if !shown.is_empty() {
                return (shown, " The columns are each cluster's first markers.".into());
            }
        }
        let reach = reach(&self.shades);
        let mut shown = Vec::from_iter(0..summary.columns);
        shown.sort_by(|&a, &b| reach[b].total_cmp(&reach[a]));
        let cut = (shown.len() > MAX_COLUMNS)
            .then(|| format!(" The {MAX_COLUMNS} columns that differ most are shown."));
        shown.truncate(MAX_COLUMNS);
        shown.sort_unstable();
        (shown, cut.unwrap_or_default())
    }

    pub fn panel(&self, summary: &Summary) -> Markup {
        let ((shown, cut), filled) = (self.columns(summary), &self.tables.filled);
        let names = Vec::from_iter(shown.iter().map(|&column| column_name(summary, column)));
        let shades = self.shades.select(Axis(1), &shown).select(Axis(0), filled);
        let numbers = if shows_numbers(&shades) {
            " The numbers are means, in the input's units."
        } else {
            ""
        };
        let caption = format!("{}{cut}{numbers}", self.meaning);
        let text = |row: usize, at: usize| three_digits(self.means[[filled[row], shown[at]]]);
        let figure = heatmap(&shades, &Side::of_clusters(filled), &names, text);
        panel(Width::Full, "Profiles", &caption, figure)
    }
}

/// Each column's largest size, leaving out NaN.
fn reach(values: &Array2<f64>) -> Array1<f64> {
    values.fold_axis(Axis(0), 0.0, |most, value| value.abs().max(*most))
}

/// A result of format version 1 holds no spreads, so its means must speak alone.
fn shades_by_means(
    means: &Array2<f64>,
    filled: &[usize],
    summary: &Summary,
) -> (Array2<f64>, &'static str) {
    let sizes = &summary.first.sizes;
    let rows = sizes.iter().sum::<u64>() as f64;
    let mut overall = Array1::zeros(summary.columns);
    filled.iter().for_each(|&at| overall.scaled_add(sizes[at] as f64 / rows, &means.row(at)));
    let offsets = means - &overall;
    let reach = reach(&offsets);
    // The clustering took the columns to share a unit, unless it was told to rescale them.
    let shares_scale = summary.fit.as_ref().is_none_or(|fit| {
        fit.preprocess["standardize"] != true && fit.preprocess["transform"] == "none"
    });
    match shares_scale {
        true => (
            offsets / reach.fold(0.0, |most, &own| own.max(most)),
            "Blue is above the mean of all rows and orange below, on one scale for all columns.",
        ),
        false => (
            offsets / reach,
            "Blue is above the mean of all rows and orange below, on each column's own scale.",
        ),
    }
}
