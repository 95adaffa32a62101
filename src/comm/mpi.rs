//! Ranks as MPI processes.

use super::transport::{Number, REDUCED_ITEMS, Reduction, Transport};
use bytemuck::{Pod, cast_slice, cast_slice_mut, zeroed_vec};
use mpi::Count;
use mpi::collective::SystemOperation;
use mpi::datatype::PartitionMut;
use mpi::topology::{Color, SimpleCommunicator};
use mpi::traits::*;
use std::ops::Range;

/// MPI's counts and offsets are `i32`, so longer messages go in parts. Tests use short parts.
const MESSAGE_BYTES: usize = if cfg!(test) { 1 << 16 } else { 1 << 27 };

pub struct Mpi(pub SimpleCommunicator);

/// The items of `own` that lie in `part`, counted from the start of `own`.
fn overlap(own: &Range<usize>, part: &Range<usize>) -> Range<usize> {
    let local = |at: usize| at.clamp(own.start, own.end) - own.start;
    local(part.start)..local(part.end)
}

/// The parts in which a gathered message of `len` bytes travels.
fn parts(len: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(MESSAGE_BYTES).map(move |start| start..len.min(start + MESSAGE_BYTES))
}

/// `space`, divided among the ranks in order.
fn divided(space: &mut [u8], counts: Vec<Count>) -> PartitionMut<'_, [u8], Vec<Count>, Vec<Count>> {
    let starts = counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count)));
    let starts = starts.collect();
    PartitionMut::new(space, counts, starts)
}

impl Transport for Mpi {
    fn rank(&self) -> usize {
        self.0.rank() as usize
    }

    fn size(&self) -> usize {
        self.0.size() as usize
    }

    fn split(&self, group: usize) -> Self {
        Self(self.0.split_by_color(Color::with_value(group as i32)).expect("a defined colour"))
    }

    fn reduce<T: Number>(&self, values: &mut [T], reduction: Reduction) {
        let operation = match reduction {
            Reduction::Sum => SystemOperation::sum(),
            Reduction::Max => SystemOperation::max(),
            Reduction::Min => SystemOperation::min(),
        };
        for part in values.chunks_mut(REDUCED_ITEMS) {
            self.0.all_reduce_into(&part.to_vec()[..], part, operation);
        }
    }

    fn total_before(&self, count: usize) -> usize {
        let mut with_own = 0;
        self.0.scan_into(&count, &mut with_own, SystemOperation::sum());
        with_own - count
    }

    fn exchange<T: Pod>(&self, outgoing: &[&[T]]) -> Vec<T> {
        let sending: Vec<usize> = outgoing.iter().map(|part| part.len()).collect();
        let mut arriving = vec![0_usize; self.size()];
        self.0.all_to_all_into(&sending[..], &mut arriving[..]);
        let mut incoming = zeroed_vec::<T>(arriving.iter().sum());
        let mut space: &mut [u8] = cast_slice_mut(&mut incoming);
        mpi::request::scope(|scope| {
            let mut requests = Vec::new();
            for (rank, (items, part)) in arriving.iter().zip(outgoing).enumerate() {
                let peer = self.0.process_at_rank(rank as i32);
                let target = space.split_off_mut(..items * size_of::<T>()).expect("counted");
                for piece in target.chunks_mut(MESSAGE_BYTES) {
                    requests.push(peer.immediate_receive_into(scope, piece));
                }
                for piece in cast_slice::<T, u8>(part).chunks(MESSAGE_BYTES) {
                    requests.push(peer.immediate_send(scope, piece));
                }
            }
            requests.into_iter().for_each(|request| request.wait_without_status());
        });
        incoming
    }

    fn gather<T: Pod>(&self, values: &[T]) -> Vec<T> {
        let (bytes, root) = (cast_slice::<T, u8>(values), self.0.process_at_rank(0));
        let mut total = [bytes.len()];
        self.reduce(&mut total, Reduction::Sum);
        let [total] = total;
        // Where there is one part, each rank sends all that it has, wherever that goes.
        let start = if total > MESSAGE_BYTES { self.total_before(bytes.len()) } else { 0 };
        let mut all = zeroed_vec::<T>(if self.rank() == 0 { total / size_of::<T>() } else { 0 });
        for part in parts(total) {
            let piece = &bytes[overlap(&(start..start + bytes.len()), &part)];
            if self.rank() == 0 {
                let mut counts = vec![0; self.size()];
                root.gather_into_root(&(piece.len() as Count), &mut counts[..]);
                let space = &mut cast_slice_mut(&mut all)[part];
                root.gather_varcount_into_root(piece, &mut divided(space, counts));
            } else {
                root.gather_into(&(piece.len() as Count));
                root.gather_varcount_into(piece);
            }
        }
        all
    }

    fn all_gather<T: Pod>(&self, values: &[T]) -> Vec<T> {
        let (bytes, mut lengths) = (cast_slice::<T, u8>(values), vec![0; self.size()]);
        self.0.all_gather_into(&bytes.len(), &mut lengths[..]);
        let mut total = 0;
        let place = |len: usize| {
            total += len;
            total - len..total
        };
        let places: Vec<Range<usize>> = lengths.into_iter().map(place).collect();
        let mut all = zeroed_vec::<T>(total / size_of::<T>());
        for part in parts(total) {
            let counts = places.iter().map(|own| overlap(own, &part).len() as Count).collect();
            let piece = &bytes[overlap(&places[self.rank()], &part)];
            let space = &mut cast_slice_mut(&mut all)[part];
            self.0.all_gather_varcount_into(piece, &mut divided(space, counts));
        }
        all
    }

    fn broadcast(&self, sender: usize, mut bytes: Vec<u8>) -> Vec<u8> {
        let (sender, mut len) = (self.0.process_at_rank(sender as i32), bytes.len());
        sender.broadcast_into(&mut len);
        bytes.resize(len, 0);
        bytes.chunks_mut(MESSAGE_BYTES).for_each(|part| sender.broadcast_into(part));
        bytes
    }

    fn hand_over<T: Pod>(&self, values: &[T], to: Option<usize>, from: Option<usize>) -> Vec<T> {
        let [to, from] = [to, from].map(|rank| Some(self.0.process_at_rank(rank? as i32)));
        if let Some(to) = to {
            to.send(&values.len());
            cast_slice::<T, u8>(values).chunks(MESSAGE_BYTES).for_each(|part| to.send(part));
        }
        let Some(from) = from else { return Vec::new() };
        let mut arrived = zeroed_vec(from.receive().0);
        for part in cast_slice_mut::<T, u8>(&mut arrived).chunks_mut(MESSAGE_BYTES) {
            from.receive_into(part);
        }
        arrived
    }
}
