//! A shortcut for few columns: a grid of cells in which the vote is proven, with no search.

use super::verdicts::Verdicts;
use super::voters::Voters;
use crate::comm::Comm;
use crate::linalg::vectorized;
use crate::matrix::RowSlices;
use crate::search::{Bounds, MAX_TREE_COLUMNS};
use ndarray::ArrayRef2;

/// Marks a cell, or a row, that needs the search.
pub const OPEN: u32 = u32::MAX;
/// Proving a cell costs about as much as searching this many rows.
const ROWS_PER_CELL: usize = 48;
const MAX_CELL_BITS: u32 = 18;
/// The grid is shared out among the ranks in up to 2^this cubes.
const SHARED_BITS: u32 = 4;

pub struct Settled {
    low: [f32; MAX_TREE_COLUMNS],
    cells_per_unit: [f32; MAX_TREE_COLUMNS],
    /// Each axis has 2^bits cells. The outermost stay open, and take all rows beyond the grid.
    bits: u32,
    /// For each cell, an anchor whose vote holds throughout it.
    anchor: Vec<u32>,
}

impl Settled {
    /// Collective. `rows`, the same on every rank, sets only how fine the grid is: a proven vote
    /// is the one the search would give.
    pub fn new(comm: &Comm, voters: &Voters, verdicts: &Verdicts, rows: usize) -> Option<Self> {
        let axes = voters.anchors.ncols() as u32;
        let bits = (rows / ROWS_PER_CELL).max(1).ilog2().min(MAX_CELL_BITS) / axes;
        if axes as usize > MAX_TREE_COLUMNS || bits < 4 {
            return None;
        }
        let Bounds { low, high } = Bounds::of(voters.anchors.each());
        let span: [f32; MAX_TREE_COLUMNS] =
            std::array::from_fn(|axis| (high[axis] - low[axis]).max(1e-6));
        let mut grid = Self {
            low: std::array::from_fn(|axis| low[axis] - 0.1 * span[axis]),
            cells_per_unit: span.map(|span| (1 << bits) as f32 / (1.2 * span)),
            bits,
            anchor: vec![OPEN; 1 << (bits * axes)],
        };
        let all: Vec<u32> = (0..voters.anchors.nrows() as u32).collect();
        // The ranks take turns at the cubes of a coarse grid.
        let (across, side) = (1 << (SHARED_BITS / axes), 1 << (bits - SHARED_BITS / axes));
        for cube in (comm.rank() as u32..u32::pow(across, axes)).step_by(comm.size()) {
            let corner = std::array::from_fn(|axis| cube / across.pow(axis as u32) % across * side);
            grid.prove(voters, verdicts, &all, corner, side);
        }
        comm.min(&mut grid.anchor);
        Some(grid)
    }

    /// Settles the cube of `side` cells at `corner`, or else its parts.
    fn prove(
        &mut self,
        voters: &Voters,
        verdicts: &Verdicts,
        around: &[u32],
        corner: [u32; MAX_TREE_COLUMNS],
        side: u32,
    ) {
        let axes = voters.anchors.ncols();
        // The margin covers rounding in `look_up`.
        let edge = |cells: f32, away: f32| {
            std::array::from_fn(|axis| {
                let at = self.low[axis] + (corner[axis] as f32 + cells) / self.cells_per_unit[axis];
                if axis < axes { at + away * 1e-6 * (at.abs() + self.low[axis].abs()) } else { 0.0 }
            })
        };
        let bounds = Bounds { low: edge(-0.01, -1.0), high: edge(side as f32 + 0.01, 1.0) };
        let near = bounds.narrow(&voters.anchors, around, voters.neighbors);
        let inner = corner[..axes].iter().all(|&cell| cell > 0 && cell + side < 1 << self.bits);
        let ranges =
            || near.iter().map(|&anchor| bounds.squared_range(voters.anchors.at(anchor as usize)));
        if inner
            && verdicts.agree(&near)
            && is_never_far(voters, &near, ranges().map(|range| range.1))
        {
            for offset in 0..side.pow(axes as u32) {
                let cell = |axis: usize| corner[axis] + offset / side.pow(axis as u32) % side;
                let cell = (0..axes).fold(0, |number, axis| number << self.bits | cell(axis));
                self.anchor[cell as usize] = near[0];
            }
        } else if side > 1 && ranges().zip(&near).any(|(range, &at)| range.0 < far_from(voters, at))
        {
            for part in 0..1 << axes {
                let corner =
                    std::array::from_fn(|axis| corner[axis] + (part >> axis & 1) * side / 2);
                self.prove(voters, verdicts, &near, corner, side / 2);
            }
        }
    }

    /// For each row, an anchor that votes as the row's own nearest would, or [`OPEN`].
    pub fn look_up(&self, rows: &ArrayRef2<f32>) -> Vec<u32> {
        match rows.ncols() {
            1 => self.look_up_fixed::<1>(rows.flat()),
            2 => self.look_up_fixed::<2>(rows.flat()),
            _ => self.look_up_fixed::<3>(rows.flat()),
        }
    }

    fn look_up_fixed<const AXES: usize>(&self, values: &[f32]) -> Vec<u32> {
        let last = ((1 << self.bits) - 1) as f32;
        let mut found = vec![0; values.len() / AXES];
        vectorized(
            #[inline(always)]
            || {
                for (number, row) in found.iter_mut().zip(values.as_chunks::<AXES>().0) {
                    for (axis, value) in row.iter().enumerate() {
                        let cell =
                            ((value - self.low[axis]) * self.cells_per_unit[axis]).clamp(0.0, last);
                        // Adding 2²³ leaves a whole number in the low bits, with no checked cast.
                        *number = *number << self.bits
                            | (cell.floor() + 8_388_608.0).to_bits() & 0xf_ffff;
                    }
                }
            },
        );
        found.iter_mut().for_each(|number| *number = self.anchor[*number as usize]);
        found
    }
}

/// The squared distance from which a row is far, if its nearest anchor is this one.
pub fn far_from(voters: &Voters, anchor: u32) -> f32 {
    voters.far_beyond * voters.reach.get(anchor as usize).unwrap_or(&1.0)
}

/// Whether no row of a cell is far, given its greatest squared distance from each `near` anchor.
fn is_never_far(voters: &Voters, near: &[u32], greatest: impl Iterator<Item = f32>) -> bool {
    let (mut greatest, count) = (Vec::from_iter(greatest), voters.neighbors.min(near.len()));
    greatest.select_nth_unstable_by(count - 1, f32::total_cmp);
    let most = greatest[..count].iter().sum::<f32>() / count as f32;
    near.iter().all(|&anchor| most * 1.001 < far_from(voters, anchor))
}
