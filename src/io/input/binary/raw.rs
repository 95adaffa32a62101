//! Values that lie side by side in a file.

use super::geometry::{Geometry, corners, strides};
use crate::error::{Context, Result, refuse};
use crate::io::input::pool::Bytes;
use std::ops::Range;
use std::path::Path;

pub const PAGE: usize = 4096;

pub struct RawFile {
    /// From the first value on.
    bytes: Bytes,
    /// The stored shape, and the bytes between neighbours along each of its axes.
    shape: Vec<usize>,
    steps: Vec<usize>,
    item: usize,
}

impl RawFile {
    pub fn open(path: &Path, offset: u64, geometry: &Geometry) -> Result<Self> {
        let bytes = Bytes::open(path).or_input(|| format!("cannot open {}", path.display()))?;
        Self::within(&path.display().to_string(), &bytes, offset, geometry, None)
    }

    /// With `record_bytes`, the outermost axis takes that many bytes for each step.
    pub fn within(
        name: &str,
        bytes: &Bytes,
        offset: u64,
        geometry: &Geometry,
        record_bytes: Option<usize>,
    ) -> Result<Self> {
        let shape = geometry.stored(&geometry.shape);
        let mut steps = strides(&shape, geometry.item);
        let between = record_bytes.map_or(0, |bytes| bytes.saturating_sub(steps[0]));
        steps[0] += between;
        let gaps = between as f64 * shape[0].saturating_sub(1) as f64;
        let (len, end) = (bytes.len(), offset as f64 + geometry.bytes() + gaps);
        if (len as f64) < end && geometry.bytes() > 0.0 {
            refuse!(
                "{name} is truncated or damaged: its header promises {end} bytes, but it has {len}"
            );
        }
        Ok(Self { bytes: bytes.part(offset, u64::MAX), shape, steps, item: geometry.item })
    }

    pub fn has_gaps(&self) -> bool {
        self.steps[0] != self.shape[1..].iter().product::<usize>() * self.item
    }

    /// `at` counts bytes from the first value.
    pub fn read_at(&self, out: &mut [u8], at: usize) -> std::io::Result<()> {
        self.bytes.read_at(out, at as u64)
    }

    pub fn read_block(&self, block: &[Range<usize>], out: &mut [u8]) -> std::io::Result<()> {
        // One run covers the inner axes, as far out as nothing lies between their values.
        let (mut outer, mut run) = (block.len(), self.item);
        while outer > 0 && self.steps[outer - 1] == run {
            outer -= 1;
            run *= block[outer].len();
        }
        let inner = block.iter().zip(&self.steps).skip(outer);
        let first: usize = inner.map(|(axis, step)| axis.start * step).sum();
        // Short runs that lie close together share a read.
        let close = outer > 0 && self.steps[outer - 1] <= PAGE;
        let (mut held, mut buffer) = (0..0, Vec::new());
        for (corner, out) in corners(&block[..outer]).zip(out.chunks_exact_mut(run)) {
            let start =
                corner.iter().zip(&self.steps).fold(first, |sum, (at, step)| sum + at * step);
            if !close {
                self.read_at(out, start)?;
                continue;
            }
            if start + run > held.end {
                held = start..(start + 16 * PAGE).min(self.bytes.len() as usize);
                buffer.resize(held.len(), 0);
                self.read_at(&mut buffer, start)?;
            }
            out.copy_from_slice(&buffer[start - held.start..][..run]);
        }
        Ok(())
    }
}
