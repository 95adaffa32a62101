//! The small eigenproblem of the transfer cut: L v = λ D v on the columns' graph E.

use super::bipartite::Bipartite;
use crate::comm::Comm;
use crate::linalg::{Eigenpairs, Sparse, largest_eigenpairs, largest_sparse_eigenpairs};
use crate::numbering::renumber;
use crate::rng::Seed;
use ndarray::{Array1, Array2};
use petgraph::unionfind::UnionFind;
use serde::{Deserialize, Serialize};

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
    /// Collective. Up to `count` pairs. With that many components the vectors would be arbitrary,
    /// so there are none.
    pub fn of(comm: &Comm, graph: &Bipartite, count: usize, tolerance: f64, seed: Seed) -> Self {
        let affinity = graph.affinity(comm);
        let (Columns { used, degree, component, components }, task) =
            comm.on_root(|| Columns::pose(affinity.expect("the root has E"), count));
        let (values, mut vectors) = match task {
            Task::Done(pairs) => (pairs.values, pairs.vectors.mapv(|value| value as f32)),
            Task::Normalized(matrix) => {
                let (values, mut vectors) =
                    largest_sparse_eigenpairs(comm, &matrix, count, tolerance, seed);
                for (mut vector, &column) in vectors.rows_mut().into_iter().zip(&used) {
                    vector *= degree[column].sqrt().recip() as f32;
                }
                (values, vectors)
            }
        };
        if used.len() < degree.len() {
            let found =
                std::mem::replace(&mut vectors, Array2::zeros((degree.len(), values.len())));
            for (&column, vector) in used.iter().zip(found.rows()) {
                vectors.row_mut(column).assign(&vector);
            }
        }
        let values = values.iter().map(|value| (1.0 - value).clamp(0.0, 1.0)).collect();
        Self { values, vectors, degree, component, components }
    }
}

/// What E says about its columns. All but `used` are [`Spectrum`]'s.
#[derive(Serialize, Deserialize)]
struct Columns {
    used: Vec<usize>,
    degree: Vec<f64>,
    component: Vec<u32>,
    components: usize,
}

/// E v = (1 − λ) D v on the columns that are used.
#[derive(Serialize, Deserialize)]
enum Task {
    /// By the dense solver.
    Done(Eigenpairs),
    /// D^−½ E D^−½, for the sparse solver.
    Normalized(Sparse<f32>),
}

impl Columns {
    fn pose(affinity: Sparse<f64>, count: usize) -> (Self, Task) {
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
        let (ends, mut indices, data) = affinity.into_raw_storage();
        indices.iter_mut().for_each(|column| *column = place[*column as usize]);
        let ends = [0].into_iter().chain(used.iter().map(|&column| ends[column + 1])).collect();
        let affinity = Sparse::new((used.len(), used.len()), ends, indices, data);
        let task = Task::new(&affinity, used.iter().map(|&column| degree[column]).collect(), count);
        (Self { used, degree, component, components }, task)
    }
}

impl Task {
    fn new(affinity: &Sparse<f64>, degree: Array1<f64>, count: usize) -> Self {
        let size = degree.len();
        if count == 0 {
            return Self::Done(Eigenpairs {
                values: Vec::new(),
                vectors: Array2::zeros((size, 0)),
            });
        }
        // An ensemble's graph is small and far from sparse; an anchor graph is the reverse.
        let crowded = size <= 1500 && affinity.nnz() > size * size / 12;
        if crowded || size <= 128.max(3 * count) {
            let degree = Array2::from_diag(&degree);
            return Self::Done(largest_eigenpairs(affinity.to_dense(), degree, count));
        }
        let scale = degree.mapv(|degree| degree.sqrt().recip());
        let mut normalized = affinity.map(|_| 0.0_f32);
        let entries =
            affinity.iter().map(|(value, (i, j))| value * scale[i as usize] * scale[j as usize]);
        normalized.data_mut().iter_mut().zip(entries).for_each(|(out, value)| *out = value as f32);
        Self::Normalized(normalized)
    }
}
