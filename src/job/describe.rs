//! What the sample says about each cluster: its silhouette, markers and example rows.

use super::sample::{Entry, Group, Kept, Sample, affordable_rows};
use crate::comm::Comm;
use crate::linalg::vectorized;
use crate::matrix::{RowSlices, arg_max, matrix};
use crate::search::distances;
use ndarray::{Array1, Array2};

/// Past this many values, a table of clusters by columns or by files is left out.
pub const MAX_TABLE_VALUES: usize = 1 << 24;
/// The rows that the clusters share out for their silhouettes. The time grows with its square.
const SILHOUETTE_ROWS: usize = 2000;
/// However many clusters there are, each gives this many rows if the sample has them.
const LEAST_SILHOUETTE_ROWS: usize = 10;
/// The distances from this many rows to the others stay in the cache.
const BLOCK: usize = 64;
const MARKERS: usize = 10;
/// The effect size of a column that varies neither in the cluster nor outside it.
const LARGEST_EFFECT: f64 = 100.0;
const EXAMPLES: usize = 10;
/// The core rows that the examples are chosen from.
const EXAMPLE_CANDIDATES: usize = 100;

/// One level's tables, with a row for each cluster. What a cluster lacks is −1 or NaN.
pub struct Description {
    pub silhouette: Vec<f64>,
    /// The rows that the silhouettes come from, ascending.
    pub silhouette_rows: Vec<i64>,
    pub markers: Array2<i64>,
    pub marker_effects: Array2<f32>,
    /// clusters × input columns
    pub effects: Option<Array2<f32>>,
    pub example_rows: Array2<i64>,
}

impl Description {
    /// Collective. Only the root has the `sample`, and gets the tables. With `only_raised`, a column
    /// that is lower in the cluster is no marker.
    pub fn of(
        comm: &Comm,
        sample: Option<&Sample>,
        sizes: &[u64],
        columns: usize,
        only_raised: bool,
    ) -> Option<Self> {
        let chosen = sample.map(|sample| silhouette_sample(sample.clusters())).unwrap_or_default();
        let silhouette = silhouettes(comm, &chosen);
        let (clusters, count) = (sample?.clusters(), MARKERS.min(columns));
        let keeps_effects = clusters.len() * columns <= MAX_TABLE_VALUES;
        let (mut markers, mut marker_effects, mut all) = (Vec::new(), Vec::new(), Vec::new());
        for effects in effect_sizes(clusters, sizes, columns) {
            let best = most_telling(&effects, count, only_raised);
            markers.extend(padded(best.iter().map(|&column| column as i64), count, -1));
            marker_effects.extend(padded(best.iter().map(|&at| effects[at]), count, f32::NAN));
            all.extend(effects.into_iter().filter(|_| keeps_effects));
        }
        let mut rows = Vec::from_iter(chosen.iter().copied().flatten().map(|kept| kept.row as i64));
        rows.sort_unstable();
        let examples = clusters.iter().flat_map(|group| padded(examples(group), EXAMPLES, -1));
        Some(Self {
            silhouette,
            silhouette_rows: rows,
            markers: matrix(markers, count),
            marker_effects: matrix(marker_effects, count),
            effects: keeps_effects.then(|| matrix(all, columns)),
            example_rows: matrix(examples.collect(), EXAMPLES),
        })
    }
}

fn padded<T: Clone>(
    values: impl IntoIterator<Item = T>,
    len: usize,
    filler: T,
) -> impl Iterator<Item = T> {
    values.into_iter().chain(std::iter::repeat(filler)).take(len)
}

/// The prepared rows, as a matrix.
pub fn points<'a>(rows: impl IntoIterator<Item = &'a Kept>) -> Array2<f32> {
    let rows = Vec::from_iter(rows.into_iter().map(|kept| &kept.point[..]));
    matrix(rows.concat(), rows.first().map_or(1, |point| point.len()))
}

/// A silhouette rests on mean distances to whole clusters, so a small cluster may give as many
/// rows as a large one, and none needs a weight.
fn silhouette_sample(clusters: &[Group]) -> Vec<&[Kept]> {
    let even = || clusters.iter().map(Group::even);
    let width = even().flatten().next().map_or(1, |kept| kept.point.len());
    let total = affordable_rows(SILHOUETTE_ROWS, width);
    let each = match even().map(<[_]>::len).sum::<usize>() <= total {
        true => total,
        false => (total / clusters.len()).max(LEAST_SILHOUETTE_ROWS),
    };
    even().map(|rows| &rows[..rows.len().min(each)]).collect()
}

/// Collective. On the root, the mean silhouette (Rousseeuw 1987) of each of its `clusters`.
fn silhouettes(comm: &Comm, clusters: &[&[Kept]]) -> Vec<f64> {
    let sizes = comm.all_gather(&Vec::from_iter(clusters.iter().map(|rows| rows.len())));
    if sizes.iter().filter(|&&rows| rows > 0).count() < 2 {
        return vec![f64::NAN; sizes.len()];
    }
    let labels = Vec::from_iter(sizes.iter().zip(0..).flat_map(|(&rows, label)| vec![label; rows]));
    let all = comm.all_gather(points(clusters.iter().copied().flatten()).flat());
    let width = all.len() / labels.len();
    let (all, mut scores) = (matrix(all, width), Vec::new());
    for block in comm.share(labels.len().div_ceil(BLOCK)) {
        let rows = block * BLOCK..labels.len().min((block + 1) * BLOCK);
        let (table, own) = (distances(&all.part(rows.clone()), &all), &labels[rows]);
        let mut sums = Array2::<f32>::zeros((sizes.len(), own.len()));
        vectorized(
            #[inline(always)]
            || {
                for (squared, &label) in table.each().zip(&labels) {
                    let sums = sums.row_mut(label).into_slice().expect("row-major");
                    sums.iter_mut().zip(squared).for_each(|(sum, squared)| *sum += squared.sqrt());
                }
            },
        );
        for (at, &label) in own.iter().enumerate() {
            let mean = |cluster: usize, rows: usize| f64::from(sums[[cluster, at]]) / rows as f64;
            let within = mean(label, sizes[label] - 1);
            let others = (0..sizes.len()).filter(|&other| other != label && sizes[other] > 0);
            let nearest =
                others.map(|other| mean(other, sizes[other])).fold(f64::INFINITY, f64::min);
            let score = (nearest - within) / nearest.max(within).max(f64::MIN_POSITIVE);
            // A row that is alone in its cluster scores 0.
            scores.push(if sizes[label] > 1 { score } else { 0.0 });
        }
    }
    let mut scores = comm.gather(&scores).into_iter();
    sizes.iter().map(|&rows| scores.by_ref().take(rows).sum::<f64>() / rows as f64).collect()
}

/// Each column's mean and mean square in a cluster, if it has sampled rows.
fn moments(group: &Group, columns: usize) -> Option<Array2<f64>> {
    let rows = Vec::from_iter(group.even().iter().map_while(|kept| kept.values.as_ref()));
    let mut sums = vec![[0.0; 2]; columns];
    for &Entry { column, value } in rows.iter().flat_map(|values| &values.0) {
        let (sums, value) = (&mut sums[column as usize], f64::from(value));
        *sums = [sums[0] + value, sums[1] + value * value];
    }
    (!rows.is_empty()).then(|| Array2::from(sums) / rows.len() as f64)
}

/// For each cluster, each column's Cohen's d against all other rows, in which the other clusters
/// count by their true sizes.
fn effect_sizes(
    clusters: &[Group],
    sizes: &[u64],
    columns: usize,
) -> impl Iterator<Item = Vec<f32>> {
    let weighed = move || {
        clusters.iter().zip(sizes).map(move |(group, &size)| (moments(group, columns), size as f64))
    };
    let (mut all, mut rows) = (Array2::zeros((columns, 2)), 0.0);
    for (own, size) in weighed().filter_map(|(own, size)| Some((own?, size))) {
        all.scaled_add(size, &own);
        rows += size;
    }
    weighed().map(move |(own, size)| {
        let Some(own) = own.filter(|_| size < rows) else { return vec![f32::NAN; columns] };
        let rest = (&all - &own * size) / (rows - size);
        let effect = |(own, rest): (&[f64], &[f64])| {
            let variance = |moments: &[f64]| (moments[1] - moments[0] * moments[0]).max(0.0);
            let (gap, spread) = (own[0] - rest[0], variance(own).midpoint(variance(rest)).sqrt());
            // The values have the digits of f32, so a smaller gap is rounding.
            match gap.abs() > f64::from(f32::EPSILON) * own[0].abs() {
                true => (gap / spread).clamp(-LARGEST_EFFECT, LARGEST_EFFECT) as f32,
                false => 0.0,
            }
        };
        own.each().zip(rest.each()).map(effect).collect()
    })
}

fn most_telling(effects: &[f32], count: usize, only_raised: bool) -> Vec<usize> {
    let strength =
        |column: usize| if only_raised { effects[column] } else { effects[column].abs() };
    let order = |a: &usize, b: &usize| strength(*b).total_cmp(&strength(*a)).then(a.cmp(b));
    let mut columns = Vec::from_iter((0..effects.len()).filter(|&column| strength(column) > 0.0));
    if columns.len() > count {
        columns.select_nth_unstable_by(count, order);
        columns.truncate(count);
    }
    columns.sort_unstable_by(order);
    columns
}

/// Core rows, each the one that most shortens the way from the core to its nearest example.
/// The first is central, and the others spread out without running to the very edge.
fn examples(group: &Group) -> Vec<i64> {
    let cores = Vec::from_iter(group.cores().take(EXAMPLE_CANDIDATES));
    if cores.is_empty() {
        return Vec::new();
    }
    let all = points(cores.iter().copied());
    let apart = distances(&all, &all).mapv_into(f32::sqrt);
    let mut nearest = Array1::from_elem(cores.len(), f32::INFINITY);
    let mut left = Vec::from_iter(0..cores.len());
    let next = |_| {
        // The table is symmetric, so whole rows add to every candidate's way at once.
        let mut ways = vec![0.0; cores.len()];
        for (apart, &nearest) in apart.each().zip(&nearest) {
            ways.iter_mut().zip(apart).for_each(|(way, apart)| *way += apart.min(nearest));
        }
        let best = left.remove(arg_max(left.iter().map(|&at| -ways[at])));
        nearest.zip_mut_with(&apart.row(best), |nearest, &new| *nearest = nearest.min(new));
        cores[best].row as i64
    };
    (0..EXAMPLES.min(cores.len())).map(next).collect()
}
