//! Standard output.

use crate::error::{Context, Result};
use std::io::Write;

pub fn print_either(value: &(impl serde::Serialize + std::fmt::Display), json: bool) -> Result<()> {
    if json { print(serde_json::to_string(value).expect("plain data")) } else { print(value) }
}

/// Unlike `println!`, this does not panic on a closed pipe.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    writeln!(std::io::stdout(), "{text}").or_failure(|| "cannot write to standard output".into())
}
