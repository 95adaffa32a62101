//! What a format must tell about each of its groups and arrays.

use crate::error::{Result, refuse};
use crate::io::input::binary::{Entry, Table};
use crate::io::input::grid::Attribute;
use std::fmt;
use std::path::Path;
use std::rc::Rc;

/// What an array holds, as far as the search for the data cares.
#[derive(Clone, Copy, PartialEq)]
pub enum Holds {
    Numbers,
    /// Records, or something that cannot be read and may well be the data.
    Table,
    Other,
}

/// Where an object is. It prints as its name in messages.
#[derive(Clone)]
pub struct Place {
    pub file: Rc<Path>,
    /// From the root, which is the empty path.
    pub path: String,
}

impl Place {
    pub fn root(file: &Path) -> Self {
        Self { file: file.into(), path: String::new() }
    }

    pub fn join(&self, name: &str) -> Self {
        Self { file: self.file.clone(), path: format!("{}/{name}", self.path) }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.path.is_empty() {
            true => self.file.display().fmt(out),
            false => write!(out, "{} in {}", self.path, self.file.display()),
        }
    }
}

/// A group or an array.
pub trait Object {
    fn place(&self) -> &Place;

    fn attribute(&self, name: &str) -> Option<Attribute>;

    /// Only the attributes of coordinates are ever listed.
    fn attribute_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn members(&self) -> Vec<String> {
        Vec::new()
    }

    /// The name is one step of a path.
    fn member(&self, _name: &str) -> Result<Option<Node>> {
        Ok(None)
    }

    /// The shape that an array's writer sees. `None` for a group.
    fn shape(&self) -> Option<Vec<usize>>;

    /// The names of an array's axes, if it has any.
    fn dimensions(&self) -> Option<Vec<String>> {
        None
    }

    fn holds(&self) -> Holds;

    /// All of an array's values, as one column.
    fn entry(&self) -> Result<Entry>;

    /// The table that an array stands for, if each of its items holds several values.
    fn records(&self) -> Result<Option<Table>> {
        Ok(None)
    }
}

#[derive(Clone)]
pub struct Node(pub Rc<dyn Object>);

impl std::ops::Deref for Node {
    type Target = dyn Object;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Node {
    pub fn find(&self, path: &str) -> Result<Option<Self>> {
        let mut node = self.clone();
        for name in path.split('/').filter(|name| !["", "."].contains(name)) {
            let Some(next) = node.member(name)? else { return Ok(None) };
            node = next;
        }
        Ok(Some(node))
    }

    /// True also if it is there and cannot be opened.
    pub fn contains(&self, path: &str) -> bool {
        !matches!(self.find(path), Ok(None))
    }

    /// An array that the format requires.
    pub fn array(&self, path: &str) -> Result<Self> {
        match self.find(path)? {
            Some(found) if found.shape().is_some() => Ok(found),
            _ => refuse!("{} is damaged: it has no dataset {path}", self.place()),
        }
    }
}

impl dyn Object {
    pub fn has(&self, attribute: &str) -> bool {
        self.attribute(attribute).is_some()
    }

    pub fn texts(&self, attribute: &str) -> Vec<String> {
        match self.attribute(attribute) {
            Some(Attribute::Texts(texts)) => texts,
            _ => Vec::new(),
        }
    }

    /// Empty if there is no such text.
    pub fn text(&self, attribute: &str) -> String {
        self.texts(attribute).into_iter().next().unwrap_or_default()
    }

    /// Some writers store numbers as text.
    pub fn numbers(&self, attribute: &str) -> Result<Vec<f64>> {
        match (self.attribute(attribute), self.text(attribute).trim().parse()) {
            (None, _) => Ok(Vec::new()),
            (Some(Attribute::Numbers(values, _)), _) => Ok(values),
            (_, Ok(value)) => Ok(vec![value]),
            _ => refuse!(
                "the attribute {attribute} of {} is not a number; mend or remove it",
                self.place()
            ),
        }
    }

    /// The number of an array's items.
    pub fn size(&self) -> usize {
        self.shape().map_or(0, |shape| shape.into_iter().fold(1, usize::saturating_mul))
    }
}

/// A shape without its axes of length 1.
pub fn squeezed(shape: &[usize]) -> Vec<usize> {
    let long: Vec<usize> = shape.iter().copied().filter(|&len| len != 1).collect();
    if long.is_empty() { vec![1] } else { long }
}

/// A path's folder, and its last part.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
