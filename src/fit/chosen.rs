//! Rows that a side column picks out, however large the input is.

use crate::comm::Comm;
use crate::error::{Result, refuse};
use crate::io::input::{Cells, Side};
use crate::io::source::Source;
use crate::rng::{Seed, mix};
use std::collections::BTreeMap;

/// A uniform sample of the rows that are offered, the same on any number of ranks.
struct Lottery {
    most: usize,
    seed: Seed,
    offered: usize,
    /// Each row's ticket, number and key.
    kept: Vec<[u64; 3]>,
    bound: u64,
}

impl Lottery {
    fn new(most: usize, seed: Seed) -> Self {
        Self { most, seed, offered: 0, kept: Vec::new(), bound: u64::MAX }
    }

    fn ticket(&self, row: usize) -> u64 {
        mix(self.seed.index(row).0)
    }

    fn offer(&mut self, row: usize, key: i64) {
        self.offered += 1;
        let ticket = self.ticket(row);
        if ticket <= self.bound {
            self.kept.push([ticket, row as u64, key as u64]);
        }
        if self.kept.len() / 2 > self.most {
            self.tighten(self.offered);
        }
    }

    /// Keeps what is left if about `most` of `offered` rows win.
    fn tighten(&mut self, offered: usize) {
        self.bound = (self.most as f64 / offered.max(1) as f64 * u64::MAX as f64) as u64;
        self.kept.retain(|kept| kept[0] <= self.bound);
    }

    /// Collective. The winners in random order, and how many rows were offered.
    fn finish(mut self, comm: &Comm) -> (Vec<[u64; 3]>, usize) {
        let offered = comm.total(self.offered);
        self.tighten(offered);
        let mut all = comm.all_gather(&self.kept);
        all.sort_unstable();
        (all, offered)
    }
}

/// Collective. Shows `see` this rank's share of a side column, a tile at a time.
fn scan(
    comm: &Comm,
    source: &dyn Source,
    side: Side,
    mut see: impl FnMut(usize, &Cells) -> Result<()>,
) -> Result<()> {
    let mut tiles = source.tiles(comm.share(source.rows()));
    comm.agree(tiles.try_for_each(|rows| see(rows.start, &source.read_side(side, rows)?)))
}

/// Collective. About `most` rows of the earlier `cluster` in random order, and how many it has.
pub fn members(
    comm: &Comm,
    source: &dyn Source,
    cluster: i64,
    most: usize,
    seed: Seed,
) -> Result<(Vec<usize>, usize)> {
    let mut lottery = Lottery::new(most, seed);
    scan(comm, source, Side::Within, |first, cells| {
        let keys = cells.keys();
        let inside = (first..).zip(keys.iter()).filter(|pair| *pair.1 == cluster);
        inside.for_each(|(row, &key)| lottery.offer(row, key));
        Ok(())
    })?;
    match lottery.finish(comm) {
        (_, 0) => refuse!(
            "input.within names cluster {cluster}, which has no rows in that result; see its /clusters/size"
        ),
        (rows, all) => Ok((rows.iter().map(|row| row[1] as usize).collect(), all)),
    }
}

/// Rows whose class is known.
#[derive(Default)]
pub struct Known {
    /// Numbers in their order, and then words in theirs.
    pub names: Vec<String>,
    /// Each row with its class, in random order.
    pub rows: Vec<(usize, u32)>,
    /// How many the input has.
    pub total: usize,
}

impl Known {
    /// More known rows than this add little, since they outnumber the seeds.
    pub const MOST_ROWS: usize = 20_000;
    /// The rows that each class keeps, however rare it is.
    const LEAST_ROWS: usize = 8;

    /// Collective.
    pub fn read(comm: &Comm, source: &dyn Source, most_classes: usize, seed: Seed) -> Result<Self> {
        let check = |classes: usize| match classes > most_classes {
            true => refuse!("input.known has over {most_classes} classes; is it a column of ids?"),
            false => Ok(()),
        };
        let mut lottery = Lottery::new(Self::MOST_ROWS, seed);
        let mut classes = BTreeMap::<i64, (String, Vec<[u64; 3]>)>::new();
        let keep_first = |first: &mut Vec<[u64; 3]>| {
            first.sort_unstable();
            first.truncate(Self::LEAST_ROWS);
        };
        scan(comm, source, Side::Known, |start, cells| {
            let (keys, inside) = (cells.keys(), source.inside(start..start + cells.count())?);
            let places = inside.unwrap_or_else(|| (0..keys.len()).collect());
            for at in places.into_iter().filter(|&at| keys[at] != Cells::NO_CLASS) {
                let (row, key) = (start + at, keys[at]);
                let name = || match cells {
                    Cells::Text(names) => (names[at].clone(), Vec::new()),
                    Cells::Integers(_) => (key.to_string(), Vec::new()),
                };
                let first = &mut classes.entry(key).or_insert_with(name).1;
                first.push([lottery.ticket(row), row as u64, key as u64]);
                if first.len() > 4 * Self::LEAST_ROWS {
                    keep_first(first);
                }
                lottery.offer(row, key);
            }
            check(classes.len())
        })?;
        let (mut rows, total) = lottery.finish(comm);
        let mut all = BTreeMap::<i64, (String, Vec<[u64; 3]>)>::new();
        let of_ranks = comm.each_once(comm.size(), |_| classes.clone());
        for (key, (name, first)) in of_ranks.into_iter().flatten() {
            let own = &mut all.entry(key).or_insert((name, Vec::new())).1;
            own.extend(first);
            keep_first(own);
        }
        check(all.len())?;
        if all.is_empty() {
            refuse!("input.known gives no row a class; leave it out, or fill in some rows");
        }
        rows.extend(all.values().flat_map(|class| &class.1));
        rows.sort_unstable();
        rows.dedup();
        let mut order = Vec::from_iter(all.into_iter().map(|(key, class)| (class.0, key)));
        order.sort_by_cached_key(|(name, _)| (name.parse().unwrap_or(i64::MAX), name.clone()));
        let class_of = BTreeMap::from_iter(order.iter().map(|class| class.1 as u64).zip(0..));
        Ok(Self {
            rows: rows.iter().map(|row| (row[1] as usize, class_of[&row[2]])).collect(),
            names: order.into_iter().map(|class| class.0).collect(),
            total,
        })
    }
}
