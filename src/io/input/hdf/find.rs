//! Finding things in an HDF5 file: by name, or as its one obvious matrix.

use super::dataset::{describe, shape_of, squeezed, value_of};
use super::types::Value;
use super::{anndata, attributes};
use crate::error::{Result, refuse};
use crate::io::input::binary::Kind;
use crate::io::input::columns::listed;
use hdf5::{Dataset, Group, Location};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// A search stops after this many objects, as links can form a cycle.
const MAX_OBJECTS: usize = 10_000;

/// netCDF puts this before the name of a variable that shares it with a dimension.
const NON_COORDINATE: &str = "_nc4_non_coord_";

pub enum Object {
    Dataset(Dataset),
    Group(Group),
}

pub fn object(parent: &Group, name: &str) -> Result<Option<Object>> {
    if let Ok(group) = parent.group(name) {
        return Ok(Some(Object::Group(group)));
    }
    let (folder, own) = name.split_at(name.len() - leaf(name).len());
    let variable = parent.dataset(&format!("{folder}{NON_COORDINATE}{own}"));
    match variable.or_else(|_| parent.dataset(name)) {
        Ok(dataset) => Ok(Some(Object::Dataset(dataset))),
        Err(_) if !parent.link_exists(name) => Ok(None),
        Err(cause) if cause.to_string().contains("version") => refuse!(
            "{name} in {} needs a newer HDF5 than this build's {} ({cause}); save it without \
             libver=\"latest\", or build against a newer HDF5",
            parent.filename(),
            crate::io::hdf5_version()
        ),
        Err(cause) => refuse!("cannot open {name} in {}: {cause}", parent.filename()),
    }
}

/// A dataset that the format requires.
pub fn dataset(parent: &Group, name: &str) -> Result<Dataset> {
    match object(parent, name)? {
        Some(Object::Dataset(dataset)) => Ok(dataset),
        _ => refuse!("{} is damaged: it has no dataset {name}", describe(parent)),
    }
}

pub fn require(root: &Group, name: &str) -> Result<Object> {
    let Some(found) = object(root, name)? else {
        let mut all = survey(root);
        let likeness = |other: &str| (strsim::jaro_winkler(name, other) * 1e6) as u64;
        all.sort_by_key(|found| std::cmp::Reverse(likeness(&found.name)));
        let all = if all.is_empty() { "none".into() } else { listed(all.iter().map(Found::label)) };
        refuse!("{} has no dataset {name:?}; it has {all}", root.filename())
    };
    Ok(found)
}

/// Refuses a group whose layout we know and cannot read whole.
pub fn check_layout(group: &Group) -> Result<()> {
    let encoding = anndata::encoding(group);
    let what = if attributes::has(group, "pandas_type") {
        "a pandas HDFStore frame, whose columns are split into blocks by type; save it with \
         to_csv, or save to_records() with h5py or NumPy"
    } else if encoding == "csc_matrix" {
        "a CSC sparse matrix, which cannot be read by rows; save it after .tocsr()"
    } else if attributes::has(group, "MATLAB_sparse") {
        "a MATLAB sparse matrix, which cannot be read by rows; save full() of it"
    } else if group.link_exists("indptr") && encoding != "csr_matrix" {
        "a sparse matrix in the layout of 10x or of an old AnnData; save it with anndata 0.8 or later"
    } else if group.link_exists("row_attrs") && group.link_exists("col_attrs") {
        "a Loom file, which has genes as rows; save it as .h5ad"
    } else {
        return Ok(());
    };
    refuse!("{} is {what}", describe(group))
}

/// How much an object looks like the data, from most to least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    Matrix,
    OneColumn,
    Vector,
    Other,
}

struct Found {
    name: String,
    shape: Vec<usize>,
    likeness: Likeness,
}

impl Found {
    fn label(&self) -> String {
        let shape: Vec<String> = self.shape.iter().map(usize::to_string).collect();
        match shape.is_empty() {
            true => self.name.clone(),
            false => format!("{} ({})", self.name, shape.join(" x ")),
        }
    }
}

fn likeness(dataset: &Dataset) -> Likeness {
    // These are netCDF's dimensions and their coordinates.
    if attributes::text(dataset, "CLASS").is_some_and(|class| class == "DIMENSION_SCALE") {
        return Likeness::Other;
    }
    let shape = dataset.shape();
    let is_no_data = shape.is_empty()
        || attributes::has(dataset, "MATLAB_empty")
        || attributes::text(dataset, "MATLAB_class").is_some_and(|class| class == "char");
    match value_of(dataset) {
        // MATLAB's cells, objects and struct arrays, and complex numbers, may well be the data.
        Err(_) if !is_no_data => Likeness::Matrix,
        Ok(Value::Other) if shape.len() > 1 => Likeness::Matrix,
        Ok(Value::Record(_) | Value::Fixed { count: 2.., .. }) => Likeness::Matrix,
        Ok(Value::Fixed { kind: Kind::Number(_), .. }) => {
            match (squeezed(&shape).len(), shape.len()) {
                (2.., _) => Likeness::Matrix,
                (_, 2..) => Likeness::OneColumn,
                _ => Likeness::Vector,
            }
        }
        _ => Likeness::Other,
    }
}

/// The variables that, by the CF conventions, only say where the values of `object` lie.
fn coordinates(object: &Location) -> Vec<String> {
    let lists = ["bounds", "climatology", "coordinates"].map(|key| attributes::texts(object, key));
    lists
        .iter()
        .flatten()
        .flat_map(|list| list.split_whitespace())
        .map(|name| leaf(name).into())
        .collect()
}

/// The last part of a path.
pub fn leaf(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The file's datasets, and the groups that stand for one.
fn survey(root: &Group) -> Vec<Found> {
    let (mut all, mut visited) = (Vec::new(), 0);
    let mut auxiliary = FxHashSet::default();
    let mut waiting = VecDeque::from([(String::new(), root.clone())]);
    while let Some((prefix, parent)) = waiting.pop_front() {
        auxiliary.extend(coordinates(&parent));
        // MATLAB keeps the contents of cells under #refs#.
        let members = parent.member_names().unwrap_or_default().into_iter();
        let is_listed = |name: &String| !name.starts_with('#') && !name.starts_with(NON_COORDINATE);
        for member in members.filter(is_listed).take(MAX_OBJECTS - visited) {
            visited += 1;
            let name = format!("{prefix}{member}");
            let (shape, likeness) = match object(&parent, &member) {
                Ok(Some(Object::Dataset(dataset))) => {
                    auxiliary.extend(coordinates(&dataset));
                    (shape_of(&dataset), likeness(&dataset))
                }
                Ok(Some(Object::Group(group))) => {
                    if group.link_exists("indptr") || check_layout(&group).is_err() {
                        (Vec::new(), Likeness::Matrix)
                    } else if anndata::is_column(&group) {
                        (Vec::new(), Likeness::Other)
                    } else {
                        waiting.push_back((name + "/", group));
                        continue;
                    }
                }
                // What cannot be opened may be the data, so nothing else is obvious.
                _ => (Vec::new(), Likeness::Matrix),
            };
            all.push(Found { name, shape, likeness });
        }
    }
    for found in all.iter_mut().filter(|found| auxiliary.contains(leaf(&found.name))) {
        found.likeness = Likeness::Other;
    }
    all
}

/// The name of the one matrix in the file, leaving aside the datasets in `taken`. A note comes
/// with it if several other datasets, which could be columns, were passed over.
pub fn obvious_matrix(root: &Group, taken: &[&str]) -> Result<(String, Option<String>)> {
    if anndata::index_of(root, "obs").is_some() {
        if !root.link_exists("X") {
            refuse!(
                "{} is AnnData without X; set input.dataset to a matrix in obsm or layers, such as \
                 obsm/X_pca",
                root.filename()
            );
        }
        return Ok(("X".into(), None));
    }
    let mut all = survey(root);
    all.retain(|found| !taken.iter().any(|name| name.trim_start_matches('/') == found.name));
    all.retain(|found| found.likeness != Likeness::Other);
    let best = all.iter().map(|found| found.likeness).min();
    let (likely, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|found| Some(found.likeness) == best);
    let (file, names) = (root.filename(), listed(likely.iter().map(|found| found.label())));
    match (&likely[..], best) {
        ([], _) => refuse!("{file} has no dataset of numbers"),
        ([Found { name, .. }], _) => {
            let passed = listed(others.iter().map(|found| &found.name));
            let note =
                format!("the data is {name}, and not {passed}; input.dataset chooses another");
            Ok((name.clone(), (others.len() > 1).then_some(note)))
        }
        (_, Some(Likeness::Matrix)) => {
            refuse!("{file} has several matrices; set input.dataset to one of {names}")
        }
        _ => refuse!("{file} has no matrix; set input.dataset to a list of columns from {names}"),
    }
}
