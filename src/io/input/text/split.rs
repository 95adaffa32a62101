//! Cutting text into records and fields.
//!
//! A quote opens only at the start of a field, and is doubled within it (RFC 4180). Unlike a
//! stream parser, this can start at any record and pass over others without looking at fields.

use memchr::{memchr, memchr2, memchr3};
use std::borrow::Cow;

/// This delimiter stands for any run of spaces and tabs.
pub const SPACES: u8 = b' ';

fn is_padding(byte: u8, delimiter: u8) -> bool {
    byte == b' ' || byte == b'\t' && delimiter != b'\t'
}

/// The place just past the quote that closes a field whose text starts at `from`.
fn past_closing_quote(bytes: &[u8], mut from: usize) -> Option<usize> {
    loop {
        from += memchr(b'"', &bytes[from..])? + 1;
        if bytes.get(from) != Some(&b'"') {
            return Some(from);
        }
        from += 1;
    }
}

/// The place of the line break that ends the first record, if `bytes` reaches that far.
/// CRLF counts as two breaks with a blank record between them.
pub fn record_end(bytes: &[u8], delimiter: u8) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr3(b'\n', b'\r', b'"', &bytes[at..])?;
        if bytes[at] != b'"' {
            return Some(at);
        }
        let mut before = bytes[..at].iter().rev();
        let before = before.find(|&&byte| byte == delimiter || !is_padding(byte, delimiter));
        let opens = before.is_none_or(|&byte| byte == delimiter);
        at = if opens { past_closing_quote(bytes, at + 1)? } else { at + 1 };
    }
}

/// A cursor over one record's fields, which come without quotes or padding.
pub struct Fields<'a> {
    /// `None` after the last field.
    rest: Option<&'a [u8]>,
    delimiter: u8,
}

impl<'a> Fields<'a> {
    pub fn new(record: &'a [u8], delimiter: u8) -> Self {
        let record = if delimiter == SPACES { record.trim_ascii() } else { record };
        Self { rest: Some(record), delimiter }
    }

    /// Takes the next field only if it is a bare number with a decimal point, as nearly all are.
    #[inline(always)]
    pub fn bare_number(&mut self) -> Option<f64> {
        let rest = self.rest?;
        let (value, len) = fast_float2::parse_partial(rest).ok()?;
        self.rest = match rest.get(len) {
            None => None,
            Some(&byte) if byte == self.delimiter => Some(&rest[len + 1..]),
            Some(_) => return None,
        };
        Some(value)
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Cow<'a, [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (rest, delimiter) = (self.rest?, self.delimiter);
        let rest = &rest[rest.iter().take_while(|&&byte| is_padding(byte, delimiter)).count()..];
        let quoted = rest.starts_with(b"\"").then(|| past_closing_quote(rest, 1)).flatten();
        let from = quoted.unwrap_or(0);
        let end = match delimiter {
            SPACES => memchr2(b' ', b'\t', &rest[from..]),
            _ => memchr(delimiter, &rest[from..]),
        };
        self.rest = end.map(|end| &rest[from + end + 1..]);
        let field = rest[..end.map_or(rest.len(), |end| from + end)].trim_ascii_end();
        if quoted != Some(field.len()) {
            return Some(field.into());
        }
        let inner = &field[1..field.len() - 1];
        if memchr(b'"', inner).is_none() {
            return Some(inner.into());
        }
        let mut is_second = false;
        let single = inner.iter().copied().filter(|&byte| {
            is_second = byte == b'"' && !is_second;
            byte != b'"' || is_second
        });
        Some(single.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Seed;
    use rand::RngExt;

    #[test]
    fn what_a_csv_library_writes_is_split_back() {
        const LETTERS: &[u8] = b"ab1\",;\t\n\r|";
        let mut rng = Seed(3).rng();
        for round in 0..3000 {
            let delimiter = b",;\t|"[round % 4];
            let mut cell = || -> Vec<u8> {
                let len = rng.random_range(0..6);
                let inner = (0..len).map(|_| LETTERS[rng.random_range(0..LETTERS.len())]);
                // Padding at the ends of an unquoted field is not part of it.
                inner.collect::<Vec<_>>().trim_ascii().to_vec()
            };
            let rows: Vec<Vec<_>> = (0..4).map(|_| (0..3).map(|_| cell()).collect()).collect();
            let style = [csv::QuoteStyle::Necessary, csv::QuoteStyle::Always][round / 4 % 2];
            let mut writer = csv::WriterBuilder::new()
                .delimiter(delimiter)
                .quote_style(style)
                .from_writer(vec![]);
            rows.iter().for_each(|row| writer.write_record(row).unwrap());
            let text = writer.into_inner().unwrap();
            let mut rest = &text[..];
            for row in rows {
                let end = record_end(rest, delimiter).unwrap();
                assert_eq!(Fields::new(&rest[..end], delimiter).collect::<Vec<_>>(), row);
                rest = &rest[end + 1..];
            }
            assert!(rest.is_empty());
        }
    }

    #[test]
    fn the_quick_path_agrees_with_the_general_one_on_any_bytes() {
        const LETTERS: &[u8] = b"0123456789.e-+, \"\tx";
        let mut rng = Seed(4).rng();
        for round in 0..20_000 {
            let delimiter = b", \t"[round % 3];
            let len = rng.random_range(0..12);
            let text: Vec<u8> =
                (0..len).map(|_| LETTERS[rng.random_range(0..LETTERS.len())]).collect();
            let mut quick = Fields::new(&text, delimiter);
            for field in Fields::new(&text, delimiter) {
                match quick.bare_number() {
                    Some(value) => assert_eq!(str::from_utf8(&field).unwrap().parse(), Ok(value)),
                    None => assert_eq!(quick.next(), Some(field)),
                }
            }
            assert_eq!(quick.next(), None);
        }
    }
}
