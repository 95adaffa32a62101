//! From a cytometer's stored values to each dye's own signal: gains, then spillover.

use crate::error::Result;
use crate::io::input::binary::Stream;
use crate::io::input::part::Matrix;
use crate::linalg::{Eigenpairs, largest_eigenpairs};
use crate::matrix::{RowSlices, matrix};
use ndarray::{Array2, aview1};

/// A matrix that magnifies errors more than this is taken to have no inverse.
const WORST_CONDITION: f64 = 1e5;
/// More channels than any cytometer has. It bounds the time that a damaged keyword can take.
const MOST_CHANNELS: usize = 1 << 10;
/// How many of the first events tell whether the spillover is still in the values.
const EVENTS_PROBED: usize = 1 << 12;

/// How a channel's signal became its stored value.
#[derive(Clone, Copy, PartialEq)]
pub enum Amplifier {
    /// With its gain.
    Linear(f64),
    /// With the signal that is stored as 0, and its natural logarithm's increase for each unit.
    Logarithmic { start: f64, step: f64 },
}

impl Amplifier {
    pub const NONE: Self = Self::Linear(1.0);

    fn undo(self, stored: f64) -> f64 {
        match self {
            Self::Linear(gain) => stored / gain,
            Self::Logarithmic { start, step } => start * (stored * step).exp(),
        }
    }
}

pub struct Spillover {
    pub channels: Vec<usize>,
    /// Row i has the weights of all `channels` in the signal of dye i.
    unmixing: Array2<f64>,
}

impl Spillover {
    /// `text` holds a count, so many of the channels' `names`, and for each dye the share that
    /// each channel sees. `Ok(None)` if no dye spills into a channel of the file.
    pub fn parse(text: &str, names: &[&str]) -> std::result::Result<Option<Self>, String> {
        let words = Vec::from_iter(text.trim_end_matches(',').split(',').map(str::trim));
        let fits =
            |&count: &usize| count <= MOST_CHANNELS && words.len() == 1 + count * (count + 1);
        let count = words[0].parse().ok().filter(fits).ok_or("is not square")?;
        let (listed, shares) = words[1..].split_at(count);
        let shares = shares.iter().map(|word| word.parse().ok().filter(|at: &f64| at.abs() < 1e9));
        let shares = shares.collect::<Option<Vec<_>>>().ok_or("holds other things than shares")?;
        // Some instruments give the channels' numbers.
        let find = |word: &&str| {
            let by_number = || word.parse::<usize>().ok()?.checked_sub(1);
            names
                .iter()
                .position(|name| name == word)
                .or_else(by_number)
                .filter(|&at| at < names.len())
        };
        // Tools that compensate may rename the channels, and leave the keyword.
        let channels = Vec::from_iter(listed.iter().filter_map(find));
        if channels.is_empty() {
            return Ok(None);
        }
        let shares = matrix(shares, count);
        if shares == Array2::<f64>::eye(count) {
            return Ok(None);
        }
        if let Some(absent) = listed.iter().find(|word| find(word).is_none()) {
            return Err(format!("needs the channel {absent:?}, which the file lacks"));
        }
        // With SᵀS = V Λ Vᵀ, the inverse of Sᵀ is S V Λ⁻¹ Vᵀ.
        let Eigenpairs { values, vectors } = largest_eigenpairs(shares.t().dot(&shares), count);
        if values[count - 1] * WORST_CONDITION.powi(2) <= values[0] {
            return Err("has no inverse".into());
        }
        let unmixing = shares.dot(&(&vectors / &aview1(&values))).dot(&vectors.t());
        Ok(Some(Self { channels, unmixing: unmixing.as_standard_layout().into_owned() }))
    }

    /// Each event is summed by itself, so that it comes out the same in any tile.
    fn remove(&self, events: &mut Array2<f64>) {
        let mut seen = vec![0.0; self.channels.len()];
        for mut event in events.rows_mut() {
            seen.iter_mut().zip(&self.channels).for_each(|(value, &at)| *value = event[at]);
            for (weights, &at) in self.unmixing.each().zip(&self.channels) {
                event[at] = aview1(weights).dot(&aview1(&seen));
            }
        }
    }
}

/// Records of doubles, one for each channel.
pub struct Signals {
    pub stored: Box<dyn Matrix>,
    pub amplifiers: Vec<Amplifier>,
    pub spillover: Option<Spillover>,
}

impl Signals {
    fn unamplified(&self, events: std::ops::Range<usize>) -> Result<Array2<f64>> {
        let mut values = self.stored.read(events)?.into_double();
        for (mut channel, amplifier) in values.columns_mut().into_iter().zip(&self.amplifiers) {
            channel.mapv_inplace(|stored| amplifier.undo(stored));
        }
        Ok(values)
    }

    /// Whether the values hold the spillover: files that were compensated often keep the keyword.
    /// Where a dye spills most, a raw channel reads at least that, and a compensated one about 0.
    pub fn hold_spillover(&self, events: usize) -> Result<bool> {
        let Some(spillover) = &self.spillover else { return Ok(false) };
        let seen = self.unamplified(0..events.min(EVENTS_PROBED))?;
        let mut own = seen.clone();
        spillover.remove(&mut own);
        let mut spills =
            Vec::from_iter(seen.iter().zip(&own).map(|(seen, own)| (seen - own, *seen)));
        spills.retain(|(spill, _)| spill.is_finite());
        spills.sort_by(|a, b| b.0.total_cmp(&a.0));
        spills.truncate((seen.nrows() * spillover.channels.len()).div_ceil(100));
        Ok(4 * spills.iter().filter(|(spill, seen)| *seen < spill / 2.0).count() <= spills.len())
    }
}

impl Stream for Signals {
    fn read(&self, first: usize, out: &mut [u8]) -> Result<()> {
        let count = out.len() / (size_of::<f64>() * self.amplifiers.len());
        let mut values = self.unamplified(first..first + count)?;
        self.spillover.iter().for_each(|spillover| spillover.remove(&mut values));
        out.copy_from_slice(bytemuck::cast_slice(values.flat()));
        Ok(())
    }
}
