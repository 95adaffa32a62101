//! What the label pass learns about the clusters: sizes, means, typical rows, scores and a preview.

use crate::comm::{Comm, Spread};
use crate::error::Result;
use crate::io::input::{Cells, Element, Input, Side, Tile};
use crate::linalg::{Padded, vectorized};
use crate::matrix::{RowSlices, matrix, squared};
use crate::metrics::Contingency;
use crate::model::{Answers, Batch, Labelled, Level, Voters};
use crate::preprocess::principal_axes;
use crate::rng::{Permutation, Seed};
use crate::summary::LevelSummary;
use ndarray::Array2;
use std::collections::BTreeMap;

/// Rows that are kept, in two dimensions, for plots.
const PREVIEW_ROWS: usize = 4000;
/// Past this many values, the table of cluster means is left out.
const MAX_MEAN_VALUES: usize = 1 << 24;
/// The confusion matrix and class names are kept up to this many classes.
const MAX_NAMED_CLASSES: usize = 1000;
/// Narrow rows are summed this many at a time where they share a label.
const RUN: usize = 16;

pub struct Tally<'a> {
    input: &'a Input,
    voters: &'a Voters,
    levels: Vec<LevelTally>,
    far: usize,
    class_names: BTreeMap<i64, String>,
    /// Ascending row numbers.
    preview_wanted: Vec<usize>,
    preview_rows: Vec<usize>,
    preview_points: Vec<f32>,
}

struct LevelTally {
    sizes: Vec<u64>,
    /// clusters × input columns, or empty.
    sums: Vec<f64>,
    /// The least squared distance to the cluster's centre, and its row.
    typical: Vec<(f32, usize)>,
    fringe: usize,
    /// Core rows, then fringe rows.
    classes: [Contingency; 2],
}

/// The sum of all ranks' tallies. It is whole only on the root.
pub struct Totals {
    pub levels: Vec<LevelSummary>,
    pub means: Vec<Option<Array2<f64>>>,
    pub typical_rows: Vec<Vec<i64>>,
    pub far: usize,
    /// The classes in the order of the confusion matrices' columns.
    pub classes: Vec<String>,
    pub preview_rows: Vec<usize>,
    pub preview_points: Array2<f32>,
}

impl<'a> Tally<'a> {
    pub fn new(input: &'a Input, voters: &'a Voters) -> Self {
        let level = |level: &Level| LevelTally {
            sizes: vec![0; level.k()],
            sums: vec![
                0.0;
                Some(level.k() * input.columns())
                    .filter(|&n| n <= MAX_MEAN_VALUES)
                    .unwrap_or(0)
            ],
            typical: vec![(f32::INFINITY, usize::MAX); level.k()],
            fringe: 0,
            classes: Default::default(),
        };
        let order = Permutation::new(input.rows(), Seed(0));
        let count = PREVIEW_ROWS.min((1 << 20) / voters.anchors.ncols()).min(input.rows());
        let mut preview_wanted: Vec<usize> =
            (0..count).map(|position| order.item_at(position)).collect();
        preview_wanted.sort_unstable();
        Self {
            input,
            voters,
            levels: voters.levels.iter().map(level).collect(),
            far: 0,
            class_names: BTreeMap::new(),
            preview_wanted,
            preview_rows: Vec::new(),
            preview_points: Vec::new(),
        }
    }

    pub fn add(&mut self, batch: &Batch, labelled: &Labelled) -> Result<()> {
        let remember_names = |cells: &Cells| {
            let Cells::Text(names) = cells else { return };
            for (&key, name) in cells.keys().iter().zip(names) {
                if self.class_names.len() <= MAX_NAMED_CLASSES {
                    self.class_names.entry(key).or_insert_with(|| name.clone());
                }
            }
        };
        let truth = self
            .input
            .has(Side::Truth)
            .then(|| batch.keys(self.input, Side::Truth, remember_names))
            .transpose()?;
        for ((tally, level), answers) in
            self.levels.iter_mut().zip(&self.voters.levels).zip(&labelled.levels)
        {
            tally.add_rows(batch, level, answers);
            truth.as_ref().map(|truth| tally.add_classes(truth, answers)).transpose()?;
        }
        self.far += count_ones(&labelled.far);

        let from = |row: usize| self.preview_wanted.partition_point(|&wanted| wanted < row);
        for &row in &self.preview_wanted[from(batch.rows.start)..from(batch.rows.end)] {
            let place = row - batch.rows.start;
            if let Ok(at) =
                batch.usable.as_ref().map_or(Ok(place), |usable| usable.binary_search(&place))
            {
                self.preview_rows.push(row);
                self.preview_points.extend_from_slice(batch.prepared.at(at));
            }
        }
        Ok(())
    }

    /// Collective.
    pub fn finish(self, comm: &Comm) -> Totals {
        let names = comm.gather(&postcard::to_stdvec(&self.class_names).expect("plain data"));
        let (mut class_names, mut rest) = (BTreeMap::<i64, String>::new(), &names[..]);
        while let Ok((names, after)) = postcard::take_from_bytes::<BTreeMap<_, _>>(rest) {
            class_names.extend(names);
            rest = after;
        }
        let mut totals = Totals {
            levels: Vec::new(),
            means: Vec::new(),
            typical_rows: Vec::new(),
            far: comm.total(self.far),
            classes: Vec::new(),
            preview_rows: comm.gather(&self.preview_rows),
            preview_points: flatten(comm, matrix(self.preview_points, self.voters.anchors.ncols())),
        };
        for (mut tally, level) in self.levels.into_iter().zip(&self.voters.levels) {
            comm.sum(&mut tally.sizes);
            comm.sum_roughly(&mut tally.sums);
            let sizes = ndarray::aview1(&tally.sizes)
                .mapv(|size| size as f64)
                .insert_axis(ndarray::Axis(1));
            totals.means.push(
                (!tally.sums.is_empty()).then(|| matrix(tally.sums, self.input.columns()) / sizes),
            );
            totals.typical_rows.push(least_rows(comm, &tally.typical));

            let [core, fringe] = tally.classes.map(|table| table.gather(comm));
            let mut all = core.clone();
            fringe
                .cells()
                .into_iter()
                .for_each(|(cluster, class, rows)| all.add(cluster, class, rows));
            let (classes, confusion) = all.dense(level.k(), MAX_NAMED_CLASSES).unzip();
            let name =
                |class: i64| class_names.get(&class).cloned().unwrap_or_else(|| class.to_string());
            totals.classes = classes.into_iter().flatten().map(name).collect();
            let voted = level.support.is_some();
            totals.levels.push(LevelSummary {
                k: level.k(),
                sizes: tally.sizes,
                fringe_rows: Some(comm.total(tally.fringe)).filter(|_| voted),
                scores: all.scores(),
                core_purity: all.purity_of(&core).filter(|_| voted),
                fringe_purity: all.purity_of(&fringe),
                confusion: confusion.filter(|_| !totals.classes.is_empty()),
            });
        }
        totals
    }
}

impl LevelTally {
    fn add_rows(&mut self, batch: &Batch, level: &Level, answers: &Answers) {
        self.fringe += count_ones(&answers.region);
        // A constant width lets narrow rows be handled with no inner loop.
        vectorized(
            #[inline(always)]
            || match batch.prepared.ncols() {
                2 => self.find_typical(2, batch, level, &answers.labels),
                3 => self.find_typical(3, batch, level, &answers.labels),
                width => self.find_typical(width, batch, level, &answers.labels),
            },
        );
        if !self.sums.is_empty() {
            let labels = batch.with_skipped(&answers.labels, 1, -1);
            let mut labels = &labels[..];
            batch.tiles.iter().for_each(|tile| match tile {
                Tile::Single(values) => add_by_label(&mut self.sums, values, &mut labels),
                Tile::Double(values) => add_by_label(&mut self.sums, values, &mut labels),
            });
        }
    }

    #[inline(always)]
    fn find_typical(&mut self, width: usize, batch: &Batch, level: &Level, labels: &[i32]) {
        let centres = level.centres.flat();
        for (at, (row, &label)) in batch.prepared.flat().chunks_exact(width).zip(labels).enumerate()
        {
            let label = label as usize;
            self.sizes[label] += 1;
            let distance = squared(row, &centres[label * width..][..width]);
            if distance < self.typical[label].0 {
                self.typical[label] = (distance, batch.row_number(at));
            }
        }
    }

    fn add_classes(&mut self, truth: &[i64], answers: &Answers) -> Result<()> {
        for (region, table) in self.classes.iter_mut().enumerate() {
            let counted = |&row: &usize| {
                usize::from(answers.region.get(row).copied().unwrap_or(0)) == region
                    && truth[row] != Cells::NO_CLASS
            };
            table.add_pairs(
                (0..truth.len())
                    .filter(counted)
                    .map(|row| (answers.labels[row].into(), truth[row])),
            )?;
        }
        Ok(())
    }
}

fn count_ones(flags: &[u8]) -> usize {
    flags.iter().map(|&flag| u32::from(flag)).sum::<u32>() as usize
}

/// Adds each row to its label's sums, and takes those labels off the front of `labels`.
fn add_by_label<T: Element>(sums: &mut [f64], values: &Array2<T>, labels: &mut &[i32]) {
    #[inline(always)]
    fn add<T: Element>(width: usize, sums: &mut [f64], values: &[T], labels: &[i32]) {
        for (row, &label) in
            values.chunks_exact(width).zip(labels).filter(|(_, label)| **label >= 0)
        {
            let sums = &mut sums[label as usize * width..][..width];
            sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += value.into());
        }
    }
    /// In a sorted file each addition would wait for the last to reach memory.
    #[inline(always)]
    fn add_narrow<T: Element, const WIDTH: usize>(sums: &mut [f64], values: &[T], labels: &[i32]) {
        for (values, labels) in values.chunks(RUN * WIDTH).zip(labels.chunks(RUN)) {
            match (<&[i32; RUN]>::try_from(labels), values.as_chunks::<WIDTH>().0) {
                (Ok(run), rows) if *run == [run[0]; RUN] => {
                    let total = |sum: [f64; WIDTH], row: &[T; WIDTH]| {
                        std::array::from_fn(|at| sum[at] + row[at].into())
                    };
                    add(WIDTH, sums, &rows.iter().fold([0.0; WIDTH], total), &run[..1]);
                }
                _ => add(WIDTH, sums, values, labels),
            }
        }
    }
    let labels = labels.split_off(..values.nrows()).expect("a label for each row");
    vectorized(
        #[inline(always)]
        || match values.ncols() {
            2 => add_narrow::<T, 2>(sums, values.flat(), labels),
            3 => add_narrow::<T, 3>(sums, values.flat(), labels),
            width => add(width, sums, values.flat(), labels),
        },
    );
}

/// Collective. On the root, each cluster's row with the least distance; −1 for an empty cluster.
fn least_rows(comm: &Comm, own: &[(f32, usize)]) -> Vec<i64> {
    let all = comm.gather(
        &own.iter().map(|&(distance, row)| [distance.to_bits() as usize, row]).collect::<Vec<_>>(),
    );
    (0..own.len())
        .filter_map(|cluster| Some(all.iter().skip(cluster).step_by(own.len()).min()?[1] as i64))
        .collect()
}

/// Collective. On the root, the rows in their first two principal components, or as they are.
fn flatten(comm: &Comm, mut rows: Array2<f32>) -> Array2<f32> {
    let spread = Spread::new(comm, rows.clone());
    if rows.ncols() > 2 && spread.total > 0 {
        rows = Padded::new(&principal_axes(comm, spread, 2, Seed(0))).multiply(&rows);
    }
    matrix(comm.gather(rows.flat()), rows.ncols())
}
