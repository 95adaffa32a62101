//! Counts as messages word them.

use std::fmt::Display;

/// The words that follow a printed count.
pub fn agreeing<'a>(count: &str, one: &'a str, many: &'a str) -> &'a str {
    if count == "1" { one } else { many }
}

/// "1 row" or "2 rows". The words may take in a verb that agrees with them.
pub fn counted(count: impl Display, one: &str, many: &str) -> String {
    let count = count.to_string();
    format!("{count} {}", agreeing(&count, one, many))
}
