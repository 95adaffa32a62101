//! Decoded windows of all open arrays, within one budget for the rank.

use crate::error::Result;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub const BUDGET_BYTES: usize = 256 << 20;
/// What is kept of an array that cannot stay whole: enough to read a batch's side columns.
const PASSING_BYTES: usize = 16 << 20;

/// An array's number, and the first item of its window.
type Key = (usize, usize);

/// A number that no other array has.
pub fn new_owner() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

/// Tells this rank's cache how many ranks share each array.
pub fn share_among(ranks: usize) {
    CACHE.with_borrow_mut(|cache| cache.others = ranks - 1);
}

#[derive(Default)]
struct Cache {
    /// Each window with the time of its last use.
    windows: BTreeMap<Key, (u64, Rc<Vec<u8>>)>,
    by_age: BTreeMap<u64, Key>,
    clock: u64,
    bytes: usize,
    /// How many other ranks share the rows.
    others: usize,
}

thread_local!(static CACHE: RefCell<Cache> = RefCell::default());

impl Cache {
    fn remove(&mut self, key: Key) -> Option<Rc<Vec<u8>>> {
        let (used, window) = self.windows.remove(&key)?;
        self.by_age.remove(&used);
        self.bytes -= window.len();
        Some(window)
    }

    /// Makes room for `len` bytes, in the memory of a window that goes if there is one.
    fn make_room(&mut self, array: usize, len: usize, whole: Option<usize>) -> Vec<u8> {
        let allowed = match whole {
            Some(whole) if whole / (self.others + 1) <= BUDGET_BYTES => usize::MAX,
            Some(_) => PASSING_BYTES / len.max(1),
            None => 0,
        };
        let own = || self.windows.range((array, 0)..(array + 1, 0));
        let oldest = (allowed < usize::MAX && own().count() > allowed)
            .then(|| own().min_by_key(|(_, (used, _))| *used).map(|(&key, _)| key));
        let mut freed = oldest.flatten().and_then(|key| self.remove(key));
        while let Some((_, &oldest)) = self.by_age.first_key_value()
            && self.bytes + len > BUDGET_BYTES
        {
            freed = self.remove(oldest);
        }
        let mut same_size = freed.and_then(Rc::into_inner).filter(|bytes| bytes.len() == len);
        // HDF5 leaves the buffer as it is where it has neither data nor a fill value.
        same_size.iter_mut().for_each(|bytes| bytes.fill(0));
        same_size.unwrap_or_else(|| vec![0; len])
    }
}

/// The window at `key`, which `fill` makes if need be. An array whose windows are costly to make
/// gives its `whole` size, and keeps them if this rank's share of it fits.
pub fn window(
    key: Key,
    len: usize,
    whole: Option<usize>,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Rc<Vec<u8>>> {
    CACHE.with_borrow_mut(|cache| {
        let window = match cache.remove(key) {
            Some(window) => window,
            None => {
                let mut bytes = cache.make_room(key.0, len, whole);
                fill(&mut bytes)?;
                Rc::new(bytes)
            }
        };
        cache.clock += 1;
        cache.bytes += len;
        cache.by_age.insert(cache.clock, key);
        cache.windows.insert(key, (cache.clock, window.clone()));
        Ok(window)
    })
}
