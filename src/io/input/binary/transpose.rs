//! From the stored order of axes to row-major order.

use super::geometry::{corners, strides};

/// Columns that are moved together.
const SIDE: usize = 4;

/// An axis, with the items between neighbours in the source and in the target.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    from: usize,
    to: usize,
}

/// Rewrites an array of `shape`, whose axes are stored in `order`, in row-major order.
pub fn reorder(from: &[u8], to: &mut [u8], shape: &[usize], order: &[usize], item: usize) {
    let stored = strides(&order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>(), 1);
    let mut axes: Vec<Axis> = Vec::new();
    for (axis, (&len, to)) in shape.iter().zip(strides(shape, 1)).enumerate() {
        let from = stored[order.iter().position(|&other| other == axis).expect("every axis")];
        match axes.last_mut() {
            _ if len == 1 => {}
            // Axes that are neighbours on both sides move as one.
            Some(outer) if outer.from == from * len => {
                *outer = Axis { len: outer.len * len, from, to }
            }
            _ => axes.push(Axis { len, from, to }),
        }
    }
    // So do values that stay side by side.
    let run = axes.pop_if(|inner| inner.from == 1).map_or(1, |inner| inner.len);
    match (run, item) {
        _ if axes.is_empty() => to.copy_from_slice(from),
        (1, 1) => turn::<1>(from, to, axes),
        (1, 2) => turn::<2>(from, to, axes),
        (1, 4) => turn::<4>(from, to, axes),
        (1, 8) => turn::<8>(from, to, axes),
        _ => for_each_corner(&axes, |source, target| {
            to[target * item..][..run * item].copy_from_slice(&from[source * item..][..run * item]);
        }),
    }
}

/// Hands `take` the place of each index of `axes`, in the source and in the target.
fn for_each_corner(axes: &[Axis], mut take: impl FnMut(usize, usize)) {
    for corner in corners(&axes.iter().map(|axis| 0..axis.len).collect::<Vec<_>>()) {
        let place = |step: fn(&Axis) -> usize| {
            corner.iter().zip(axes).map(|(at, axis)| at * step(axis)).sum()
        };
        take(place(|axis| axis.from), place(|axis| axis.to));
    }
}

/// Swaps the source's innermost axis with the target's, at each index of the others.
fn turn<const ITEM: usize>(from: &[u8], to: &mut [u8], mut axes: Vec<Axis>) {
    let (from, to) = (from.as_chunks::<ITEM>().0, to.as_chunks_mut::<ITEM>().0);
    let Axis { len: width, from: column_step, .. } = axes.pop().expect("two axes differ");
    let innermost = axes.iter().position(|axis| axis.from == 1).expect("two axes differ");
    let Axis { len: height, to: row_step, .. } = axes.remove(innermost);
    for_each_corner(&axes, |source, target| {
        let (from, to) = (&from[source..], &mut to[target..]);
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
    });
}
