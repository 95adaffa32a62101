//! How the result came about: the evidence for k, the members, the time and the settings.

use super::charts::{self, Bar};
use super::colors;
use super::panel::{Width, panel};
use crate::io::counted;
use crate::member::MemberReport;
use crate::summary::{FitSummary, Summary};
use indicatif::{DecimalBytes, HumanCount};
use maud::{Markup, html};

pub fn panels(summary: &Summary) -> Markup {
    html! {
        @if let Some(fit) = &summary.fit {
            @if !fit.k_candidates.is_empty() { (evidence(fit, summary.first.k)) }
        }
        (phases(summary))
        (settings(summary))
        @if let Some(fit) = &summary.fit {
            div.apart {}
            (members(fit, "Members' agreement", "Each member's mean NMI with the others.", "NMI", |member| member.agreement))
            (members(fit, "Members' weights", "Each member's weight in the consensus.", "weight", |member| member.weight))
        }
    }
}

fn evidence(fit: &FitSummary, chosen: usize) -> Markup {
    let caption =
        format!("How far each level stands out: {}.", fit.choice_of_k().unwrap_or_default());
    let mut candidates: Vec<_> = fit.k_candidates.iter().collect();
    candidates.sort_by_key(|candidate| candidate.k);
    let bars = candidates.into_iter().map(|candidate| Bar {
        color: if candidate.k == chosen { colors::HIGHLIGHT } else { colors::ACCENT },
        ..Bar::new(candidate.k, candidate.score)
    });
    panel(Width::Half, "Evidence for k", &caption, charts::bars("k", "score", bars))
}

/// Nothing, if no member has the `measure`.
fn members(
    fit: &FitSummary,
    title: &str,
    caption: &str,
    unit: &str,
    measure: fn(&MemberReport) -> Option<f64>,
) -> Markup {
    let heights = || fit.members.iter().map(measure);
    let bars = heights().enumerate().map(|(at, height)| Bar::new(at, height.unwrap_or(0.0)));
    html! {
        @if heights().any(|height| height.is_some()) {
            (panel(Width::Half, title, caption, charts::bars("member", unit, bars)))
        }
    }
}

fn phases(summary: &Summary) -> Markup {
    let longest = summary.phases.iter().map(|phase| phase.max).fold(1e-9, f64::max);
    let caption = format!(
        "Seconds on the slowest and the quickest rank. The largest rank held {}.",
        DecimalBytes(summary.peak_memory_bytes)
    );
    let table = html! {
        table.phases {
            tr { th.text { "phase" } th { "slowest" } th { "quickest" } th {} }
            @for phase in &summary.phases {
                tr {
                    td.text { (phase.name) }
                    @for seconds in [phase.max, phase.min] { td { (format!("{seconds:.3}")) } }
                    td { div style=(format!("width:{:.1}%", 100.0 * phase.max / longest)) {} }
                }
            }
        }
    };
    panel(Width::Half, "Time per phase", &caption, table)
}

fn settings(summary: &Summary) -> Markup {
    let mut lines = Vec::new();
    let caption = match &summary.fit {
        Some(fit) => {
            lines.push(format!("seed = {}", fit.seed));
            for (table, values) in [("preprocess", &fit.preprocess), ("cluster", &fit.cluster)] {
                let used = values.as_object().into_iter().flatten().filter(|(_, v)| !v.is_null());
                lines.extend(used.map(|(key, value)| format!("{table}.{key} = {value}")));
            }
            format!(
                "As used, in a fit on {}.",
                counted(HumanCount(fit.fit_rows as u64), "row", "rows")
            )
        }
        None => "These rows were labelled by the model in an earlier result.".into(),
    };
    lines.push(format!("srec-mpi {}", summary.version));
    lines.extend(summary.libraries.iter().map(|(name, version)| format!("{name}: {version}")));
    panel(
        Width::Half,
        "Settings",
        &caption,
        html! { ul.settings { @for line in lines { li { (line) } } } },
    )
}
