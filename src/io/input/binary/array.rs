//! Any range of an N-d array's items in row-major order, however the file lays them out.
//!
//! A plain row-major array is read in place. A chunked or turned one is read in *windows*:
//! runs of whole rows that end where chunks end, as far as their size allows.

use super::cache;
use super::geometry::{Geometry, strides};
use super::packing::Packing;
use super::pieces::{self, Pieces};
use super::raw::{PAGE, RawFile};
use super::transpose::reorder;
use crate::error::{Context, Result};
use std::ops::Range;
use std::rc::Rc;

const SMALLEST_WINDOW: usize = 1 << 18;
const LARGEST_WINDOW: usize = 1 << 27;

/// Reads a box, given along the stored axes, into `out` in row-major order.
pub trait Blocks {
    fn read(&self, block: &[Range<usize>], out: &mut [u8]) -> std::io::Result<()>;

    fn is_compressed(&self) -> bool {
        true
    }
}

/// Reads the items of a row-major array from `first` on. It is quickest when reads follow on.
pub trait Stream {
    fn read(&self, first: usize, out: &mut [u8]) -> Result<()>;

    fn is_compressed(&self) -> bool {
        false
    }
}

pub enum Storage {
    Raw(RawFile),
    Stream(Box<dyn Stream>),
    /// With the chunks' shape along the stored axes, if there are chunks.
    Library(Box<dyn Blocks>, Option<Vec<usize>>),
}

pub struct Array {
    /// For messages.
    pub name: String,
    pub geometry: Geometry,
    pub packing: Packing,
    storage: Rc<Storage>,
    number: usize,
    /// A window holds one index of each axis before this one, and all of each axis after it.
    window_axis: usize,
    window_height: usize,
    /// How many windows each chunk lies in.
    windows_per_chunk: usize,
    /// `None` if the file is as quick to read as a copy would be.
    pieces: Option<Pieces>,
    /// Whether parts were never written, and read as the fill value.
    pub has_gaps: bool,
}

impl Array {
    /// `geometry` must have passed its check.
    pub fn new(name: String, geometry: Geometry, storage: Storage, packing: Packing) -> Self {
        Self::with_row_axes(name, geometry.shape.len() - 1, geometry, Rc::new(storage), packing)
    }

    /// The same values with their axes in the order `axes`, of which the first `row_axes` number
    /// the rows.
    pub fn turned(&self, axes: &[usize], row_axes: usize) -> Self {
        let (name, geometry) = (self.name.clone(), self.geometry.turned(axes));
        let (storage, packing) = (self.storage.clone(), self.packing.clone());
        Self {
            has_gaps: self.has_gaps,
            ..Self::with_row_axes(name, row_axes, geometry, storage, packing)
        }
    }

    fn with_row_axes(
        name: String,
        row_axes: usize,
        geometry: Geometry,
        storage: Rc<Storage>,
        packing: Packing,
    ) -> Self {
        let Geometry { shape, item, order } = &geometry;
        let (mut unit, chunked) = match &*storage {
            Storage::Library(_, Some(chunk)) => (geometry.seen(chunk), true),
            _ => (vec![1; shape.len()], false),
        };
        if !geometry.is_in_order() && !chunked {
            // A window takes about two pages from each place that it reads. An odd count keeps
            // the rows of the transposition out of each other's cache sets.
            let mut wanted = 2 * PAGE / item + 17;
            for &axis in order.iter().rev() {
                unit[axis] = wanted;
                wanted = wanted.div_ceil(shape[axis].max(1));
            }
        }
        let steps = strides(shape, *item);
        let suits = |axis: usize| {
            let can_split = unit[axis] == 1 && axis + 1 < row_axes;
            steps[axis] <= if can_split { SMALLEST_WINDOW } else { LARGEST_WINDOW }
        };
        let axis = (0..shape.len()).find(|&axis| suits(axis)).expect("one item fits");
        let step = steps[axis].max(1);
        let wanted = SMALLEST_WINDOW.div_ceil(step).next_multiple_of(unit[axis].max(1));
        let height = wanted.min(LARGEST_WINDOW / step);
        let spanned = |axis: usize| unit[axis].min(shape[axis]);
        let rereads = (0..axis).map(spanned).product::<usize>() * spanned(axis).div_ceil(height);
        let is_compressed = matches!(&*storage, Storage::Library(from, _) if from.is_compressed());
        let pieces = (chunked && (is_compressed || rereads > 2)).then(|| {
            let window = [&vec![1; axis][..], &[height], &shape[axis + 1..]].concat();
            Pieces::new(&name, &geometry, &unit, &window)
        });
        Self {
            name,
            pieces,
            packing,
            number: cache::new_owner(),
            window_axis: axis,
            window_height: height,
            windows_per_chunk: if chunked { rereads } else { 1 },
            has_gaps: false,
            storage,
            geometry,
        }
    }

    pub fn items(&self) -> usize {
        self.geometry.shape.iter().product()
    }

    /// The bytes that a rank must keep, if a second pass is to inflate nothing. A stream's cannot
    /// be kept, and count as endless.
    pub fn inflated_bytes(&self) -> usize {
        match &*self.storage {
            Storage::Stream(stream) if stream.is_compressed() => usize::MAX,
            _ if self.pieces.is_some() => self.items() * self.geometry.item,
            _ => 0,
        }
    }

    /// Whether it lies in the file as it is read.
    pub fn is_plain(&self) -> bool {
        matches!(&*self.storage, Storage::Raw(_)) && self.geometry.is_in_order()
    }

    /// How many times one pass must inflate each chunk.
    pub fn rereads(&self) -> usize {
        let is_kept = self.windows_per_chunk == 1 || pieces::has_room(self.inflated_bytes());
        if is_kept { 1 } else { self.windows_per_chunk }
    }

    fn failed(&self) -> String {
        format!("cannot read {}, which may be damaged", self.name)
    }

    fn is_in_place(&self) -> bool {
        match &*self.storage {
            Storage::Raw(raw) => self.geometry.is_in_order() && !raw.has_gaps(),
            Storage::Stream(_) => true,
            Storage::Library(..) => false,
        }
    }

    /// Fills `out` with the stored bytes of the items from `first` on.
    pub fn read_into(&self, first: usize, mut out: &mut [u8]) -> Result<()> {
        let item = self.geometry.item;
        match &*self.storage {
            Storage::Raw(raw) if self.is_in_place() => {
                raw.read_at(out, first * item).or_input(|| self.failed())
            }
            Storage::Stream(stream) => stream.read(first, out),
            _ => self.visit(first..first + out.len() / item, 1, |bytes| {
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
            if self.is_in_place() {
                let count = items.len().min(SMALLEST_WINDOW.div_ceil(width * item) * width);
                buffer.resize(count * item, 0);
                self.read_into(items.start, &mut buffer)?;
                take(&buffer);
                items.start += count;
            } else {
                let (held, block) = self.window_around(items.start);
                let is_chunked = matches!(*self.storage, Storage::Library(_, Some(_)));
                let whole = is_chunked.then(|| self.items() * item);
                let fill = |out: &mut [u8]| self.fill_window(&block, out);
                let bytes =
                    cache::window((self.number, held.start), held.len() * item, whole, fill)?;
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
        let read = |out: &mut [u8]| match &*self.storage {
            Storage::Raw(raw) => raw.read_block(&stored, out).or_input(|| self.failed()),
            Storage::Library(blocks, _) => match &self.pieces {
                Some(pieces) => pieces.read(&stored, out, |block, out| blocks.read(block, out)),
                None => blocks.read(&stored, out),
            }
            .or_input(|| self.failed()),
            Storage::Stream(_) => unreachable!("a stream is read in place"),
        };
        if self.geometry.is_in_order() {
            return read(out);
        }
        let mut unordered = vec![0; out.len()];
        read(&mut unordered)?;
        let shape: Vec<usize> = block.iter().map(Range::len).collect();
        reorder(&unordered, out, &shape, &self.geometry.order, self.geometry.item);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::Seed;
    use rand::RngExt;
    use rand::seq::SliceRandom;

    #[test]
    fn any_range_of_an_array_in_any_order_comes_in_row_major_order() {
        let mut rng = Seed(2).rng();
        for _ in 0..300 {
            let shape: Vec<usize> =
                (0..rng.random_range(1..5)).map(|_| rng.random_range(1..20)).collect();
            let count: usize = shape.iter().product();
            let numbers = ndarray::ArrayD::from_shape_vec(&*shape, (0..count as u32).collect());
            let mut order: Vec<usize> = (0..shape.len()).collect();
            order.shuffle(&mut rng);
            let stored: Vec<u32> =
                numbers.unwrap().permuted_axes(&*order).iter().copied().collect();
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytemuck::cast_slice(&stored)).unwrap();
            let geometry = Geometry { shape: shape.clone(), order, item: 4 };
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
