//! The collectives on both back ends, against answers that each rank works out alone.

use super::transport::REDUCED_ITEMS;
use super::*;
use crate::error::{Error, Result};
use crate::matrix::{RowSlices, matrix};
use crate::shares::share;
use std::process::{Command, Output, Stdio};

/// Rank `rank`'s values. Every third rank has none, and a large `scale` splits MPI's messages.
fn values(rank: usize, scale: usize) -> Vec<u64> {
    (0..rank % 3 * scale).map(|at| crate::rng::mix((rank << 32 | at) as u64) >> 12).collect()
}

fn check_collectives(comm: &Comm, scale: usize) {
    let (rank, size, own) = (comm.rank(), comm.size(), values(comm.rank(), scale));
    let of = |ranks: std::ops::Range<usize>| Vec::from_iter(ranks.flat_map(|r| values(r, scale)));
    assert!(comm.all_gather(&own) == of(0..size));
    assert!(comm.gather(&own) == of(0..if rank == 0 { size } else { 0 }));
    assert_eq!(comm.total_before(own.len()), of(0..rank).len());
    assert_eq!(comm.total(own.len()), of(0..size).len());
    assert!(comm.on_rank(size - 1, || own.clone()) == of(size - 1..size));
    assert_eq!(comm.each_once(5, |job| job * job), [0, 1, 4, 9, 16]);

    let outgoing = Vec::from_iter((0..size).map(|to| values(2 * rank + to, scale)));
    let arriving = Vec::from_iter((0..size).flat_map(|from| values(2 * from + rank, scale)));
    assert!(comm.exchange(&outgoing) == arriving);
    let is_own = |value: &u64| *value as usize % size == rank;
    let routed = comm.route(own.clone(), |&value| value as usize % size);
    assert!(routed == Vec::from_iter(of(0..size).into_iter().filter(is_own)));

    let mut handed = own.clone();
    for level in 0..size.next_power_of_two().ilog2() {
        let arrived = comm.hand_up(level, &handed);
        handed.extend(arrived);
    }
    assert!(rank > 0 || handed == of(0..size));

    let terms = Vec::from_iter((0..size).map(|rank| values(3 * rank + 2, scale)));
    let column = |at: usize| terms.iter().map(move |terms| terms[at]);
    let [mut sum, mut max, mut min] = [0; 3].map(|_| terms[rank].clone());
    comm.sum(&mut sum);
    comm.max(&mut max);
    comm.min(&mut min);
    for at in 0..2 * scale {
        assert_eq!(sum[at], column(at).sum::<u64>());
        assert_eq!((Some(min[at]), Some(max[at])), (column(at).min(), column(at).max()));
    }

    // Values with the top bit set are the larger ones.
    let [mut low, mut high] = [[if rank == 0 { u32::MAX } else { 7 }]; 2];
    comm.min(&mut low);
    comm.max(&mut high);
    assert_eq!((low, high), ([if size == 1 { u32::MAX } else { 7 }], [u32::MAX]));

    let (spread, all) = (Spread::new(comm, matrix(own, 1)), of(0..size));
    let wanted = share(all.len(), size - 1 - rank, size).start..all.len();
    assert!(spread.fetch(comm, wanted.clone()).flat() == &all[wanted]);
}

fn check_all(comm: &Comm) -> Result<()> {
    let (rank, size) = (comm.rank(), comm.size());
    let sides = comm.split(rank % 2);
    assert_eq!((sides.rank(), sides.size()), (rank / 2, (size + 1 - rank % 2) / 2));
    for scale in [0, 3, if size < 10 { REDUCED_ITEMS / 2 + 7 } else { 100 }] {
        check_collectives(comm, scale);
        check_collectives(&sides, scale);
    }

    let mut exact = [ExactSum::ZERO];
    comm.share(1000).for_each(|term| exact[0].add(term as f64 * 1e6 + 0.4));
    comm.sum(&mut exact);
    assert_eq!(exact[0].steps(), 499_500e6);
    let floats = Vec::from_iter(comm.share(100).map(|value| value as f32 / 8.0));
    assert_eq!(nth_smallest(comm, &floats, 37), 37.0 / 8.0);

    let failure = |rank: usize| Err::<(), _>(Error::Input(rank.to_string()));
    assert_eq!(
        comm.agree(if rank >= size / 2 { failure(rank) } else { Ok(()) }),
        failure(size / 2)
    );
    let working = size.div_ceil(2);
    assert_eq!(
        comm.on_first(working, |few| Ok(few.total(1)))?,
        (rank < working).then_some(working)
    );
    Ok(())
}

#[test]
fn collectives_on_threads() {
    for count in [1, 2, 3, 7, 48] {
        let job = |comm: &Comm| check_all(comm).map(|()| comm.size());
        assert_eq!(on_threads(count, &Stop::default(), job), Ok(count));
    }
}

#[test]
fn the_models_clock_follows_messages_and_not_the_wall() {
    let job = |comm: &Comm| {
        let is_about =
            |seconds: f64| assert!((0.0..0.05).contains(&(now() - seconds)), "{seconds}");
        clock::set(comm.rank() as f64);
        std::thread::sleep(std::time::Duration::from_millis(100));
        comm.on_rank(2, || ());
        is_about(comm.rank().max(2) as f64);
        comm.gather(&[0]);
        is_about([4.0, 2.0, 2.0, 3.0, 4.0][comm.rank()]);
        comm.sum(&mut vec![0_u64; 1 << 17]);
        is_about(4.0 + clock::transfer(2 << 20));
        Ok(())
    };
    assert_eq!(on_threads(5, &Stop::default(), job), Ok(()));
}

/// The last rank calls `fail`, while the others wait for it in two different groups.
fn with_last_rank(comm: &Comm, fail: impl Fn() -> Result<()>) -> Result<()> {
    let side = comm.split(comm.rank() % 2);
    if comm.rank() + 1 == comm.size() {
        fail()?;
    }
    loop {
        side.total(1);
        comm.total(1);
    }
}

#[test]
fn one_threads_error_ends_all() {
    let error = Err(Error::Input("alone".into()));
    assert_eq!(
        on_threads(5, &Stop::default(), |comm| with_last_rank(comm, || error.clone())),
        error
    );
}

#[test]
fn a_stop_ends_all_threads() {
    for count in [1, 5] {
        let stop = Stop::default();
        let request = || {
            stop.request();
            Ok(())
        };
        let outcome = on_threads(count, &stop, |comm| with_last_rank(comm, request));
        assert_eq!(outcome, Err(Error::Failure("the run was cancelled".into())));
    }
}

/// One process of a test below.
#[test]
#[ignore = "other tests start it"]
fn launched() {
    let Ok(part) = std::env::var("PART") else { return };
    let job = |launched: &Comm| {
        let play = |comm: &Comm| match &*part {
            "collectives" => check_all(comm).map(|()| println!("checked")),
            "one panics" => with_last_rank(comm, || panic!("on purpose")),
            _ => panic!("on purpose"),
        };
        if launched.size() > 1 { play(launched) } else { on_threads(4, &Stop::default(), play) }
    };
    std::process::exit(launch(job, || eprintln!("tidied")).into());
}

/// Runs [`launched`] under `launcher`, and returns its exit code and output.
fn start(launcher: &str, part: &str) -> (Option<i32>, String) {
    // Two mpiruns that start at once can trip over a shared session folder.
    let sessions = tempfile::tempdir().unwrap();
    let Output { status, stdout, stderr } = Command::new("timeout")
        .arg("60")
        .args(launcher.split_whitespace())
        .arg(std::env::current_exe().unwrap())
        .args(["comm::tests::launched", "--exact", "--ignored", "--nocapture"])
        .env("PART", part)
        .env("OMPI_MCA_orte_tmpdir_base", sessions.path())
        .envs(["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"].map(|name| (name, "1")))
        .env("OMPI_MCA_rmaps_base_oversubscribe", "1")
        .env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")
        .env("OMPI_MCA_mpi_yield_when_idle", "1")
        .stdin(Stdio::null())
        .output()
        .unwrap();
    (status.code(), String::from_utf8_lossy(&[stdout, stderr].concat()).into())
}

#[test]
fn panics_on_threads_give_one_message() {
    for part in ["one panics", "all panic"] {
        let (code, output) = start("", part);
        assert_eq!((code, output.matches("panicked").count()), (Some(1), 1), "{output}");
    }
}

#[test]
#[cfg(feature = "mpi")]
fn collectives_on_mpi() {
    for ranks in [2, 7] {
        let (code, output) = start(&format!("mpirun -n {ranks}"), "collectives");
        assert_eq!((code, output.matches("checked").count()), (Some(0), ranks), "{output}");
    }
}

#[test]
#[cfg(feature = "mpi")]
fn a_panic_on_one_mpi_rank_ends_the_job() {
    let (code, output) = start("mpirun -n 3", "one panics");
    assert_eq!((code, output.matches("panicked").count()), (Some(1), 1), "{output}");
    assert!(output.contains("tidied"), "{output}");
}
