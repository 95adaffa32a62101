//! Seeds: a bounded set of fit rows that stands for them all, with each seed's nearest others.

use crate::comm::Comm;
use crate::data::Data;
use crate::matrix::{RowSlices, matrix, median};
use crate::rng::mix;
use crate::search::{Filing, Neighbors, Search};
use ndarray::{Array2, ArrayRef2};

/// Fewer would let chance gaps break a thin curve; more would tie small groups to large ones.
pub const NEIGHBORS: usize = 20;
/// Fewer rows than this are never a group.
pub const FEWEST_ROWS: usize = 3;
/// Rows within this share of the usual squared radius are near copies of each other.
const NEAR_COPY: f32 = 0.04;
/// A seed reaches rows within this many times its squared radius.
const REACH: f32 = 2.0;
/// Neighbours past a jump by this factor in squared distance are in another group.
const JUMP_TO_OTHERS: f32 = 16.0;
/// Where the usual seed's neighbours span a gap, this many times the seeds are drawn.
const MORE_SEEDS: usize = 4;
/// The most rows out of every seed's reach that become seeds themselves.
const MOST_REMOTE: usize = 2000;

/// All but `home` is the same on every rank.
pub struct Seeds {
    pub points: Array2<f32>,
    /// Each seed's nearest others, nearest first.
    pub near: Neighbors,
    /// Each local fit row's nearest seed.
    pub home: Neighbors,
    /// The squared radius of each seed's neighbourhood.
    radius: Vec<f32>,
}

impl Seeds {
    /// Collective. About the first `count` fit rows without their near copies, but at least `least` of
    /// them, and the rows that none of them reaches.
    pub fn draw(data: &Data, count: usize, least: usize) -> Self {
        let (comm, search) = (data.comm, data.search);
        let linked = |points: Array2<f32>| (nearest_others(comm, search, &points, 0), points);
        let first = |count: usize| linked(data.arranged(&Vec::from_iter(0..count)));
        let ((mut near, mut filing), mut points) = first(count);
        if count < data.fit.distinct && spans_gaps(&near) {
            ((near, filing), points) = first(data.fit.distinct.min(MORE_SEEDS * count));
        }
        let kept = without_near_copies(comm, search, &points, &near);
        if (least..points.nrows()).contains(&kept.len()) {
            ((near, filing), points) = linked(points.pick(kept));
        }
        let home = data.queries().search_together(comm, &filing.index(&points, 1));
        let mut seeds = Self { radius: radii(&near), points, near, home };
        seeds.add_remote_rows(data);
        seeds
    }

    pub fn count(&self) -> usize {
        self.points.nrows()
    }

    /// How far a row at this squared distance belongs with `seed`: 1 within its reach, and
    /// falling fast beyond. An outlier's nearest seeds are not its neighbours.
    pub fn firmness(&self, seed: u32, squared: f32) -> f32 {
        let reach = REACH * self.radius[seed as usize];
        if squared <= reach { 1.0 } else { (reach / squared).powi(4) }
    }

    /// Collective. A small distant group may have drawn no seed.
    fn add_remote_rows(&mut self, data: &Data) {
        let (comm, rows, old) = (data.comm, &data.fit.rows, self.count());
        let (seed, squared) = (self.home.index.flat(), self.home.squared.flat());
        let is_remote = |&row: &usize| self.firmness(seed[row], squared[row]) < 1.0;
        let own = Vec::from_iter((0..seed.len()).filter(is_remote));
        let numbers = own.iter().map(|row| rows.start + row).filter(|&row| row < data.fit.distinct);
        let mut remote = comm.all_gather(&Vec::from_iter(numbers.take(MOST_REMOTE)));
        remote.truncate(MOST_REMOTE);
        if remote.is_empty() || old <= NEIGHBORS {
            return;
        }
        let (added, search) = (rows.replicate_rows(comm, &remote), Search::exact(rows.width()));
        append(&mut self.points, &added);
        let near = nearest_others(comm, &search, &self.points, old).0;
        append(&mut self.near.index, &near.index);
        append(&mut self.near.squared, &near.squared);
        self.radius = radii(&self.near);
        let found = search.nearest(&rows.local.pick(own.iter().copied()), &added, 1);
        for ((row, &index), &squared) in own.into_iter().zip(&found.index).zip(&found.squared) {
            if squared < self.home.squared[[row, 0]] {
                self.home.index[[row, 0]] = old as u32 + index;
                self.home.squared[[row, 0]] = squared;
            }
        }
    }
}

fn append<T: Copy>(upper: &mut Array2<T>, lower: &Array2<T>) {
    upper.append(ndarray::Axis(0), lower.view()).expect("rows of one width");
}

/// The squared distance to a point's last neighbour.
fn squared_radius(near: &Neighbors, point: usize) -> f32 {
    near.squared[[point, near.squared.ncols() - 1]]
}

/// Each point's squared radius. A group with fewer points than a point has neighbours ends at the
/// jump to the others, or else two such groups would reach each other across any gap.
fn radii(near: &Neighbors) -> Vec<f32> {
    let all = Vec::from_iter((0..near.squared.nrows()).map(|point| squared_radius(near, point)));
    let before_jump = |squared: &[f32]| {
        let mut pairs = squared.windows(2).skip(FEWEST_ROWS - 2);
        pairs.find(|pair| pair[1] > JUMP_TO_OTHERS * pair[0]).map(|pair| pair[0])
    };
    let own = Vec::from_iter(near.squared.each().map(before_jump));
    // Where most points have a jump, the rows are replicates, and the jump is their usual spacing.
    if 2 * own.iter().flatten().count() > own.len() {
        return all;
    }
    let usual = median(&mut all.clone()).expect("there is a seed");
    all.iter().zip(own).map(|(&all, own)| own.map_or(all, |own| own.max(usual.min(all)))).collect()
}

/// Whether the usual group has fewer seeds than a seed has neighbours. In a smooth cloud, four
/// times the neighbours always lie the same factor farther out.
fn spans_gaps(near: &Neighbors) -> bool {
    /// Smooth clouds give about 0.9.
    const JUMP: f32 = 1.3;
    let growth = |from: usize| {
        let factor = |squared: &[f32]| {
            Some((squared.get(4 * from - 1)? / squared[from - 1].max(1e-30)).ln())
        };
        median(&mut Vec::from_iter(near.squared.each().filter_map(factor)))
    };
    growth(NEIGHBORS / 4).zip(growth(1)).is_some_and(|(outer, inner)| outer > JUMP * inner)
}

/// Collective. For the points from `first` on, the nearest others, and how all were filed for
/// the search. A lone point gets itself.
fn nearest_others(
    comm: &Comm,
    search: &Search,
    points: &ArrayRef2<f32>,
    first: usize,
) -> (Neighbors, Filing) {
    let own = comm.share(points.nrows() - first);
    let own = first + own.start..first + own.end;
    // In a tiny input, all the neighbours would span several clusters. Later points follow suit.
    let count = NEIGHBORS.min(if first > 0 { first } else { points.nrows() }.isqrt());
    let filed = search.index(comm, points, count + 1);
    let found = search.queries(&points.part(own.clone())).search_together(comm, &filed);
    let (mut index, mut squared) = (Vec::new(), Vec::new());
    for ((point, others), distances) in own.zip(found.index.each()).zip(found.squared.each()) {
        let pairs = others.iter().zip(distances);
        for (&other, &distance) in
            pairs.filter(|pair| *pair.0 as usize != point || others.len() == 1).take(count)
        {
            index.push(other);
            squared.push(distance);
        }
    }
    let (index, squared) =
        (comm.join_rows(matrix(index, count)), comm.join_rows(matrix(squared, count)));
    (Neighbors { index, squared }, filed.filing)
}

/// Collective. The points that remain when each crowd of near copies is thinned to one or two.
/// A crowd's neighbours are all its own, so it would look like a cluster wherever it lay.
fn without_near_copies(
    comm: &Comm,
    search: &Search,
    points: &Array2<f32>,
    near: &Neighbors,
) -> Vec<usize> {
    let all = 0..points.nrows();
    let mut radii = Vec::from_iter(all.clone().map(|point| squared_radius(near, point)));
    let close = NEAR_COPY * median(&mut radii).expect("there is a seed");
    let (mut crowded, mut kept): (Vec<_>, Vec<_>) =
        all.partition(|&point| squared_radius(near, point) < close);
    // A round sees only each point's nearest others, so a large crowd takes several.
    while crowded.len() > 1 {
        let near = nearest_others(comm, search, &points.pick(crowded.iter().copied()), 0).0;
        let rank = |at: usize| mix(crowded[at] as u64);
        let stays = |&at: &usize| {
            let mut others = near.index.at(at).iter().zip(near.squared.at(at));
            others.all(|(&other, &squared)| squared >= close || rank(other as usize) > rank(at))
        };
        let staying = Vec::from_iter((0..crowded.len()).filter(stays).map(|at| crowded[at]));
        if std::mem::replace(&mut crowded, staying).len() == crowded.len() {
            break;
        }
    }
    kept.extend(crowded);
    kept.sort_unstable();
    kept
}
