//! Which of a table's columns are features, and what becomes of the others.

use super::limits::MAX_COLUMNS;
use super::settings::{InputSettings, Pick};
use crate::error::{Result, refuse};
use crate::io::counted;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;

/// How many of a table's first rows tell what its columns hold.
pub const HEAD_ROWS: usize = 1000;

/// A measurement that should show this many repeats shows none once in 20,000 times.
const TELLING_REPEATS: usize = 10;

/// A category's column is named by its text column, this mark and the category.
pub const CATEGORY_MARK: char = '=';

/// What a column's first rows hold.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Content {
    Numbers,
    /// Row numbers.
    Serial,
    /// Distinct numbers with leading zeros.
    Padded,
    /// Whole numbers that only rise: ids with gaps, or a sorted measurement.
    Rising,
    /// Whole numbers that never repeat, where those of a measurement would.
    Shuffled,
    /// Whole numbers with no repeat among so many possible ones that this may be chance.
    Scattered(u64),
    Text,
    Empty,
}

impl Content {
    pub fn of_integers(values: &[i64]) -> Self {
        let steps = || values.windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
        match values.len() {
            5.. if steps().all(|step| step == 1) => Self::Serial,
            20.. if steps().all(|step| step > 0) => Self::Rising,
            count @ 20.. if are_distinct(values.iter()) => {
                let ends = values.iter().min().zip(values.iter().max());
                let span = ends.map_or(0, |(least, most)| most.abs_diff(*least));
                // Chance would give at least count² / (2 span) repeats.
                let is_telling = (count * count / (2 * TELLING_REPEATS)) as u64 > span;
                if is_telling { Self::Shuffled } else { Self::Scattered(span) }
            }
            _ => Self::Numbers,
        }
    }

    /// In a long table, shuffled row numbers show by spanning just the count of its `rows`.
    pub fn among(self, rows: usize) -> Self {
        match self {
            Self::Scattered(span)
                if rows > HEAD_ROWS && (rows - rows / 50..rows).contains(&(span as usize)) =>
            {
                Self::Shuffled
            }
            other => other,
        }
    }

    pub fn rises(self) -> bool {
        matches!(self, Self::Serial | Self::Rising)
    }

    /// A count that starts again, as along a grid's axis, is no id. Its last value shows that.
    pub fn confirmed(self, [first, last]: [i64; 2], rows: usize) -> Self {
        if last.saturating_sub(first) < rows as i64 - 1 { Self::Numbers } else { self }
    }
}

/// A table's columns.
pub struct Heading<'a> {
    pub path: &'a Path,
    pub count: usize,
    pub names: Option<&'a [String]>,
}

#[derive(Default)]
pub struct Roles {
    pub features: Vec<usize>,
    pub feature_names: Option<Vec<String>>,
    /// The places among `features` of those that hold categories.
    pub categories: Vec<usize>,
    /// The column that identifies rows, where the settings name none.
    pub ids: Option<usize>,
    /// That column, for a message.
    pub ids_name: Option<String>,
    pub notes: Vec<String>,
}

/// The first few of `names`, for a message.
pub fn listed(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let mut names = names.into_iter();
    let first: Vec<String> = names.by_ref().take(12).map(|name| name.as_ref().into()).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

pub fn are_distinct<T: std::hash::Hash + Eq>(mut cells: impl Iterator<Item = T>) -> bool {
    let mut seen = FxHashSet::default();
    cells.all(|cell| seen.insert(cell))
}

pub fn check_width(path: &Path, columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        refuse!(
            "{} has more than the limit of {MAX_COLUMNS} columns; if its rows are the features, \
             set input.feature_axis = 0, or save it transposed",
            path.display()
        );
    }
    Ok(())
}

fn names_an_id(name: &str) -> bool {
    let lower = name.to_lowercase();
    let last_word = lower.rsplit([' ', '_', '-', '.']).next().unwrap_or_default();
    let in_camel_case = ["ID", "Id"].iter().any(|ending| {
        name.strip_suffix(ending).is_some_and(|start| start.ends_with(char::is_lowercase))
    });
    ["", "#", "index", "_index", "__index_level_0__", "idx", "rowid", "barcode"].contains(&&*lower)
        || last_word == "id"
        || lower.starts_with("id_")
        || lower.starts_with("unnamed: ")
        || in_camel_case
}

fn names_a_class(name: &str) -> bool {
    ["label", "labels", "class", "cluster", "target", "truth"].contains(&&*name.to_lowercase())
}

impl Heading<'_> {
    /// A column for a message.
    pub fn describe(&self, column: usize) -> String {
        match self.names.map(|names| &names[column]).filter(|name| !name.is_empty()) {
            Some(name) => format!("{name:?}"),
            None => column.to_string(),
        }
    }

    /// The column of this name or, failing that, of this number.
    pub fn find(&self, name: &str) -> Result<Option<usize>> {
        let names = self.names.unwrap_or_default();
        let mut matches = (0..names.len()).filter(|&column| names[column] == name);
        match (matches.next(), matches.next()) {
            (Some(first), Some(second)) => refuse!(
                "columns {first} and {second} of {} are both named {name:?}; give the number",
                self.path.display()
            ),
            (found, _) => Ok(found.or(name.parse().ok().filter(|&column| column < self.count))),
        }
    }

    pub fn require(&self, name: &str) -> Result<usize> {
        self.find(name)?.map_or_else(|| self.lacks(name), Ok)
    }

    fn lacks<T>(&self, name: &str) -> Result<T> {
        let names = self.names.map(|names| format!(", named {}", listed(names)));
        refuse!(
            "{} has no column {name:?}; it has {}, numbered from 0{}",
            self.path.display(),
            counted(self.count, "column", "columns"),
            names.unwrap_or_default()
        )
    }

    /// The column that `score` reads.
    pub fn labels(&self, name: Option<&str>) -> Result<usize> {
        match name {
            None if self.count == 1 => Ok(0),
            name => self.require(name.unwrap_or("labels")),
        }
    }

    /// A range of numbers stops before its end, as in Python. A range of names includes it.
    fn resolve(&self, pick: &Pick) -> Result<std::ops::Range<usize>> {
        let name = match pick {
            &Pick::Index(column) if column < self.count => return Ok(column..column + 1),
            Pick::Index(column) => return self.lacks(&column.to_string()),
            Pick::Name(name) => name,
        };
        if let Some(column) = self.find(name)? {
            return Ok(column..column + 1);
        }
        // The values of a vector are named `name[0]`, `name[1]` and so on.
        let (names, opening) = (self.names.unwrap_or_default(), format!("{name}["));
        if let Some(first) = names.iter().position(|other| other.starts_with(&opening)) {
            let len = names[first..].iter().take_while(|other| other.starts_with(&opening)).count();
            return Ok(first..first + len);
        }
        let Some((first, last)) = name.split_once(':') else { return self.lacks(name) };
        let edge = |end: &str, open: usize, past: usize| match end.parse() {
            Ok(column) => Ok(column),
            Err(_) if end.is_empty() => Ok(open),
            Err(_) => self.require(end).map(|column| column + past),
        };
        let range = edge(first.trim(), 0, 0)?..edge(last.trim(), self.count, 1)?;
        if range.is_empty() || range.end > self.count {
            refuse!(
                "the range {name:?} in input.columns is empty or too long for the {} of {}",
                counted(self.count, "column", "columns"),
                self.path.display()
            );
        }
        Ok(range)
    }

    fn chosen(&self, picks: &[Pick], sides: &[usize]) -> Result<Vec<usize>> {
        let (mut features, mut seen) = (Vec::new(), vec![false; self.count]);
        for pick in picks {
            let range = self.resolve(pick)?;
            for column in range.clone().filter(|at| range.len() == 1 || !sides.contains(at)) {
                if std::mem::replace(&mut seen[column], true) {
                    refuse!("input.columns holds column {} twice", self.describe(column));
                }
                features.push(column);
            }
        }
        Ok(features)
    }

    /// Each column's name, or its number if the columns have no names.
    fn name(&self, column: usize) -> String {
        self.names.map_or_else(|| column.to_string(), |names| names[column].clone())
    }

    /// The columns among `candidates` that a model was fitted on, in its order, and the places of
    /// those that it took as categories. A name that repeats takes its columns in turn.
    fn fitted(&self, fitted: &[String], candidates: &[usize]) -> Result<[Vec<usize>; 2]> {
        let mut by_name = FxHashMap::<String, Vec<usize>>::default();
        for &column in candidates.iter().rev() {
            by_name.entry(self.name(column)).or_default().push(column);
        }
        let (mut features, mut categories, mut absent) = (Vec::new(), Vec::new(), Vec::new());
        for name in fitted {
            let mut bases = name.match_indices(CATEGORY_MARK).map(|(at, _)| &name[..at]);
            if let Some(column) = by_name.get_mut(name).and_then(Vec::pop) {
                features.push(column);
            } else if let Some(&column) = bases.find_map(|base| by_name.get(base)?.last()) {
                if features.last() != Some(&column) {
                    categories.push(features.len());
                    features.push(column);
                }
            } else {
                absent.push(format!("{name:?}"));
            }
        }
        if !absent.is_empty() {
            refuse!(
                "{} lacks columns that the model was fitted on: {}; it has {}",
                self.path.display(),
                listed(absent),
                listed(candidates.iter().map(|&column| self.describe(column)))
            );
        }
        Ok([features, categories])
    }

    /// `contents` is `None` for a matrix, whose columns are all measurements. `is_distinct` tells
    /// whether no value repeats in a column's first rows.
    pub fn assign(
        &self,
        contents: Option<&[Content]>,
        is_distinct: &dyn Fn(usize) -> bool,
        settings: &InputSettings,
    ) -> Result<Roles> {
        let sides = settings.side_names().filter_map(|name| self.find(name).transpose());
        let sides: Vec<usize> = sides.collect::<Result<_>>()?;
        let free = || (0..self.count).filter(|column| !sides.contains(column));
        // Several shuffled columns are more likely the ranks of measurements.
        let shuffled =
            free().filter(|&at| contents.is_some_and(|all| all[at] == Content::Shuffled));
        let are_ranks = shuffled.count() > 1;
        let reason = |column: usize| match contents?[column] {
            Content::Shuffled if are_ranks => self.reason_to_leave_out(column, Content::Numbers),
            content => self.reason_to_leave_out(column, content),
        };
        let mut features = self.chosen(&settings.columns, &sides)?;
        let (mut notes, mut categories) = (Vec::new(), Vec::new());
        // Without names, only a model with categories can say which columns it wants.
        let has_categories = |fitted: &[String]| {
            contents.is_some_and(|contents| contents.contains(&Content::Text))
                && fitted.iter().any(|name| name.contains(CATEGORY_MARK))
                && fitted.iter().all(|name| name.starts_with(|first: char| first.is_ascii_digit()))
        };
        let fitted = settings.fitted_columns.as_deref();
        let fitted = fitted.filter(|fitted| self.names.is_some() || has_categories(fitted));
        let is_automatic = settings.columns.is_empty() && fitted.is_none();
        if let Some(fitted) = fitted {
            let all = if features.is_empty() { (0..self.count).collect() } else { features };
            [features, categories] = self.fitted(fitted, &all)?;
        } else if !is_automatic {
            // A range that takes in text is more likely a slip.
            let alone = settings.columns.iter().filter_map(|pick| self.resolve(pick).ok());
            let alone: FxHashSet<_> = alone.filter(|range| range.len() == 1).collect();
            let is_category = |&column: &usize| {
                contents.is_some_and(|contents| contents[column] == Content::Text)
                    && alone.contains(&(column..column + 1))
            };
            categories = (0..features.len()).filter(|&at| is_category(&features[at])).collect();
        } else {
            features = free().filter(|&column| reason(column).is_none()).collect();
            let doubtful = contents.is_some_and(|contents| contents[0] == Content::Rising);
            if doubtful && features.len() > 1 && features[0] == 0 {
                refuse!(
                    "column {} of {} holds whole numbers that only rise, and may be an id; set \
                     input.ids = 0 if it is, or input.columns = \"0:\" if it is a feature",
                    self.describe(0),
                    self.path.display()
                );
            }
        }
        let mut left = free().map(|column| (column, reason(column))).collect::<Vec<_>>();
        if contents.is_some() {
            let used: FxHashSet<_> = features.iter().collect();
            left.retain(|(column, _)| !used.contains(column));
        }
        let first = |kind| {
            let mut columns = left.iter().filter(|pair| pair.1 == Some(kind)).map(|pair| pair.0);
            columns.find(|&column| settings.ids.is_none() && is_distinct(column))
        };
        let ids = first(Reason::Id).or_else(|| first(Reason::Text));
        for (kind, why) in [
            (Reason::Id, "ids or row numbers"),
            (Reason::Text, "not numbers"),
            (Reason::Class, "classes (input.truth scores against one)"),
            (Reason::Empty, "empty"),
        ] {
            let columns = left.iter().filter(|pair| pair.1 == Some(kind) && Some(pair.0) != ids);
            let columns = listed(columns.map(|pair| self.describe(pair.0)));
            if is_automatic && !columns.is_empty() {
                notes.push(format!("columns left out as {why}: {columns}"));
            }
        }
        if features.is_empty() && self.count > 0 {
            refuse!(
                "{} has no column of measurements among {}; name the features in input.columns",
                self.path.display(),
                listed((0..self.count).map(|column| self.describe(column)))
            );
        }
        // An id of random digits looks like any other number.
        if contents.is_some() && self.names.is_some() && is_automatic {
            let names = listed(features.iter().map(|&column| self.describe(column)));
            notes.push(format!("the features are the columns {names}"));
        }
        let feature_names = (self.names.is_some() || !categories.is_empty())
            .then(|| features.iter().map(|&column| self.name(column)).collect());
        let ids_name = ids.map(|column| self.describe(column));
        Ok(Roles { features, feature_names, categories, ids, ids_name, notes })
    }

    fn reason_to_leave_out(&self, column: usize, content: Content) -> Option<Reason> {
        // Only the first column is an index for having no name.
        let name = self.names.map(|names| &names[column]);
        let name = name.filter(|name| column == 0 || !name.is_empty());
        match content {
            Content::Empty => Some(Reason::Empty),
            _ if name.is_some_and(|name| names_an_id(name)) => Some(Reason::Id),
            Content::Text => Some(Reason::Text),
            _ if self.count == 1 => None,
            Content::Serial | Content::Padded | Content::Shuffled => Some(Reason::Id),
            _ => name.is_some_and(|name| names_a_class(name)).then_some(Reason::Class),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Id,
    Text,
    Class,
    Empty,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Seed;
    use rand::RngExt;

    #[test]
    fn a_range_by_names_equals_the_range_by_numbers() {
        let mut rng = Seed(1).rng();
        let names: Vec<String> = (0..40).map(|column| format!("c{column}")).collect();
        let heading = Heading { path: Path::new("t"), count: 40, names: Some(&names) };
        let resolve = |text: String| heading.resolve(&Pick::Name(text)).ok();
        for _ in 0..2000 {
            let (first, last) = (rng.random_range(0..44), rng.random_range(0..44));
            let expected = (first <= last && last < 40).then_some(first..last + 1);
            assert_eq!(resolve(format!("c{first}:c{last}")), expected);
            assert_eq!(resolve(format!("{first}:{}", last + 1)), expected);
            assert_eq!(resolve(format!("{first}:")), (first < 40).then_some(first..40));
        }
    }

    #[test]
    fn ids_are_known_by_name() {
        assert!(["ID", "cell_id", "CustomerID", "Unnamed: 0"].into_iter().all(names_an_id));
        assert!(!["acid", "LIPID", "width", "heat_index"].into_iter().any(names_an_id));
    }
}
