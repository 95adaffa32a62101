//! Affinity propagation (Frey and Dueck 2007), with its three matrices split by rows over the ranks.

use crate::comm::{Comm, ExactSum, nth_smallest};
use crate::kmeans::{Points, bisect};
use crate::linalg::vectorized;
use crate::matrix::{RowSlices, arg_max};
use crate::rng::mix;
use crate::search::{Search, distances};
use crate::shares::block_share;
use ndarray::{Array2, ArrayRef2};

/// Column sums are taken over these fixed blocks of rows, and then in fixed point.
const BLOCK: usize = 16;
const STEPS: f64 = (1_u64 << 30) as f64;
/// The exemplars have converged once they are the same for this many iterations.
const STEADY: usize = 15;
/// How many preferences are tried in the search for k.
const TRIALS: usize = 8;

#[derive(Debug, Clone, Copy)]
pub struct Affinity {
    /// Larger inputs are sampled down to this many rows.
    pub points: usize,
    pub damping: f32,
    /// In prepared units; without it, the median similarity.
    pub preference: Option<f32>,
    pub max_iterations: usize,
}

#[derive(Clone)]
pub struct Exemplars {
    /// Each point's r(j, j) + a(j, j).
    evidence: Vec<f32>,
    /// Ascending places among the points.
    pub chosen: Vec<usize>,
    pub iterations: usize,
    pub converged: bool,
    pub preference: f32,
}

impl Exemplars {
    /// Takes the `count` points with the most evidence instead.
    pub fn keep_best(&mut self, count: usize) {
        self.chosen = (0..self.evidence.len()).collect();
        self.chosen.sort_by(|&a, &b| self.evidence[b].total_cmp(&self.evidence[a]));
        self.chosen.truncate(count);
        self.chosen.sort_unstable();
    }
}

impl Affinity {
    /// Bytes of matrices on one of `ranks`.
    pub fn bytes(&self, ranks: usize) -> f64 {
        12.0 * self.points as f64 * self.points.div_ceil(ranks).next_multiple_of(BLOCK) as f64
    }

    /// Collective, with the same distinct `points` on every rank; `weights` counts their copies.
    /// Given `k`, it searches the preference, and returns exactly that many exemplars.
    pub fn run(
        &self,
        comm: &Comm,
        points: &ArrayRef2<f32>,
        weights: &[f32],
        k: Option<usize>,
    ) -> Exemplars {
        let own = block_share(points.nrows(), BLOCK, comm.rank(), comm.size());
        let mut similarity = distances(points, &points.part(own.clone()));
        let median = -nth_smallest(comm, similarity.flat(), points.nrows().pow(2) / 2).max(1e-20);
        for (mut row, weight) in similarity.rows_mut().into_iter().zip(&weights[own.clone()]) {
            row *= -weight;
        }
        let zeros = || Array2::zeros(similarity.dim());
        let mut messages = Messages {
            first: own.start,
            responsibility: zeros(),
            availability: zeros(),
            similarity,
        };
        let Some(k) = k else {
            return messages.pass(comm, self, self.preference.unwrap_or(median));
        };

        // Bisects the preference's logarithm, once k is bracketed.
        let (mut too_many, mut too_few, mut preference) =
            (None, None, -worth_of_a_cluster(points, weights, k));
        let mut best: Option<Exemplars> = None;
        for _ in 0..TRIALS {
            let trial = messages.pass(comm, self, preference);
            let found = trial.chosen.len();
            let miss = |run: &Exemplars| {
                (run.chosen.is_empty(), run.chosen.len().abs_diff(k), !run.converged)
            };
            best = best.into_iter().chain([trial]).min_by_key(miss);
            if found == k {
                break;
            }
            *(if found > k { &mut too_many } else { &mut too_few }) = Some(preference);
            preference = match too_many.zip(too_few) {
                Some((a, b)) => -(f64::from(a) * f64::from(b)).sqrt() as f32,
                None => preference * (found as f32 / k as f32).powf(1.5).clamp(0.05, 20.0),
            };
        }
        let mut best = best.expect("at least one trial");
        best.keep_best(k);
        best
    }
}

/// Roughly the squared error that the k-th cluster saves. An exemplar pays where it saves more
/// than the preference's size, so the search for k starts here.
fn worth_of_a_cluster(points: &ArrayRef2<f32>, weights: &[f32], k: usize) -> f32 {
    let weights: Vec<f64> = weights.iter().map(|&weight| weight.into()).collect();
    let weighted = Points::new(&Search::Exhaustive, points, Some(&weights));
    let error = |k: usize| {
        weighted.error(&weighted.refine(&Comm::solo(), bisect(points, Some(&weights), k), 5))
    };
    let worth = if k == 1 { error(1) } else { (error(k - 1) - error(k + 1)) / 2.0 };
    worth.max(0.01 * error(k) / k as f64).clamp(1e-20, 1e30) as f32
}

/// This rank's rows of the matrices.
struct Messages {
    first: usize,
    similarity: Array2<f32>,
    responsibility: Array2<f32>,
    availability: Array2<f32>,
}

impl Messages {
    fn pass(&mut self, comm: &Comm, settings: &Affinity, preference: f32) -> Exemplars {
        let count = self.similarity.ncols();
        for (row, point) in self.similarity.each_mut().zip(self.first..) {
            // Two points alone are an exact tie, which would oscillate for ever.
            row[point] = preference * (1.0 + 1e-5 * (mix(point as u64) as f32 / u64::MAX as f32));
        }
        self.responsibility.fill(0.0);
        self.availability.fill(0.0);
        // No responsibility off the diagonal exceeds the preference's size.
        let step = f64::from(preference.abs().max(1e-30)) / STEPS;
        let mut columns = Columns { total: vec![0.0; count], own_availability: vec![0.0; count] };
        let mut found = Exemplars {
            evidence: Vec::new(),
            chosen: Vec::new(),
            iterations: 0,
            converged: false,
            preference,
        };
        let mut steady = 0;
        while found.iterations < settings.max_iterations && !found.converged {
            let mut sums = vectorized(
                #[inline(always)]
                || self.sweep(&columns, settings.damping, step),
            );
            comm.sum(&mut sums);
            let (received, own) = sums.split_at(count);
            found.evidence.clear();
            for point in 0..count {
                let (received, own) = (
                    (received[point].steps() * step) as f32,
                    f32::from_bits(own[point].steps() as u32),
                );
                let availability = &mut columns.own_availability[point];
                *availability = damp(*availability, received, settings.damping);
                columns.total[point] = received + own;
                found.evidence.push(*availability + own);
            }
            let chosen: Vec<usize> =
                (0..count).filter(|&point| found.evidence[point] > 0.0).collect();
            steady = if chosen == found.chosen { steady + 1 } else { 1 };
            found.iterations += 1;
            found.converged = steady >= STEADY && found.iterations > STEADY && !chosen.is_empty();
            found.chosen = chosen;
        }
        if count == 1 {
            (found.chosen, found.converged) = (vec![0], true);
        }
        found
    }

    /// Finishes the last iteration's availabilities and makes the new responsibilities, in one
    /// trip through memory. Returns each column's positive sum in `step`s, then the bits of
    /// the diagonal, which one rank alone supplies.
    #[inline(always)]
    fn sweep(&mut self, columns: &Columns, damping: f32, step: f64) -> Vec<ExactSum> {
        let count = self.similarity.ncols();
        let (mut sums, mut block, mut both) =
            (vec![ExactSum::ZERO; 2 * count], vec![0.0_f32; count], vec![0.0; count]);
        let last = self.first + self.similarity.nrows();
        let rows = self
            .similarity
            .each()
            .zip(self.responsibility.each_mut())
            .zip(self.availability.each_mut());
        for (((s, r), a), point) in rows.zip(self.first..) {
            for ((((a, both), r), s), total) in
                a.iter_mut().zip(&mut both).zip(&*r).zip(s).zip(&columns.total)
            {
                *a = damp(*a, (total - r.max(0.0)).min(0.0), damping);
                *both = *a + s;
            }
            both[point] = columns.own_availability[point] + s[point];
            let (best_at, best, second) = two_largest(&mut both);
            let at_best = damp(r[best_at], s[best_at] - second, damping);
            r.iter_mut().zip(s).for_each(|(r, s)| *r = damp(*r, s - best, damping));
            r[best_at] = at_best;

            let without_own = block[point];
            block.iter_mut().zip(&*r).for_each(|(sum, r)| *sum += r.max(0.0));
            block[point] = without_own;
            sums[count + point].add(r[point].to_bits().into());
            if (point + 1).is_multiple_of(BLOCK) || point + 1 == last {
                for (sum, block) in sums.iter_mut().zip(&mut block) {
                    sum.add(f64::from(std::mem::take(block)) * step.recip());
                }
            }
        }
        sums
    }
}

struct Columns {
    /// r(j, j) plus the column's other positive responsibilities.
    total: Vec<f32>,
    /// a(j, j)
    own_availability: Vec<f32>,
}

/// A value that decays to nothing is cut to zero, because subnormal floats are very slow.
#[inline(always)]
fn damp(old: f32, new: f32, damping: f32) -> f32 {
    let value = damping * old + (1.0 - damping) * new;
    if value.abs() < 1e-30 { 0.0 } else { value }
}

/// The largest value's place, that value, and the next. Overwrites the largest.
#[inline(always)]
fn two_largest(values: &mut [f32]) -> (usize, f32, f32) {
    const NOTHING: f32 = -1e37;
    #[inline(always)]
    fn largest(values: &[f32]) -> f32 {
        let (chunks, rest) = values.as_chunks::<64>();
        let mut lanes = [NOTHING; 64];
        for chunk in chunks {
            for (lane, &value) in lanes.iter_mut().zip(chunk) {
                *lane = if value > *lane { value } else { *lane };
            }
        }
        lanes.iter().chain(rest).fold(NOTHING, |a, &b| if b > a { b } else { a })
    }
    let best = largest(values);
    let holds_best =
        |chunk: &[f32]| chunk.iter().fold(false, |found, &value| found | (value == best));
    let start = 64 * values.chunks(64).position(holds_best).unwrap_or(0);
    let at = start + arg_max(values[start..].iter().take(64));
    values[at] = NOTHING;
    (at, best, largest(values))
}
