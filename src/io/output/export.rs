//! Labels as .csv, .tsv, .npy, .parquet or .nc, copied from the result that is written beside them.

use super::draft::Draft;
use super::ours::{self, FINGERPRINT, FORMS, Form, fingerprint, form_of};
use super::rows::Slot;
use super::store::Store;
use super::values::Values;
use super::{netcdf, parquet};
use crate::error::{Context, Result, refuse};
use crate::io::input::{Input, Side, plain_integer};
use npyz::WriterBuilder;
use std::borrow::Cow;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

/// Endings that promise a format which we do not write. Any other gets the HDF5 result.
const FOREIGN: &str = "h5ad h5mu h5seurat loom zarr zip gz mat npz xlsx xls ods txt json jsonl feather \
    arrow pq rds rdata pkl pickle fcs tif tiff png pdf html nc4 cdf";

/// An export whose path has been checked.
pub struct Export {
    draft: Draft,
    form: Form,
}

impl Export {
    /// Where the whole result goes, if `output` names an export.
    pub fn result_beside(output: &Path) -> Option<PathBuf> {
        ours::result_beside(output)
    }

    /// `None` if `path` does not name an export.
    pub fn claim<'a>(
        path: &Path,
        inputs: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Option<Self>> {
        let ending = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        if FOREIGN.split(' ').any(|foreign| foreign == ending) {
            refuse!(
                "cannot write {}; let the output end in .h5 for the whole result, or in .{} for the labels",
                path.display(),
                FORMS.map(|pair| pair.0).join(", .")
            );
        }
        let claim = |form| Ok(Self { draft: Draft::begin(path, inputs, ours::is_export)?, form });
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
            (Form::Parquet, _) => parquet::write(&mut out, &result, input, columns, &failed)?,
            (Form::NetCdf, _) => netcdf::write(&mut out, &result, input, columns, &failed)?,
            (Form::Delimited(delimiter), _) => {
                let table = csv::WriterBuilder::new().delimiter(delimiter).from_writer(&mut out);
                self.write_table(table, &result, input, columns)?;
            }
        }
        out.flush().or_failure(failed)?;
        // labels.csv and labels.npy share one result, which must go on vouching for both.
        let target = &self.draft.target;
        let siblings = FORMS.map(|(ending, _)| target.with_extension(ending));
        let siblings = siblings.iter().filter(|path| ours::is_export(path)).map(PathBuf::as_path);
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
