//! Telling this program's own outputs from other files.

use super::store::Store;
use crate::io::hdf5_turn;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The result's attribute that holds the fingerprints of its exports.
pub const FINGERPRINT: &str = "export_fingerprint";

#[derive(Clone, Copy)]
pub enum Form {
    Delimited(u8),
    Npy,
    Parquet,
    NetCdf,
}

pub const FORMS: [(&str, Form); 5] = [
    ("csv", Form::Delimited(b',')),
    ("tsv", Form::Delimited(b'\t')),
    ("npy", Form::Npy),
    ("parquet", Form::Parquet),
    ("nc", Form::NetCdf),
];

pub fn form_of(path: &Path) -> Option<Form> {
    let ending = path.extension()?;
    FORMS.iter().find(|pair| ending.eq_ignore_ascii_case(pair.0)).map(|pair| pair.1)
}

/// Where the whole result goes, if `output` names an export.
pub fn result_beside(output: &Path) -> Option<PathBuf> {
    form_of(output).map(|_| output.with_extension("result.h5"))
}

pub fn fingerprint(path: &Path) -> std::io::Result<String> {
    let (mut file, mut block, mut hash) = (File::open(path)?, Vec::new(), 0);
    while (&mut file).take(1 << 20).read_to_end(&mut block)? > 0 {
        block.resize(block.len().next_multiple_of(8), 0);
        let words = block.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        hash = words.fold(hash, |hash, word| crate::rng::mix(hash ^ word));
        block.clear();
    }
    Ok(format!("{}:{hash:016x}", file.metadata()?.len()))
}

/// Whether `path` is an export that nobody has changed, by the word of the result beside it.
pub fn is_export(path: &Path) -> bool {
    let known: Option<Vec<String>> =
        hdf5_turn(|| Store::open(&result_beside(path)?).ok()?.get_json("/", FINGERPRINT).ok());
    known.is_some_and(|known| fingerprint(path).is_ok_and(|found| known.contains(&found)))
}

/// Whether `path` is a result or an export.
pub fn is_output(path: &Path) -> bool {
    hdf5_turn(|| Store::is_result(path)) || is_export(path)
}
