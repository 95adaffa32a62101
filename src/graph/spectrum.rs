//! The small eigenproblem of the transfer cut: L v = λ D v on the columns' graph E.

use super::bipartite::Bipartite;
use super::components::components;
use crate::comm::Comm;
use crate::linalg::{Bands, Eigenpairs, Padded, Precision, SharedPairs, Sparse};
use crate::linalg::{largest_eigenpairs, largest_sparse_eigenpairs};
use crate::numbering::renumber;
use crate::rng::Seed;
use ndarray::Array2;

/// A link is faint below this share of both its columns' links to others.
const FAINT: f64 = 0.02;

pub struct Spectrum {
    /// λ, rising from 0. Empty where the components alone answer.
    pub values: Vec<f64>,
    /// columns × values, with vᵀ D v = 1; zero for a column that no row uses.
    pub vectors: Padded,
    pub degree: Vec<f64>,
    /// Each used column's connected component.
    pub component: Vec<u32>,
    pub components: usize,
}

impl Spectrum {
    /// Collective. Up to `count` pairs. With that many components the vectors would be arbitrary,
    /// so there are none.
    pub fn of(
        comm: &Comm,
        graph: &Bipartite,
        count: usize,
        precision: Precision,
        seed: Seed,
    ) -> Self {
        let affinity = Affinity::new(comm, graph);
        let used = Vec::from_iter((0..graph.columns).filter(|&at| affinity.degree[at] > 0.0));
        let (component, components) = affinity.components(comm, &used);
        let count = if components >= count { 0 } else { count.min(used.len()) };
        // An ensemble's graph is small and far from sparse; an anchor graph is the reverse.
        let size = used.len();
        let is_crowded = size <= 1500 && comm.total(affinity.own.nnz()) > size * size / 12;
        let SharedPairs { values, rows, mut vectors } = if count == 0 {
            SharedPairs { values: Vec::new(), rows: 0..0, vectors: Padded::zeros(0, 0) }
        } else if is_crowded || size <= 128.max(3 * count) {
            affinity.solve_densely(comm, &used, count)
        } else {
            let whole = (affinity.normalized(comm, precision), graph.columns);
            largest_sparse_eigenpairs(comm, whole, count, precision, seed)
        };
        for (vector, &scale) in vectors
            .flat_mut()
            .chunks_mut(count.max(1).next_multiple_of(16))
            .zip(&affinity.scale[rows])
        {
            vector.iter_mut().for_each(|value| *value *= scale as f32);
        }
        let values = values.iter().map(|value| (1.0 - value).clamp(0.0, 1.0)).collect();
        let vectors = Padded::from_lines(comm.join_lists(vectors.into_lines()), count);
        Self { values, vectors, degree: affinity.degree, component, components }
    }
}

/// E. Its methods are collective.
struct Affinity {
    /// This rank's rows, from `first` on.
    own: Sparse<f64>,
    first: usize,
    /// For all rows: D, and D^−½. Both are 0 for a column that no row uses.
    degree: Vec<f64>,
    scale: Vec<f64>,
}

impl Affinity {
    fn new(comm: &Comm, graph: &Bipartite) -> Self {
        let (own, first) = (graph.affinity(comm), comm.share(graph.columns).start);
        let degree = own.outer_iterator().map(|row| row.data().iter().sum());
        let degree = comm.all_gather(&Vec::<f64>::from_iter(degree));
        let scale = degree.iter().map(|&own| if own > 0.0 { own.sqrt().recip() } else { 0.0 });
        Self { own, first, scale: scale.collect(), degree }
    }

    /// Each `used` column's component, and how many there are.
    fn components(&self, comm: &Comm, used: &[usize]) -> (Vec<u32>, usize) {
        let links =
            (self.first as u32..).zip(self.own.outer_iterator()).flat_map(|(column, row)| {
                let earlier =
                    row.into_raw_storage().0.iter().take_while(move |&&other| other < column);
                earlier.map(move |&other| [other, column])
            });
        let root_of = components(comm, self.degree.len(), links);
        let mut roots = Vec::from_iter(used.iter().map(|&column| root_of[column]));
        let (components, mut component) = (renumber(&mut roots), vec![0; self.degree.len()]);
        used.iter().zip(roots).for_each(|(&column, root)| component[column] = root);
        (component, components)
    }

    /// The largest pairs of D^−½ E D^−½, which the root solves for on the `used` columns.
    fn solve_densely(&self, comm: &Comm, used: &[usize], count: usize) -> SharedPairs {
        let whole = comm.join_sparse(self.own.clone());
        let Eigenpairs { values, vectors } = comm.on_root(|| {
            let mut place = vec![0; self.degree.len()];
            used.iter().zip(0..).for_each(|(&column, at)| place[column] = at);
            let mut dense = Array2::zeros((used.len(), used.len()));
            for (value, (a, b)) in &whole {
                let (a, b) = (a as usize, b as usize);
                dense[[place[a], place[b]]] = value * self.scale[a] * self.scale[b];
            }
            largest_eigenpairs(dense, count)
        });
        let rows = comm.share(self.degree.len());
        let mut own = Padded::zeros(rows.len(), count);
        for (column, vector) in used.iter().zip(vectors.rows()).filter(|own| rows.contains(own.0)) {
            own.view_mut().row_mut(column - rows.start).assign(&vector.mapv(|value| value as f32));
        }
        SharedPairs { values, rows, vectors: own }
    }

    /// This rank's rows of D^−½ E D^−½. For rough vectors, the faint links become loops, which leaves
    /// the degrees as they are.
    fn normalized(&self, comm: &Comm, precision: Precision) -> Bands {
        let Self { own: affinity, degree, scale, .. } = self;
        let faint = if precision == Precision::Rough { FAINT } else { 0.0 };
        let rows = || (self.first..).zip(affinity.outer_iterator());
        let least =
            rows().map(|(own, row)| faint * (degree[own] - row.get(own).unwrap_or(&0.0)).max(0.0));
        let least = comm.all_gather(&Vec::from_iter(least));
        let (mut ends, mut end) = (vec![0], 0);
        let (mut columns, mut values) =
            (vec![0; affinity.nnz() + 1], vec![0.0; affinity.nnz() + 1]);
        for (own, row) in rows() {
            let (mut dropped, mut diagonal) = (0.0, end);
            for (other, &value) in row.iter() {
                let is_kept = (value >= least[own].min(least[other])) | (other == own);
                (columns[end], values[end]) =
                    (other as u32, (value * scale[own] * scale[other]) as f32);
                diagonal = if other == own { end } else { diagonal };
                dropped += value * f64::from(u8::from(!is_kept));
                end += usize::from(is_kept);
            }
            values[diagonal] += (dropped * scale[own] * scale[own]) as f32;
            ends.push(end);
        }
        columns.truncate(end);
        values.truncate(end);
        Bands::new(&Sparse::new(affinity.shape(), ends, columns, values), self.first)
    }
}
