//! What every format's reader gives: one opened file.

use super::columns::Roles;
use super::grid::Grid;
use super::settings::InputSettings;
use super::tile::{Cells, Tile};
use crate::error::{Result, refuse};
use crate::io::counted;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The numbers of one file. Reads may come in any order, and never in parallel.
pub trait Matrix {
    /// `rows` is never empty. A declared fill value is returned as [`Element::FILL`].
    fn read(&self, rows: Range<usize>) -> Result<Tile>;

    /// Some ascending rows from the span of one tile.
    fn pick(&self, rows: &[usize]) -> Result<Tile> {
        let span = rows[0]..rows[rows.len() - 1] + 1;
        Ok(match self.read(span.clone())? {
            whole if span.len() == rows.len() => whole,
            whole => whole.pick(rows.iter().map(|row| row - span.start)),
        })
    }

    /// The mean number of entries in a row, if reads give [`Tile::Sparse`].
    fn entries_per_row(&self) -> Option<usize> {
        None
    }

    /// The bytes that a rank must keep, if a second pass over all rows is to inflate nothing.
    fn inflated_bytes(&self) -> usize {
        0
    }

    /// Whether a read costs no more for starting far from the last one.
    fn jumps_freely(&self) -> bool {
        false
    }

    /// The bytes that a row takes in a tile, if it has `columns`.
    fn row_bytes(&self, columns: usize) -> usize {
        // An entry is a column's number and a double.
        self.entries_per_row().map_or(8 * columns, |entries| 12 * entries + 8)
    }

    /// The line of a text file that holds `row`.
    fn line_of(&self, _row: usize) -> Option<usize> {
        None
    }
}

/// One value per row, beside the matrix: classes, ids or another tool's labels.
pub trait Column {
    fn read(&self, rows: Range<usize>) -> Result<Cells>;

    /// Whether every read gives [`Cells::Integers`].
    fn holds_integers(&self) -> bool {
        false
    }
}

/// What a file's format says about its values.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Origin {
    #[default]
    Unknown,
    /// Measurements of genes in cells, which may be raw counts.
    Expression,
    /// With the scale of each feature.
    Cytometer(Vec<Channel>),
    /// A table, with whether each feature only marks a category.
    Categories(Vec<bool>),
}

/// How a cytometer's channel is stored.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    /// With the cofactor that suits the instrument.
    Linear(f64),
    /// With the natural logarithm's increase for each stored unit.
    Logarithmic(f64),
}

/// One opened file.
pub struct Part {
    pub path: PathBuf,
    /// The shape without the feature axis; its product is the number of rows.
    pub shape: Vec<usize>,
    pub columns: usize,
    pub column_names: Option<Vec<String>>,
    pub matrix: Box<dyn Matrix>,
    /// The features that hold text, by their places. The matrix has zeros there.
    pub categories: Vec<(usize, Box<dyn Column>)>,
    pub origin: Origin,
    pub grid: Option<Grid>,
    pub truth: Option<Box<dyn Column>>,
    pub known: Option<Box<dyn Column>>,
    /// The labels of an earlier result.
    pub within: Option<Box<dyn Column>>,
    pub ids: Option<Box<dyn Column>>,
    /// The column of `ids` for a message, if it was chosen by its first rows.
    pub guessed_ids: Option<String>,
    pub member_labels: Vec<Box<dyn Column>>,
    /// What the user should know about how the file was read.
    pub notes: Vec<String>,
}

/// Which column to read beside the matrix.
#[derive(Debug, Clone, Copy)]
pub enum Side {
    Truth,
    Known,
    Within,
    Ids,
    MemberLabels(usize),
}

impl Part {
    /// A matrix with no names and no side columns. `path` names it in messages.
    pub fn of_matrix(path: &Path, [rows, columns]: [usize; 2], matrix: Box<dyn Matrix>) -> Self {
        let features = (0..columns).collect();
        Self::new(path, vec![rows], Roles { features, ..Roles::default() }, matrix)
    }

    pub(super) fn new(
        path: &Path,
        shape: Vec<usize>,
        roles: Roles,
        matrix: Box<dyn Matrix>,
    ) -> Self {
        Self {
            path: path.into(),
            shape,
            columns: roles.features.len(),
            column_names: roles.feature_names,
            matrix,
            categories: Vec::new(),
            origin: Origin::Unknown,
            grid: None,
            truth: None,
            known: None,
            within: None,
            ids: None,
            guessed_ids: roles.ids_name,
            member_labels: Vec::new(),
            notes: roles.notes,
        }
    }

    /// A file with no rows.
    pub(super) fn empty(path: &Path) -> Self {
        struct Nothing;
        impl Matrix for Nothing {
            fn read(&self, _: Range<usize>) -> Result<Tile> {
                unreachable!("a read is never empty")
            }
        }
        Self::of_matrix(path, [0, 0], Box::new(Nothing))
    }

    pub(super) fn rows(&self) -> usize {
        self.shape.iter().product()
    }

    /// Opens the side columns that `settings` names. `open` also learns which each will be.
    pub(super) fn with_sides(
        mut self,
        settings: &InputSettings,
        open: impl Fn(Side, &str) -> Result<Box<dyn Column>>,
    ) -> Result<Self> {
        let named = |side, name: &Option<String>| {
            name.as_ref().filter(|name| !name.is_empty()).map(|name| open(side, name)).transpose()
        };
        self.truth = named(Side::Truth, &settings.truth)?;
        self.known = named(Side::Known, &settings.known)?;
        self.ids = named(Side::Ids, &settings.ids)?.or(self.ids);
        for (index, name) in settings.member_labels.iter().enumerate() {
            self.member_labels.push(open(Side::MemberLabels(index), name)?);
        }
        Ok(self)
    }

    pub(super) fn check_matches(&self, first: &Self) -> Result<()> {
        const REMEDY: &str = "choose the same columns from every file with input.columns";
        let (name, first_name) = (self.path.display(), first.path.display());
        if self.columns != first.columns {
            let (own, other) =
                (counted(self.columns, "feature column", "feature columns"), first.columns);
            refuse!("{name} has {own}, but {first_name} has {other}; {REMEDY}");
        }
        let mut pairs = self.column_names.iter().flatten().zip(first.column_names.iter().flatten());
        if let Some((own, other)) = pairs.find(|(own, other)| own != other) {
            refuse!("{name} has the column {own:?} where {first_name} has {other:?}; {REMEDY}");
        }
        let places = |part: &Self| Vec::from_iter(part.categories.iter().map(|pair| pair.0));
        if places(self) != places(first) {
            refuse!(
                "a feature holds text in one of {first_name} and {name}, and numbers in the other; mend it"
            );
        }
        Ok(())
    }

    pub(super) fn side(&self, side: Side) -> Option<&dyn Column> {
        match side {
            Side::Truth => self.truth.as_deref(),
            Side::Known => self.known.as_deref(),
            Side::Within => self.within.as_deref(),
            Side::Ids => self.ids.as_deref(),
            Side::MemberLabels(index) => self.member_labels.get(index).map(|column| &**column),
        }
    }
}
