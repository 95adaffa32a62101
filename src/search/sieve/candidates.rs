//! The few anchors that the sieve leaves to each row of a block, measured as the kernel would.

use super::bytes::{BLOCK, LANES};
use crate::search::kernel::insert;
use crate::search::pack::Pack;
use bytemuck::cast;
use pulp::x86::V4;
use pulp::{Simd, f32x16, u32x16};
use std::arch::x86_64::*;

pub struct Candidates {
    /// Scratch: a set of lanes, and an anchor.
    hits: Vec<[u32; 2]>,
    /// The row and the anchor of each pair, in the shortlist's order. The first `pairs` are in use.
    rows: Vec<u32>,
    anchors: Vec<u32>,
    pairs: usize,
    /// A round has one pair for each row: its squared distance, and its anchor.
    rounds: Vec<([f32; BLOCK], [u32; BLOCK])>,
    counts: [u32; BLOCK],
    best: Vec<(f32x16, u32x16)>,
}

/// The row that packing to 16 bits puts in this lane.
fn row_of(lane: usize) -> usize {
    lane % 4 + lane / 4 % 2 * LANES + lane / 8 * 4
}

impl Candidates {
    /// For each row's `count` nearest in a shortlist of this length.
    pub fn new(count: usize, length: usize) -> Self {
        let (rounds, room) = (6 * count + 16, (4 * count + 8) * BLOCK);
        Self {
            hits: vec![[0; 2]; length + 1],
            rows: vec![0; room],
            anchors: vec![0; room],
            pairs: 0,
            rounds: vec![([0.0; BLOCK], [0; BLOCK]); rounds],
            counts: [0; BLOCK],
            best: vec![bytemuck::Zeroable::zeroed(); count],
        }
    }

    /// Pairs the first `rows` rows with the anchors whose scores reach the `mesh`, unless they are
    /// too many.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,bmi1,popcnt")]
    pub fn catch(
        &mut self,
        scores: &[__m512i],
        mesh: __m512i,
        rows: usize,
        shortlist: &[u32],
    ) -> bool {
        let row_of: [u16; BLOCK] = std::array::from_fn(|lane| row_of(lane) as u16);
        let used = _mm512_cmplt_epi16_mask(cast(row_of), _mm512_set1_epi16(rows as i16));
        let (all_hits, mut hits) = (&mut self.hits[..], 0);
        for (&score, &anchor) in scores.iter().zip(shortlist) {
            let lanes = _mm512_mask_cmpge_epi16_mask(used, score, mesh);
            all_hits[hits] = [lanes, anchor];
            hits += usize::from(lanes != 0);
        }
        self.pairs = all_hits[..hits].iter().map(|hit| hit[0].count_ones() as usize).sum();
        if self.pairs + BLOCK > self.rows.len() {
            return false;
        }
        // Most anchors have one or two rows, so those take no branch.
        let (rows, anchors, mut at) = (&mut self.rows[..], &mut self.anchors[..], 0);
        for &[mut lanes, anchor] in &all_hits[..hits] {
            let end = at + lanes.count_ones() as usize;
            while at < end {
                anchors[at..at + 4].fill(anchor);
                for row in &mut rows[at..at + 4] {
                    *row = row_of[lanes.trailing_zeros() as usize % BLOCK].into();
                    lanes &= lanes.wrapping_sub(1);
                }
                at += 4;
            }
            at = end;
        }
        true
    }

    /// Measures the pairs, and deals them into rounds. `rows` is the packed block.
    #[inline]
    #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,bmi1,bmi2,popcnt,lzcnt")]
    pub fn measure(&mut self, simd: V4, rows: &[[f32x16; 2]], pack: &mut Pack<V4, 2>) {
        let (rounds, mut counts) = (&mut self.rounds[..], [0; BLOCK]);
        let blocks = self.rows.as_chunks::<BLOCK>().0.iter();
        for (own, anchors) in blocks.zip(self.anchors[..self.pairs].chunks(BLOCK)) {
            let (lanes, mut sums): ([__m512i; 2], _) = (cast(*own), [_mm512_setzero_ps(); 2]);
            for (&[low, high], anchors) in rows.iter().zip(pack.fill(simd, anchors)) {
                for half in 0..2 {
                    let row = _mm512_permutex2var_ps(cast(low), lanes[half], cast(high));
                    let difference = _mm512_sub_ps(row, cast(anchors[half]));
                    sums[half] = _mm512_fmadd_ps(difference, difference, sums[half]);
                }
            }
            for ((&row, &anchor), squared) in
                own.iter().zip(anchors).zip(cast::<_, [f32; BLOCK]>(sums))
            {
                let row = row as usize % BLOCK;
                let round = &mut rounds[(counts[row] as usize).min(rounds.len() - 1)];
                (round.0[row], round.1[row]) = (squared, anchor);
                counts[row] += 1;
            }
        }
        self.counts = counts.map(|count| if count as usize > rounds.len() { 0 } else { count });
    }

    /// The nearest of half the block's rows. A row that had too many candidates has none.
    #[inline(always)]
    pub fn nearest(&mut self, simd: V4, half: usize) -> &[(f32x16, u32x16)] {
        let counts = cast::<_, [[u32; LANES]; 2]>(self.counts)[half];
        let nothing = simd.splat_f32s(f32::INFINITY);
        self.best.fill((nothing, simd.splat_u32s(0)));
        for ((squared, anchors), round) in
            self.rounds.iter().zip(0..counts.into_iter().fold(0, u32::max))
        {
            let is_used = simd.less_than_u32s(simd.splat_u32s(round), cast(counts));
            let squared = simd.select_f32s(is_used, cast::<_, [_; 2]>(*squared)[half], nothing);
            insert(simd, &mut self.best, [(squared, cast::<_, [_; 2]>(*anchors)[half])]);
        }
        &self.best
    }
}
