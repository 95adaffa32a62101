//! Each row's nearest among the anchors of its own neighbours, which are too few to share a scan.

use super::kernel::Neighbors;
use super::scan::scan_all;
use crate::matrix::RowSlices;
use ndarray::ArrayRef2;
use pulp::{Arch, Simd, WithSimd};

/// The most anchors that are found for a row.
pub const MOST_AMONG: usize = 6;
/// A distance is summed in this many lanes, whatever the CPU's vectors hold.
const LANES: usize = 16;

/// `near` has each row's neighbours, and `owners` each neighbour's anchor, or else the number of
/// anchors. A row with fewer than `count` repeats its last, and one with none searches them all.
pub fn nearest_among(
    rows: &ArrayRef2<f32>,
    near: &ArrayRef2<u32>,
    owners: &[u32],
    anchors: &ArrayRef2<f32>,
    count: usize,
) -> Neighbors {
    let mut found = Neighbors::blank(rows.nrows(), count);
    let lost = Arch::new().dispatch(Among { rows, near, owners, anchors, found: &mut found });
    let searched = scan_all(&rows.pick(lost.iter().copied()), anchors, count);
    for (at, row) in lost.into_iter().enumerate() {
        found.index.row_mut(row).assign(&searched.index.row(at));
        found.squared.row_mut(row).assign(&searched.squared.row(at));
    }
    found
}

struct Among<'a> {
    rows: &'a ArrayRef2<f32>,
    near: &'a ArrayRef2<u32>,
    owners: &'a [u32],
    anchors: &'a ArrayRef2<f32>,
    found: &'a mut Neighbors,
}

impl WithSimd for Among<'_> {
    /// The rows with no anchor.
    type Output = Vec<usize>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Vec<usize> {
        let Self { rows, near, owners, anchors, found } = self;
        let ((none, width), anchors) = (anchors.dim(), anchors.flat());
        let (mut seen_by, mut own) = (vec![u32::MAX; none + 1], vec![0; near.ncols() + 1]);
        let (seen_by, own, mut lost) = (&mut seen_by[..], &mut own[..], Vec::new());
        let places = found.index.each_mut().zip(found.squared.each_mut());
        for (((point, near), (index, squared)), row) in
            rows.each().zip(near.each()).zip(places).zip(0..)
        {
            let mut count = 0;
            seen_by[none] = row;
            for &neighbor in near {
                let anchor = owners[neighbor as usize];
                own[count] = anchor;
                count += usize::from(std::mem::replace(&mut seen_by[anchor as usize], row) != row);
            }
            if count == 0 {
                lost.push(row as usize);
                continue;
            }
            // The keys sort by distance, and then by anchor.
            let mut best = [u64::MAX; MOST_AMONG];
            for &anchor in &own[..count] {
                let squared = distance(simd, point, &anchors[anchor as usize * width..][..width]);
                let mut key = u64::from(squared.to_bits()) << 32 | u64::from(anchor);
                best.iter_mut().for_each(|held| (*held, key) = (key.min(*held), key.max(*held)));
            }
            for (place, (index, squared)) in index.iter_mut().zip(squared).enumerate() {
                let key = best[place.min(count - 1)];
                (*index, *squared) = (key as u32, f32::from_bits((key >> 32) as u32));
            }
        }
        lost
    }
}

#[inline(always)]
fn distance<S: Simd>(simd: S, a: &[f32], b: &[f32]) -> f32 {
    let (mut sums, mut vectors) = ([simd.splat_f32s(0.0); LANES], LANES / S::F32_LANES);
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    for (a, b) in a.iter().zip(b) {
        for ((sum, &a), &b) in sums.iter_mut().zip(S::as_simd_f32s(a).0).zip(S::as_simd_f32s(b).0) {
            let difference = simd.sub_f32s(a, b);
            *sum = simd.mul_add_e_f32s(difference, difference, *sum);
        }
    }
    for (sum, first) in sums[..vectors].iter_mut().zip((0..).step_by(S::F32_LANES)) {
        if first < a_rest.len() {
            let (a, b) = (&a_rest[first..], &b_rest[first..]);
            let difference = simd.sub_f32s(simd.partial_load_f32s(a), simd.partial_load_f32s(b));
            *sum = simd.mul_add_e_f32s(difference, difference, *sum);
        }
    }
    while vectors > 1 {
        vectors /= 2;
        for at in 0..vectors {
            sums[at] = simd.add_f32s(sums[at], sums[vectors + at]);
        }
    }
    simd.reduce_sum_f32s(sums[0])
}
