//! Dealing rows anew by a key, and bringing values for them back.

use super::group::Comm;
use crate::matrix::{RowSlices, matrix};
use crate::shares::share;
use bytemuck::{Pod, zeroed_vec};
use ndarray::{Array2, ArrayRef2};

/// Sorts all ranks' rows by key, keeping the order of equals, and gives each rank an even share of
/// their cost. Its methods are collective.
pub struct Moves {
    /// For each rank, the rows that go to it, and the places of those that come from it.
    leaving: Vec<Vec<u32>>,
    arriving: Vec<Vec<u32>>,
    /// The keys of this rank's share.
    pub keys: Vec<u32>,
}

impl Moves {
    /// `groups` has this rank's rising rows for each key, and `cost` is that of one of its rows.
    pub fn new(comm: &Comm, groups: &[&[u32]], cost: impl Fn(usize) -> usize) -> Self {
        let counts = comm.all_gather(&Vec::from_iter(groups.iter().map(|rows| rows.len())));
        let of_key = |key: usize| (counts.iter().skip(key).step_by(groups.len()).sum(), cost(key));
        let firsts = first_places(&Vec::from_iter((0..groups.len()).map(of_key)), comm.size());
        let [mut leaving, mut arriving] = [0; 2].map(|_| vec![Vec::new(); comm.size()]);
        let (own, mut keys, mut start) =
            (firsts[comm.rank()]..firsts[comm.rank() + 1], Vec::new(), 0);
        for (key, rows) in groups.iter().enumerate() {
            for (rank, arriving) in arriving.iter_mut().enumerate() {
                let end = start + counts[rank * groups.len() + key];
                for place in start.max(own.start)..end.min(own.end) {
                    arriving.push((place - own.start) as u32);
                    keys.push(key as u32);
                }
                for (place, &row) in (start..end).zip(*rows).take_while(|_| rank == comm.rank()) {
                    leaving[firsts.partition_point(|&first| first <= place) - 1].push(row);
                }
                start = end;
            }
        }
        Self { leaving, arriving, keys }
    }

    /// From values for the rows that this rank had, to those for its share.
    pub fn forth<T: Pod>(&self, comm: &Comm, values: &ArrayRef2<T>) -> Array2<T> {
        carry(comm, values, &self.leaving, &self.arriving)
    }

    /// The reverse.
    pub fn back<T: Pod>(&self, comm: &Comm, values: &ArrayRef2<T>) -> Array2<T> {
        carry(comm, values, &self.arriving, &self.leaving)
    }
}

/// Each rank's first place among the sorted rows, and then their number. `keys` has each key's rows,
/// and the cost of one, which is not 0.
fn first_places(keys: &[(usize, usize)], ranks: usize) -> Vec<usize> {
    let total = keys.iter().map(|(rows, cost)| rows * cost).sum();
    let (mut firsts, mut place, mut spent) = (vec![0], 0, 0);
    for &(rows, cost) in keys {
        let edges = (firsts.len() - 1..ranks).map(|rank| share(total, rank, ranks).end);
        let inside = edges.take_while(|&edge| edge <= spent + rows * cost);
        firsts.extend(inside.map(|edge| place + (edge - spent) / cost));
        (place, spent) = (place + rows, spent + rows * cost);
    }
    firsts
}

fn carry<T: Pod>(
    comm: &Comm,
    values: &ArrayRef2<T>,
    from: &[Vec<u32>],
    to: &[Vec<u32>],
) -> Array2<T> {
    let (own, width) = (comm.rank(), values.ncols());
    let for_rank = |(rank, rows): (usize, &Vec<u32>)| {
        let rows = if rank == own { &[] } else { &rows[..] };
        values.pick(rows.iter().map(|&row| row as usize)).into_raw_vec_and_offset().0
    };
    let arrived = comm.exchange(&Vec::from_iter(from.iter().enumerate().map(for_rank)));
    let mut moved = zeroed_vec(arrived.len() + to[own].len() * width);
    let places = to[..own].iter().chain(&to[own + 1..]).flatten().chain(&to[own]);
    let staying = from[own].iter().map(|&row| values.at(row as usize));
    for (&place, row) in places.zip(arrived.chunks_exact(width).chain(staying)) {
        moved[place as usize * width..][..width].copy_from_slice(row);
    }
    matrix(moved, width)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::comm::{Stop, on_threads};

    #[test]
    fn rows_arrive_as_a_stable_sort_leaves_them_and_come_back() {
        let key = |row: u32| row * row % 7;
        for (rows, ranks) in [(0, 2), (3, 5), (100, 1), (100, 6)] {
            let job = |comm: &Comm| {
                let own = Vec::from_iter(comm.share(rows).map(|row| row as u32));
                let of_key = |wanted| (0..).zip(&own).filter(move |row| key(*row.1) == wanted);
                let groups =
                    Vec::from_iter((0..7).map(|at| Vec::from_iter(of_key(at).map(|row| row.0))));
                let groups = Vec::from_iter(groups.iter().map(Vec::as_slice));
                assert_eq!(Moves::new(comm, &groups, |_| 1).keys.len(), own.len());
                let moves = Moves::new(comm, &groups, |key| 1 + key);
                let cost: u32 = moves.keys.iter().map(|key| 1 + key).sum();
                assert!((cost as usize).abs_diff(comm.total(cost as usize) / ranks) <= 6);
                let moved = moves.forth(comm, &matrix(own.clone(), 1));
                assert_eq!(moves.keys, moved.mapv(key).flat());
                assert_eq!(moves.back(comm, &moved).flat(), own);
                Ok(comm.all_gather(moved.flat()))
            };
            let mut sorted = Vec::from_iter(0..rows as u32);
            sorted.sort_by_key(|&row| key(row));
            assert_eq!(on_threads(ranks, &Stop::default(), job).unwrap(), sorted);
        }
    }
}
