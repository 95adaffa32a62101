//! Stored numbers, and their conversion.

use std::sync::LazyLock;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Number {
    pub class: Class,
    /// 1, 2, 4 or 8 bytes; a float has at least 2.
    pub size: usize,
    /// Whether the byte order is not this machine's.
    pub swapped: bool,
}

/// What numbers are converted to.
pub trait Target: bytemuck::Pod {
    /// The stored form that needs no conversion.
    const NATIVE: Number;
    fn from_signed(value: i64) -> Self;
    fn from_unsigned(value: u64) -> Self;
    fn from_float(value: f64) -> Self;
}

macro_rules! target {
    ($($target:ty: $class:ident),*) => {$(
        #[allow(clippy::unnecessary_cast)]
        impl Target for $target {
            const NATIVE: Number =
                Number { class: Class::$class, size: size_of::<Self>(), swapped: false };
            fn from_signed(value: i64) -> Self { value as Self }
            fn from_unsigned(value: u64) -> Self { value as Self }
            fn from_float(value: f64) -> Self { value as Self }
        }
    )*};
}
target!(f32: Float, f64: Float, i64: Signed);

static HALVES: LazyLock<Vec<f32>> =
    LazyLock::new(|| (0..=u16::MAX).map(|bits| half::f16::from_bits(bits).to_f32()).collect());

impl Number {
    pub fn new(class: Class, size: usize, big_endian: bool) -> Self {
        Self { class, size, swapped: size > 1 && big_endian != cfg!(target_endian = "big") }
    }

    /// The numbers that `bytes` hold.
    pub fn values<T: Target>(self, bytes: &[u8]) -> Vec<T> {
        let mut values = bytemuck::zeroed_vec(bytes.len() / self.size);
        self.convert([(bytes, &mut values[..])].into_iter());
        values
    }

    pub fn fits_single(self) -> bool {
        self.size <= 2 || (self.class, self.size) == (Class::Float, 4)
    }

    /// Converts each run of stored numbers into its place.
    pub fn convert<'a, T: Target>(self, runs: impl Iterator<Item = (&'a [u8], &'a mut [T])>) {
        macro_rules! each {
            ($stored:ty, $convert:expr) => {
                for (bytes, out) in runs {
                    let pairs = bytes.as_chunks().0.iter().zip(out);
                    let convert = |bytes| $convert(<$stored>::from_ne_bytes(bytes));
                    match self.swapped {
                        false => pairs.for_each(|(&bytes, out)| *out = convert(bytes)),
                        true => pairs.for_each(|(&bytes, out)| {
                            *out = $convert(<$stored>::from_ne_bytes(bytes).swap_bytes())
                        }),
                    }
                }
            };
        }
        match (self.class, self.size) {
            (Class::Signed, 1) => each!(i8, |value| T::from_signed(i64::from(value))),
            (Class::Signed, 2) => each!(i16, |value| T::from_signed(i64::from(value))),
            (Class::Signed, 4) => each!(i32, |value| T::from_signed(i64::from(value))),
            (Class::Signed, _) => each!(i64, T::from_signed),
            (Class::Unsigned, 1) => each!(u8, |value| T::from_signed(i64::from(value))),
            (Class::Unsigned, 2) => each!(u16, |value| T::from_signed(i64::from(value))),
            (Class::Unsigned, 4) => each!(u32, |value| T::from_signed(i64::from(value))),
            (Class::Unsigned, _) => each!(u64, T::from_unsigned),
            (Class::Float, 2) => {
                let halves = &HALVES[..=u16::MAX.into()];
                each!(u16, |bits| T::from_float(halves[usize::from(bits)].into()));
            }
            (Class::Float, 4) => each!(u32, |bits| T::from_float(f32::from_bits(bits).into())),
            (Class::Float, _) => each!(u64, |bits| T::from_float(f64::from_bits(bits))),
        }
    }
}
