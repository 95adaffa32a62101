//! Inflated pieces of arrays, which a node's ranks hand to each other through a nameless file.
//!
//! Writing a piece costs about as much as inflating it, and does not speed up with more ranks. So
//! a piece goes on the shelf only when it is known to be needed again.

use super::limits::MAX_UNPACKED_BYTES;
use super::pool::Bytes;
use super::scratch::{Lock, nameless_file};
use crate::comm::Comm;
use bytemuck::{Pod, Zeroable};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

/// The shelf has a count of the bytes in use, a table of slots, and then the pieces. Pieces that
/// fall on one slot push each other out, which costs only time.
const USED_AT: u64 = 0;
const SLOTS: u64 = 1 << 20;
const SLOT_BYTES: u64 = size_of::<Slot>() as u64;
const PIECES_AT: u64 = USED_AT + (SLOTS + 1) * SLOT_BYTES;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Slot {
    key: u64,
    /// The rank that inflated the piece first.
    rank: u64,
    /// Where it is kept, or 0.
    at: u64,
}

pub struct Shelf {
    file: Arc<File>,
    pub rank: u64,
}

/// A piece's names, which must be the same on every rank.
pub struct Piece {
    /// Neighbouring pieces should have neighbouring numbers, so that their slots share pages.
    pub number: u64,
    pub key: u64,
    pub len: usize,
}

impl Shelf {
    /// Collective. `None` if `TMPDIR` takes no file.
    pub fn new(comm: &Comm) -> Option<Self> {
        nameless_file(comm).ok().map(|file| Self { file, rank: comm.rank() as u64 })
    }

    /// What was never written, or cannot be read, is zeros.
    fn get<T: Pod>(&self, at: u64) -> T {
        let mut value = T::zeroed();
        let read = self.file.read_exact_at(bytemuck::bytes_of_mut(&mut value), at);
        read.map_or(T::zeroed(), |()| value)
    }

    fn put<T: Pod>(&self, value: T, at: u64) -> Option<()> {
        self.file.write_all_at(bytemuck::bytes_of(&value), at).ok()
    }

    /// Whether `len` more bytes would leave as much of the disk free as the shelf takes.
    pub fn has_room(&self, len: u64) -> bool {
        let used = self.get::<u64>(USED_AT).saturating_add(len);
        let free =
            rustix::fs::fstatvfs(&*self.file).map_or(0, |disk| disk.f_bavail * disk.f_frsize);
        used <= MAX_UNPACKED_BYTES && used + len <= free
    }

    /// Whether what it keeps counts as the job's memory.
    pub fn is_in_memory(&self) -> bool {
        const TMPFS: i64 = 0x0102_1994;
        #[allow(clippy::unnecessary_cast)]
        rustix::fs::fstatfs(&*self.file).is_ok_and(|disk| disk.f_type as i64 == TMPFS)
    }

    fn reserve(&self, len: u64) -> Option<u64> {
        let _lock = Lock::take(&self.file, USED_AT).ok().filter(|_| self.has_room(len))?;
        let used: u64 = self.get(USED_AT);
        self.put(used + len, USED_AT).map(|()| PIECES_AT + used)
    }

    /// A copy for this rank alone, if there is room.
    pub fn keep(&self, bytes: &[u8]) -> Option<Bytes> {
        let (at, len) = (self.reserve(bytes.len() as u64)?, bytes.len() as u64);
        self.file.write_all_at(bytes, at).ok()?;
        Some(Bytes::within(self.file.clone(), at..at + len))
    }

    /// The piece's bytes, if another rank has needed it too or it is sure to be `needed_again`.
    /// Otherwise, and if there is no room, the caller inflates what it wants of it.
    pub fn fetch(
        &self,
        piece: &Piece,
        needed_again: bool,
        inflate: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<Option<Bytes>> {
        let (place, len) = (USED_AT + (1 + piece.number % SLOTS) * SLOT_BYTES, piece.len as u64);
        // Whoever else wants the piece waits here until it is on the shelf.
        let Ok(_lock) = Lock::take(&self.file, place) else { return Ok(None) };
        let mut slot: Slot = self.get(place);
        if slot.key != piece.key {
            slot = Slot { key: piece.key, rank: self.rank, at: 0 };
            if self.put(slot, place).is_none() {
                return Ok(None);
            }
        }
        if slot.at == 0 && (needed_again || slot.rank != self.rank) {
            let Ok(mut bytes) = bytemuck::try_zeroed_vec(piece.len) else { return Ok(None) };
            let Some(at) = self.reserve(len) else { return Ok(None) };
            inflate(&mut bytes)?;
            if self.file.write_all_at(&bytes, at).is_ok() {
                slot.at = at;
                self.put(slot, place);
            }
        }
        Ok((slot.at > 0).then(|| Bytes::within(self.file.clone(), slot.at..slot.at + len)))
    }
}
