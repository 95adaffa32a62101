//! Labels as .csv, .tsv or .npy, copied from the result that is written beside them.

use super::draft::Draft;
use super::rows::Slot;
use super::store::Store;
use crate::error::{Context, Result};
use crate::io::input::{Input, Side, plain_integer};
use npyz::WriterBuilder;
use std::borrow::Cow;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

/// The result's attribute that holds the fingerprint of its export.
const FINGERPRINT: &str = "export_fingerprint";

#[derive(Clone, Copy)]
enum Form {
    Delimited(u8),
    Npy,
}

/// A per-row dataset of the result.
#[derive(Clone, Copy)]
pub enum Values {
    Labels(Slot),
    Shares(Slot),
    Flags(Slot),
}

/// An export whose path has been checked.
pub struct Export {
    draft: Draft,
    form: Form,
}

fn form_of(path: &Path) -> Option<Form> {
    match &*path.extension()?.to_str()?.to_lowercase() {
        "csv" => Some(Form::Delimited(b',')),
        "tsv" => Some(Form::Delimited(b'\t')),
        "npy" => Some(Form::Npy),
        _ => None,
    }
}

fn fingerprint(path: &Path) -> std::io::Result<String> {
    let (mut file, mut block, mut hash) = (File::open(path)?, Vec::new(), 0);
    while (&mut file).take(1 << 20).read_to_end(&mut block)? > 0 {
        block.resize(block.len().next_multiple_of(8), 0);
        let words = block.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        hash = words.fold(hash, |hash, word| crate::rng::mix(hash ^ word));
        block.clear();
    }
    Ok(format!("{}:{hash:016x}", file.metadata()?.len()))
}

impl Export {
    /// Where the whole result goes, if `output` names an export.
    pub fn result_beside(output: &Path) -> Option<PathBuf> {
        form_of(output).map(|_| output.with_extension("result.h5"))
    }

    /// Whether `path` is an export that nobody has changed, by the word of the result beside it.
    pub fn is_ours(path: &Path) -> bool {
        let store = Self::result_beside(path).and_then(|result| Store::open(&result).ok());
        let known = store.and_then(|store| store.get_json::<Vec<String>>("/", FINGERPRINT).ok());
        known.is_some_and(|known| fingerprint(path).is_ok_and(|found| known.contains(&found)))
    }

    /// `None` if `path` does not name an export.
    pub fn claim<'a>(
        path: &Path,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Option<Self>> {
        let claim = |form| Ok(Self { draft: Draft::begin(path, inputs, Self::is_ours)?, form });
        form_of(path).map(claim).transpose()
    }

    /// Copies `columns` from the unfinished `result`, which `store` has open. The first holds the
    /// labels. The draft that is returned should be committed after the result.
    pub fn write(
        self,
        result: &Path,
        store: &Store,
        input: &Input,
        columns: &[(String, Values)],
    ) -> Result<Draft> {
        let failed = || self.draft.failed();
        let result = File::open(result).or_failure(failed)?;
        let mut out = BufWriter::new(File::create(self.draft.path()).or_failure(failed)?);
        match (self.form, columns) {
            (Form::Npy, [(_, Values::Labels(slot)), ..]) => {
                write_npy(&mut out, &result, input, *slot).or_failure(failed)?;
            }
            (Form::Npy, _) => unreachable!("the labels come first"),
            (Form::Delimited(delimiter), _) => {
                let table = csv::WriterBuilder::new().delimiter(delimiter).from_writer(&mut out);
                self.write_table(table, &result, input, columns)?;
            }
        }
        out.flush().or_failure(failed)?;
        // labels.csv and labels.npy share one result, which must go on vouching for both.
        let target = &self.draft.target;
        let siblings = ["csv", "tsv", "npy"].map(|ending| target.with_extension(ending));
        let siblings = siblings.iter().filter(|path| Self::is_ours(path)).map(PathBuf::as_path);
        let known: std::io::Result<Vec<_>> =
            siblings.chain([self.draft.path()]).map(fingerprint).collect();
        store.put_json("/", FINGERPRINT, &known.or_failure(failed)?)?;
        Ok(self.draft)
    }

    fn write_table(
        &self,
        mut table: csv::Writer<impl Write>,
        result: &File,
        input: &Input,
        columns: &[(String, Values)],
    ) -> Result<()> {
        let failed = || self.draft.failed();
        let (several, has_ids) = (input.files().count() > 1, input.has(Side::Ids));
        let keys =
            several.then_some("file").into_iter().chain([if has_ids { "id" } else { "row" }]);
        table.write_record(keys.chain(columns.iter().map(|pair| &*pair.0))).or_failure(failed)?;
        let mut text = String::new();
        for (path, own) in input.files() {
            let path = path.to_string_lossy();
            for rows in input.tiles(own.clone()) {
                let ids = has_ids.then(|| input.read_side(Side::Ids, rows.clone())).transpose()?;
                let ids = ids.map(|ids| ids.into_text());
                let values = columns.iter().map(|(_, values)| values.read(result, rows.clone()));
                let values = values.collect::<std::io::Result<Vec<_>>>().or_failure(failed)?;
                let write_row = |at: usize| {
                    if several {
                        table.write_field(&*as_text(&path))?;
                    }
                    let id = ids.as_ref().map(|ids| as_text(&ids[at]));
                    id.iter().try_for_each(|id| table.write_field(&**id))?;
                    let row = rows.start - own.start + at;
                    let row = (!has_ids).then_some(&row as &dyn std::fmt::Display);
                    for value in row.into_iter().chain(values.iter().map(|column| column.at(at))) {
                        text.clear();
                        write!(text, "{value}").expect("a string takes any text");
                        table.write_field(&text)?;
                    }
                    table.write_record(None::<&[u8]>)
                };
                (0..rows.len()).try_for_each(write_row).or_failure(failed)?;
            }
        }
        table.flush().or_failure(failed)
    }
}

trait Printable {
    fn at(&self, row: usize) -> &dyn std::fmt::Display;
}

impl<T: std::fmt::Display> Printable for Vec<T> {
    fn at(&self, row: usize) -> &dyn std::fmt::Display {
        &self[row]
    }
}

impl Values {
    fn read(
        self,
        result: &File,
        rows: std::ops::Range<usize>,
    ) -> std::io::Result<Box<dyn Printable>> {
        Ok(match self {
            Self::Labels(slot) => Box::new(slot.read::<i32>(result, rows)?),
            Self::Shares(slot) => Box::new(slot.read::<f32>(result, rows)?),
            Self::Flags(slot) => Box::new(slot.read::<u8>(result, rows)?),
        })
    }
}

fn write_npy(out: impl Write, result: &File, input: &Input, labels: Slot) -> std::io::Result<()> {
    let shape: Vec<u64> = input.shape().iter().map(|&len| len as u64).collect();
    let options = npyz::WriteOptions::<i32>::new().default_dtype();
    let mut array = options.shape(&shape).writer(out).begin_nd()?;
    for rows in input.tiles(0..input.rows()) {
        array.extend(labels.read::<i32>(result, rows)?)?;
    }
    array.finish()
}

/// Wraps in `="…"` what a spreadsheet would turn into a formula, a date or another number.
/// Quotes alone do not stop that.
fn as_text(id: &str) -> Cow<'_, str> {
    const WORDS: [&str; 16] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
        "true",
        "false",
        "am",
        "pm",
    ];
    let keeps_its_digits = plain_integer(id).is_some() && id.len() <= 11;
    let letters = id.trim_matches(|letter: char| !letter.is_alphabetic()).to_lowercase();
    let is_read_as_value = letters.is_empty()
        || id.parse::<f64>().is_ok()
        || WORDS
            .iter()
            .any(|word| word.starts_with(&letters) && letters.len() >= word.len().min(3));
    let is_formula = id.trim_start().starts_with(['=', '+', '-', '@']);
    match (is_read_as_value || is_formula) && !keeps_its_digits && !id.is_empty() {
        true => format!("=\"{}\"", id.replace('"', "\"\"")).into(),
        false => id.into(),
    }
}
