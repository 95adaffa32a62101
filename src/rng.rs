//! Random streams keyed by what they are for, never by rank.

use rand::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};

/// A node in a tree of independent random streams.
#[derive(Debug, Clone, Copy)]
pub struct Seed(pub u64);

impl Seed {
    /// The stream of one member, block or restart.
    pub fn index(self, index: usize) -> Self {
        Self(mix(mix(self.0) ^ index as u64))
    }

    /// The stream of one named stage.
    pub fn stage(self, name: &str) -> Self {
        name.bytes().fold(self, |seed, byte| seed.index(byte.into()))
    }

    pub fn rng(self) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.0)
    }
}

/// Scrambles the bits of `value`, one to one.
#[inline]
pub fn mix(value: u64) -> u64 {
    SplitMix64::seed_from_u64(value).next_u64()
}

/// A random order of `0..len` that takes no memory: a Feistel network with cycle walking.
pub struct Permutation {
    len: usize,
    half_bits: u32,
    keys: [u64; 4],
}

impl Permutation {
    pub fn new(len: usize, seed: Seed) -> Self {
        Self {
            len,
            half_bits: len.next_power_of_two().ilog2().div_ceil(2).max(1),
            keys: std::array::from_fn(|round| seed.index(round).0),
        }
    }

    /// The item that stands at `position`.
    pub fn item_at(&self, position: usize) -> usize {
        self.walk(position, self.keys)
    }

    /// The position at which `item` stands.
    pub fn position_of(&self, item: usize) -> usize {
        let [a, b, c, d] = self.keys;
        self.walk(item, [d, c, b, a])
    }

    fn walk(&self, start: usize, keys: [u64; 4]) -> usize {
        let mask = (1 << self.half_bits) - 1;
        let mut value = start as u64;
        loop {
            let (mut left, mut right) = (value >> self.half_bits, value & mask);
            for key in keys {
                (left, right) = (right, left ^ (mix(right ^ key) & mask));
            }
            // The last swap is undone, so that reversed keys give the inverse.
            value = (right << self.half_bits) | left;
            if value < self.len as u64 {
                return value as usize;
            }
        }
    }
}

/// Makes a property test try the same cases in every run, and write no file.
#[cfg(test)]
pub fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..<_>::default() }
}

/// Standard normal rows for tests.
#[cfg(test)]
pub fn normal_rows(rows: usize, columns: usize, seed: u64) -> ndarray::Array2<f32> {
    use rand::RngExt;
    let mut rng = Seed(seed).rng();
    ndarray::Array2::from_shape_simple_fn((rows, columns), || {
        rng.sample(rand_distr::StandardNormal)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permutations_invert_at_every_length() {
        for len in (1..70).chain([1000, 4097]) {
            let order = Permutation::new(len, Seed(len as u64));
            for position in 0..len {
                assert!(order.item_at(position) < len);
                assert_eq!(order.position_of(order.item_at(position)), position);
            }
        }
    }

    #[test]
    fn a_prefix_samples_a_sorted_file_evenly() {
        let order = Permutation::new(1_000_000, Seed(3));
        let mut tenths = [0; 10];
        (0..10_000).for_each(|position| tenths[order.item_at(position) / 100_000] += 1);
        assert!(tenths.iter().all(|n| (880..1120).contains(n)), "{tenths:?}");
    }
}
