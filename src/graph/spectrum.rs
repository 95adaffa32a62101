//! The small eigenproblem of the transfer cut: L v = λ D v on the columns' graph E.

use super::bipartite::Bipartite;
use crate::comm::Comm;
use crate::linalg::{
    Eigenpairs, Sparse, largest_eigenpairs, largest_sparse_eigenpairs, largest_team,
};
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
    /// Collective. Up to `count` pairs. With that many components the vectors would be arbitrary,
    /// so there are none.
    pub fn of(comm: &Comm, graph: &Bipartite, count: usize, tolerance: f64, seed: Seed) -> Self {
        let problem = graph.affinity(comm).map(|affinity| Problem::new(affinity, count));
        let problem = || problem.as_ref().expect("the root has E");
        let solve = |team: &Comm| {
            let matrix = team.on_root(|| problem().normalized());
            Ok(matrix
                .map(|matrix| largest_sparse_eigenpairs(team, &matrix, count, tolerance, seed)))
        };
        let pairs = comm.on_first(largest_team(count), solve).expect("no rank fails").flatten();
        comm.on_root(|| problem().spectrum(pairs))
    }
}

/// E v = (1 − λ) D v on the columns that are used.
struct Problem {
    affinity: Sparse<f64>,
    used: Vec<usize>,
    /// How many pairs to find.
    count: usize,
    /// These are [`Spectrum`]'s.
    degree: Vec<f64>,
    component: Vec<u32>,
    components: usize,
}

impl Problem {
    fn new(affinity: Sparse<f64>, count: usize) -> Self {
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
        Self { affinity, used, count, degree, component, components }
    }

    fn used_degrees(&self) -> Array1<f64> {
        self.used.iter().map(|&column| self.degree[column]).collect()
    }

    /// D^−½ E D^−½, if the sparse solver is the one to use.
    fn normalized(&self) -> Option<Sparse<f32>> {
        let (affinity, size) = (&self.affinity, self.used.len());
        // An ensemble's graph is small and far from sparse; an anchor graph is the reverse.
        let crowded = size <= 1500 && affinity.nnz() > size * size / 12;
        if self.count == 0 || crowded || size <= 128.max(3 * self.count) {
            return None;
        }
        let scale = self.used_degrees().mapv(|degree| degree.sqrt().recip());
        let mut normalized = affinity.map(|_| 0.0_f32);
        let entries =
            affinity.iter().map(|(value, (i, j))| value * scale[i as usize] * scale[j as usize]);
        normalized.data_mut().iter_mut().zip(entries).for_each(|(out, value)| *out = value as f32);
        Some(normalized)
    }

    /// From the pairs of [`Self::normalized`], or else by the dense solver.
    fn spectrum(&self, normalized: Option<Eigenpairs>) -> Spectrum {
        let degree = self.used_degrees();
        let pairs = match normalized {
            Some(Eigenpairs { values, vectors }) => {
                let scale = degree.mapv(|degree| degree.sqrt().recip());
                Eigenpairs { values, vectors: vectors * scale.insert_axis(ndarray::Axis(1)) }
            }
            None if self.count == 0 => {
                Eigenpairs { values: Vec::new(), vectors: Array2::zeros((0, 0)) }
            }
            None => {
                largest_eigenpairs(self.affinity.to_dense(), Array2::from_diag(&degree), self.count)
            }
        };
        let mut vectors = Array2::zeros((self.degree.len(), self.count));
        for (&column, vector) in self.used.iter().zip(pairs.vectors.rows()) {
            vectors.row_mut(column).zip_mut_with(&vector, |out, &value| *out = value as f32);
        }
        Spectrum {
            values: pairs.values.iter().map(|value| (1.0 - value).clamp(0.0, 1.0)).collect(),
            vectors,
            degree: self.degree.clone(),
            component: self.component.clone(),
            components: self.components,
        }
    }
}
