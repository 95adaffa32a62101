//! The small eigenproblem of the transfer cut: L v = λ D v on the columns' graph E.

use super::bipartite::Bipartite;
use crate::comm::Comm;
use crate::linalg::{Eigenpairs, Precision, Sparse, largest_eigenpairs, largest_sparse_eigenpairs};
use crate::numbering::renumber;
use crate::rng::Seed;
use ndarray::{Array1, Array2};
use petgraph::unionfind::UnionFind;
use serde::{Deserialize, Serialize};

/// A link is faint below this share of both its columns' links to others.
const FAINT: f64 = 0.02;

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
    pub fn of(
        comm: &Comm,
        graph: &Bipartite,
        count: usize,
        precision: Precision,
        seed: Seed,
    ) -> Self {
        let affinity = graph.affinity(comm);
        let mut normalized = None;
        let (Columns { used, degree, component, components }, solved) = comm.on_root(|| {
            let (columns, affinity) = Columns::of(affinity.expect("the root has E"));
            let count = if columns.components >= count { 0 } else { count.min(affinity.rows()) };
            let degree = Array1::from_iter(columns.used.iter().map(|&at| columns.degree[at]));
            let solved = solve_densely(&affinity, &degree, count);
            normalized = solved.is_none().then(|| normalize(&affinity, &degree, precision));
            (columns, solved)
        });
        let (values, mut vectors) = match solved {
            Some(pairs) => (pairs.values, pairs.vectors.mapv(|value| value as f32)),
            None => {
                let (values, mut vectors) = largest_sparse_eigenpairs(
                    comm,
                    (normalized, used.len()),
                    count,
                    precision,
                    seed,
                );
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

impl Columns {
    /// Also returns E on the columns that are used.
    fn of(affinity: Sparse<f64>) -> (Self, Sparse<f64>) {
        let columns = affinity.rows();
        let degree =
            Vec::<f64>::from_iter(affinity.outer_iterator().map(|row| row.data().iter().sum()));
        // An unused column would make D singular.
        let used: Vec<usize> = (0..columns).filter(|&column| degree[column] > 0.0).collect();
        let mut sets = UnionFind::new(columns);
        for (column, row) in (0..).zip(affinity.outer_iterator()) {
            let earlier = row.indices().iter().take_while(|&&other| other < column);
            earlier.for_each(|&other| _ = sets.union(other, column));
        }
        let mut roots: Vec<u32> = used.iter().map(|&column| sets.find_mut(column as u32)).collect();
        let components = renumber(&mut roots);
        let (mut component, mut place) = (vec![0; columns], vec![0; columns]);
        for (at, (&column, root)) in used.iter().zip(roots).enumerate() {
            (component[column], place[column]) = (root, at as u32);
        }

        let affinity = if used.len() == columns {
            affinity
        } else {
            let (ends, mut indices, data) = affinity.into_raw_storage();
            indices.iter_mut().for_each(|column| *column = place[*column as usize]);
            let ends = [0].into_iter().chain(used.iter().map(|&column| ends[column + 1])).collect();
            Sparse::new((used.len(), used.len()), ends, indices, data)
        };
        (Self { used, degree, component, components }, affinity)
    }
}

/// E v = (1 − λ) D v, unless the sparse solver would be quicker.
fn solve_densely(affinity: &Sparse<f64>, degree: &Array1<f64>, count: usize) -> Option<Eigenpairs> {
    let size = degree.len();
    if count == 0 {
        return Some(Eigenpairs { values: Vec::new(), vectors: Array2::zeros((size, 0)) });
    }
    // An ensemble's graph is small and far from sparse; an anchor graph is the reverse.
    let crowded = size <= 1500 && affinity.nnz() > size * size / 12;
    (crowded || size <= 128.max(3 * count))
        .then(|| largest_eigenpairs(affinity.to_dense(), Array2::from_diag(degree), count))
}

/// D^−½ E D^−½. For rough vectors, the faint links become loops, which leaves the degrees as they are.
fn normalize(affinity: &Sparse<f64>, degree: &Array1<f64>, precision: Precision) -> Sparse<f32> {
    let faint = if precision == Precision::Rough { FAINT } else { 0.0 };
    let loops = Vec::from_iter(affinity.diag_iter().map(|own| own.copied().unwrap_or(0.0)));
    let least =
        Vec::from_iter(degree.iter().zip(loops).map(|(all, own)| faint * (all - own).max(0.0)));
    let scale = Vec::from_iter(degree.iter().map(|degree| degree.sqrt().recip()));
    let (mut ends, mut end) = (vec![0], 0);
    let (mut columns, mut values) = (vec![0; affinity.nnz() + 1], vec![0.0; affinity.nnz() + 1]);
    for (own, row) in affinity.outer_iterator().enumerate() {
        let (mut dropped, mut diagonal) = (0.0, end);
        for (other, &value) in row.iter() {
            let is_kept = (value >= least[own].min(least[other])) | (other == own);
            (columns[end], values[end]) =
                (other as u32, (value * scale[own] * scale[other]) as f32);
            diagonal = if other == own { end } else { diagonal };
            dropped += value * f64::from(u8::from(!is_kept));
            end += usize::from(is_kept);
        }
        values[diagonal] += (dropped / degree[own]) as f32;
        ends.push(end);
    }
    columns.truncate(end);
    values.truncate(end);
    Sparse::new(affinity.shape(), ends, columns, values)
}
