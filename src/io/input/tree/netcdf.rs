//! netCDF's conventions for what stored numbers stand for.

use super::node::Object;
use crate::error::{Result, refuse};
use crate::io::input::binary::{Class, Number, Packing};
use crate::io::input::grid::Attribute;

/// What netCDF writes where a variable without `_FillValue` has no data. Bytes have none.
pub fn standard_fill(number: Number) -> Option<f64> {
    let span = 256_f64.powi(number.size as i32);
    (number.size > 1).then_some(match number.class {
        Class::Signed => 1.0 - span / 2.0,
        Class::Unsigned => span - 1.0,
        Class::Float => 9.969_209_968_386_869e36,
    })
}

/// How to read `array`, which stores `number`s, and whose format has this `fill` value unless
/// `_FillValue` gives one. The attributes may change whether the numbers have a sign.
pub fn packing(
    array: &(dyn Object + 'static),
    number: &mut Number,
    fill: Option<f64>,
) -> Result<Packing> {
    let mut fills = array.numbers("_FillValue")?;
    if fills.is_empty() {
        fills.extend(fill);
    }
    fills.extend(array.numbers("missing_value")?);
    let pair = |names: [&str; 2], defaults: [f64; 2]| -> Result<Option<[f64; 2]>> {
        let [first, second] = [array.numbers(names[0])?, array.numbers(names[1])?];
        if first.len() > 1 || second.len() > 1 {
            let name = array.place();
            refuse!("{name} has several values in {names:?}, where netCDF allows one");
        }
        let values =
            [first.first().unwrap_or(&defaults[0]), second.first().unwrap_or(&defaults[1])];
        Ok(Some(values.map(|value| *value)).filter(|values| *values != defaults))
    };
    let valid = match array.numbers("valid_range")?[..] {
        [least, most] => Some([least, most]),
        _ => pair(["valid_min", "valid_max"], [f64::NEG_INFINITY, f64::INFINITY])?,
    };
    let scaling = pair(["scale_factor", "add_offset"], [1.0, 0.0])?;
    // A range is in stored units, unless every bound has the float type of the scaling.
    let type_of = |name: &str| match array.attribute(name)? {
        Attribute::Numbers(_, float_size) => Some(float_size),
        _ => Some(None),
    };
    let unpacked = type_of("scale_factor").or_else(|| type_of("add_offset"));
    let bounds = || ["valid_range", "valid_min", "valid_max"].into_iter().filter_map(type_of);
    let is_unpacked =
        matches!(unpacked, Some(Some(_))) && bounds().all(|bound| Some(bound) == unpacked);
    let stored = number.class;
    let span = 256_f64.powi(number.size as i32);
    // A range that only unsigned bytes or shorts can fill says what `_Unsigned` does. In the
    // variable's own type, its top has wrapped round.
    let is_high =
        |most: f64| (span / 2.0..span).contains(&most) || (-span / 2.0..0.0).contains(&most);
    let has_unsigned_range = (number.size == 1 && !is_unpacked
        || number.size == 2 && bounds().all(|float_size| float_size.is_none()))
        && valid.is_some_and(|[least, most]| least >= 0.0 && is_high(most));
    number.class = match (stored, &*array.text("_Unsigned").to_lowercase()) {
        (Class::Signed, "true") => Class::Unsigned,
        (Class::Signed, "") if has_unsigned_range => Class::Unsigned,
        (Class::Unsigned, "false") => Class::Signed,
        _ => stored,
    };
    let as_stored = |value: f64| match (stored, number.class, number.size) {
        (Class::Float, _, 2) => half::f16::from_f64(value).into(),
        (Class::Float, _, 4) => f64::from(value as f32),
        (Class::Signed, Class::Unsigned, _) if value < 0.0 => value + span,
        (Class::Unsigned, Class::Signed, _) if value >= span / 2.0 => value - span,
        _ => value,
    };
    let valid = valid.map(|ends| match scaling {
        Some([factor, offset]) if is_unpacked && number.class != Class::Float => {
            let [a, b] = ends.map(|end| ((end - offset) / factor).round());
            [a.min(b), a.max(b)]
        }
        _ => ends.map(as_stored),
    });
    let mut fills: Vec<f64> = fills.into_iter().map(as_stored).collect();
    fills.dedup();
    Ok(Packing { fills, valid, scaling })
}
