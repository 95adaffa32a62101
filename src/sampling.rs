//! Random sample partition (RSP): a seeded order of the file's rows, whose every range is a
//! random sample however the file is sorted.

#[cfg(test)]
mod properties;

use crate::comm::{Comm, Spread};
use crate::error::Result;
use crate::io::input::{Held, Side, Tile};
use crate::io::source::Source;
use crate::matrix::{RowSlices, matrix, median};
use crate::rng::{Permutation, Seed, mix};
use crate::shares::{owner, share};
use bytemuck::{Pod, zeroed_vec};
use ndarray::Array2;
use std::cell::OnceCell;

/// Wanted rows with fewer values than this between them are read in one call.
const GAP_VALUES: usize = 1 << 12;
/// How many values a rank reads before it passes them on.
const ROUND_VALUES: usize = 1 << 18;

/// Rows in random order, spread over the ranks.
pub struct Sample<T> {
    pub rows: Spread<T>,
    /// Each row's number in the input.
    pub origin: Spread<usize>,
}

impl<T: Pod> Sample<T> {
    /// Collective. The rows for whose number in the input `keep` is true.
    pub fn filter(&self, comm: &Comm, keep: impl Fn(usize) -> bool) -> Self {
        let keep = |at: usize| keep(self.origin.local[[at, 0]]);
        Self { rows: self.rows.filter(comm, keep), origin: self.origin.filter(comm, keep) }
    }

    /// Collective. These rows followed by `other`'s.
    pub fn chain(&self, comm: &Comm, other: &Self) -> Self {
        Self {
            rows: self.rows.chain(comm, &other.rows),
            origin: self.origin.chain(comm, &other.origin),
        }
    }
}

pub struct Sampler<'a> {
    source: &'a dyn Source,
    order: Order,
    /// A count, and this rank's rows among the order's first so many. Every sample is a start of
    /// the order, so one pass over a compressed file serves them all.
    held: OnceCell<(usize, Held)>,
}

enum Order {
    /// Of all the source's rows.
    Shuffled(Permutation),
    Listed(Vec<usize>),
}

impl<'a> Sampler<'a> {
    pub fn new(source: &'a dyn Source, seed: Seed) -> Self {
        let order = Order::Shuffled(Permutation::new(source.rows(), seed));
        Self { source, order, held: OnceCell::new() }
    }

    /// Draws only these rows, in this order.
    pub fn listed(source: &'a dyn Source, rows: Vec<usize>) -> Self {
        Self { source, order: Order::Listed(rows), held: OnceCell::new() }
    }

    /// How many rows it can draw.
    pub fn rows(&self) -> usize {
        match &self.order {
            Order::Shuffled(_) => self.source.rows(),
            Order::Listed(rows) => rows.len(),
        }
    }

    /// Collective. The usable rows among the order's first `count`. Each rank reads within its
    /// own hyperslab. `convert` gets rows with their numbers, and returns the usable ones, `width`
    /// wide, with their places in the tile.
    pub fn draw<T: Pod>(
        &self,
        comm: &Comm,
        count: usize,
        width: usize,
        convert: impl Fn(&Tile, &[usize]) -> Result<(Array2<T>, Vec<usize>)>,
    ) -> Result<Sample<T>> {
        let count = count.min(self.rows());
        let (held_count, held) = self.held(comm)?;
        let (wanted, positions): (Vec<_>, Vec<_>) = self.own_rows(comm, count).into_iter().unzip();
        let own = comm.share(count);
        let (mut values, mut origin) = (zeroed_vec(own.len() * width), vec![None; own.len()]);

        // Rows go straight to their places, a round at a time, so the sample is never held twice.
        let per_round = ROUND_VALUES.div_ceil(width);
        let mut rounds = wanted.chunks(per_round).zip(positions.chunks(per_round));
        for _ in 0..comm.largest(rounds.len()) {
            let (wanted, mut positions) = rounds.next().unwrap_or_default();
            let (mut rows, mut places) =
                (vec![Vec::new(); comm.size()], vec![Vec::new(); comm.size()]);
            let take = |tile: &Tile, numbers: &[usize]| {
                let (converted, usable) = convert(tile, numbers)?;
                let positions = positions.split_off(..numbers.len()).expect("one for each row");
                for (row, at) in converted.each().zip(usable) {
                    let rank = owner(count, positions[at], comm.size());
                    rows[rank].extend_from_slice(row);
                    places[rank].push([positions[at], numbers[at]]);
                }
                Ok(())
            };
            comm.agree(match count <= *held_count {
                true => held.read(wanted, take),
                false => read_rows(self.source, wanted, take),
            })?;
            for (row, [position, number]) in
                comm.exchange(&rows).chunks(width).zip(comm.exchange(&places))
            {
                values[(position - own.start) * width..][..width].copy_from_slice(row);
                origin[position - own.start] = Some(number);
            }
        }

        let usable = (0..own.len()).filter(|&place| origin[place].is_some());
        for (to, from) in usable.enumerate().filter(|(to, from)| to != from) {
            values.copy_within(from * width..(from + 1) * width, to * width);
        }
        let origin: Vec<usize> = origin.into_iter().flatten().collect();
        values.truncate(origin.len() * width);
        let rows = Spread::new(comm, matrix(values, width));
        Ok(Sample { origin: rows.with(matrix(origin, 1)), rows })
    }

    /// Collective.
    fn held(&self, comm: &Comm) -> Result<&(usize, Held)> {
        if let Some(held) = self.held.get() {
            return Ok(held);
        }
        let count = self.source.rows_to_hold(comm.size()).min(self.rows());
        let wanted = Vec::from_iter(self.own_rows(comm, count).into_iter().map(|pair| pair.0));
        let mut held = Some(Held::default());
        comm.agree(read_rows(self.source, &wanted, |tile, rows| {
            held.take_if(|held| !held.push(tile, rows));
            Ok(())
        }))?;
        Ok(self.held.get_or_init(|| held.map(|held| (count, held)).unwrap_or_default()))
    }

    /// The rows of this rank's hyperslab among the order's first `count`, rising, each with its
    /// position in the order.
    fn own_rows(&self, comm: &Comm, count: usize) -> Vec<(usize, usize)> {
        let own = comm.share(self.source.rows());
        if let Order::Shuffled(order) = &self.order
            && count >= own.len()
        {
            let placed = own.map(|row| (row, order.position_of(row)));
            return placed.filter(|&(_, position)| position < count).collect();
        }
        let placed = (0..count).map(|position| match &self.order {
            Order::Shuffled(order) => (order.item_at(position), position),
            Order::Listed(rows) => (rows[position], position),
        });
        let mut placed: Vec<_> = placed.filter(|(row, _)| own.contains(row)).collect();
        placed.sort_unstable_by_key(|&(row, _)| row);
        placed
    }
}

/// Reads the ascending rows `wanted`, a tile at a time.
pub fn read_rows(
    source: &dyn Source,
    mut wanted: &[usize],
    mut take: impl FnMut(&Tile, &[usize]) -> Result<()>,
) -> Result<()> {
    let gap = GAP_VALUES / source.columns() + 1;
    while let Some(&first) = wanted.first() {
        let end = source.tiles(first..source.rows()).next().expect("the row exists").end;
        let run = 1 + wanted.windows(2).take_while(|w| w[1] < end && w[1] - w[0] <= gap).count();
        let rows = wanted.split_off(..run).expect("counted");
        take(&source.pick(rows)?, rows)?;
    }
    Ok(())
}

/// The keys of a side column at the given rows.
pub fn read_keys(
    source: &dyn Source,
    side: Side,
    rows: impl Iterator<Item = usize>,
) -> Result<Vec<i64>> {
    let mut wanted: Vec<(usize, usize)> = rows.zip(0..).collect();
    wanted.sort_unstable();
    let (mut keys, mut wanted) = (vec![0; wanted.len()], wanted.into_iter().peekable());
    while let Some(&(first, _)) = wanted.peek() {
        let span = source.tiles(first..source.rows()).next().expect("the row exists");
        let cells = source.read_side(side, span.clone())?;
        let found = cells.keys();
        while let Some((row, place)) = wanted.next_if(|pair| span.contains(&pair.0)) {
            keys[place] = found[row - first];
        }
    }
    Ok(keys)
}

/// The rows that the model is fitted on: all distinct rows first, then some of their copies.
pub struct FitRows {
    pub rows: Spread<f32>,
    pub origin: Spread<usize>,
    /// How many drawn rows each local row stands for: itself, and its copies that were left out.
    pub stands_for: Vec<u32>,
    pub distinct: usize,
}

impl FitRows {
    /// Collective. A row keeps a few times as many copies as the median row has: counts carry the
    /// density of rounded data, but one value that fills the file must not swamp the rest.
    pub fn new(comm: &Comm, Sample { rows, origin }: Sample<f32>) -> Self {
        let hash = |row: &[f32]| {
            let hasher = rustc_hash::FxBuildHasher;
            mix(std::hash::BuildHasher::hash_one(&hasher, bytemuck::cast_slice::<f32, u8>(row)))
        };
        let keyed = rows.local.each().zip(rows.range()).map(|(row, at)| [hash(row), at as u64]);
        let mut keyed = comm.route(keyed.collect(), |key| key[0] as usize % comm.size());
        keyed.sort_unstable_by_key(|key| u128::from(key[0]) << 64 | u128::from(key[1]));
        let equal_rows = || keyed.chunk_by(|a, b| a[0] == b[0]);
        let distinct = comm.total(equal_rows().count());
        if distinct == rows.total {
            return Self { stands_for: vec![1; rows.local.nrows()], rows, origin, distinct };
        }

        let mut counts =
            comm.all_gather(&equal_rows().map(<[_]>::len).filter(|&n| n > 1).collect::<Vec<_>>());
        let most =
            if 2 * counts.len() > distinct { 4 * median(&mut counts).unwrap_or(1) } else { 4 };
        let ends = comm.all_gather(&[rows.range().end as u64]);
        // Each repeated row's place, its number among its equals, and how many those are.
        let repeated = equal_rows().filter(|equal| equal.len() > 1).flat_map(|equal| {
            equal.iter().zip(0..).map(|(key, number)| [key[1], number, equal.len() as u64])
        });
        let (mut copy, mut counts) = (vec![0; rows.local.nrows()], vec![1; rows.local.nrows()]);
        for [at, number, all] in
            comm.route(repeated.collect(), |c| ends.partition_point(|&end| end <= c[0]))
        {
            let row = at as usize - rows.start;
            copy[row] = number as usize;
            if number == 0 {
                counts[row] += all.saturating_sub(most as u64) as u32;
            }
        }
        let (first, later) = (|row| copy[row] == 0, |row| (1..most).contains(&copy[row]));
        let counts = rows.with(matrix(counts, 1));
        let counts = counts.filter(comm, first).chain(comm, &counts.filter(comm, later));
        Self {
            rows: rows.filter(comm, first).chain(comm, &rows.filter(comm, later)),
            origin: origin.filter(comm, first).chain(comm, &origin.filter(comm, later)),
            stands_for: counts.local.into_raw_vec_and_offset().0,
            distinct,
        }
    }

    /// Collective. The rows for whose local number `keep` is true, which equal rows must share.
    pub fn filter(&self, comm: &Comm, keep: impl Fn(usize) -> bool) -> Self {
        let distinct =
            comm.total(self.rows.local_range(0..self.distinct).filter(|&row| keep(row)).count());
        Self {
            rows: self.rows.filter(comm, &keep),
            origin: self.origin.filter(comm, &keep),
            stands_for: (0..)
                .zip(&self.stands_for)
                .filter(|row| keep(row.0))
                .map(|row| *row.1)
                .collect(),
            distinct,
        }
    }

    /// Collective over `world`. All the rows again, dealt over the ranks of each `group`. Members
    /// count each row once.
    pub fn deal(&self, world: &Comm, group: &Comm) -> Self {
        let own = group.share(self.rows.total);
        let rows = Spread {
            local: self.rows.fetch(world, own.clone()),
            start: own.start,
            total: self.rows.total,
        };
        let (stands_for, origin) = (vec![1; own.len()], rows.with(self.origin.fetch(world, own)));
        Self { rows, origin, stands_for, distinct: self.distinct }
    }

    /// RSP block `index` of `blocks`, among the distinct rows. Indices wrap around.
    pub fn block(&self, index: usize, blocks: usize) -> std::ops::Range<usize> {
        share(self.distinct, index % blocks, blocks)
    }
}
