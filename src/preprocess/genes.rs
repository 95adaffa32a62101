//! What single cells' counts are scaled to, and which genes vary most (Satija et al. 2015).

use super::steps::{Counts, total_count};
use crate::comm::Comm;
use crate::error::Result;
use crate::io::input::{Element, Tile};
use crate::io::source::Source;
use crate::matrix::{RowSlices, matrix, median};
use crate::sampling::Sampler;
use ndarray::Array2;
use std::cell::RefCell;

/// The customary number of variable genes. More keeps rarer markers, and more noise.
const GENES: usize = 2000;
/// A gene is compared with those of like mean, in this many bins.
const BINS: usize = 20;
/// A gene's share of a row is summed in this many steps, so that any order gives the same sum.
const STEPS: f64 = (1_u64 << 48) as f64;

/// Adds each gene's share of each row, and its square, to `sums`. Returns the totals of the rows
/// that have any counts, with their places.
fn add_shares<T: Element>(rows: &Array2<T>, sums: &mut [u64]) -> (Array2<f64>, Vec<usize>) {
    let (mut totals, mut places) = (Vec::new(), Vec::new());
    for (at, row) in rows.each().enumerate() {
        let Some(total) = total_count(row).filter(|&total| total > 0.0) else { continue };
        for (sums, &count) in
            sums.chunks_exact_mut(2).zip(row).filter(|pair| (*pair.1).into() > 0.0)
        {
            let share = count.into() / total;
            sums[0] += (share * STEPS) as u64;
            sums[1] += (share * share * STEPS) as u64;
        }
        totals.push(total);
        places.push(at);
    }
    (matrix(totals, 1), places)
}

/// Collective. Goes by the sampler's first `count` rows, which must be fewer than 2¹⁶.
pub fn fit(comm: &Comm, source: &dyn Source, sampler: &Sampler, count: usize) -> Result<Counts> {
    let columns = source.columns();
    let sums = RefCell::new(vec![0; 2 * columns]);
    let add = |tile: &Tile, _: &[usize]| match tile {
        Tile::Single(rows) => Ok(add_shares(rows, &mut sums.borrow_mut())),
        Tile::Double(rows) => Ok(add_shares(rows, &mut sums.borrow_mut())),
        Tile::Sparse(rows) => Ok(add_shares(&rows.to_dense(), &mut sums.borrow_mut())),
    };
    let totals = sampler.draw(comm, count, 1, add)?.rows;
    let (rows, mut sums) = (totals.total as f64, sums.into_inner());
    let total = median(&mut comm.all_gather(totals.local.flat())).unwrap_or(1.0);
    comm.sum(&mut sums);
    let moments = |sums: &[u64]| {
        let [mean, square] = [sums[0], sums[1]].map(|sum| sum as f64 / STEPS / rows);
        [mean * total, (square - mean * mean) * total * total]
    };
    let genes = comm.on_root(|| most_variable(&sums.chunks(2).map(moments).collect::<Vec<_>>()));
    Ok(Counts { columns, total, genes })
}

/// From each gene's mean and variance: those whose dispersion stands out most in its bin.
fn most_variable(moments: &[[f64; 2]]) -> Vec<usize> {
    let mut genes: Vec<usize> = (0..moments.len())
        .filter(|&gene| moments[gene].iter().all(|&moment| moment > 0.0))
        .collect();
    if moments.len() <= GENES || genes.is_empty() {
        return (0..moments.len()).collect();
    }
    let (level, dispersion) = (
        |gene: usize| moments[gene][0].ln_1p(),
        |gene: usize| (moments[gene][1] / moments[gene][0]).ln(),
    );
    let highest = genes.iter().map(|&gene| level(gene)).fold(0.0, f64::max);
    let bin = |gene| ((level(gene) / highest * BINS as f64) as usize).min(BINS - 1);
    let mut bins = [[0.0; 3]; BINS];
    for &gene in &genes {
        let ([count, sum, squares], value) = (bins[bin(gene)], dispersion(gene));
        bins[bin(gene)] = [count + 1.0, sum + value, squares + value * value];
    }
    let score = |gene| {
        let [count, sum, squares] = bins[bin(gene)];
        let variance = (squares - sum * sum / count) / (count - 1.0);
        // A gene with no like to compare with counts as one deviation above them.
        if count > 1.0 && variance > 0.0 {
            (dispersion(gene) - sum / count) / variance.sqrt()
        } else {
            1.0
        }
    };
    genes.sort_by(|&a, &b| score(b).total_cmp(&score(a)));
    genes.truncate(GENES);
    genes.sort_unstable();
    genes
}
