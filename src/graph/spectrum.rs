//! The small eigenproblem of the transfer cut: L v = λ D v on the columns' graph E.

use super::bipartite::Bipartite;
use crate::comm::Comm;
use crate::linalg::{Eigenpairs, Sparse, largest_eigenpairs, largest_sparse_eigenpairs};
use crate::numbering::renumber;
use crate::rng::Seed;
use ndarray::{Array1, Array2};
use petgraph::unionfind::UnionFind;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Spectrum {
    /// λ, rising from 0. Empty where the components alone answer.
    pub values: Vec<f64>,
    /// columns × values, with vᵀ D v = 1; zero for a column that no row uses.
    pub vectors: Array2<f32>,
    pub degree: Vec<f64>,
    /// Each used column's connected component.
    pub component: Vec<u32>,
    pub components: usize,
}

impl Spectrum {
    /// Collective. Up to `count` pairs, solved on the root. With that many components the
    /// vectors would be arbitrary, so there are none.
    pub fn of(comm: &Comm, graph: &Bipartite, count: usize, tolerance: f64, seed: Seed) -> Self {
        let affinity = graph.affinity(comm);
        comm.on_root(|| Self::solve(&affinity.expect("the root has E"), count, tolerance, seed))
    }

    fn solve(affinity: &Sparse<f64>, count: usize, tolerance: f64, seed: Seed) -> Self {
        let columns = affinity.rows();
        let degree =
            Vec::<f64>::from_iter(affinity.outer_iterator().map(|row| row.data().iter().sum()));
        // An unused column would make D singular.
        let used: Vec<usize> = (0..columns).filter(|&column| degree[column] > 0.0).collect();
        let mut sets = UnionFind::new(columns);
        affinity.iter().filter(|(_, (i, j))| i < j).for_each(|(_, (i, j))| _ = sets.union(i, j));
        let mut roots: Vec<u32> = used.iter().map(|&column| sets.find_mut(column as u32)).collect();
        let components = renumber(&mut roots);
        let (mut component, mut place) = (vec![0; columns], vec![0; columns]);
        for (at, (&column, root)) in used.iter().zip(roots).enumerate() {
            (component[column], place[column]) = (root, at as u32);
        }

        let count = if components >= count { 0 } else { count.min(used.len()) };
        let (mut values, mut vectors) = (Vec::new(), Array2::zeros((columns, count)));
        if count > 0 {
            let ends = affinity.proper_indptr();
            let compact = Sparse::new(
                (used.len(), used.len()),
                [0].into_iter().chain(used.iter().map(|&column| ends[column + 1])).collect(),
                affinity.indices().iter().map(|&column| place[column as usize]).collect(),
                affinity.data().to_vec(),
            );
            let degree = used.iter().map(|&column| degree[column]).collect();
            let pairs = largest_pairs(&compact, degree, count, tolerance, seed);
            values = pairs.values.iter().map(|value| (1.0 - value).clamp(0.0, 1.0)).collect();
            for (&column, vector) in used.iter().zip(pairs.vectors.rows()) {
                vectors.row_mut(column).zip_mut_with(&vector, |out, &value| *out = value as f32);
            }
        }
        Self { values, vectors, degree, component, components }
    }
}

/// The largest pairs of E v = (1 − λ) D v.
fn largest_pairs(
    affinity: &Sparse<f64>,
    degree: Array1<f64>,
    count: usize,
    tolerance: f64,
    seed: Seed,
) -> Eigenpairs {
    let size = affinity.rows();
    // An ensemble's graph is small and far from sparse; an anchor graph is the reverse.
    let crowded = size <= 1500 && affinity.nnz() > size * size / 12;
    if crowded || size <= 128.max(3 * count) {
        return largest_eigenpairs(affinity.to_dense(), Array2::from_diag(&degree), count);
    }
    let scale = degree.mapv(|degree| degree.sqrt().recip());
    let mut normalized = affinity.map(|_| 0.0_f32);
    let entries =
        affinity.iter().map(|(value, (i, j))| value * scale[i as usize] * scale[j as usize]);
    normalized.data_mut().iter_mut().zip(entries).for_each(|(out, value)| *out = value as f32);
    let mut pairs = largest_sparse_eigenpairs(&normalized, count, tolerance, seed);
    pairs.vectors *= &scale.insert_axis(ndarray::Axis(1));
    pairs
}
