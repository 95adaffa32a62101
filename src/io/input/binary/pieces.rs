//! Compressed arrays in pieces of whole chunks, so that no chunk is inflated over and over.
//!
//! A job reads the rows twice: for its samples, and for the labels. A piece that more than one
//! rank or window lies in would be inflated more often, and so goes on the node's shelf.

use super::cache::BUDGET_BYTES;
use super::chunked::{bytes_in, read_by_chunks_from};
use super::geometry::{Geometry, strides};
use super::raw::RawFile;
use crate::comm::Comm;
use crate::io::input::pool::Bytes;
use crate::io::input::shelf::{Piece, Shelf};
use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::ops::Range;

/// Smaller chunks are joined up to this size. More saves copying, and leaves fewer pieces for
/// the ranks to share out.
const PIECE_BYTES: usize = 16 << 20;
/// How many rows the samples of a job take, at the least and at the most, unless it asks for more.
const SAMPLED_ROWS: [usize; 2] = [1 << 17, 1 << 18];

/// How this rank shares the input.
struct Sharing {
    shelf: Shelf,
    ranks: usize,
    /// How many arrays it has cut into pieces.
    arrays: u64,
    /// A window of more bytes than this is sure to be needed again.
    most_passing: usize,
}

thread_local!(static SHARING: RefCell<Option<Sharing>> = RefCell::default());
// All ranks agree on this, even if only some could make their node's shelf.
thread_local!(static WAS_TRIED: Cell<bool> = const { Cell::new(false) });

/// Call it before an input's files are opened.
pub fn share_through(comm: &Comm) {
    super::cache::share_among(comm.size());
    SHARING.set(None);
    WAS_TRIED.set(false);
}

/// Collective. Call it before a file that may be compressed in parts is opened.
pub fn open_shelf(comm: &Comm) {
    if WAS_TRIED.replace(true) {
        return;
    }
    let ranks = comm.size();
    let sharing = |shelf| Sharing { shelf, ranks, arrays: 0, most_passing: usize::MAX };
    SHARING.set(Shelf::new(comm).map(sharing));
}

/// Call it once the input is open, with the bytes that a pass over it inflates.
pub fn expect_inflated(bytes: usize) {
    SHARING
        .with_borrow_mut(|all| all.iter_mut().for_each(|own| own.most_passing = bytes / own.ranks));
}

/// How many rows of `row_bytes` the ranks should hold for their samples, where a pass over all
/// `rows` inflates so many bytes.
pub fn rows_to_hold(inflated: usize, rows: usize, row_bytes: usize, ranks: usize) -> usize {
    if inflated / ranks <= BUDGET_BYTES {
        return 0;
    }
    let [least, most] = SAMPLED_ROWS.map(|count| count.min(rows));
    let on_disk = SHARING.with_borrow(|all| all.iter().any(|own| !own.shelf.is_in_memory()));
    match BUDGET_BYTES * ranks / row_bytes {
        affordable if affordable >= least => affordable.min(most),
        _ if on_disk && has_room(least * row_bytes) => least,
        affordable => affordable,
    }
}

/// A copy on the shelf, if there is room.
pub fn shelve(bytes: &[u8]) -> Option<Bytes> {
    SHARING.with_borrow(|sharing| sharing.as_ref()?.shelf.keep(bytes))
}

pub fn has_room(bytes: usize) -> bool {
    SHARING.with_borrow(|all| all.iter().any(|own| own.shelf.has_room(bytes as u64)))
}

fn hash(value: impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// How one array is cut. Shapes and boxes run along its stored axes.
pub struct Pieces {
    key: u64,
    array: Vec<usize>,
    piece: Vec<usize>,
    item: usize,
    spans_windows: bool,
}

impl Pieces {
    /// `chunk` and `window` are shapes along the axes that the user sees.
    pub fn new(name: &str, geometry: &Geometry, chunk: &[usize], window: &[usize]) -> Self {
        let Geometry { shape, item, .. } = geometry;
        let mut piece: Vec<usize> =
            chunk.iter().zip(shape).map(|(&a, &b)| a.min(b).max(1)).collect();
        for axis in (0..shape.len()).rev() {
            let affordable = PIECE_BYTES / (piece.iter().product::<usize>() * item);
            piece[axis] *= affordable.min(window[axis].div_ceil(piece[axis])).max(1);
        }
        let number = SHARING.with_borrow_mut(|sharing| {
            sharing.as_mut().map(|own| {
                own.arrays += 1;
                own.arrays
            })
        });
        Self {
            key: hash((name, number)),
            spans_windows: (0..shape.len()).any(|axis| piece[axis].min(shape[axis]) > window[axis]),
            array: geometry.stored(shape),
            piece: geometry.stored(&piece),
            item: *item,
        }
    }

    /// Fills `out` with the window `block`. `inflate` reads any box from the file.
    pub fn read(
        &self,
        block: &[Range<usize>],
        out: &mut [u8],
        inflate: impl Fn(&[Range<usize>], &mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        SHARING.with_borrow(|sharing| {
            let Some(Sharing { shelf, ranks, most_passing, .. }) = sharing else {
                return inflate(block, out);
            };
            let needed_again = self.spans_windows || out.len() > *most_passing;
            if *ranks == 1 && !needed_again {
                return inflate(block, out);
            }
            let read = |wanted: &[Range<usize>], out: &mut [u8]| {
                let (piece, whole) = self.around(wanted);
                let Some(bytes) = shelf.fetch(&piece, needed_again, |all| inflate(&whole, all))?
                else {
                    return inflate(wanted, out);
                };
                let geometry =
                    Geometry::new(whole.iter().map(Range::len).collect(), false, self.item);
                let within = |(own, all): (&Range<usize>, &Range<usize>)| {
                    own.start - all.start..own.end - all.start
                };
                let raw =
                    RawFile::within("", &bytes, 0, &geometry, None).expect("it has that size");
                raw.read_block(&Vec::from_iter(wanted.iter().zip(&whole).map(within)), out)
            };
            if block.iter().zip(&self.around(block).1).all(|(own, piece)| own.end <= piece.end) {
                return read(block, out);
            }
            // Ranks that start at different pieces inflate them side by side.
            let start = shelf.rank as f64 / *ranks as f64;
            read_by_chunks_from(start, block, &self.piece, self.item, out, |_, wanted| {
                let mut bytes = vec![0; bytes_in(wanted, self.item)];
                read(wanted, &mut bytes).map(|()| (bytes, false))
            })
        })
    }

    /// The piece in which `block` starts, and its box.
    fn around(&self, block: &[Range<usize>]) -> (Piece, Vec<Range<usize>>) {
        let axes = || self.array.iter().zip(&self.piece);
        let counts: Vec<usize> = axes().map(|(all, len)| all.div_ceil(*len)).collect();
        let (mut number, mut whole) = (self.key, Vec::new());
        for (((&all, &len), own), step) in axes().zip(block).zip(strides(&counts, 1)) {
            let index = own.start / len;
            number = number.wrapping_add((index * step) as u64);
            whole.push(index * len..all.min((index + 1) * len));
        }
        (Piece { number, key: hash((self.key, &whole)), len: bytes_in(&whole, self.item) }, whole)
    }
}
