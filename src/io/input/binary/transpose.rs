//! From column-major to row-major order.

use super::corners;

/// Columns that are moved together.
const SIDE: usize = 4;

/// Rewrites a column-major array of `shape`, which has two axes or more, in row-major order.
pub fn reverse_axes(from: &[u8], to: &mut [u8], shape: &[usize], item: usize) {
    match item {
        1 => reverse::<1>(from, to, shape),
        2 => reverse::<2>(from, to, shape),
        4 => reverse::<4>(from, to, shape),
        8 => reverse::<8>(from, to, shape),
        _ => {
            let stored: Vec<usize> = shape.iter().rev().copied().chain([item]).collect();
            let axes: Vec<usize> = (0..shape.len()).rev().chain([shape.len()]).collect();
            let from = ndarray::ArrayViewD::from_shape(stored, from).expect("a whole array");
            to.iter_mut().zip(from.permuted_axes(axes)).for_each(|(to, from)| *to = *from);
        }
    }
}

fn reverse<const ITEM: usize>(from: &[u8], to: &mut [u8], shape: &[usize]) {
    let (from, to) = (from.as_chunks::<ITEM>().0, to.as_chunks_mut::<ITEM>().0);
    let (height, width) = (shape[0], shape[shape.len() - 1]);
    let (row_step, column_step) = (to.len() / height, from.len() / width);
    let middle: Vec<_> = shape[1..shape.len() - 1].iter().map(|&len| 0..len).collect();
    for (number, corner) in corners(&middle).enumerate() {
        let axes = corner.iter().zip(&middle).rev();
        let from = &from[axes.fold(0, |sum, (at, axis)| sum * axis.len() + at) * height..];
        let to = &mut to[number * width..];
        // Bands of rows keep the lines that are being written in the cache.
        for band in (0..height).step_by(32 * SIDE) {
            let rows = band..height.min(band + 32 * SIDE);
            for first in (0..width).step_by(SIDE) {
                let column = |at: usize| &from[(first + at) * column_step..][rows.clone()];
                let to = &mut to[band * row_step + first..];
                if first + SIDE <= width {
                    let [a, b, c, d] = [0, 1, 2, 3].map(column);
                    let values = a.iter().zip(b).zip(c).zip(d);
                    for (to, (((a, b), c), d)) in to.chunks_mut(row_step).zip(values) {
                        to[..SIDE].copy_from_slice(&[*a, *b, *c, *d]);
                    }
                } else {
                    for at in 0..width - first {
                        let to = to[at..].iter_mut().step_by(row_step);
                        to.zip(column(at)).for_each(|(to, from)| *to = *from);
                    }
                }
            }
        }
    }
}
