//! One self-contained HTML page about a result.

mod charts;
mod clusters;
mod colors;
mod far;
mod files;
mod guided;
mod heatmap;
mod map;
mod notes;
mod panel;
mod plane;
mod profiles;
mod rows;
mod run;
mod scores;
mod tables;
mod tree;
mod tsne;
mod words;

pub use plane::principal_plane;

use crate::error::{Context, Result, refuse};
use crate::io::agreeing;
use crate::io::output::{Draft, Store};
use crate::summary::Summary;
use map::Mapped;
use maud::{Markup, PreEscaped, html};
use profiles::Profiles;
use std::io::Read;
use std::path::Path;
use tables::Tables;
use words::{RowNames, count};

/// Every report starts so, which is how an earlier one is told from a user's own page.
const OPENING: &str = "<!DOCTYPE html><!-- srec-mpi report -->";
/// The browser may run no script and fetch nothing.
const POLICY: &str = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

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
        let page = page(&Store::open(result)?)?.into_string();
        std::fs::write(self.0.path(), page).or_failure(|| "cannot write the report".into())?;
        self.0.commit()
    }
}

fn page(store: &Store) -> Result<Markup> {
    let summary: Summary = store.get_json("/", "summary")?;
    if summary.rows == 0 {
        refuse!(
            "this file holds a model but no labelled rows; run srec-mpi predict with it, and draw the report of that result"
        );
    }
    let first = summary.inputs.first().and_then(|path| Path::new(path).file_name());
    let mut title = first.unwrap_or_default().display().to_string();
    if summary.inputs.len() > 1 {
        title += &format!(" and {} more", summary.inputs.len() - 1);
    }
    let (tables, mapped) = (Tables::read(store, &summary)?, Mapped::read(store)?);
    let (profiles, names) = (Profiles::new(&tables, &summary), RowNames::new(store, &summary)?);
    let [cube_maps, confidence] = rows::panels(store)?;
    Ok(html! {
        (PreEscaped(OPENING))
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "Clusters of " (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "Clusters of " (title) }
                (headline(&summary, &tables))
                (notes::notes(&summary, &tables))
                main {
                    (guided::panels(&summary))
                    (cube_maps)
                    (mapped.panel(&summary)?)
                    (clusters::listing(&summary, &tables, profiles.as_ref(), &names)?)
                    @if let Some(profiles) = &profiles { (profiles.panel(&summary)) }
                    (files::sizes_by_file(store, &summary, &tables.filled)?)
                    (tree::tree(store)?)
                    (far::far_rows(&summary, &tables, &mapped, &names)?)
                    (confidence)
                    (scores::panels(&summary, &tables))
                    (run::panels(&summary))
                }
            }
        }
    })
}

fn headline(summary: &Summary, tables: &Tables) -> Markup {
    let level = &summary.first;
    let workers = if summary.on_threads { "threads" } else { "MPI ranks" };
    let facts = [
        ("row", "rows", Some(count(summary.rows))),
        ("column", "columns", Some(count(summary.columns))),
        ("cluster", "clusters", Some(count(tables.filled.len()))),
        ("fringe row", "fringe rows", level.fringe_rows.map(count)),
        (
            "skipped row",
            "skipped rows",
            (summary.skipped_rows > 0).then(|| count(summary.skipped_rows)),
        ),
        ("far row", "far rows", summary.far_rows.map(count)),
        ("NMI", "NMI", level.scores.as_ref().map(|scores| format!("{:.3}", scores.nmi))),
        ("second", "seconds", Some(format!("{:.2}", summary.seconds))),
        ("thread", workers, Some(count(summary.ranks))),
    ];
    html! {
        ul.facts {
            @for (one, many, value) in facts {
                @if let Some(value) = value { li { b { (value) } (agreeing(&value, one, many)) } }
            }
        }
    }
}
