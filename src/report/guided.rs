//! What an update changed, and how far a fit follows known classes and pairs.

use super::clusters::badge;
use super::panel::{Width, panel};
use super::words::{count, percent};
use crate::summary::{Guidance, Summary, Update};
use maud::{Markup, html};

pub fn panels(summary: &Summary) -> Markup {
    html! {
        @if let Some(fit) = &summary.fit {
            @if let Some(update) = &fit.update { (changes(update)) }
            @if let Some(guidance) = &fit.guidance { (followed(guidance)) }
        }
    }
}

fn changes(update: &Update) -> Markup {
    let appeared = update.appeared.iter().map(|&cluster| (cluster, "appeared".to_string()));
    let drifted = (update.drifted.iter())
        .map(|drift| (drift.cluster, format!("drifted by {:.1} deviations", drift.deviations)));
    let merged =
        update.merged.iter().map(|merge| (merge.cluster, format!("merged into {}", merge.into)));
    let changes = Vec::from_iter(appeared.chain(drifted).chain(merged));
    let caption = format!(
        "Update number {}. {} of the earlier rows keep their cluster.",
        update.number,
        percent(update.kept_share)
    );
    let table = html! {
        @if changes.is_empty() { p { "No cluster appeared, drifted or merged." } } @else {
            div.scroll.tall { table.listing {
                tr { th { "cluster" } th.text { "change" } }
                @for (cluster, change) in changes {
                    tr { td { (badge(cluster as usize)) } td.text { (change) } }
                }
            } }
        }
    };
    panel(Width::Full, "Changes", &caption, table)
}

fn followed(guidance: &Guidance) -> Markup {
    let Guidance { known_rows, known_rows_used, known_rows_overruled, .. } = *guidance;
    let pairs = [("must-links", &guidance.must_link), ("cannot-links", &guidance.cannot_link)];
    let pairs = pairs
        .map(|(kind, own)| (kind, [own.given, own.given.saturating_sub(own.unused), own.broken]));
    let known = ("known rows", [known_rows, known_rows_used, known_rows_overruled]);
    let table = html! {
        table.listing {
            tr { th {} th { "given" } th { "used" } th { "overruled" } }
            @for (kind, counts) in [known].into_iter().chain(pairs).filter(|line| line.1[0] > 0) {
                tr { td.text { (kind) } @for number in counts { td { (count(number)) } } }
            }
        }
    };
    panel(Width::Full, "Guidance", "How far the clusters follow what was known.", table)
}
