//! Attributes, and what the netCDF conventions make of them.

use crate::error::{Result, refuse};
use crate::io::input::binary::{Class, Number, Packing};
use hdf5::dataset::FillValue;
use hdf5::plist::DatasetCreate;
use hdf5::types::{FixedAscii, FixedUnicode, TypeDescriptor, VarLenAscii, VarLenUnicode};
use hdf5::{Attribute, Dataset, H5Type, Location};

pub fn has(object: &Location, name: &str) -> bool {
    object.attr(name).is_ok()
}

/// An attribute's strings, in whichever of HDF5's four string types it has.
pub fn texts(object: &Location, name: &str) -> Vec<String> {
    fn read<T: H5Type + AsRef<[u8]>>(attribute: &Attribute) -> Option<Vec<String>> {
        let text = |value: &T| String::from_utf8_lossy(value.as_ref()).into_owned();
        Some(attribute.read_raw::<T>().ok()?.iter().map(text).collect())
    }
    let forms = [
        read::<VarLenUnicode>,
        read::<VarLenAscii>,
        read::<FixedAscii<256>>,
        read::<FixedUnicode<256>>,
    ];
    let attribute = object.attr(name).ok();
    attribute.and_then(|found| forms.iter().find_map(|read| read(&found))).unwrap_or_default()
}

pub fn text(object: &Location, name: &str) -> Option<String> {
    texts(object, name).into_iter().next()
}

/// An attribute's numbers. Some writers store them as text.
pub fn numbers(object: &Location, name: &str) -> Result<Vec<f64>> {
    let Ok(attribute) = object.attr(name) else { return Ok(Vec::new()) };
    let from_text = || Some(vec![text(object, name)?.trim().parse().ok()?]);
    match attribute.read_raw().ok().or_else(from_text) {
        Some(values) => Ok(values),
        None => refuse!(
            "the attribute {name} of {} in {} is not a number; mend or remove it",
            object.name(),
            object.filename()
        ),
    }
}

pub fn is_netcdf_variable(dataset: &Dataset) -> bool {
    let marks = ["_Netcdf4Dimid", "_Netcdf4Coordinates"];
    marks.iter().any(|mark| has(dataset, mark))
        || dataset.file().is_ok_and(|file| has(&file, "_NCProperties"))
}

/// The fill value of a dataset that has no `_FillValue`.
fn default_fill(dataset: &Dataset, number: Number) -> Option<f64> {
    let is_set = |list: &DatasetCreate| list.fill_value_defined() == FillValue::UserDefined;
    let own = dataset.dcpl().ok().filter(is_set).and_then(|list| list.fill_value_as::<f64>());
    // Zero is too often both the fill value and a measurement.
    let own = own.filter(|&fill| fill != 0.0);
    if !is_netcdf_variable(dataset) {
        return own;
    }
    // In no-fill mode the file does not record netCDF's defaults, but writers still use them.
    let span = 256_f64.powi(number.size as i32);
    let standard = match number.class {
        Class::Signed => 1.0 - span / 2.0,
        Class::Unsigned => span - 1.0,
        Class::Float => 9.969_209_968_386_869e36,
    };
    (number.size > 1).then_some(own.unwrap_or(standard))
}

/// How to read `dataset`, which stores `number`s. The attribute `_Unsigned` changes their class.
pub fn packing(dataset: &Dataset, number: &mut Number) -> Result<Packing> {
    let mut fills = numbers(dataset, "_FillValue")?;
    if fills.is_empty() {
        fills.extend(default_fill(dataset, *number));
    }
    fills.extend(numbers(dataset, "missing_value")?);
    let unsigned = number.class == Class::Signed
        && text(dataset, "_Unsigned").is_some_and(|flag| flag.eq_ignore_ascii_case("true"));
    if unsigned {
        number.class = Class::Unsigned;
    }
    let as_stored = |value: f64| match (number.class, number.size) {
        (Class::Float, 2) => half::f16::from_f64(value).into(),
        (Class::Float, 4) => f64::from(value as f32),
        _ if unsigned && value < 0.0 => value + 256_f64.powi(number.size as i32),
        _ => value,
    };
    let pair = |names: [&str; 2], defaults: [f64; 2]| -> Result<Option<[f64; 2]>> {
        let [first, second] = [numbers(dataset, names[0])?, numbers(dataset, names[1])?];
        if first.len() > 1 || second.len() > 1 {
            let (name, file) = (dataset.name(), dataset.filename());
            refuse!("{name} in {file} has several values in {names:?}, where netCDF allows one");
        }
        let values =
            [first.first().unwrap_or(&defaults[0]), second.first().unwrap_or(&defaults[1])];
        Ok(Some(values.map(|value| *value)).filter(|values| *values != defaults))
    };
    let valid = match numbers(dataset, "valid_range")?[..] {
        [least, most] => Some([least, most]),
        _ => pair(["valid_min", "valid_max"], [f64::NEG_INFINITY, f64::INFINITY])?,
    };
    let scaling = pair(["scale_factor", "add_offset"], [1.0, 0.0])?;
    // A range is in stored units, unless every bound has the float type of the scaling.
    let type_of = |name: &str| dataset.attr(name).ok()?.dtype().ok()?.to_descriptor().ok();
    let unpacked = type_of("scale_factor").or_else(|| type_of("add_offset"));
    let mut bounds = ["valid_range", "valid_min", "valid_max"].into_iter().filter_map(type_of);
    let is_unpacked = matches!(unpacked, Some(TypeDescriptor::Float(_)))
        && bounds.all(|bound| Some(bound) == unpacked);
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
