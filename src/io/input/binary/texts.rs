//! Text of any length, which a library decodes in boxes.

use super::cache;
use crate::error::Result;
use crate::io::input::part::Column;
use crate::io::input::tile::Cells;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

/// Cells that are decoded at once, unless a chunk has more. A wide matrix asks for only a few.
const WINDOW: usize = 1 << 14;
/// Enough for the ids and a few columns of classes, read in step.
const WINDOWS_KEPT: usize = 8;

/// A column's number and the first cell of its window, with the cells.
type Window = ((usize, usize), Rc<Vec<String>>);

thread_local!(static RECENT: RefCell<VecDeque<Window>> = RefCell::default());

pub struct Texts<F> {
    shape: Vec<usize>,
    /// A window's length along the first axis.
    height: usize,
    number: usize,
    decode: F,
}

impl<F: Fn(&[Range<usize>]) -> Result<Vec<String>>> Texts<F> {
    /// `chunk` is a chunk's length along the first axis.
    pub fn new(shape: Vec<usize>, chunk: usize, decode: F) -> Self {
        let inner = shape[1..].iter().product::<usize>().max(1);
        let height = WINDOW.div_ceil(inner).next_multiple_of(chunk.clamp(1, 64 * WINDOW));
        Self { shape, height, number: cache::new_owner(), decode }
    }

    fn window(&self, first: usize) -> Result<Rc<Vec<String>>> {
        RECENT.with_borrow_mut(|recent| {
            let key = (self.number, first);
            if let Some((_, cells)) = recent.iter().find(|window| window.0 == key) {
                return Ok(cells.clone());
            }
            recent.retain(|window| window.0.0 != self.number);
            recent.truncate(WINDOWS_KEPT - 1);
            let mut block: Vec<_> = self.shape.iter().map(|&len| 0..len).collect();
            block[0] = first..self.shape[0].min(first + self.height);
            recent.push_front((key, Rc::new((self.decode)(&block)?)));
            Ok(recent[0].1.clone())
        })
    }
}

impl<F: Fn(&[Range<usize>]) -> Result<Vec<String>>> Column for Texts<F> {
    fn read(&self, mut rows: Range<usize>) -> Result<Cells> {
        let len = self.height * self.shape[1..].iter().product::<usize>();
        let mut cells = Vec::with_capacity(rows.len());
        while !rows.is_empty() {
            let (window, from) = (self.window(rows.start / len * self.height)?, rows.start % len);
            let count = rows.len().min(len - from);
            cells.extend_from_slice(&window[from..from + count]);
            rows.start += count;
        }
        Ok(Cells::Text(cells))
    }
}
