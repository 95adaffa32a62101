//! What one field of text means.

use crate::io::input::settings::Decimal;

const MISSING: [&str; 9] = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?"];

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// A cell's value: NaN if it is missing, and `None` if it is text.
#[inline]
pub fn value(cell: &[u8], decimal: Decimal) -> Option<f64> {
    digits(cell, decimal).or_else(|| {
        let text = str::from_utf8(cell).ok()?.trim();
        match text {
            _ if is_missing(text) => Some(f64::NAN),
            _ if text.eq_ignore_ascii_case("true") => Some(1.0),
            _ if text.eq_ignore_ascii_case("false") => Some(0.0),
            _ => digits(text.replace('\u{2212}', "-").as_bytes(), decimal),
        }
    })
}

#[inline]
fn digits(cell: &[u8], decimal: Decimal) -> Option<f64> {
    if decimal == Decimal::Point {
        return fast_float2::parse(cell).ok();
    }
    let mut buffer = [0; 64];
    let swapped = buffer.get_mut(..cell.len())?;
    for (out, &byte) in swapped.iter_mut().zip(cell) {
        // A point becomes a comma, and so an error: it may group thousands.
        *out = match byte {
            b',' => b'.',
            b'.' => b',',
            other => other,
        };
    }
    fast_float2::parse(swapped).ok()
}

/// A number with either decimal mark.
pub fn number(cell: &str) -> Option<f64> {
    let read = |decimal| value(cell.as_bytes(), decimal);
    let with_groups = || grouped(cell.as_bytes(), both_marks(cell)?, false);
    read(Decimal::Point)
        .or_else(|| read(Decimal::Comma))
        .or_else(with_groups)
        .filter(|value| !value.is_nan())
}

/// The decimal mark of a cell that has both marks, which is the later one.
pub fn both_marks(cell: &str) -> Option<Decimal> {
    Some(if cell.rfind('.')? > cell.rfind(',')? { Decimal::Point } else { Decimal::Comma })
}

/// A number whose thousands are grouped by the other mark, as in "1,505.03". Without its
/// `decimal` mark it could be a fraction, so then the file must be known to `use_groups`.
pub fn grouped(cell: &[u8], decimal: Decimal, use_groups: bool) -> Option<f64> {
    let (point, mark) = if decimal == Decimal::Point { ('.', ',') } else { (',', '.') };
    let text = str::from_utf8(cell).ok()?.trim();
    let (whole, fraction) = text.split_once(point).or(use_groups.then_some((text, "")))?;
    let mut groups = whole.trim_start_matches(['-', '+', '\u{2212}']).split(mark);
    let is_regular = groups
        .next()
        .is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3)
        && !fraction.contains(mark);
    value(text.replace(mark, "").as_bytes(), decimal).filter(|_| is_regular)
}

pub fn is_text(cell: &str) -> bool {
    number(cell).is_none() && !is_missing(cell)
}

/// Whether a line's first field opens a comment beyond doubt. "#12" may be an id.
pub fn opens_comment(cell: &str) -> bool {
    cell == "#" || cell.starts_with("# ")
}

/// Whether text is a number in disguise, such as "$1,200", "15%" or "3 kg".
pub fn is_dressed_number(cell: &str) -> bool {
    let without_unit = match cell.rsplit_once(char::is_whitespace) {
        Some((amount, unit)) if unit.len() <= 4 && !unit.contains(char::is_numeric) => amount,
        _ => cell,
    };
    let is_dress = |letter: char| letter.is_whitespace() || "$€£¥%,'’()<>".contains(letter);
    without_unit.replace(is_dress, "").parse::<f64>().is_ok()
}

/// Whether a comma could as well group thousands, as in "12,500".
pub fn may_be_grouped(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+']).split_once(',').is_some_and(|(whole, rest)| {
        (1..=3).contains(&whole.len()) && !whole.starts_with('0') && rest.len() == 3
    })
}

/// The text within `="…"`, which is how a spreadsheet is told to leave an id alone.
pub fn unguarded(cell: &str) -> String {
    let inner = cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"'));
    inner.map_or_else(|| cell.into(), |inner| inner.replace("\"\"", "\""))
}

/// A class's name. One that is missing is empty, and "3.0" is "3".
pub fn class(cell: &str) -> String {
    match cell.trim().rsplit_once(['.', ',']).and(number(cell)) {
        Some(value) if value as i64 as f64 == value => (value as i64).to_string(),
        _ if ["NA", "NaN", "nan", "<NA>", "#N/A"].contains(&cell) => String::new(),
        _ => cell.trim().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Seed;
    use rand::RngExt;

    #[test]
    fn every_float_survives_printing_with_either_mark() {
        let mut rng = Seed(5).rng();
        for _ in 0..20_000 {
            let original = f64::from_bits(rng.random());
            let (point, modest) = (format!("{original:e}"), rng.random::<f64>() * 1e4);
            for (text, expected) in [(point, original), (format!("{modest:?}"), modest)] {
                let comma = text.replace('.', ",");
                if expected.is_finite() && comma != text {
                    assert_eq!(value(text.as_bytes(), Decimal::Point), Some(expected));
                    assert_eq!(value(comma.as_bytes(), Decimal::Comma), Some(expected));
                    assert_eq!(value(comma.as_bytes(), Decimal::Point), None);
                    assert_eq!(value(text.as_bytes(), Decimal::Comma), None);
                }
            }
        }
    }
}
