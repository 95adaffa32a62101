//! Ranks and collectives. A rank is an MPI process or a thread. Every rank of a [`Comm`] must
//! make the same calls in the same order.

mod clock;
mod exact;
mod group;
mod launch;
mod moves;
#[cfg(feature = "mpi")]
mod mpi;
#[cfg(test)]
mod properties;
mod spawn;
mod spread;
#[cfg(test)]
mod tests;
mod threads;
mod transport;

pub use clock::{ModelClock, now};
pub use exact::ExactSum;
pub use group::{Comm, Traffic, nth_smallest};
pub use launch::{launch, library, threads_for};
pub use moves::Moves;
pub use spawn::{MAX_THREADS, on_threads, usable_cores};
pub use spread::Spread;
pub use threads::Stop;
