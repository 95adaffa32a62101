//! Fill values, valid ranges and scaling.

use super::number::Target;
use crate::linalg::vectorized;

/// What stored numbers stand for, by the netCDF attribute conventions.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Packing {
    /// Stored values that mean "no data". NaN may be one.
    pub fills: Vec<f64>,
    /// The least and greatest stored values that are data.
    pub valid: Option<[f64; 2]>,
    /// The factor, then the offset.
    pub scaling: Option<[f64; 2]>,
}

impl Packing {
    pub fn is_plain(&self) -> bool {
        self.fills.is_empty() && self.valid.is_none() && self.scaling.is_none()
    }

    /// Unpacks stored values in place, with `fill` for those that are not data.
    pub fn unpack<T: Target + Into<f64>>(&self, values: &mut [T], fill: T) {
        let [least, most] = self.valid.unwrap_or([f64::NEG_INFINITY, f64::INFINITY]);
        let nan_is_fill = self.fills.iter().any(|fill| fill.is_nan());
        let [factor, offset] = self.scaling.unwrap_or([1.0, 0.0]);
        let first = self.fills.first().copied().unwrap_or(f64::NAN);
        let rule = Rule { first, least, most, nan_is_fill, factor, offset };
        // With one fill value, which is the usual case, the loop has no branch.
        if self.fills.len() <= 1 {
            return vectorized(
                #[inline(always)]
                move || rule.apply(values, fill),
            );
        }
        for value in values {
            match self.fills.contains(&(*value).into()) {
                true => *value = fill,
                false => rule.apply(std::slice::from_mut(value), fill),
            }
        }
    }
}

/// A packing with only its `first` fill value, in a form that stays in registers.
#[derive(Clone, Copy)]
struct Rule {
    first: f64,
    least: f64,
    most: f64,
    nan_is_fill: bool,
    factor: f64,
    offset: f64,
}

impl Rule {
    #[inline(always)]
    fn apply<T: Target + Into<f64>>(self, values: &mut [T], fill: T) {
        for value in values {
            let stored: f64 = (*value).into();
            let absent = (stored == self.first)
                | (stored < self.least)
                | (stored > self.most)
                | (self.nan_is_fill & stored.is_nan());
            *value = if absent { fill } else { T::from_float(stored * self.factor + self.offset) };
        }
    }
}
