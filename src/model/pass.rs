//! The label pass: each rank streams its own rows through the model.

use super::labeller::{Labelled, Labeller};
use super::voters::Model;
use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::io::input::{Side, Tile};
use crate::io::output::BLOCK_ROWS;
use crate::io::source::Source;
use crate::matrix::{RowSlices, matrix};
use crate::preprocess::Preparer;
use crate::shares::block_share;
use crate::timing::Clock;
use ndarray::Array2;
use std::ops::Range;

/// Ranks compare notes after about this many values each, so that an error ends the job soon.
const ROUND_VALUES: usize = 1 << 26;
/// A small input is dealt in shorter blocks, about this many to a rank, so that all have work.
const LEAST_BLOCKS: usize = 16;
/// In a sorted input some stretches are slower to label than others, so each rank takes up to this
/// many hyperslabs from all over it, of at least so many batches.
const MOST_SLABS: usize = 16;
const SLAB_BATCHES: usize = 2;

/// Rows that are searched together: enough to fill the inverted lists' tiles.
pub fn batch_rows(columns: usize) -> usize {
    ((1 << 23) / columns).clamp(1, 1 << 16)
}

/// Consecutive rows of the input.
pub struct Batch {
    pub rows: Range<usize>,
    pub tiles: Vec<Tile>,
    /// The usable rows' places in the batch; `None` if all are usable.
    pub usable: Option<Vec<usize>>,
    /// The usable rows, prepared.
    pub prepared: Array2<f32>,
    /// The squared length that the projection dropped from each.
    dropped: Vec<f32>,
}

impl Batch {
    fn read(
        source: &dyn Source,
        preparer: &Preparer,
        rows: Range<usize>,
        model: &Model,
    ) -> Result<Self> {
        let width = model.preparation.width();
        // Format version 1 counts only what is more than usual.
        let usual =
            if model.voters.reach.is_empty() { model.preparation.usually_dropped } else { 0.0 };
        let (mut tiles, mut values, mut dropped) =
            (Vec::new(), Vec::with_capacity(rows.len() * width), Vec::new());
        let mut usable: Option<Vec<usize>> = None;
        for part in source.tiles(rows.clone()) {
            let tile = source.read(part.clone())?;
            let prepared = preparer.prepare_inside(&tile, part.clone())?;
            let first = part.start - rows.start;
            match (&prepared.usable, &mut usable) {
                (Some(places), usable) if places.len() < part.len() => {
                    usable
                        .get_or_insert_with(|| (0..first).collect())
                        .extend(places.iter().map(|at| first + at));
                }
                (_, Some(usable)) => usable.extend(first..first + part.len()),
                (_, None) => {}
            }
            dropped.extend(prepared.dropped.iter().map(|all| (all - usual).max(0.0)));
            values.extend_from_slice(prepared.rows.flat());
            tiles.push(preparer.completed(tile));
        }
        Ok(Self { rows, tiles, usable, prepared: matrix(values, width), dropped })
    }

    /// The input row of the `at`-th usable row.
    pub fn row_number(&self, at: usize) -> usize {
        self.rows.start + self.usable.as_ref().map_or(at, |usable| usable[at])
    }

    /// The usable rows' keys in a side column. `seen` gets each tile's cells.
    pub fn keys(
        &self,
        source: &dyn Source,
        side: Side,
        mut seen: impl FnMut(&crate::io::input::Cells),
    ) -> Result<Vec<i64>> {
        let mut keys = Vec::with_capacity(self.rows.len());
        for part in source.tiles(self.rows.clone()) {
            let cells = source.read_side(side, part)?;
            seen(&cells);
            keys.extend_from_slice(&cells.keys());
        }
        Ok(match &self.usable {
            Some(usable) => usable.iter().map(|&at| keys[at]).collect(),
            None => keys,
        })
    }

    /// Spreads `width` values per usable row over all rows, with `skipped` for the rest.
    pub fn with_skipped<'a, T: Copy>(
        &self,
        values: &'a [T],
        width: usize,
        skipped: T,
    ) -> std::borrow::Cow<'a, [T]> {
        let Some(usable) = &self.usable else { return values.into() };
        let mut all = vec![skipped; self.rows.len() * width];
        for (&at, values) in usable.iter().zip(values.chunks(width)) {
            all[at * width..][..width].copy_from_slice(values);
        }
        all.into()
    }
}

/// Collective. Labels this rank's rows in order, and hands each batch to `take`. With
/// `scores`, the rows get outlier scores.
pub fn label_rows(
    comm: &Comm,
    source: &dyn Source,
    model: &Model,
    scores: bool,
    clock: &Clock,
    take: impl FnMut(&Batch, &Labelled) -> Result<()>,
) -> Result<()> {
    let labeller = Labeller::new(comm, &model.voters, source.rows(), scores);
    label_rows_with(&labeller, comm, source, model, clock, take)
}

/// Collective. [`label_rows`], for a caller that keeps the model's labeller.
pub fn label_rows_with(
    labeller: &Labeller,
    comm: &Comm,
    source: &dyn Source,
    model: &Model,
    clock: &Clock,
    mut take: impl FnMut(&Batch, &Labelled) -> Result<()>,
) -> Result<()> {
    if labeller.scores && model.voters.reach.is_empty() {
        refuse!(
            "this result has format version 1, which holds nothing to score outliers by; fit again"
        );
    }
    let row_values = source.row_values().max(model.preparation.width());
    let (batch, solo) = (batch_rows(row_values), Comm::solo());
    // The ranks' lists of fringes are joined in rank order.
    let may_jump = source.jumps_freely() && !model.voters.lists_fringes;
    let own = own_batches(comm, source.rows(), batch, may_jump);
    // Ranks with one batch each lose nothing by waiting for each other, and so share their search.
    let count = comm.largest(own.len());
    let team = if count == 1 { comm } else { &solo };

    let preparer = model.preparation.preparer(source);
    let read = |rows: Range<usize>| {
        let batch = Batch::read(source, &preparer, rows, model)?;
        let outside = (0..model.voters.levels[0].outside.len())
            .map(|column| batch.keys(source, Side::MemberLabels(column), |_| ()));
        Ok((outside.collect::<Result<Vec<_>>>()?, batch))
    };
    let mut label = |rows: Range<usize>| {
        let (outside, batch) = team.agree(read(rows))?;
        let labelled = labeller.label(team, &batch.prepared, &batch.dropped, &outside);
        if batch.rows.is_empty() { Ok(()) } else { take(&batch, &labelled) }
    };

    let per_round = (ROUND_VALUES / (batch * row_values)).clamp(1, 64);
    let mut batches = own.into_iter().chain(std::iter::repeat(0..0)).take(count);
    let rounds = count.div_ceil(per_round);
    let mut progress = clock.progress(rounds);
    for _ in 0..rounds {
        comm.agree(batches.by_ref().take(per_round).try_for_each(&mut label))?;
        progress.step();
    }
    Ok(())
}

/// This rank's rising part of all `rows`, in ranges of at most `batch`.
fn own_batches(comm: &Comm, rows: usize, batch: usize, may_jump: bool) -> Vec<Range<usize>> {
    let ranks = comm.size();
    let block = (rows / (LEAST_BLOCKS * ranks)).next_power_of_two().min(BLOCK_ROWS);
    let most = if may_jump && ranks > 1 { MOST_SLABS } else { 1 };
    let slabs =
        ranks * (rows / ranks / (SLAB_BATCHES * batch).max(LEAST_BLOCKS * block)).clamp(1, most);
    let batches = |slab: usize| {
        let own = block_share(rows, block, slab, slabs);
        own.clone().step_by(batch).map(move |first| first..own.end.min(first + batch))
    };
    (comm.rank()..slabs).step_by(ranks).flat_map(batches).collect()
}

/// Refuses rows whose columns are not those of the fit.
pub fn check_columns(model: &Model, source: &dyn Source) -> Result<()> {
    const REMEDY: &str = "choose the same columns, in the same order, with --set input.columns";
    let fitted = model.preparation.columns();
    if source.columns() != fitted {
        refuse!(
            "the model was fitted on {fitted} columns, but the input has {}; {REMEDY}",
            source.columns()
        );
    }
    let pairs =
        model.column_names.iter().flatten().zip(source.column_names().into_iter().flatten());
    match pairs.enumerate().find(|(_, (old, new))| old != new) {
        Some((at, (old, new))) => {
            refuse!("column {at} is {new:?} in the input, but was {old:?} in the fit; {REMEDY}")
        }
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comm::{Stop, on_threads};

    #[test]
    fn the_ranks_batches_tile_the_rows_and_span_a_large_input() {
        for (rows, ranks) in [(0, 2), (3, 5), (70_001, 7), (9_000_001, 3)] {
            let job = |comm: &Comm| {
                let own = own_batches(comm, rows, 50_000, true);
                assert!(rows < 1 << 20 || own[own.len() - 1].end - own[0].start > rows * 9 / 10);
                Ok(comm.all_gather(&Vec::from_iter(own.iter().map(|own| [own.start, own.end]))))
            };
            let mut all = on_threads(ranks, &Stop::default(), job).unwrap();
            all.sort_unstable();
            let follow = |end, &[start, next]: &[usize; 2]| (start == end).then_some(next);
            assert_eq!(all.iter().try_fold(0, follow), Some(rows));
        }
    }
}
