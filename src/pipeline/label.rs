//! The label pass: each rank streams its own rows through the model.

use super::tally::Tally;
use crate::comm::{Comm, block_share};
use crate::error::Result;
use crate::io::input::{Input, Side, Tile};
use crate::io::output::BLOCK_ROWS;
use crate::matrix::{RowSlices, matrix};
use crate::model::{Labelled, Labeller, Model};
use crate::preprocess::{Preparation, Preparer};
use crate::timing::Clock;
use ndarray::Array2;
use std::ops::Range;

/// Ranks compare notes after about this many values each, so that an error ends the job soon.
const ROUND_VALUES: usize = 1 << 26;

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
    /// How much more squared length than usual the projection dropped from each, if that was asked for.
    dropped: Vec<f32>,
}

impl Batch {
    fn read(
        input: &Input,
        preparer: &Preparer,
        rows: Range<usize>,
        preparation: &Preparation,
        flags_far: bool,
    ) -> Result<Self> {
        let width = preparation.width();
        let (mut tiles, mut values, mut dropped) =
            (Vec::new(), Vec::with_capacity(rows.len() * width), Vec::new());
        let mut usable: Option<Vec<usize>> = None;
        for part in input.tiles(rows.clone()) {
            let tile = input.read(part.clone())?;
            let prepared = preparer.prepare(&tile, |at| part.start + at)?;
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
            if flags_far {
                dropped.extend(
                    prepared.dropped().map(|all| (all - preparation.usually_dropped).max(0.0)),
                );
            }
            values.extend_from_slice(prepared.rows.flat());
            tiles.push(tile);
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
        input: &Input,
        side: Side,
        mut seen: impl FnMut(&crate::io::input::Cells),
    ) -> Result<Vec<i64>> {
        let mut keys = Vec::with_capacity(self.rows.len());
        for part in input.tiles(self.rows.clone()) {
            let cells = input.read_side(side, part)?;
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

/// Collective. Labels this rank's rows in order, and hands each batch to `take`.
pub fn label_rows<'a>(
    comm: &Comm,
    input: &'a Input,
    model: &'a Model,
    flags_far: bool,
    clock: &Clock,
    mut take: impl FnMut(&Batch, &Labelled) -> Result<()>,
) -> Result<Tally<'a>> {
    let own = block_share(input.rows(), BLOCK_ROWS, comm.rank(), comm.size());
    let (preparer, labeller) =
        (model.preparation.preparer(input), Labeller::new(comm, &model.voters, input.rows()));
    let mut tally = Tally::new(input, &model.voters);
    let mut label = |rows: Range<usize>| {
        let batch = Batch::read(input, &preparer, rows, &model.preparation, flags_far)?;
        let outside = (0..model.voters.levels[0].outside.len())
            .map(|column| batch.keys(input, Side::MemberLabels(column), |_| ()));
        let labelled =
            labeller.label(&batch.prepared, &batch.dropped, &outside.collect::<Result<Vec<_>>>()?);
        tally.add(&batch, &labelled)?;
        take(&batch, &labelled)
    };

    let batch = batch_rows(input.columns());
    let per_round = (ROUND_VALUES / (batch * input.columns())).clamp(1, 64);
    let mut batches = own.clone().step_by(batch).map(|start| start..own.end.min(start + batch));
    let rounds = comm.largest(batches.len().div_ceil(per_round));
    let mut progress = clock.progress(rounds);
    for _ in 0..rounds {
        comm.agree(batches.by_ref().take(per_round).try_for_each(&mut label))?;
        progress.step();
    }
    Ok(tally)
}
