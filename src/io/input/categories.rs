//! Text columns as features: each category becomes a column of zeros and ones.

use super::columns::CATEGORY_MARK;
use super::limits::MAX_CATEGORIES;
use super::part::{Column, Matrix, Origin, Part};
use super::tile::Tile;
use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::matrix::{RowSlices, matrix};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

const ROWS_PER_READ: usize = 1 << 14;

/// Collective. Widens each part's categories to the same columns: those of a `fitted` model, or
/// else one for each category in the input.
pub fn encode(comm: &Comm, parts: Vec<Part>, fitted: Option<&[String]>) -> Result<Vec<Part>> {
    let first = &parts[0];
    let (Some(names), false) = (&first.column_names, first.categories.is_empty()) else {
        return Ok(parts);
    };
    let mut values = vec![None; names.len()];
    for (index, &(place, _)) in first.categories.iter().enumerate() {
        let prefix = format!("{}{CATEGORY_MARK}", names[place]);
        let of_model = |name: &String| Some(name.strip_prefix(&prefix)?.to_owned());
        values[place] = Some(match fitted {
            Some(fitted) => fitted.iter().filter_map(of_model).collect(),
            None => search(comm, &parts, index, &names[place])?,
        });
    }
    let (mut wide_names, mut is_category) = (Vec::new(), Vec::new());
    for (name, values) in names.iter().zip(&values) {
        let marked = |value| format!("{name}{CATEGORY_MARK}{value}");
        wide_names.extend(
            values.as_ref().map_or(vec![name.clone()], |all| all.iter().map(marked).collect()),
        );
        is_category.resize(wide_names.len(), values.is_some());
    }
    let (values, columns): (Rc<[_]>, _) = (values.into(), wide_names.len());
    let widen = |part: Part| {
        let texts = part.categories.into_iter().map(|pair| pair.1).collect();
        Part {
            columns,
            column_names: Some(wide_names.clone()),
            matrix: Box::new(Encoded {
                numbers: part.matrix,
                texts,
                values: values.clone(),
                columns,
            }),
            categories: Vec::new(),
            origin: Origin::Categories(is_category.clone()),
            ..part
        }
    };
    Ok(parts.into_iter().map(widen).collect())
}

/// Collective. The categories of each part's text column number `index`, in order.
fn search(comm: &Comm, parts: &[Part], index: usize, name: &str) -> Result<Vec<String>> {
    let mut own = BTreeSet::new();
    let mut read = |part: &Part| {
        let rows = comm.share(part.rows());
        for first in rows.clone().step_by(ROWS_PER_READ) {
            if own.len() <= MAX_CATEGORIES {
                let cells =
                    part.categories[index].1.read(first..rows.end.min(first + ROWS_PER_READ))?;
                own.extend(cells.into_text().into_iter().filter(|cell| !cell.is_empty()));
            }
        }
        Ok(())
    };
    comm.agree(parts.iter().try_for_each(&mut read))?;
    let own = || Vec::from_iter(own.iter().take(MAX_CATEGORIES + 1).cloned());
    let all: BTreeSet<String> =
        comm.each_once(comm.size(), |_| own()).into_iter().flatten().collect();
    if !(1..=MAX_CATEGORIES).contains(&all.len()) {
        refuse!(
            "column {name:?} of {} holds neither numbers nor 1 to {MAX_CATEGORIES} categories; \
             leave it out of input.columns",
            parts[0].path.display()
        );
    }
    Ok(all.into_iter().collect())
}

struct Encoded {
    numbers: Box<dyn Matrix>,
    texts: Vec<Box<dyn Column>>,
    /// For each column of `numbers`, its categories if it has any.
    values: Rc<[Option<Vec<String>>]>,
    columns: usize,
}

impl Matrix for Encoded {
    fn read(&self, rows: Range<usize>) -> Result<Tile> {
        let numbers = self.numbers.read(rows.clone())?.into_double();
        let texts = self.texts.iter().map(|column| Ok(column.read(rows.clone())?.into_text()));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        let mut wide = Vec::with_capacity(rows.len() * self.columns);
        for (row, numbers) in numbers.each().enumerate() {
            let mut cells = texts.iter().map(|column| &column[row]);
            for (&number, values) in numbers.iter().zip(&*self.values) {
                match values.as_ref().map(|values| (values, cells.next().expect("one for each"))) {
                    None => wide.push(number),
                    Some((values, cell)) if cell.is_empty() => {
                        wide.extend(values.iter().map(|_| f64::NAN))
                    }
                    Some((values, cell)) => {
                        wide.extend(values.iter().map(|value| f64::from(value == cell)))
                    }
                }
            }
        }
        Ok(Tile::Double(matrix(wide, self.columns)))
    }

    fn inflated_bytes(&self) -> usize {
        self.numbers.inflated_bytes()
    }

    fn line_of(&self, row: usize) -> Option<usize> {
        self.numbers.line_of(row)
    }
}
