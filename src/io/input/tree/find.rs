//! Finding things in a tree: by name, or as its one obvious matrix.

use super::compressed::is_sparse;
use super::node::{Holds, Node, split, squeezed};
use crate::error::{Result, refuse};
use crate::io::input::columns::listed;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// A search stops after this many objects, as links can form a cycle.
const MAX_OBJECTS: usize = 10_000;

pub fn require(root: &Node, name: &str) -> Result<Node> {
    let Some(found) = root.find(name)? else {
        let mut all = survey(root);
        let likeness = |other: &str| (strsim::jaro_winkler(name, other) * 1e6) as u64;
        all.sort_by_key(|found| std::cmp::Reverse(likeness(&found.name)));
        let all = if all.is_empty() { "none".into() } else { listed(all.iter().map(Found::label)) };
        refuse!("{} has no dataset {name:?}; it has {all}", root.place())
    };
    Ok(found)
}

/// Refuses a group whose layout we know and cannot read whole.
pub fn check_layout(group: &Node) -> Result<()> {
    if group.has("pandas_type") {
        refuse!(
            "{} is a pandas HDFStore frame, whose columns are split into blocks by type; save it \
             with to_parquet",
            group.place()
        );
    }
    Ok(())
}

/// Whether a group is one of AnnData's that stand for one column.
pub fn is_column(group: &Node) -> bool {
    let encoding = group.text("encoding-type");
    encoding == "categorical" || encoding.starts_with("nullable-")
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

fn likeness(array: &Node, shape: &[usize]) -> Likeness {
    let own_name = split(&array.place().path).1;
    // These are netCDF's dimensions and their coordinates.
    if array.text("CLASS") == "DIMENSION_SCALE"
        || shape.len() == 1 && array.dimensions().is_some_and(|names| names == [own_name])
    {
        return Likeness::Other;
    }
    match (array.holds(), squeezed(shape).len(), shape.len()) {
        (Holds::Other, ..) | (.., 0) => Likeness::Other,
        (Holds::Table, ..) | (_, 2.., _) => Likeness::Matrix,
        (.., 2..) => Likeness::OneColumn,
        _ => Likeness::Vector,
    }
}

/// The variables that, by the CF conventions, only describe the values of `object`.
fn coordinates(object: &Node) -> Vec<String> {
    let keys = ["bounds", "climatology", "coordinates", "ancillary_variables", "cell_measures"];
    let lists = keys.map(|key| object.texts(key));
    let names = lists.iter().flatten().flat_map(|list| list.split_whitespace());
    names.map(|name| split(name).1.into()).collect()
}

/// The tree's arrays, and the groups that stand for one.
fn survey(root: &Node) -> Vec<Found> {
    let (mut all, mut visited) = (Vec::new(), 0);
    let mut auxiliary = FxHashSet::default();
    let mut waiting = VecDeque::from([(String::new(), root.clone())]);
    while let Some((prefix, parent)) = waiting.pop_front() {
        auxiliary.extend(coordinates(&parent));
        // MATLAB keeps the contents of cells under #refs#.
        let members = parent.members().into_iter().filter(|name| !name.starts_with('#'));
        for member in members.take(MAX_OBJECTS - visited) {
            visited += 1;
            let name = format!("{prefix}{member}");
            let found = parent.member(&member).ok().flatten();
            let (shape, likeness) = match found.map(|node| (node.shape(), node)) {
                Some((Some(shape), array)) => {
                    auxiliary.extend(coordinates(&array));
                    let likeness = likeness(&array, &shape);
                    (shape, likeness)
                }
                Some((_, group)) if is_column(&group) => (Vec::new(), Likeness::Other),
                Some((_, group)) if !is_sparse(&group) && check_layout(&group).is_ok() => {
                    waiting.push_back((name + "/", group));
                    continue;
                }
                // What cannot be opened may be the data too, so nothing else is obvious.
                _ => (Vec::new(), Likeness::Matrix),
            };
            all.push(Found { name, shape, likeness });
        }
    }
    for found in all.iter_mut().filter(|found| auxiliary.contains(split(&found.name).1)) {
        found.likeness = Likeness::Other;
    }
    all
}

/// The name of the one matrix in the file, leaving aside the datasets in `taken`. A note comes
/// with it if several other datasets, which could be columns, were passed over.
pub fn obvious_matrix(root: &Node, taken: &[&str]) -> Result<(String, Option<String>)> {
    let mut all = survey(root);
    all.retain(|found| !taken.iter().any(|name| name.trim_start_matches('/') == found.name));
    all.retain(|found| found.likeness != Likeness::Other);
    let best = all.iter().map(|found| found.likeness).min();
    let (likely, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|found| Some(found.likeness) == best);
    let (file, names) = (root.place(), listed(likely.iter().map(|found| found.label())));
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
