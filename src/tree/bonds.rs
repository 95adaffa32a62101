//! The clumps as a graph: what each holds, and what lies between two.

use super::agglomerate::{Links, links_of};
use super::clumps::Clumping;
use super::pairs::{Pair, Sway};
use super::shape::{AXES, Shape};
use super::web::{Strand, Web};
use crate::comm::{Comm, Spread};
use crate::consensus::Anchoring;
use crate::linalg::Padded;
use crate::matrix::{RowSlices, median};
use crate::preprocess::principal_axes;
use crate::rng::Seed;
use crate::search::group_by_key;
use ndarray::Array2;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The seeds that the principal axes are taken from.
const AXIS_SEEDS: usize = 2048;
/// Links of fewer rows than this do not make two clumps neighbours.
const LEAST_ROWS: f32 = 1e-3;

/// Seeds that have joined: a clump, or a cluster of clumps.
#[derive(Clone, Serialize, Deserialize)]
pub struct Group {
    pub rows: f32,
    pub seeds: f32,
    /// The sum over its seeds.
    pub sparseness: f32,
    pub part: u32,
    pub shape: Shape,
}

#[derive(Clone, Copy, Serialize, Deserialize, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Bond {
    /// The rows that lean across.
    pub rows: f32,
    /// The same, each times the share of the members that put both ends in one cluster.
    pub agreed: f32,
    /// The rows that would cross in a step to a random row of their cluster in a random member.
    pub shared: f32,
    /// The seeds on the border, and the sum of their sparseness.
    pub border: f32,
    pub sparseness: f32,
    /// The length of the shortest strand across, on the scale of sparseness.
    pub narrowest: f32,
    /// The least squared distance between two of their clumps.
    pub squared_gap: f32,
    /// The must-links and the cannot-links across.
    pub pairs: [f32; 2],
}

impl Group {
    pub fn join(&mut self, other: &Self, squared_spacing: f32) {
        self.rows += other.rows;
        self.seeds += other.seeds;
        self.sparseness += other.sparseness;
        self.shape.join(&other.shape, squared_spacing.into());
    }
}

impl Bond {
    const NONE: Self = Self {
        rows: 0.0,
        agreed: 0.0,
        shared: 0.0,
        border: 0.0,
        sparseness: 0.0,
        narrowest: f32::INFINITY,
        squared_gap: f32::INFINITY,
        pairs: [0.0; 2],
    };

    /// As if this many times the seeds lay on the border.
    pub fn scale(&mut self, factor: f32) {
        for sum in [
            &mut self.rows,
            &mut self.agreed,
            &mut self.shared,
            &mut self.border,
            &mut self.sparseness,
        ] {
            *sum *= factor;
        }
    }
}

impl std::ops::AddAssign for Bond {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.agreed += other.agreed;
        self.shared += other.shared;
        self.border += other.border;
        self.sparseness += other.sparseness;
        self.narrowest = self.narrowest.min(other.narrowest);
        self.squared_gap = self.squared_gap.min(other.squared_gap);
        self.pairs = [0, 1].map(|kind| self.pairs[kind] + other.pairs[kind]);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Bonds {
    pub groups: Vec<Group>,
    /// They connect all the clumps.
    pub links: Links<Bond>,
    /// The usual squared distance from a clump to the next.
    pub squared_spacing: f32,
    pub sway: Sway,
}

impl Bonds {
    /// The same graph after `merges`, which put each group into its `new` one.
    pub fn after(&self, merges: &[[u32; 2]], new: &[u32]) -> Self {
        let mut groups = Vec::from_iter(self.groups.iter().cloned().map(Some));
        for &[kept, gone] in merges {
            let gone = groups[gone as usize].take().expect("it goes once");
            groups[kept as usize].as_mut().expect("it is kept").join(&gone, self.squared_spacing);
        }
        let mut groups =
            Vec::from_iter(new.iter().zip(groups).filter_map(|(new, group)| Some((new, group?))));
        groups.sort_unstable_by_key(|group| group.0);
        let mut links = vec![std::collections::BTreeMap::new(); groups.len()];
        for (own, &from) in self.links.iter().zip(new) {
            for &(other, bond) in own.iter().filter(|link| new[link.0 as usize] != from) {
                *links[from as usize].entry(new[other as usize]).or_insert(Bond::NONE) += bond;
            }
        }
        Self {
            groups: groups.into_iter().map(|group| group.1).collect(),
            links: links.into_iter().map(Vec::from_iter).collect(),
            squared_spacing: self.squared_spacing,
            sway: self.sway,
        }
    }

    /// Collective, and only the root gets them. With `keeps_parts`, the clumps of each part are
    /// connected among themselves too. `pairs` are between clumps.
    pub fn new(
        comm: &Comm,
        web: &Web,
        anchoring: &Anchoring,
        clumping: &Clumping,
        keeps_parts: bool,
        pairs: &[Pair],
    ) -> Option<Self> {
        let count = clumping.tops.len();
        let clump_of = Vec::from_iter(clumping.of_seed.iter().map(|at| at.unwrap_or(count as u32)));
        let groups = groups(comm, web, (&clump_of, count));
        let mut bonds = along_strands(comm, web, anchoring, (&clump_of, count));
        comm.is_root().then_some(())?;
        bonds.retain(|_, bond| bond.rows > LEAST_ROWS);
        let spanning = spanning_tree(&groups, keeps_parts);
        let squared = |[a, b]: [u32; 2]| {
            groups[a as usize].shape.squared_distance(&groups[b as usize].shape) as f32
        };
        let mut gaps = Vec::from_iter(spanning.iter().map(|&pair| squared(pair)));
        spanning.into_iter().for_each(|pair| _ = bonds.entry(pair).or_insert(Bond::NONE));
        for &Pair { ends: [a, b], together } in pairs.iter().filter(|at| at.ends[0] != at.ends[1]) {
            let bond = bonds.entry([a.min(b), a.max(b)]).or_insert(Bond::NONE);
            bond.pairs[usize::from(!together)] += 1.0;
        }

        let shares = cluster_shares(web, anchoring, clumping);
        let completed = bonds.into_iter().map(|([a, b], mut bond)| {
            bond.squared_gap = squared([a, b]);
            bond.shared = match &shares {
                Some(shares) => shares.row(a as usize).dot(&shares.row(b as usize)),
                None => bond.rows,
            };
            ([a, b], bond)
        });
        let links = links_of(groups.len(), completed);
        Some(Self {
            groups,
            links,
            squared_spacing: median(&mut gaps).unwrap_or(1.0).max(1e-20),
            sway: Sway::default(),
        })
    }
}

/// Collective. The axes that shapes are taken in, unless the `points` have as few.
fn few_axes(comm: &Comm, points: &Array2<f32>) -> Option<Padded> {
    let step = points.nrows().div_ceil(AXIS_SEEDS);
    let own = comm.share(points.nrows().div_ceil(step)).map(|at| at * step);
    let axes = || principal_axes(comm, Spread::new(comm, points.pick(own)), AXES, Seed(0));
    (points.ncols() > AXES).then(|| Padded::new(&axes()))
}

/// Collective.
fn groups(comm: &Comm, web: &Web, (clump_of, count): (&[u32], usize)) -> Vec<Group> {
    let ((order, ranges), axes) =
        (group_by_key(clump_of, count + 1), few_axes(comm, &web.seeds.points));
    comm.each_once(count, |clump| {
        let seeds = order[ranges[clump].clone()].iter().map(|&seed| seed as usize);
        let (points, rows) =
            (web.seeds.points.pick(seeds.clone()), seeds.clone().map(|seed| web.rows[seed]));
        let points = axes.as_ref().map(|axes| axes.multiply(&points)).unwrap_or(points);
        Group {
            rows: rows.clone().sum(),
            seeds: seeds.len() as f32,
            sparseness: seeds.map(|seed| web.sparseness[seed]).sum(),
            part: web.part[order[ranges[clump].start] as usize],
            shape: Shape::of(points.each().zip(rows)),
        }
    })
}

/// Collective. The bonds of the pairs, lower clump first, that the seeds' strands link.
fn along_strands(
    comm: &Comm,
    web: &Web,
    anchoring: &Anchoring,
    clumps: (&[u32], usize),
) -> FxHashMap<[u32; 2], Bond> {
    let labels = anchoring
        .ballots
        .as_ref()
        .map(|all| comm.join_rows(all.commonest(comm.share(all.counts.rows()))));
    let agreement = |labels: &Array2<u32>, ends: [usize; 2]| {
        let [a, b] = ends.map(|seed| labels.at(anchoring.of_seed[seed].expect("linked") as usize));
        let voting = a.iter().zip(b).filter(|&(a, b)| *a.max(b) != u32::MAX);
        let (same, all) =
            voting.fold((0, 0), |(same, all), (a, b)| (same + u32::from(a == b), all + 1));
        if all > 0 { same as f32 / all as f32 } else { 1.0 }
    };
    let bond = |strand: Strand| {
        let (ends, border) = ([strand.from as usize, strand.to as usize], web.even_share(strand));
        Bond {
            rows: strand.rows,
            agreed: strand.rows * labels.as_ref().map_or(1.0, |labels| agreement(labels, ends)),
            border,
            sparseness: border * web.sparseness[ends[0]].midpoint(web.sparseness[ends[1]]),
            narrowest: web.sparseness[ends[0]] + web.stretch(strand).max(1e-30).ln() / 2.0,
            ..Bond::NONE
        }
    };
    let mut bonds = FxHashMap::default();
    for ([a, b], bond) in web.between(comm, clumps, bond) {
        *bonds.entry([a.min(b), a.max(b)]).or_insert(Bond::NONE) += bond;
    }
    bonds
}

/// clumps × the members' clusters, scaled so that two rows' product is their bond's `shared`.
fn cluster_shares(web: &Web, anchoring: &Anchoring, clumping: &Clumping) -> Option<Array2<f32>> {
    let ballots = anchoring.ballots.as_ref()?;
    let mut shares = Array2::<f32>::zeros((clumping.tops.len(), ballots.counts.cols()));
    for (counts, &seed) in ballots.counts.outer_iterator().zip(&web.seed_of) {
        let Some(clump) = clumping.of_seed[seed as usize] else { continue };
        counts.iter().for_each(|(column, &rows)| shares[[clump as usize, column]] += rows as f32);
    }
    let totals = shares.sum_axis(ndarray::Axis(0)) * ballots.members() as f32;
    Some(shares / totals.mapv(|total| total.max(1.0).sqrt()))
}

/// Prim's tree on the centres, as pairs with the lower clump first.
fn spanning_tree(groups: &[Group], keeps_parts: bool) -> Vec<[u32; 2]> {
    let mut outside = Vec::from_iter((1..groups.len()).map(|at| ((true, f64::INFINITY), 0, at)));
    let (mut added, mut pairs) = (0, Vec::new());
    while !outside.is_empty() {
        for (gap, inside, at) in &mut outside {
            let (a, b) = (&groups[added], &groups[*at]);
            let own = (keeps_parts && a.part != b.part, a.shape.squared_distance(&b.shape));
            if own < *gap {
                (*gap, *inside) = (own, added);
            }
        }
        let nearest = crate::matrix::arg_max(outside.iter().map(|gap| std::cmp::Reverse(gap.0)));
        let (_, inside, at) = outside.swap_remove(nearest);
        pairs.push([inside.min(at) as u32, inside.max(at) as u32]);
        added = at;
    }
    pairs
}
