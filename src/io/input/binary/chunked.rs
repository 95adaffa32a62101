//! A box of an array, put together from its chunks.

use super::geometry::{corners, strides};
use std::ops::Range;

/// Fills `out` with `block`. `decode` gets each chunk's box and the part of it that is wanted. It
/// returns the bytes of either, and whether they are those of the whole chunk.
pub fn read_by_chunks(
    block: &[Range<usize>],
    chunk: &[usize],
    item: usize,
    out: &mut [u8],
    decode: impl Fn(&[Range<usize>], &[Range<usize>]) -> std::io::Result<(Vec<u8>, bool)>,
) -> std::io::Result<()> {
    read_by_chunks_from(0.0, block, chunk, item, out, decode)
}

/// The same, starting with the chunk that lies this share of the way through them.
pub fn read_by_chunks_from(
    start: f64,
    block: &[Range<usize>],
    chunk: &[usize],
    item: usize,
    out: &mut [u8],
    decode: impl Fn(&[Range<usize>], &[Range<usize>]) -> std::io::Result<(Vec<u8>, bool)>,
) -> std::io::Result<()> {
    let axes = block.iter().zip(chunk);
    let grid: Vec<_> = axes.map(|(axis, &len)| axis.start / len..axis.end.div_ceil(len)).collect();
    let first = (start * bytes_in(&grid, 1) as f64) as usize;
    for place in corners(&grid).skip(first).chain(corners(&grid).take(first)) {
        let whole: Vec<_> =
            place.iter().zip(chunk).map(|(at, len)| at * len..(at + 1) * len).collect();
        let overlap =
            |(a, b): (&Range<usize>, &Range<usize>)| a.start.max(b.start)..a.end.min(b.end);
        let wanted: Vec<_> = whole.iter().zip(block).map(overlap).collect();
        let (bytes, is_whole) = decode(&whole, &wanted)?;
        let held = if is_whole { &whole } else { &wanted };
        if bytes.len() != bytes_in(held, item) {
            return Err(std::io::Error::other("a chunk has the wrong size"));
        }
        copy_box(&wanted, (&bytes, held), (out, block), item);
    }
    Ok(())
}

pub fn bytes_in(block: &[Range<usize>], item: usize) -> usize {
    block.iter().map(Range::len).product::<usize>() * item
}

/// Copies the box `wanted` between two buffers, each given with the box that it holds.
fn copy_box(
    wanted: &[Range<usize>],
    (from, from_box): (&[u8], &[Range<usize>]),
    (to, to_box): (&mut [u8], &[Range<usize>]),
    item: usize,
) {
    #[inline(always)]
    fn copy_runs(from: &[u8], to: &mut [u8], steps: [usize; 2], runs: usize, len: usize) {
        for run in 0..runs {
            to[run * steps[1]..][..len].copy_from_slice(&from[run * steps[0]..][..len]);
        }
    }
    let boxes = [from_box, to_box];
    let steps = boxes.map(|held| strides(&held.iter().map(Range::len).collect::<Vec<_>>(), item));
    let (last, across) = (wanted.len() - 1, wanted.len().saturating_sub(2));
    let (runs, len) = (if last > 0 { wanted[across].len() } else { 1 }, wanted[last].len() * item);
    for mut corner in corners(&wanted[..across]) {
        corner.extend(wanted[across..].iter().map(|axis| axis.start));
        let [source, target] = [0, 1].map(|side| {
            let axes = corner.iter().zip(boxes[side]).zip(&steps[side]);
            axes.map(|((at, axis), step)| (at - axis.start) * step).sum::<usize>()
        });
        let (from, to) = (&from[source..], &mut to[target..]);
        let steps = [steps[0][across], steps[1][across]];
        // A constant length turns each copy into one move.
        match len {
            4 => copy_runs(from, to, steps, runs, 4),
            8 => copy_runs(from, to, steps, runs, 8),
            16 => copy_runs(from, to, steps, runs, 16),
            _ => copy_runs(from, to, steps, runs, len),
        }
    }
}
