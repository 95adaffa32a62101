//! The summary's parts on known classes, pairs and updates.

use crate::io::counted;
use serde::{Deserialize, Serialize};
use std::fmt;

/// How far the first level follows what the user knew.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Guidance {
    pub known_rows: usize,
    /// Those that were drawn and usable, with the rows that must-links tie to them.
    pub known_rows_used: usize,
    /// Those of them that ended in a cluster of another class.
    pub known_rows_overruled: usize,
    pub classes: usize,
    /// Each cluster's class, or empty text.
    pub cluster_classes: Vec<String>,
    pub must_link: PairCount,
    pub cannot_link: PairCount,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PairCount {
    pub given: usize,
    /// Pairs with a row that has no label.
    pub unused: usize,
    pub broken: usize,
    /// The first of the broken pairs, as row numbers.
    pub broken_rows: Vec<[usize; 2]>,
}

/// What an update changed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Update {
    /// 1 for the first after a fit.
    pub number: u32,
    /// The numbers in use.
    pub clusters: Vec<u32>,
    pub appeared: Vec<u32>,
    pub drifted: Vec<Drift>,
    pub merged: Vec<Merge>,
    /// The share of the model's earlier rows that keep their number.
    pub kept_share: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Drift {
    pub cluster: u32,
    /// How far its new rows lie from its earlier ones, in standard deviations of those.
    pub deviations: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Merge {
    /// This number is never used again.
    pub cluster: u32,
    pub into: u32,
}

impl fmt::Display for Guidance {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { known_rows, known_rows_used, known_rows_overruled, classes, .. } = self;
        if *known_rows > 0 {
            let nameless = self.cluster_classes.iter().filter(|class| class.is_empty()).count();
            writeln!(
                out,
                "known     {} in {}; {known_rows_overruled} of the {known_rows_used} used ended in \
                 another class; {} no class",
                counted(known_rows, "row", "rows"),
                counted(classes, "class", "classes"),
                counted(nameless, "cluster has", "clusters have")
            )?;
        }
        for (kind, pairs) in [("must", &self.must_link), ("cannot", &self.cannot_link)] {
            let PairCount { given, unused, broken, .. } = pairs;
            if *given > 0 {
                let given = counted(given, &format!("{kind}-link"), &format!("{kind}-links"));
                write!(out, "pairs     {broken} broken of {given}")?;
                match unused {
                    0 => writeln!(out)?,
                    _ => writeln!(out, "; {} a row with no label", counted(unused, "has", "have"))?,
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for Update {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (number, kept) = (self.number, 100.0 * self.kept_share);
        writeln!(
            out,
            "update    number {number}; {kept:.1}% of the earlier rows keep their cluster"
        )?;
        let drift = |at: &Drift| format!("{} (by {:.1} deviations)", at.cluster, at.deviations);
        let merge = |at: &Merge| format!("{} into {}", at.cluster, at.into);
        for (heading, items) in [
            ("appeared", Vec::from_iter(self.appeared.iter().map(u32::to_string))),
            ("drifted", self.drifted.iter().map(drift).collect()),
            ("merged", self.merged.iter().map(merge).collect()),
        ] {
            let items = if items.is_empty() { "none".into() } else { items.join(", ") };
            writeln!(out, "{heading:9} {items}")?;
        }
        Ok(())
    }
}
