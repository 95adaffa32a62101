//! Few columns: compact leaves of rows, each with the few anchors that can matter to it.

use crate::matrix::RowSlices;
use kiddo::{ImmutableKdTree, SquaredEuclidean};
use ndarray::ArrayRef2;
use std::num::NonZero;
use std::ops::Range;

pub const MAX_TREE_COLUMNS: usize = 3;
/// Up to this many anchors, scanning them all beats asking a tree.
pub const FEW_ANCHORS: usize = 24;
/// Enough rows to share the cost of a tree query, few enough for a short list.
const LEAF_ROWS: usize = 128;
/// A margin on squared distances, far above their rounding error.
const ROUNDING: f32 = 1.001;

/// A row, padded with zeros.
type Point = [f32; MAX_TREE_COLUMNS];

#[inline(always)]
fn point(row: &[f32]) -> Point {
    std::array::from_fn(|axis| row.get(axis).copied().unwrap_or(0.0))
}

/// An axis-aligned box.
#[derive(Debug, Clone, Copy)]
pub struct Bounds {
    pub low: Point,
    pub high: Point,
}

impl Bounds {
    pub fn of<'a>(rows: impl Iterator<Item = &'a [f32]>) -> Self {
        let mut bounds = Self { low: [f32::MAX; _], high: [f32::MIN; _] };
        for row in rows.map(point) {
            for (axis, value) in row.into_iter().enumerate() {
                bounds.low[axis] = if value < bounds.low[axis] { value } else { bounds.low[axis] };
                bounds.high[axis] =
                    if value > bounds.high[axis] { value } else { bounds.high[axis] };
            }
        }
        bounds
    }

    /// The least and greatest squared distance from `row` to the box.
    #[inline]
    pub fn squared_range(&self, row: &[f32]) -> (f32, f32) {
        let (mut least, mut greatest) = (0.0, 0.0);
        for ((value, low), high) in row.iter().zip(self.low).zip(self.high) {
            let (below, above) = (low - value, value - high);
            least += below.max(above).max(0.0).powi(2);
            greatest += below.min(above).powi(2);
        }
        (least, greatest)
    }

    /// Those of `candidates` that can be among the `count` nearest of a point in the box.
    pub fn narrow(&self, anchors: &ArrayRef2<f32>, candidates: &[u32], count: usize) -> Vec<u32> {
        let (values, width) = (anchors.flat(), anchors.ncols());
        let range = |&anchor: &u32| self.squared_range(&values[anchor as usize * width..][..width]);
        let (least, mut greatest): (Vec<f32>, Vec<f32>) = candidates.iter().map(range).unzip();
        // No point of the box is farther than this from `count` anchors.
        let reach = *greatest.select_nth_unstable_by(count.min(least.len()) - 1, f32::total_cmp).1;
        let near = candidates.iter().zip(least).filter(|&(_, least)| least <= reach * ROUNDING);
        near.map(|(&anchor, _)| anchor).collect()
    }
}

/// Halves the rows along their widest axis until the parts are leaves.
pub fn split(rows: &ArrayRef2<f32>) -> (Vec<u32>, Vec<Range<usize>>) {
    let mut points: Vec<(Point, u32)> = rows.each().map(point).zip(0..).collect();
    let (mut leaves, mut open) = (Vec::new(), vec![0..points.len(); 1]);
    while let Some(range) = open.pop() {
        let part = &mut points[range.clone()];
        if part.len() <= LEAF_ROWS {
            leaves.push(range);
            continue;
        }
        // Any axis gives right answers, so a sample may choose it.
        let bounds = Bounds::of(part.iter().step_by(part.len() / 32).map(|(point, _)| &point[..]));
        let axis =
            crate::matrix::arg_max((0..rows.ncols()).map(|a| bounds.high[a] - bounds.low[a]));
        let half = part.len().div_ceil(LEAF_ROWS) / 2 * LEAF_ROWS;
        part.select_nth_unstable_by(half, |a, b| a.0[axis].total_cmp(&b.0[axis]));
        open.extend([range.start + half..range.end, range.start..range.start + half]);
    }
    (points.into_iter().map(|(_, row)| row).collect(), leaves)
}

/// A KD-tree of any supported width.
pub trait Tree: Send + Sync {
    fn nearest(&self, centre: &Point, count: usize) -> Vec<u32>;
    fn within(&self, centre: &Point, squared: f32) -> Vec<u32>;
}

macro_rules! trees {
    ($($width:literal),*) => {
        $(impl Tree for ImmutableKdTree<f32, $width> {
            fn nearest(&self, centre: &Point, count: usize) -> Vec<u32> {
                let query = self.query(centre.first_chunk().expect("padded"));
                let count = NonZero::new(count).expect("at least one neighbour");
                let found = query.nearest_n::<SquaredEuclidean<f32>>(count).execute();
                found.iter().map(|near| near.item).collect()
            }

            fn within(&self, centre: &Point, squared: f32) -> Vec<u32> {
                let query = self.query(centre.first_chunk().expect("padded"));
                let found = query.within::<SquaredEuclidean<f32>>(squared).unsorted().execute();
                found.iter().map(|near| near.item).collect()
            }
        })*

        pub fn tree(anchors: &ArrayRef2<f32>) -> Box<dyn Tree> {
            match anchors.ncols() {
                $($width => {
                    let points = anchors.flat().as_chunks::<$width>().0;
                    Box::new(ImmutableKdTree::new_from_slice(points).expect("finite anchors"))
                })*
                _ => unreachable!("leaves are for few columns"),
            }
        }
    };
}
trees!(1, 2, 3);

/// Every anchor that can be among the `count` nearest of a point in `bounds`, in rising order.
pub fn shortlist(
    tree: &dyn Tree,
    anchors: &ArrayRef2<f32>,
    bounds: &Bounds,
    count: usize,
) -> Vec<u32> {
    let centre: Point = std::array::from_fn(|axis| bounds.low[axis].midpoint(bounds.high[axis]));
    let farthest = |anchor: u32| bounds.squared_range(anchors.at(anchor as usize)).1;
    let reach =
        tree.nearest(&centre, count).into_iter().map(farthest).fold(f32::MIN_POSITIVE, f32::max);
    let radius = reach.sqrt() + bounds.squared_range(&centre).1.sqrt();
    let mut near = bounds.narrow(anchors, &tree.within(&centre, radius * radius * ROUNDING), count);
    near.sort_unstable();
    near
}
