//! Giving rare groups clusters of their own. Each becomes a new leaf of the tree, which parts from
//! its nearest cluster right after the splits that the fit found real.

use super::labeller::Labelled;
use super::pass::Batch;
use super::rare::{FarSample, RareGroup, dense_groups};
use super::voters::{Model, Room, Voters};
use crate::comm::Comm;
use crate::error::Result;
use crate::io::source::Source;
use crate::linalg::Padded;
use crate::matrix::{RowSlices, matrix, median};
use crate::preprocess::Preparation;
use crate::sampling::read_rows;
use crate::search::Search;
use ndarray::{Array1, Array2, Axis, s};

/// The most rows of a group that become anchors, and that the summary names.
const ANCHORS: usize = 64;
const EXAMPLES: usize = 3;

/// Sees each batch of a label pass.
pub type Lookout<'a> = &'a mut dyn FnMut(&Batch, &Labelled);

/// Collective. Runs `pass`, which labels all rows and shows them to the lookout. If rare groups
/// among them get clusters, it changes `model`, and runs `pass` again. Returns the last pass's value.
pub fn with_rare_groups<T>(
    comm: &Comm,
    source: &dyn Source,
    model: &mut Model,
    mut pass: impl FnMut(&Model, Lookout) -> Result<T>,
) -> Result<(T, Vec<RareGroup>)> {
    let mut sample = FarSample::new(model.preparation.centre.len(), model.voters.far_beyond);
    let first = pass(model, &mut |batch, labelled| sample.add(batch, labelled))?;
    let Some((numbers, from_anchors, stands_for)) = sample.gather(comm) else {
        return Ok((first, Vec::new()));
    };
    // A group may lie in a direction that the projection drops.
    let unprojected = Preparation { projection: None, ..model.preparation.clone() };
    let (preparer, mut values) = (unprojected.preparer(source), Vec::new());
    comm.agree(read_rows(source, &numbers[comm.share(numbers.len())], |tile, numbers| {
        values.extend_from_slice(preparer.prepare(tile, |at| numbers[at])?.rows.flat());
        Ok(())
    }))?;
    let rows = matrix(comm.gather(&values), unprojected.width());
    let (groups, free) = comm.on_root(|| {
        let with_anchors = |group: Vec<usize>| {
            let anchors = rows.pick(group.iter().copied().step_by(group.len().div_ceil(ANCHORS)));
            (group, anchors)
        };
        // A cluster of its own would break a must-link that leaves the group.
        let is_free = |group: &Vec<usize>| {
            let has = |row: &usize| group.binary_search_by_key(row, |&at| numbers[at]).is_ok();
            source.pairs().must_link.iter().all(|[a, b]| has(a) == has(b))
        };
        let (free, held): (Vec<_>, Vec<_>) =
            dense_groups(&rows, &from_anchors).into_iter().partition(is_free);
        let count = free.len();
        (Vec::from_iter(free.into_iter().chain(held).map(with_anchors)), count)
    });

    let grafted = model.graft(comm, groups[..free].iter().map(|group| &group.1))?;
    let describe = |(index, (group, _)): (usize, &(Vec<usize>, _))| RareGroup {
        rows: (group.len() as f64 * stands_for).round() as usize,
        examples: group.iter().take(EXAMPLES).map(|&at| numbers[at]).collect(),
        is_cluster: index < grafted,
    };
    let found = groups.iter().enumerate().map(describe).collect();
    Ok((if grafted > 0 { pass(model, &mut |_, _| ())? } else { first }, found))
}

impl Model {
    /// Collective. Grafts the first of `groups`, which hold unprojected rows, that k has room for. Returns how many.
    fn graft<'a>(
        &mut self,
        comm: &Comm,
        groups: impl ExactSizeIterator<Item = &'a Array2<f32>>,
    ) -> Result<usize> {
        let Some(Room { real_clusters, most, is_open }) = self.voters.room.take() else {
            return Ok(0);
        };
        let mut levels = Vec::from_iter(self.voters.levels.iter().map(|level| level.k()));
        let count = groups.len().min(most.saturating_sub(real_clusters));
        for (rows, level) in groups.take(count).zip(real_clusters + 1..) {
            let (anchors, dropped) = self.project(rows);
            self.voters.add_leaf(&anchors, dropped, level);
        }
        if count > 0 {
            levels[0] += if is_open { count } else { 0 };
            self.voters.choose_levels(comm, &levels)?;
        }
        Ok(count)
    }

    /// A group's prepared rows, and the squared length that is usually dropped from them. The
    /// projection gains an axis if it hides where the group lies.
    fn project(&mut self, rows: &Array2<f32>) -> (Array2<f32>, f32) {
        let Some(axes) = &mut self.preparation.projection else { return (rows.clone(), 0.0) };
        let centre = rows.mean_axis(Axis(0)).expect("a group has rows").mapv(f64::from);
        let exact = axes.view().mapv(f64::from);
        let along = |axis: ndarray::ArrayView1<f64>| (&axis * &centre).sum();
        let along = Array1::from_iter(exact.columns().into_iter().map(along));
        let hidden = &centre - (exact * along).sum_axis(Axis(1));
        let length = hidden.pow2().sum();
        if length > f64::from(self.preparation.usually_dropped) / 2.0 {
            let axis = hidden.mapv(|value| (value / length.sqrt()) as f32);
            *axes = Padded::new(&with_column(&axes.view(), &axis)).into();
            self.voters.add_axis();
            if let Some(kept) = &mut self.reservoir {
                kept.rows = with_column(&kept.rows, &Array1::zeros(kept.rows.nrows()));
            }
        }
        let projection = self.preparation.projection().expect("it has axes");
        let (projected, mut dropped) = projection.of_dense(rows);
        (projected, median(&mut dropped).expect("a group has rows"))
    }
}

fn with_column(table: &ndarray::ArrayRef2<f32>, column: &Array1<f32>) -> Array2<f32> {
    let mut wider = Array2::zeros((table.nrows(), table.ncols() + 1));
    wider.slice_mut(s![.., ..-1]).assign(table);
    wider.column_mut(table.ncols()).assign(column);
    wider
}

impl Voters {
    /// Ordinary rows lie around 0 on an axis that only a rare group needs.
    fn add_axis(&mut self) {
        let widened =
            |table: &ndarray::ArrayRef2<f32>| with_column(table, &Array1::zeros(table.nrows()));
        self.anchors = widened(&self.anchors);
        self.search = match &self.search {
            Search::Lists(centres) => Search::Lists(widened(centres).into()),
            _ => Search::exact(self.anchors.ncols()),
        };
    }

    fn add_leaf(&mut self, anchors: &Array2<f32>, dropped: f32, level: usize) {
        let (count, all) = (anchors.nrows(), self.anchors.nrows() + anchors.nrows());
        let nearest =
            Search::Exhaustive.nearest(&anchors.part(0..1), &self.anchors, 1).index[[0, 0]];
        self.tree.as_mut().expect("only a tree has room").graft(nearest, level, count);
        self.ballots.iter_mut().for_each(|ballots| ballots.add_unanimous(count));

        let near = Search::Exhaustive.nearest(anchors, anchors, self.neighbors + 1).squared;
        let own = near.sum() / (near.len() - count) as f32 + dropped;
        // Exact copies have no distances of their own to go by.
        let reach = own.max(self.reach[nearest as usize]).min(f32::MAX);
        self.filing = None;
        self.reach.resize(all, reach);
        self.rows.resize(all, 1);
        self.classes.iter_mut().for_each(|classes| classes.of_anchor.resize(all, -1));
        self.anchors = matrix([self.anchors.flat(), anchors.flat()].concat(), anchors.ncols());
        if let Some(table) = &mut self.embedding {
            *table =
                table.pick((0..table.nrows()).chain(std::iter::repeat_n(nearest as usize, count)));
        }
        if let Some(table) = &mut self.member_labels {
            let none = vec![u32::MAX; count * table.ncols()];
            *table = matrix([table.flat(), &none].concat(), table.ncols());
        }
    }
}
