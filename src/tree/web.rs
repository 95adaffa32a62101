//! The seeds as a weighted graph: how many rows each stands for, and how they are linked.

use super::agglomerate::links_of;
use crate::comm::Comm;
use crate::consensus::Anchoring;
use crate::linalg::{Bands, Padded, Panel, panels_of, rows_of, sum_rows};
use crate::matrix::{RowSlices, matrix, squared};
use crate::search::group_by_key;
use crate::survey::Seeds;
use bytemuck::Pod;
use ndarray::{Array2, s};
use std::cell::OnceCell;
use std::ops::AddAssign;

/// A seed's last link has e to the minus this of its first one's weight.
const DECAY: f32 = 4.0;
/// A seed with more than this many times the mean rows holds copies, which are no density.
const MOST_ROWS: f32 = 4.0;
/// The rows of a link that is none, since one of its ends has no rows.
const NO_STRAND: f32 = -1.0;

/// A link from a seed to one of its nearest others.
#[derive(Clone, Copy)]
pub struct Strand {
    pub from: u32,
    pub to: u32,
    /// Half of the rows of `from` that lean this way; the link back holds the other half.
    pub rows: f32,
    /// Its place among the neighbours of `from`.
    place: usize,
}

pub struct Web<'a> {
    pub seeds: &'a Seeds,
    /// Each anchor's seed in the tree.
    pub seed_of: Vec<u32>,
    /// For each seed. A stray has no rows and no strands.
    pub rows: Vec<f32>,
    pub part: Vec<u32>,
    /// The log of the usual distance between rows around the seed.
    pub sparseness: Vec<f32>,
    /// The mean squared length of the seed's links.
    usual: Vec<f32>,
    /// seeds × neighbours: the strands' rows, or [`NO_STRAND`].
    leaning: Array2<f32>,
    /// Filled by the first smoothing.
    means: OnceCell<Bands>,
}

impl<'a> Web<'a> {
    /// Collective.
    pub fn new(comm: &Comm, seeds: &'a Seeds, anchoring: &Anchoring, dimension: f32) -> Self {
        let parts = anchoring.label.iter().max().expect("an anchor") + 1;
        let part_of = |own: &Option<u32>| own.map_or(parts, |own| anchoring.label[own as usize]);
        let part = Vec::from_iter(anchoring.of_seed.iter().map(part_of));
        let seed_of = seeds_in_tree(comm, seeds, anchoring, &part, parts as usize);
        let mut rows = vec![0.0; seeds.count()];
        seed_of.iter().zip(&anchoring.rows).for_each(|(&at, &own)| rows[at as usize] += own as f32);
        let most_rows = MOST_ROWS * rows.iter().sum::<f32>() / rows.len() as f32;

        let (mut leaning, mut usual, mut sparseness) = (Vec::new(), Vec::new(), Vec::new());
        for from in comm.share(seeds.count()) {
            let (others, squared) = (seeds.near.index.at(from), seeds.near.squared.at(from));
            let rate = DECAY / (squared[squared.len() - 1] - squared[0]).max(1e-30);
            let start = leaning.len();
            leaning.extend(squared.iter().map(|own| ((squared[0] - own) * rate).exp()));
            let scale = rows[from] / leaning[start..].iter().sum::<f32>() / 2.0;
            for ((weight, &to), &squared) in leaning[start..].iter_mut().zip(others).zip(squared) {
                let is_strand = rows[from] > 0.0 && rows[to as usize] > 0.0;
                *weight = if is_strand {
                    seeds.firmness(to, squared) * *weight * scale
                } else {
                    NO_STRAND
                };
            }
            // Where chance left few seeds, each holds more rows, and so the rows give the density.
            let held = others.iter().map(|&other| rows[other as usize].clamp(1.0, most_rows));
            let mean = (squared.iter().sum::<f32>() / squared.len() as f32).max(1e-30);
            sparseness.push(mean.ln() / 2.0 - held.sum::<f32>().ln() / dimension);
            usual.push(mean);
        }
        Self {
            seeds,
            seed_of,
            rows,
            part,
            sparseness: comm.all_gather(&sparseness),
            usual: comm.all_gather(&usual),
            leaning: comm.join_rows(matrix(leaning, seeds.near.index.ncols())),
            means: OnceCell::new(),
        }
    }

    #[inline]
    pub fn strands_from(&self, from: u32) -> impl Iterator<Item = Strand> + Clone {
        let links =
            self.seeds.near.index.at(from as usize).iter().zip(self.leaning.at(from as usize));
        let strand = move |(place, (&to, &rows))| Strand { from, to, rows, place };
        links.enumerate().map(strand).filter(|strand| strand.rows != NO_STRAND)
    }

    pub fn strands(&self) -> impl Iterator<Item = Strand> {
        (0..self.rows.len() as u32).flat_map(|seed| self.strands_from(seed))
    }

    /// The strand's share of its seed when all neighbours count alike, halved as its rows are.
    pub fn even_share(&self, strand: Strand) -> f32 {
        let squared = self.seeds.near.squared.at(strand.from as usize);
        self.seeds.firmness(strand.to, squared[strand.place]) / 2.0 / squared.len() as f32
    }

    /// The strand's squared length over the mean of its seed's.
    pub fn stretch(&self, strand: Strand) -> f32 {
        self.seeds.near.squared[[strand.from as usize, strand.place]]
            / self.usual[strand.from as usize]
    }

    /// Collective. The summed `link` of the strands from each of `count` groups to each other one.
    /// A seed whose `group` is `count` has none.
    pub fn between<L: Pod + AddAssign>(
        &self,
        comm: &Comm,
        (group, count): (&[u32], usize),
        link: impl Fn(Strand) -> L,
    ) -> impl Iterator<Item = ([u32; 2], L)> {
        let ((order, ranges), own) = (group_by_key(group, count + 1), comm.share(group.len()));
        let (mut pairs, mut links, mut place) = (Vec::new(), Vec::<L>::new(), vec![0; count]);
        // One rank takes all of a group's seeds, so that their sums have one order.
        for (seeds, from) in
            ranges[..count].iter().zip(0..).filter(|range| own.contains(&range.0.start))
        {
            for &seed in &order[seeds.clone()] {
                self.strands_from(seed).for_each(|strand| {
                    let to = group[strand.to as usize];
                    let Some(place) = place.get_mut(to as usize).filter(|_| to != from) else {
                        return;
                    };
                    if pairs.get(*place) == Some(&[from, to]) {
                        links[*place] += link(strand);
                    } else {
                        *place = pairs.len();
                        pairs.push([from, to]);
                        links.push(link(strand));
                    }
                });
            }
        }
        comm.all_gather(&pairs).into_iter().zip(comm.all_gather(&links))
    }

    /// Replaces each seed's row of `start` with the mean of its neighbours', `rounds` times. It
    /// keeps the share `held` of its first values throughout.
    pub fn smooth(&self, start: &Array2<f32>, held: &[f32], rounds: usize) -> Array2<f32> {
        let means = self.means.get_or_init(|| self.mean_of_neighbours());
        let smoothed = |start: Panel| {
            let (mut values, mut next) = (start.clone(), start.clone());
            for _ in 0..rounds {
                means.product(&values, &mut next);
                std::mem::swap(&mut values, &mut next);
                for ((values, first), held) in values.iter_mut().zip(&start).zip(held) {
                    for (value, first) in values.0.iter_mut().zip(first.0) {
                        let blended = (1.0 - held) * *value + held * first;
                        // Subnormal numbers are slow.
                        *value = if blended > 1e-12 { blended } else { 0.0 };
                    }
                }
            }
            values
        };
        let panels = Vec::from_iter(panels_of(&Padded::new(start)).into_iter().map(smoothed));
        rows_of(&panels, 0..held.len())
            .slice(s![.., ..start.ncols()])
            .as_standard_layout()
            .into_owned()
    }

    /// seeds × seeds. A seed with no links is its own neighbour.
    fn mean_of_neighbours(&self) -> Bands {
        let strands = self.strands().map(|strand| ([strand.from, strand.to], strand.rows));
        let shares =
            links_of(self.rows.len(), strands).into_iter().zip(0..).map(|(mut links, seed)| {
                let total: f32 = links.iter().map(|link| link.1).sum();
                links.iter_mut().for_each(|link| link.1 /= total);
                links.retain(|link| link.1 > 1e-12);
                links.sort_by_key(|link| link.0);
                if total > 1e-20 { links } else { vec![(seed, 1.0)] }
            });
        Bands::new(&sum_rows(shares, self.rows.len()), 0)
    }
}

/// Collective. Rows that the cut took away from their seed go with the nearest seed of their own part.
fn seeds_in_tree(
    comm: &Comm,
    seeds: &Seeds,
    anchoring: &Anchoring,
    part: &[u32],
    parts: usize,
) -> Vec<u32> {
    let (order, ranges) = group_by_key(part, parts + 1);
    let seed_of = |anchor: usize| {
        let (seed, own) = (anchoring.seed[anchor], anchoring.label[anchor]);
        let mut near = std::iter::once(&seed).chain(seeds.near.index.at(seed as usize));
        let distance = |seed: &&u32| {
            squared(anchoring.points.at(anchor), seeds.points.at(**seed as usize)).to_bits()
        };
        let anywhere = || order[ranges[own as usize].clone()].iter().min_by_key(distance);
        *near.find(|&&seed| part[seed as usize] == own).or_else(anywhere).unwrap_or(&seed)
    };
    comm.all_gather(&Vec::from_iter(comm.share(anchoring.seed.len()).map(seed_of)))
}
