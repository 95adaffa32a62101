//! A quicker way to a [`Scan`]'s own answer, on CPUs that multiply bytes (AVX-512 VNNI).
//!
//! Distances in bytes leave each row a few candidates, which are then measured in f32. A bound on
//! the rounding proves that no other anchor is as near. The rows with no proof are handed back.

mod bytes;
mod candidates;

use self::bytes::{BLOCK, Bytes, Grid, LANES};
use self::candidates::Candidates;
use super::kernel::Scan;
use super::pack::Pack;
use bytemuck::{cast, cast_slice};
use pulp::Arch;
use pulp::x86::V4;
use std::arch::x86_64::*;

/// Anchors per tile. Their sums take half of the registers.
const TILE: usize = 8;
const TILES: usize = BLOCK / TILE;
/// The mesh is set by the top scores of this many sets of anchors for each neighbour. Fewer let
/// more candidates through.
const TOPS: usize = 6;
/// A score is this much less for each unit of squared distance: what 16 bits can hold.
const PER_SCORE: f32 = 32.0;
/// Steps that the mesh leaves for the rounding of the row's own nearest. Less fails more proofs.
const ALLOWANCE: f32 = 1.2;
/// Wider rows would overflow the scores.
const MOST_COLUMNS: usize = 1024;

/// Does the work of `scan` for as many rows as it can, and returns the others.
pub fn sift(arch: Arch, scan: &mut Scan) -> Option<Vec<u32>> {
    let Arch::V4(simd) = arch else { return None };
    (pays(scan) && is_x86_feature_detected!("avx512vnni")).then_some(())?;
    // SAFETY: the CPU has the features that the function is compiled for.
    unsafe { sift_with(simd, scan) }
}

/// Compares rough counts of cycles. No result depends on it.
fn pays(scan: &Scan) -> bool {
    let (rows, width) = (scan.group.len(), scan.rows.ncols());
    let (anchors, count) = (scan.shortlist.len(), scan.found.index.ncols());
    let plain = rows.next_multiple_of(LANES) * anchors * (width + 2 * count) / LANES;
    let measuring = (2 * count + 3) * (width + 12) / 3;
    let scoring = rows.next_multiple_of(BLOCK) * anchors * (width / 4 + 3) / LANES;
    (4..=MOST_COLUMNS).contains(&width)
        && anchors >= TOPS * count
        && scoring + rows * measuring + anchors * width < plain
}

#[target_feature(
    enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512vnni,bmi1,bmi2,popcnt,lzcnt"
)]
fn sift_with(simd: V4, scan: &mut Scan) -> Option<Vec<u32>> {
    let grid = Grid::around(scan.rows, scan.group)?;
    let (mut anchor_pack, mut anchors) = (Pack::new(simd, scan.anchors), Bytes::default());
    for (ids, block) in scan.shortlist.chunks(BLOCK).zip(1..) {
        anchor_pack.expect(scan.shortlist, block * BLOCK);
        anchors.push(&grid, anchor_pack.fill(simd, ids));
    }
    let anchor_error = cast_slice(&anchors.error).iter().copied().fold(0.0, f32::max);
    let mut starts = anchors.starts();
    starts.truncate(scan.shortlist.len().next_multiple_of(TILE));
    starts[scan.shortlist.len()..].fill(i32::MIN / 2);

    let count = scan.found.index.ncols();
    let (mut pack, mut rows) = (Pack::new(simd, scan.rows), Bytes::default());
    let mut scores = vec![_mm512_setzero_si512(); starts.len()];
    let (mut candidates, mut open) = (Candidates::new(count, starts.len()), Vec::new());
    for (block, numbers) in scan.group.chunks(BLOCK).enumerate() {
        pack.expect(scan.group, (block + 1) * BLOCK);
        let packed = pack.fill(simd, numbers);
        rows.clear();
        rows.push(&grid, packed);
        let bound = score(&rows, &anchors, &starts, &mut scores, count);
        let (mesh, steps) = mesh(&rows, bound, anchor_error);
        // Bytes are too coarse for these rows.
        if 2 * open.len() > block * BLOCK
            || !candidates.catch(&scores, mesh, numbers.len(), scan.shortlist)
        {
            open.extend(&scan.group[block * BLOCK..]);
            break;
        }
        candidates.measure(simd, packed, &mut anchor_pack);
        for (half, numbers) in numbers.chunks(LANES).enumerate() {
            let best = candidates.nearest(simd, half);
            scan.found.put::<V4>(numbers, best);
            let last: [f32; LANES] = cast(best[count - 1].0);
            let unproven = |&at: &usize| last[at] >= grid.squared_below(steps[half][at]);
            open.extend((0..numbers.len()).filter(unproven).map(|at| numbers[at]));
        }
    }
    Some(open)
}

/// The least score of each row's candidates, a margin below `bound`, and how many steps away all
/// other anchors then are.
#[inline]
#[target_feature(enable = "avx512f,avx512bw")]
fn mesh(rows: &Bytes, bound: __m512i, anchor_error: f32) -> (__m512i, [[f32; LANES]; 2]) {
    let bounds = [_mm512_unpacklo_epi16(bound, bound), _mm512_unpackhi_epi16(bound, bound)];
    let (mut mesh, mut steps) = ([_mm512_setzero_si512(); 2], [[0.0; LANES]; 2]);
    for half in 0..2 {
        let squared = _mm512_cvtepi32_ps(rows.squared[half]);
        let distance = |score: __m512i| {
            let less =
                _mm512_fnmadd_ps(_mm512_cvtepi32_ps(score), _mm512_set1_ps(PER_SCORE), squared);
            _mm512_sqrt_ps(_mm512_max_ps(less, _mm512_setzero_ps()))
        };
        let error = _mm512_add_ps(rows.error[half], _mm512_set1_ps(anchor_error));
        let margin = _mm512_add_ps(error, _mm512_set1_ps(ALLOWANCE));
        let reach = _mm512_add_ps(distance(_mm512_srai_epi32::<16>(bounds[half])), margin);
        let score = _mm512_mul_ps(
            _mm512_fnmadd_ps(reach, reach, squared),
            _mm512_set1_ps(PER_SCORE.recip()),
        );
        mesh[half] = _mm512_cvtps_epi32(_mm512_max_ps(score, _mm512_set1_ps(-32767.0)));
        steps[half] = cast(_mm512_sub_ps(distance(mesh[half]), error));
    }
    (_mm512_packs_epi32(mesh[0], mesh[1]), steps)
}

/// Fills `scores`, which are higher for nearer anchors. Returns a score that `count` anchors reach.
#[inline]
#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn score(
    rows: &Bytes,
    anchors: &Bytes,
    starts: &[i32],
    scores: &mut [__m512i],
    count: usize,
) -> __m512i {
    let unsigned = |word: __m512i| _mm512_xor_si512(word, _mm512_set1_epi8(i8::MIN));
    let rows =
        Vec::from_iter(rows.words.iter().map(|&[low, high]| [unsigned(low), unsigned(high)]));
    // Anchors take turns at these places, since neighbours in the shortlist are often near together.
    let lowest = _mm512_set1_epi16(i16::MIN);
    let (mut tops, mut turn) = (vec![[lowest; TILE]; (TOPS * count).div_ceil(TILE)], 0);
    let words: &[[[i32; TILE]; TILES]] = cast_slice(&anchors.words);
    let tiles = starts.as_chunks::<TILE>().0.iter().zip(scores.as_chunks_mut::<TILE>().0);
    for (tile, (starts, scores)) in tiles.enumerate() {
        let mut sums = [[_mm512_setzero_si512(); 2]; TILE];
        sums.iter_mut().zip(starts).for_each(|(sum, &start)| *sum = [_mm512_set1_epi32(start); 2]);
        for (rows, words) in rows.iter().zip(&words[tile / TILES * rows.len()..]) {
            for (sums, &word) in sums.iter_mut().zip(&words[tile % TILES]) {
                let word = _mm512_set1_epi32(word);
                sums[0] = _mm512_dpbusd_epi32(sums[0], rows[0], word);
                sums[1] = _mm512_dpbusd_epi32(sums[1], rows[1], word);
            }
        }
        for ((score, top), [low, high]) in scores.iter_mut().zip(&mut tops[turn]).zip(sums) {
            *score = _mm512_packs_epi32(_mm512_srai_epi32::<4>(low), _mm512_srai_epi32::<4>(high));
            *top = _mm512_max_epi16(*top, *score);
        }
        turn = if turn + 1 < tops.len() { turn + 1 } else { 0 };
    }
    let mut best = vec![lowest; count];
    for mut tops in tops {
        for place in &mut best {
            let mut held = *place;
            for top in &mut tops {
                (held, *top) = (_mm512_max_epi16(held, *top), _mm512_min_epi16(held, *top));
            }
            *place = held;
        }
    }
    best[count - 1]
}
