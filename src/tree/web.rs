//! The seeds as a weighted graph: how many rows each stands for, and how they are linked.

use super::agglomerate::links_of;
use crate::comm::Comm;
use crate::consensus::Anchoring;
use crate::linalg::{Padded, Sparse, sparse::product, sum_rows};
use crate::matrix::{RowSlices, squared};
use crate::search::group_by_key;
use crate::survey::Seeds;
use ndarray::Array2;
use std::cell::OnceCell;

/// A seed's last link has e to the minus this of its first one's weight.
const DECAY: f32 = 4.0;
/// A seed with more than this many times the mean rows holds copies, which are no density.
const MOST_ROWS: f32 = 4.0;

/// A link from a seed to one of its nearest others.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Strand {
    pub from: u32,
    pub to: u32,
    /// Half of the rows of `from` that lean this way; the link back holds the other half.
    pub rows: f32,
    /// Its share of `from` when all neighbours count alike, halved likewise.
    pub even: f32,
    /// Its squared length over the mean of its seed's.
    pub stretch: f32,
}

impl Strand {
    pub fn link(self) -> ([u32; 2], f32) {
        ([self.from, self.to], self.rows)
    }
}

pub struct Web {
    /// Each anchor's seed in the tree.
    pub seed_of: Vec<u32>,
    /// For each seed. A stray has no rows and no strands.
    pub rows: Vec<f32>,
    pub part: Vec<u32>,
    /// The log of the usual distance between rows around the seed.
    pub sparseness: Vec<f32>,
    /// By rising `from`.
    pub strands: Vec<Strand>,
    /// Filled by the first smoothing.
    means: OnceCell<Sparse<f32>>,
}

impl Web {
    /// Collective.
    pub fn new(comm: &Comm, seeds: &Seeds, anchoring: &Anchoring, dimension: f32) -> Self {
        let parts = anchoring.label.iter().max().expect("an anchor") + 1;
        let part_of = |own: &Option<u32>| own.map_or(parts, |own| anchoring.label[own as usize]);
        let part = Vec::from_iter(anchoring.of_seed.iter().map(part_of));
        let seed_of = seeds_in_tree(seeds, anchoring, &part, parts as usize);
        let mut rows = vec![0.0; seeds.count()];
        seed_of.iter().zip(&anchoring.rows).for_each(|(&at, &own)| rows[at as usize] += own as f32);

        let most_rows = MOST_ROWS * rows.iter().sum::<f32>() / rows.len() as f32;

        let (mut strands, mut weights) = (Vec::new(), Vec::new());
        let own = comm.share(seeds.count());
        let near =
            || own.clone().map(|seed| (seeds.near.index.at(seed), seeds.near.squared.at(seed)));
        for ((others, squared), from) in
            near().zip(own.start as u32..).filter(|pair| rows[pair.1 as usize] > 0.0)
        {
            let rate = DECAY / (squared[squared.len() - 1] - squared[0]).max(1e-30);
            weights.clear();
            weights.extend(squared.iter().map(|own| ((squared[0] - own) * rate).exp()));
            let scale = rows[from as usize] / weights.iter().sum::<f32>();
            let mean = (squared.iter().sum::<f32>() / squared.len() as f32).max(1e-30);
            for ((&to, &squared), weight) in others.iter().zip(squared).zip(&weights) {
                let half = seeds.firmness(to, squared) / 2.0;
                if rows[to as usize] > 0.0 {
                    let even = half / others.len() as f32;
                    strands.push(Strand {
                        from,
                        to,
                        rows: half * weight * scale,
                        even,
                        stretch: squared / mean,
                    });
                }
            }
        }
        // Where chance left few seeds, each holds more rows, and so the rows give the density.
        let sparseness = |(others, squared): (&[u32], &[f32])| {
            let held = others.iter().map(|&other| rows[other as usize].clamp(1.0, most_rows));
            let mean = squared.iter().sum::<f32>() / squared.len() as f32;
            mean.max(1e-30).ln() / 2.0 - held.sum::<f32>().ln() / dimension
        };
        let sparseness = comm.all_gather(&Vec::from_iter(near().map(sparseness)));
        Self {
            seed_of,
            rows,
            part,
            sparseness,
            strands: comm.all_gather(&strands),
            means: OnceCell::new(),
        }
    }

    pub fn strands_from(&self, seed: u32) -> &[Strand] {
        let later = &self.strands[self.strands.partition_point(|strand| strand.from < seed)..];
        &later[..later.iter().take_while(|strand| strand.from == seed).count()]
    }

    /// Replaces each seed's row of `start` with the mean of its neighbours', `rounds` times. It
    /// keeps the share `held` of its first values throughout.
    pub fn smooth(&self, start: &Array2<f32>, held: &[f32], rounds: usize) -> Array2<f32> {
        let means = self.means.get_or_init(|| self.mean_of_neighbours());
        let (mut values, mut next) = (Padded::new(start), Padded::new(start));
        for _ in 0..rounds {
            product(means, &values, &mut next);
            std::mem::swap(&mut values, &mut next);
            let width = values.flat().len() / held.len();
            for ((values, first), held) in
                values.flat_mut().chunks_mut(width).zip(start.each()).zip(held)
            {
                for (value, first) in values.iter_mut().zip(first) {
                    let blended = (1.0 - held) * *value + held * first;
                    // Subnormal numbers are slow.
                    *value = if blended > 1e-12 { blended } else { 0.0 };
                }
            }
        }
        values.unpadded()
    }

    /// seeds × seeds. A seed with no links is its own neighbour.
    fn mean_of_neighbours(&self) -> Sparse<f32> {
        let links = links_of(self.rows.len(), self.strands.iter().copied().map(Strand::link));
        let shares = links.into_iter().zip(0..).map(|(mut links, seed)| {
            let total: f32 = links.iter().map(|link| link.1).sum();
            links.iter_mut().for_each(|link| link.1 /= total);
            links.retain(|link| link.1 > 1e-12);
            if total > 1e-20 { links } else { vec![(seed, 1.0)] }
        });
        sum_rows(shares, self.rows.len())
    }
}

/// Rows that the cut took away from their seed go with the nearest seed of their own part.
fn seeds_in_tree(seeds: &Seeds, anchoring: &Anchoring, part: &[u32], parts: usize) -> Vec<u32> {
    let (order, ranges) = group_by_key(part, parts + 1);
    let seed_of = |((&seed, &own), point): ((&u32, &u32), &[f32])| {
        let mut near = std::iter::once(&seed).chain(seeds.near.index.at(seed as usize));
        let distance = |seed: &&u32| squared(point, seeds.points.at(**seed as usize)).to_bits();
        let anywhere = || order[ranges[own as usize].clone()].iter().min_by_key(distance);
        *near.find(|&&seed| part[seed as usize] == own).or_else(anywhere).unwrap_or(&seed)
    };
    anchoring.seed.iter().zip(&anchoring.label).zip(anchoring.points.each()).map(seed_of).collect()
}
