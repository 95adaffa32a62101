//! The transfer cut (Li, Wu and Chang 2012): from the columns' eigenvectors to the rows' clusters.

use super::bipartite::Bipartite;
use super::spectrum::Spectrum;
use crate::comm::Comm;
use crate::kmeans::{Effort, Problem};
use crate::linalg::vectorized;
use crate::matrix::{RowSlices, arg_max, matrix, scale_to_one};
use crate::rng::Seed;
use crate::search::{Search, group_by_key};
use ndarray::{Array2, ArrayRef2, s};
use std::ops::Range;

/// What the columns' k-means weights sum to. The sampled rows weigh four times as much.
const TOTAL_WEIGHT: f64 = (1 << 22) as f64;

/// The form of the rows' embedding.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Embedding {
    /// Each row scaled to length 1, as in SRC and SREC.
    Directions,
    /// The full graph's eigenvectors, which are FCAPBK's left singular vectors.
    Singular,
}

#[derive(Debug, Clone, Copy)]
pub struct Cut {
    pub k: usize,
    pub embedding: Embedding,
    pub effort: Effort,
}

impl Cut {
    /// How many random rows the centres need.
    fn sample_size(&self) -> usize {
        (100 * self.k).max(2048).min((1 << 22) / self.k)
    }

    /// Collective. This rank's graph rows' clusters: the components if there are `k` or more, and
    /// otherwise at most `k`. `sample` gives the local graph rows of that many random rows, on
    /// which the centres are fitted.
    pub fn make(
        &self,
        comm: &Comm,
        graph: &Bipartite,
        spectrum: &Spectrum,
        sample: impl FnOnce(usize) -> Vec<usize>,
        seed: Seed,
    ) -> Vec<u32> {
        if self.k <= spectrum.components {
            return (0..graph.rows()).map(|row| component(graph, spectrum, row)).collect();
        }
        let (points, weights) = self.points(comm, graph, spectrum, &sample(self.sample_size()));
        let problem =
            Problem { points: &points, weights: Some(&weights), k: self.k, effort: self.effort };
        self.assign(comm, graph, spectrum, problem.solve(comm, seed))
    }

    /// Collective. The points for k-means and their weights: the sampled rows, after evenly spaced
    /// columns from every component, even one too small for the sample.
    fn points(
        &self,
        comm: &Comm,
        graph: &Bipartite,
        spectrum: &Spectrum,
        sample: &[usize],
    ) -> (Array2<f32>, Vec<f64>) {
        let stride = graph.columns.div_ceil(self.sample_size());
        let (order, components) = group_by_key(&spectrum.component, spectrum.components);
        let spaced = |component: Range<usize>| {
            let columns = order[component].iter().map(|&column| column as usize);
            columns.filter(|&column| spectrum.degree[column] > 0.0).step_by(stride)
        };
        let mut taken: Vec<usize> = components.into_iter().flat_map(spaced).collect();
        taken.sort_unstable();
        let columns = self.place_columns(spectrum, &taken);
        let own = self.place(graph, spectrum, sample);
        let for_rank = |rank| if rank < self.effort.ranks() { own.flat() } else { &[] };
        let sampled = comm.exchange(&Vec::from_iter((0..comm.size()).map(for_rank)));
        let points = matrix([columns.flat(), &sampled].concat(), columns.ncols());
        let degrees = taken.iter().map(|&column| spectrum.degree[column]);
        let volume: f64 = degrees.clone().sum();
        let mut weights: Vec<f64> =
            degrees.map(|degree| (TOTAL_WEIGHT * degree / volume).ceil()).collect();
        weights.resize(
            points.nrows(),
            (4.0 * TOTAL_WEIGHT / (points.nrows() - taken.len()) as f64).ceil(),
        );
        (points, weights)
    }

    fn place_columns(&self, spectrum: &Spectrum, columns: &[usize]) -> Array2<f32> {
        let count = self.k.min(spectrum.values.len());
        let mut embedded = Array2::zeros((columns.len(), count));
        for (out, &column) in embedded.each_mut().zip(columns) {
            out.copy_from_slice(&bytemuck::cast_slice(spectrum.vectors.row(column))[..count]);
        }
        self.finish(&mut embedded);
        set_apart(&embedded, |at| spectrum.component[columns[at]])
    }

    fn place(&self, graph: &Bipartite, spectrum: &Spectrum, rows: &[usize]) -> Array2<f32> {
        set_apart(&self.embed(graph, spectrum, rows), |at| component(graph, spectrum, rows[at]))
    }

    /// Collective.
    fn assign(
        &self,
        comm: &Comm,
        graph: &Bipartite,
        spectrum: &Spectrum,
        mut centres: Array2<f32>,
    ) -> Vec<u32> {
        // A loose cluster's centre is short, and would draw in every row that fits nowhere well.
        self.finish(&mut centres.slice_mut(s![.., 1..]));

        // A row lies among its columns, so only rows whose columns disagree need embedding.
        let of_columns = |columns| {
            Search::Exhaustive.nearest(&self.place_columns(spectrum, columns), &centres, 1).index
        };
        let own = Vec::from_iter(comm.share(graph.columns));
        let nearest = comm.all_gather(&Vec::from_iter(own.chunks(2048).flat_map(of_columns)));
        let label_of = |column: &u32| nearest[*column as usize];
        let mut labels: Vec<u32> = graph.column.each().map(|row| label_of(&row[0])).collect();
        let disputed =
            |&row: &usize| graph.column.at(row).iter().any(|c| label_of(c) != labels[row]);
        let disputed: Vec<usize> = (0..graph.rows()).filter(disputed).collect();
        for rows in disputed.chunks(2048) {
            let found = Search::Exhaustive.nearest(&self.place(graph, spectrum, rows), &centres, 1);
            rows.iter().zip(&found.index).for_each(|(&row, &label)| labels[row] = label);
        }
        labels
    }

    /// The embedding of the given local rows: D⁻¹ B v, scaled as `self.embedding` says.
    pub fn embed(&self, graph: &Bipartite, spectrum: &Spectrum, rows: &[usize]) -> Array2<f32> {
        if spectrum.values.is_empty() {
            // The components' indicators are then eigenvectors.
            let shape = (rows.len(), spectrum.components);
            return Array2::from_shape_fn(shape, |(row, column)| {
                f32::from(component(graph, spectrum, rows[row]) as usize == column)
            });
        }
        let mut embedded = Array2::zeros((rows.len(), self.k.min(spectrum.values.len())));
        vectorized(
            #[inline(always)]
            || {
                let mut sums = spectrum.vectors.row(0).to_vec();
                for (out, &row) in embedded.each_mut().zip(rows) {
                    let weights = graph.weight.at(row);
                    let scale = weights.iter().sum::<f32>().recip();
                    sums.fill(bytemuck::Zeroable::zeroed());
                    for (&column, weight) in graph.column.at(row).iter().zip(weights) {
                        for (sums, line) in
                            sums.iter_mut().zip(spectrum.vectors.row(column as usize))
                        {
                            sums.0 =
                                std::array::from_fn(|at| sums.0[at] + weight * scale * line.0[at]);
                        }
                    }
                    out.copy_from_slice(&bytemuck::cast_slice(&sums)[..out.len()]);
                }
            },
        );
        if self.embedding == Embedding::Singular {
            // 1 − γ = √(1 − λ). Where that is zero, so is B v.
            for (mut vector, value) in embedded.columns_mut().into_iter().zip(&spectrum.values) {
                vector /= (1.0 - value).max(1e-6).sqrt() as f32;
            }
        }
        self.finish(&mut embedded);
        embedded
    }

    fn finish(&self, embedded: &mut ArrayRef2<f32>) {
        if self.embedding == Embedding::Directions {
            vectorized(
                #[inline(always)]
                || {
                    for mut row in embedded.rows_mut() {
                        scale_to_one(row.as_slice_mut().expect("row-major"));
                    }
                },
            );
        }
    }
}

fn component(graph: &Bipartite, spectrum: &Spectrum, row: usize) -> u32 {
    spectrum.component[graph.column.at(row)[arg_max(graph.weight.at(row))] as usize]
}

/// Puts a first coordinate before each row that sets components far apart, so that k-means
/// gives each its own centres and no cluster spans two.
fn set_apart(rows: &Array2<f32>, component: impl Fn(usize) -> u32) -> Array2<f32> {
    let mut apart = Array2::zeros((rows.nrows(), rows.ncols() + 1));
    for (at, (apart, row)) in apart.each_mut().zip(rows.each()).enumerate() {
        apart[0] = 1e4 * component(at) as f32;
        apart[1..].copy_from_slice(row);
    }
    apart
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::graph::Kernel;
    use crate::rng::normal_rows;
    use ndarray::{Axis, concatenate};
    use ndarray_linalg::{Eigh, SVD, UPLO};

    /// A graph, its dense B, and the rows' embedding. Few anchors take the dense solver.
    fn embedded(kernel: Kernel, anchors: usize, k: usize) -> (Array2<f64>, Spectrum, Array2<f64>) {
        let rows = normal_rows(500, 2, anchors as u64);
        let comm = Comm::solo();
        let graph = kernel.link(&comm, &Search::Leaves.queries(&rows), &rows.part(0..anchors), 6);
        let mut dense = Array2::zeros((500, anchors));
        for ((row, entry), &column) in graph.column.indexed_iter() {
            dense[[row, column as usize]] = f64::from(graph.weight[[row, entry]]);
        }
        let spectrum =
            Spectrum::of(&comm, &graph, k, crate::linalg::Precision::Within(1e-6), Seed(0));
        let effort = Effort { restarts: 1, iterations: 1 };
        let cut = Cut { k, embedding: Embedding::Singular, effort };
        let embedding = cut.embed(&graph, &spectrum, &(0..500).collect::<Vec<_>>());
        (dense, spectrum, embedding.mapv(f64::from))
    }

    fn assert_same_span(a: &Array2<f64>, b: &Array2<f64>) {
        let error = (a.dot(&a.t()) - b.dot(&b.t())).fold(0.0, |worst: f64, e| worst.max(e.abs()));
        assert!(error < 2e-4, "projectors differ by {error}");
    }

    #[test]
    fn matches_a_dense_solve_of_the_full_bipartite_graph() {
        for anchors in [30, 240] {
            let (b, spectrum, embedding) = embedded(Kernel::Local, anchors, 6);
            let top = concatenate![Axis(1), Array2::zeros((500, 500)), b];
            let full = concatenate![
                Axis(0),
                top,
                concatenate![Axis(1), b.t(), Array2::zeros((anchors, anchors))]
            ];
            let degree = Array2::from_diag(&full.sum_axis(Axis(1)));
            let (gamma, (vectors, _)) = (&degree - &full, degree).eigh(UPLO::Lower).unwrap();
            for (lambda, gamma) in spectrum.values.iter().zip(&gamma) {
                assert!((lambda - gamma * (2.0 - gamma)).abs() < 1e-5);
            }
            // Rows and columns each hold half of a full eigenvector's weight.
            assert_same_span(&embedding, &(&vectors.slice(s![..500, ..6]) * 2.0_f64.sqrt()));
        }
    }

    #[test]
    fn the_kernel_free_embedding_matches_a_dense_svd() {
        let (h, _, embedding) = embedded(Kernel::Linear, 60, 5);
        let left = (&h / &h.sum_axis(Axis(0)).mapv(f64::sqrt)).svd(true, false).unwrap().0.unwrap();
        assert_same_span(&embedding, &left.slice(s![.., ..5]).to_owned());
    }
}
