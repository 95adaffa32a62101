//! Any range of an N-d array's items in row-major order, however the file lays them out.
//!
//! A plain row-major array is read in place. A chunked or column-major one is read in *windows*:
//! runs of whole rows that end where chunks end, so that no chunk is decompressed twice in a pass.

use super::transpose::reverse_axes;
use super::{Packing, cache};
use crate::error::{Context, Result, refuse};
use crate::io::input::{MAX_ROW_BYTES, MAX_ROWS};
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

const SMALLEST_WINDOW: usize = 1 << 18;
const LARGEST_WINDOW: usize = 1 << 27;
const PAGE: usize = 4096;

/// Reads a box, given along the stored axes, into `out` in row-major order.
pub trait Blocks {
    fn read(&self, block: &[Range<usize>], out: &mut [u8]) -> std::io::Result<()>;
}

pub enum Storage {
    Raw(RawFile),
    /// With the chunks' shape along the stored axes, if there are chunks.
    Library(Box<dyn Blocks>, Option<Vec<usize>>),
}

/// Values that lie side by side in a file.
pub struct RawFile {
    file: File,
    offset: u64,
}

impl RawFile {
    pub fn open(path: &Path, offset: u64, geometry: &Geometry) -> Result<Self> {
        let opening = || format!("cannot open {}", path.display());
        let file = File::open(path).or_input(opening)?;
        let (len, end) =
            (file.metadata().or_input(opening)?.len(), offset as f64 + geometry.bytes());
        if (len as f64) < end {
            refuse!(
                "{} is truncated or damaged: its header promises {end} bytes, but it has {len}",
                path.display()
            );
        }
        Ok(Self { file, offset })
    }

    fn read_block(
        &self,
        geometry: &Geometry,
        block: &[Range<usize>],
        out: &mut [u8],
    ) -> std::io::Result<()> {
        let steps = strides(&geometry.stored(&geometry.shape), geometry.item);
        let (run, outer) = block.split_last().expect("an array has an axis");
        // Short runs that lie close together share a read.
        let close = steps[outer.len().saturating_sub(1)] <= PAGE;
        let mut reader = BufReader::with_capacity(if close { 16 * PAGE } else { 0 }, &self.file);
        let mut position = reader.seek(SeekFrom::Start(self.offset))?;
        for (corner, out) in corners(outer).zip(out.chunks_exact_mut(run.len() * geometry.item)) {
            let within: usize = corner.iter().zip(&steps).map(|(at, step)| at * step).sum();
            let start = self.offset + (within + run.start * geometry.item) as u64;
            if close {
                reader.seek_relative((start - position) as i64)?;
                reader.read_exact(out)?;
                position = start + out.len() as u64;
            } else {
                self.file.read_exact_at(out, start)?;
            }
        }
        Ok(())
    }
}

/// Every index of a box, in row-major order.
pub fn corners(block: &[Range<usize>]) -> impl Iterator<Item = Vec<usize>> {
    let lens: Vec<usize> = block.iter().map(Range::len).collect();
    let steps = strides(&lens, 1);
    (0..lens.iter().product()).map(move |number: usize| {
        block
            .iter()
            .zip(&steps)
            .map(|(axis, step)| axis.start + number / step % axis.len())
            .collect()
    })
}

/// The distance between neighbours along each axis of a row-major array.
pub fn strides(shape: &[usize], item: usize) -> Vec<usize> {
    (1..=shape.len()).map(|next| shape[next..].iter().product::<usize>() * item).collect()
}

#[derive(Clone)]
pub struct Geometry {
    /// As the user sees it, with at least one axis.
    pub shape: Vec<usize>,
    /// Whether the stored axes are those of `shape` in reverse.
    pub column_major: bool,
    /// Bytes in one value or record.
    pub item: usize,
}

impl Geometry {
    /// A float, as a damaged header can claim more than any integer holds.
    pub fn bytes(&self) -> f64 {
        self.shape.iter().map(|&len| len as f64).product::<f64>() * self.item as f64
    }

    /// Refuses sizes that would overflow, or that no buffer should be made for.
    pub fn check(&self, name: &str) -> Result<()> {
        let extent = |axes: &[usize]| axes.iter().map(|&len| len.max(1) as f64).product::<f64>();
        let rows = extent(&self.shape[..self.shape.len().max(2) - 1]);
        if rows > MAX_ROWS as f64 || extent(&self.shape) * self.item as f64 > 2e18 {
            let shape = &self.shape;
            refuse!("{name} claims the shape {shape:?}, past the limit of {MAX_ROWS} rows");
        }
        if !(1..=MAX_ROW_BYTES).contains(&self.item) {
            refuse!("{name} claims values of {} bytes; the limit is {MAX_ROW_BYTES}", self.item);
        }
        Ok(())
    }

    /// Turns something per axis from the user's order to the stored one, or back.
    fn stored<T: Clone>(&self, axes: &[T]) -> Vec<T> {
        if self.column_major { axes.iter().rev().cloned().collect() } else { axes.to_vec() }
    }
}

pub struct Array {
    /// For messages.
    pub name: String,
    pub geometry: Geometry,
    pub packing: Packing,
    storage: Storage,
    number: usize,
    /// A window holds one index of each axis before this one, and all of each axis after it.
    window_axis: usize,
    window_height: usize,
    /// How many times one pass must decompress each chunk.
    pub rereads: usize,
    /// Whether parts were never written, and read as the fill value.
    pub has_gaps: bool,
}

impl Array {
    /// `geometry` must have passed its check.
    pub fn new(name: String, geometry: Geometry, storage: Storage, packing: Packing) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let Geometry { shape, item, .. } = &geometry;
        let (mut unit, chunked) = match &storage {
            Storage::Library(_, Some(chunk)) => (geometry.stored(chunk), true),
            _ => (vec![1; shape.len()], false),
        };
        if geometry.column_major && !chunked {
            // An odd count keeps the rows of the transposition out of each other's cache sets.
            unit[0] = 2 * PAGE / item + 17;
        }
        let steps = strides(shape, *item);
        let suits = |axis: usize| {
            let can_split = unit[axis] == 1 && axis + 2 < shape.len();
            steps[axis] <= if can_split { SMALLEST_WINDOW } else { LARGEST_WINDOW }
        };
        let axis = (0..shape.len()).find(|&axis| suits(axis)).expect("one item fits");
        let step = steps[axis].max(1);
        let wanted = SMALLEST_WINDOW.div_ceil(step).next_multiple_of(unit[axis].max(1));
        let height = wanted.min(LARGEST_WINDOW / step);
        let spanned = |axis: usize| unit[axis].min(shape[axis]);
        let rereads = (0..axis).map(spanned).product::<usize>() * spanned(axis).div_ceil(height);
        Self {
            name,
            packing,
            number: COUNT.fetch_add(1, Ordering::Relaxed),
            window_axis: axis,
            window_height: height,
            rereads: if chunked { rereads } else { 1 },
            has_gaps: false,
            storage,
            geometry,
        }
    }

    pub fn items(&self) -> usize {
        self.geometry.shape.iter().product()
    }

    fn failed(&self) -> String {
        format!("cannot read {}, which may be damaged", self.name)
    }

    fn in_place(&self) -> Option<&RawFile> {
        let is_vector = self.geometry.shape.iter().filter(|&&len| len > 1).count() <= 1;
        match &self.storage {
            Storage::Raw(raw) if is_vector || !self.geometry.column_major => Some(raw),
            _ => None,
        }
    }

    /// Fills `out` with the stored bytes of the items from `first` on.
    pub fn read_into(&self, first: usize, mut out: &mut [u8]) -> Result<()> {
        let item = self.geometry.item;
        match self.in_place() {
            Some(raw) => {
                let start = raw.offset + (first * item) as u64;
                raw.file.read_exact_at(out, start).or_input(|| self.failed())
            }
            None => self.visit(first..first + out.len() / item, 1, |bytes| {
                out.split_off_mut(..bytes.len()).expect("counted").copy_from_slice(bytes);
            }),
        }
    }

    /// Hands the bytes of `items` to `take`, in pieces of whole rows of `width` items.
    pub fn visit(
        &self,
        mut items: Range<usize>,
        width: usize,
        mut take: impl FnMut(&[u8]),
    ) -> Result<()> {
        let item = self.geometry.item;
        let mut buffer = Vec::new();
        while !items.is_empty() {
            if self.in_place().is_some() {
                let count = items.len().min(SMALLEST_WINDOW.div_ceil(width * item) * width);
                buffer.resize(count * item, 0);
                self.read_into(items.start, &mut buffer)?;
                take(&buffer);
                items.start += count;
            } else {
                let (held, block) = self.window_around(items.start);
                let keep = matches!(self.storage, Storage::Library(_, Some(_)));
                let fill = |out: &mut [u8]| self.fill_window(&block, out);
                let bytes =
                    cache::window((self.number, held.start), held.len() * item, keep, fill)?;
                let end = items.end.min(held.end);
                take(&bytes[(items.start - held.start) * item..(end - held.start) * item]);
                items.start = end;
            }
        }
        Ok(())
    }

    /// The items of the window that holds item `at`, and its box.
    fn window_around(&self, at: usize) -> (Range<usize>, Vec<Range<usize>>) {
        let (shape, steps) = (&self.geometry.shape, strides(&self.geometry.shape, 1));
        let extent = |axis: usize| {
            let height = match axis.cmp(&self.window_axis) {
                std::cmp::Ordering::Less => 1,
                std::cmp::Ordering::Equal => self.window_height,
                std::cmp::Ordering::Greater => shape[axis],
            };
            let start = at / steps[axis] % shape[axis] / height * height;
            start..shape[axis].min(start + height)
        };
        let block: Vec<_> = (0..shape.len()).map(extent).collect();
        let first: usize = block.iter().zip(steps).map(|(axis, step)| axis.start * step).sum();
        (first..first + block.iter().map(Range::len).product::<usize>(), block)
    }

    fn fill_window(&self, block: &[Range<usize>], out: &mut [u8]) -> Result<()> {
        let stored = self.geometry.stored(block);
        let read = |out: &mut [u8]| match &self.storage {
            Storage::Raw(raw) => {
                raw.read_block(&self.geometry, &stored, out).or_input(|| self.failed())
            }
            Storage::Library(blocks, _) => blocks.read(&stored, out).or_input(|| self.failed()),
        };
        if !self.geometry.column_major || block.len() == 1 {
            return read(out);
        }
        let mut reversed = vec![0; out.len()];
        read(&mut reversed)?;
        let shape: Vec<usize> = block.iter().map(Range::len).collect();
        reverse_axes(&reversed, out, &shape, self.geometry.item);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Seed;
    use rand::RngExt;

    #[test]
    fn any_range_of_a_column_major_array_comes_in_row_major_order() {
        let mut rng = Seed(2).rng();
        for _ in 0..300 {
            let shape: Vec<usize> =
                (0..rng.random_range(1..5)).map(|_| rng.random_range(1..20)).collect();
            let count: usize = shape.iter().product();
            let numbers = ndarray::ArrayD::from_shape_vec(&*shape, (0..count as u32).collect());
            let stored: Vec<u32> = numbers.unwrap().t().iter().copied().collect();
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytemuck::cast_slice(&stored)).unwrap();
            let geometry = Geometry { shape: shape.clone(), column_major: true, item: 4 };
            let raw = Storage::Raw(RawFile::open(file.path(), 0, &geometry).unwrap());
            let mut array = Array::new(String::new(), geometry, raw, Packing::default());
            array.window_axis = rng.random_range(0..shape.len());
            array.window_height = rng.random_range(1..9);
            let first = rng.random_range(0..count);
            let mut found = vec![0_u32; rng.random_range(1..=count - first)];
            array.read_into(first, bytemuck::cast_slice_mut(&mut found)).unwrap();
            assert!(
                found.iter().zip(first..).all(|(&value, at)| value as usize == at),
                "{shape:?}"
            );
        }
    }
}
