//! What the label pass learns about the clusters: sizes, means, stability, scores and a sample.

use super::describe::{Description, MAX_TABLE_VALUES};
use super::pictured::preview_bound;
use super::sample::{Sample, Transformer};
use crate::comm::Comm;
use crate::error::Result;
use crate::io::input::{Cells, Element, Input, Side, Tile};
use crate::linalg::vectorized;
use crate::matrix::{RowSlices, matrix, squared};
use crate::metrics::Contingency;
use crate::model::{Answers, Batch, Labelled, Level, Voters};
use crate::preprocess::Preparation;
use crate::summary::LevelSummary;
use ndarray::Array2;
use std::collections::BTreeMap;
use std::ops::Range;

/// Confidence is summed in this many steps, so that any order gives the same sum.
const CONFIDENCE_STEPS: f32 = 65_536.0;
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
    transformer: Transformer<'a>,
    /// A gene that a cluster lacks is not what its readers call a marker.
    has_counts: bool,
    /// The row after each file's last.
    file_ends: Vec<usize>,
}

struct LevelTally {
    sizes: Vec<u64>,
    /// The sum of 1 − confidence in each cluster, in steps.
    doubt: Vec<u64>,
    far: Vec<u64>,
    /// Each cluster's rows in each of the files that this rank has met; `None` if they are too many.
    by_file: Option<BTreeMap<usize, Vec<u64>>>,
    sample: Sample,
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
    /// For each level; empty on the other ranks.
    pub tables: Vec<Tables>,
    pub far: usize,
    /// The classes in the order of the confusion matrices' columns.
    pub classes: Vec<String>,
}

/// One level's values for each cluster.
pub struct Tables {
    pub means: Option<Array2<f64>>,
    pub typical_rows: Vec<i64>,
    /// The mean confidence, for a method that votes.
    pub stability: Option<Vec<f64>>,
    pub far: Vec<u64>,
    /// files × clusters
    pub by_file: Option<Array2<u64>>,
    pub description: Description,
    pub sample: Sample,
}

impl<'a> Tally<'a> {
    /// `steps` come from [`Transformer::steps`].
    pub fn new(input: &'a Input, voters: &'a Voters, steps: &'a Preparation) -> Self {
        let file_ends = Vec::from_iter(input.files().map(|(_, rows)| rows.end));
        let (width, levels) = (voters.anchors.ncols(), voters.levels.len());
        let level = |(index, level): (usize, &Level)| {
            let k = level.k();
            let cells = |across: usize| Some(k * across).filter(|&all| all <= MAX_TABLE_VALUES);
            let below = if index == 0 { preview_bound(input.rows(), width) } else { 0 };
            LevelTally {
                sizes: vec![0; k],
                doubt: vec![0; k],
                far: vec![0; k],
                by_file: cells(file_ends.len()).map(|_| BTreeMap::new()),
                sample: Sample::new(k, width, levels, below),
                sums: vec![0.0; cells(input.columns()).unwrap_or(0)],
                typical: vec![(f32::INFINITY, usize::MAX); k],
                fringe: 0,
                classes: Default::default(),
            }
        };
        Self {
            input,
            voters,
            levels: voters.levels.iter().enumerate().map(level).collect(),
            far: 0,
            class_names: BTreeMap::new(),
            transformer: Transformer::new(steps, input),
            has_counts: steps.steps.counts.is_some(),
            file_ends,
        }
    }

    /// Each file that the batch touches, with the places of its usable rows.
    fn files_in(&self, batch: &Batch) -> Vec<(usize, Range<usize>)> {
        let file_of = |row: usize| self.file_ends.partition_point(|&end| end <= row);
        let mut start = 0;
        let part = |file: usize| {
            let end = self.file_ends[file].min(batch.rows.end) - batch.rows.start;
            let end = batch.usable.as_ref().map_or(end, |all| all.partition_point(|&at| at < end));
            (file, std::mem::replace(&mut start, end)..end)
        };
        (file_of(batch.rows.start)..=file_of(batch.rows.end - 1)).map(part).collect()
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
        let (files, far_rows) = (self.files_in(batch), count_ones(&labelled.far));
        let far = if far_rows > 0 { &labelled.far[..] } else { &[] };
        for ((tally, level), answers) in
            self.levels.iter_mut().zip(&self.voters.levels).zip(&labelled.levels)
        {
            let before = tally.sizes.clone();
            tally.add_rows(batch, level, answers, &files);
            let far_labels = far.iter().zip(&answers.labels).filter(|pair| *pair.0 == 1);
            far_labels.for_each(|(_, &label)| tally.far[label as usize] += 1);
            let present = (0..level.k()).filter(|&at| tally.sizes[at] > before[at]);
            tally.sample.add(batch, answers, far, present, &self.transformer);
            truth.as_ref().map(|truth| tally.add_classes(truth, answers)).transpose()?;
        }
        self.far += far_rows;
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
            tables: Vec::new(),
            far: comm.total(self.far),
            classes: Vec::new(),
        };
        for (mut tally, level) in self.levels.into_iter().zip(&self.voters.levels) {
            comm.sum(&mut tally.sizes);
            comm.sum(&mut tally.doubt);
            comm.sum(&mut tally.far);
            comm.sum_roughly(&mut tally.sums);
            let (sizes, columns) =
                (ndarray::aview1(&tally.sizes).mapv(|size| size as f64), self.input.columns());
            let stability = |(&doubt, size): (&u64, &f64)| {
                1.0 - doubt as f64 / f64::from(CONFIDENCE_STEPS) / size
            };
            let typical_rows = least_rows(comm, &tally.typical);
            let shape = (self.file_ends.len(), level.k());
            let by_file = tally.by_file.and_then(|own| sizes_by_file(comm, &own, shape));
            let sample = tally.sample.gather(comm);
            let description =
                Description::of(comm, sample.as_ref(), &tally.sizes, columns, self.has_counts);
            totals.tables.extend(sample.zip(description).map(|(sample, description)| {
                Tables {
                    means: (!tally.sums.is_empty()).then(|| {
                        matrix(tally.sums, columns) / sizes.view().insert_axis(ndarray::Axis(1))
                    }),
                    typical_rows,
                    stability: level
                        .support
                        .as_ref()
                        .map(|_| tally.doubt.iter().zip(&sizes).map(stability).collect()),
                    far: tally.far,
                    by_file,
                    description,
                    sample,
                }
            }));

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
    fn add_rows(
        &mut self,
        batch: &Batch,
        level: &Level,
        answers: &Answers,
        files: &[(usize, Range<usize>)],
    ) {
        self.fringe += count_ones(&answers.region);
        add_doubt(&mut self.doubt, &answers.confidence, &answers.labels);
        for (file, places) in files {
            let (before, labels, places) = (self.sizes.clone(), &answers.labels, places.clone());
            // A constant width lets narrow rows be handled with no inner loop.
            vectorized(
                #[inline(always)]
                || match batch.prepared.ncols() {
                    2 => self.find_typical(2, batch, level, labels, places),
                    3 => self.find_typical(3, batch, level, labels, places),
                    width => self.find_typical(width, batch, level, labels, places),
                },
            );
            if let Some(by_file) = &mut self.by_file {
                let counts = by_file.entry(*file).or_insert_with(|| vec![0; before.len()]);
                (0..before.len()).for_each(|at| counts[at] += self.sizes[at] - before[at]);
            }
        }
        if !self.sums.is_empty() {
            let labels = batch.with_skipped(&answers.labels, 1, -1);
            let mut labels = &labels[..];
            batch.tiles.iter().for_each(|tile| match tile {
                Tile::Single(values) => add_by_label(&mut self.sums, values, &mut labels),
                Tile::Double(values) => add_by_label(&mut self.sums, values, &mut labels),
                Tile::Sparse(values) => {
                    let labels = labels.split_off(..values.rows()).expect("a label for each row");
                    for (row, &label) in
                        values.outer_iterator().zip(labels).filter(|pair| *pair.1 >= 0)
                    {
                        let sums = &mut self.sums[label as usize * values.cols()..];
                        row.iter().for_each(|(column, value)| sums[column] += value);
                    }
                }
            });
        }
    }

    #[inline(always)]
    fn find_typical(
        &mut self,
        width: usize,
        batch: &Batch,
        level: &Level,
        labels: &[i32],
        places: Range<usize>,
    ) {
        let (centres, first) = (level.centres.flat(), places.start);
        let rows = batch.prepared.flat()[first * width..].chunks_exact(width);
        for (at, (row, &label)) in rows.zip(&labels[places]).enumerate() {
            let label = label as usize;
            self.sizes[label] += 1;
            let distance = squared(row, &centres[label * width..][..width]);
            if distance < self.typical[label].0 {
                self.typical[label] = (distance, batch.row_number(first + at));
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

/// Adds each row's 1 − confidence to its label's sum. Most runs of rows add nothing.
fn add_doubt(sums: &mut [u64], confidence: &[f32], labels: &[i32]) {
    let steps = |sure: &f32| u64::from(((1.0 - sure) * CONFIDENCE_STEPS + 0.5) as u32);
    let mut add = |confidence: &[f32], labels: &[i32]| {
        if labels.iter().fold(true, |same, &label| same & (label == labels[0])) {
            sums[labels[0] as usize] += confidence.iter().map(steps).sum::<u64>();
        } else {
            confidence.iter().zip(labels).for_each(|(sure, &at)| sums[at as usize] += steps(sure));
        }
    };
    let (runs, rest) = confidence.as_chunks::<RUN>();
    vectorized(
        #[inline(always)]
        || {
            for (run, labels) in runs.iter().zip(labels.as_chunks::<RUN>().0) {
                if run.iter().fold(false, |any, &sure| any | (sure < 1.0)) {
                    add(run, labels);
                }
            }
        },
    );
    if !rest.is_empty() {
        add(rest, &labels[runs.len() * RUN..]);
    }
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

/// Collective. On the root, the table of files × clusters, of this `shape`.
fn sizes_by_file(
    comm: &Comm,
    own: &BTreeMap<usize, Vec<u64>>,
    shape: (usize, usize),
) -> Option<Array2<u64>> {
    let files = comm.gather(&Vec::from_iter(own.keys().copied()));
    let counts = comm.gather(&Vec::from_iter(own.values().flatten().copied()));
    let mut table = comm.is_root().then(|| Array2::zeros(shape))?;
    for (&file, counts) in files.iter().zip(counts.chunks(shape.1)) {
        table.row_mut(file).scaled_add(1, &ndarray::aview1(counts));
    }
    Some(table)
}
