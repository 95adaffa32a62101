//! Decoded windows of all open arrays, within one budget for the rank.

use crate::error::Result;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

const BUDGET_BYTES: usize = 256 << 20;

/// An array's number, and the first item of its window.
type Key = (usize, usize);

/// A number that no other array has.
pub fn new_owner() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Default)]
struct Cache {
    /// Each window with the time of its last use.
    windows: BTreeMap<Key, (u64, Rc<Vec<u8>>)>,
    by_age: BTreeMap<u64, Key>,
    clock: u64,
    bytes: usize,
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
    fn make_room(&mut self, array: usize, len: usize, keep_others: bool) -> Vec<u8> {
        let own = self.windows.range((array, 0)..(array + 1, 0)).next().map(|(&key, _)| key);
        let mut freed = own.filter(|_| !keep_others).and_then(|key| self.remove(key));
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

/// The window at `key`, which `fill` makes if need be. An array whose windows are cheap to make
/// does not `keep_others`.
pub fn window(
    key: Key,
    len: usize,
    keep_others: bool,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Rc<Vec<u8>>> {
    CACHE.with_borrow_mut(|cache| {
        let window = match cache.remove(key) {
            Some(window) => window,
            None => {
                let mut bytes = cache.make_room(key.0, len, keep_others);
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
