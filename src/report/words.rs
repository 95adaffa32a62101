//! Numbers and users' names, as the page prints them.

use crate::error::Result;
use crate::io::output::Store;
use crate::summary::Summary;
use indicatif::HumanCount;
use ndarray::Array2;
use std::path::Path;

/// A sentence lists this many clusters, and counts the rest.
const MAX_LISTED: usize = 12;

pub fn count(number: usize) -> String {
    HumanCount(number as u64).to_string()
}

pub fn percent(share: f64) -> String {
    match share {
        0.0 => "0%".into(),
        ..1e-4 => "< 0.01%".into(),
        ..0.01 => format!("{:.2}%", 100.0 * share),
        _ => format!("{:.1}%", 100.0 * share),
    }
}

pub fn three_digits(value: f64) -> String {
    match value.abs() {
        0.0 => "0".into(),
        size @ 1e-3..1e6 => format!("{value:.*}", (2.0 - size.log10().floor()).max(0.0) as usize),
        size if size.is_nan() => String::new(),
        _ => format!("{value:.1e}"),
    }
}

/// A user's name for something, cut to a length that keeps the page small and its tables narrow.
pub fn shorten(name: &str) -> String {
    match name.char_indices().nth(32) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.into(),
    }
}

pub fn column_name(summary: &Summary, column: usize) -> String {
    let name = summary.column_names.iter().find_map(|names| names.get(column));
    name.map_or_else(|| column.to_string(), |name| shorten(name))
}

/// "cluster 3", or "clusters 3, 5, 8".
pub fn some_clusters(clusters: &[usize]) -> String {
    let listed = Vec::from_iter(clusters.iter().take(MAX_LISTED).map(usize::to_string)).join(", ");
    match clusters.len() {
        1 => format!("cluster {listed}"),
        ..=MAX_LISTED => format!("clusters {listed}"),
        all => format!("clusters {listed} and {} more", all - MAX_LISTED),
    }
}

/// Each input's path from the folder that all share.
pub fn file_names(summary: &Summary) -> Vec<String> {
    let paths = || summary.inputs.iter().map(Path::new);
    let mut folders = paths().take(1).flat_map(|first| first.ancestors().skip(1));
    let shared = folders.find(|folder| paths().all(|path| path.starts_with(folder)));
    let name = |path: &Path| {
        let name = shared.and_then(|shared| path.strip_prefix(shared).ok()).unwrap_or(path);
        // Files of one batch differ at the end, so that is the part to keep.
        let name = name.display().to_string();
        match name.char_indices().nth_back(32) {
            Some((start, _)) if start > 0 => format!("…{}", &name[start..]),
            _ => name,
        }
    };
    paths().map(name).collect()
}

/// Names a row as its owner would look it up.
pub struct RowNames<'a> {
    store: &'a Store,
    has_ids: bool,
    /// Each file's name and first row, where there are several.
    files: Vec<(String, usize)>,
    shape: Vec<usize>,
}

impl<'a> RowNames<'a> {
    pub fn new(store: &'a Store, summary: &Summary) -> Result<Self> {
        let ranges: Array2<usize> = store.get("files/rows")?;
        let starts = ranges.outer_iter().filter_map(|range| range.first().copied());
        let files = file_names(summary).into_iter().zip(starts).filter(|_| ranges.nrows() > 1);
        let (has_ids, shape) = (store.has("ids"), store.shape("labels")?);
        Ok(Self { store, has_ids, files: files.collect(), shape })
    }

    /// What the names are, for a caption.
    pub fn meaning(&self) -> &'static str {
        match (self.has_ids, self.shape.len(), self.files.len()) {
            (true, ..) => "Rows go by their ids.",
            (_, 2.., _) => "Rows go by their place in /labels.",
            (.., 0) => "Rows count from 0.",
            _ => "Rows count from 0 within their file.",
        }
    }

    pub fn of(&self, row: usize) -> Result<String> {
        if self.has_ids {
            return Ok(shorten(&self.store.get_text("ids", row)?));
        }
        if self.shape.len() > 1 {
            let place = |axis: usize| {
                let stride = self.shape[axis + 1..].iter().product::<usize>().max(1);
                (row / stride % self.shape[axis].max(1)).to_string()
            };
            return Ok(format!(
                "[{}]",
                Vec::from_iter((0..self.shape.len()).map(place)).join(", ")
            ));
        }
        Ok(match self.files[..self.files.partition_point(|file| file.1 <= row)].last() {
            Some((name, first)) => format!("{name}:{}", row - first),
            None => row.to_string(),
        })
    }
}
