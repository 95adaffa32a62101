//! Each hot loop's rate on one core, beside the machine's limit. Run it with `cargo bench`.

// The loops are private to the library, so their modules are compiled in here.
#![allow(dead_code, unused_imports, unused_macros)]

#[path = "../src/comm/mod.rs"]
mod comm;
#[path = "../src/error.rs"]
mod error;
#[path = "../src/linalg/mod.rs"]
mod linalg;
#[path = "../src/matrix.rs"]
mod matrix;
#[path = "../src/process.rs"]
mod process;
#[path = "../src/rng.rs"]
mod rng;
#[path = "../src/search/mod.rs"]
mod search;
#[path = "../src/shares.rs"]
mod shares;

use linalg::{Bands, Padded, Sparse};
use rand::RngExt;
use rng::{Seed, normal_rows};
use search::Search;
use std::hint::black_box;
use std::time::Instant;

/// The quickest of several runs.
fn seconds<T>(mut work: impl FnMut() -> T) -> f64 {
    let once = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed().as_secs_f64()
    };
    (0..7).map(once).fold(f64::INFINITY, f64::min)
}

fn gigaflops<T>(multiply_adds: usize, work: impl FnMut() -> T) -> f64 {
    2.0 * multiply_adds as f64 / seconds(work) / 1e9
}

fn main() {
    let _blas = linalg::OneBlasThread::hold();
    let square = normal_rows(1500, 1500, 0);
    let sgemm = gigaflops(1500_usize.pow(3), || square.dot(&square));
    let (source, mut target) = (vec![1_u8; 1 << 28], vec![0; 1 << 28]);
    let copied =
        (2 << 28) as f64 / seconds(|| black_box(&mut target).copy_from_slice(&source)) / 1e9;
    println!("limits: sgemm {sgemm:.0} GFLOP/s, memory {copied:.0} GB/s");
    let show = |name: &str, rate: f64| {
        println!("{name:42} {rate:5.0} GFLOP/s {:4.0}% of sgemm", 100.0 * rate / sgemm)
    };

    for (columns, count) in [(16, 6), (48, 1), (48, 6), (784, 5)] {
        let (rows, anchors) = (normal_rows(4096, columns, 1), normal_rows(1000, columns, 2));
        let rate =
            gigaflops(rows.len() * 1000, || Search::Exhaustive.nearest(&rows, &anchors, count));
        show(&format!("nearest {count} of 1,000 anchors, {columns} columns"), rate);
    }

    let (tile, axes) = (normal_rows(80, 784, 3), Padded::new(&normal_rows(784, 48, 4)));
    show(
        "projection from 784 columns to 48",
        gigaflops(100 * tile.len() * 48, || {
            (0..100).for_each(|_| _ = black_box(axes.multiply(&tile)))
        }),
    );

    // An anchor graph's shape: forty links a row, to anchors that are stored nearby.
    let (size, mut rng) = (20_000, Seed(5).rng());
    let mut links = sprs::TriMatI::<f32, u32>::new((size, size));
    (0..40 * size).for_each(|at| {
        links.add_triplet(at / 40, (at / 40 + rng.random_range(0..2000)) % size, 0.025)
    });
    let links: Sparse<f32> = links.to_csr();
    let (bands, block) =
        (Bands::new(&links, 0), linalg::panels_of(&Padded::new(&normal_rows(size, 64, 6))));
    let mut image = block[0].clone();
    let time = seconds(|| block.iter().for_each(|panel| bands.product(panel, &mut image)));
    let loaded = (links.nnz() * 64 * 4) as f64 / time / 1e9;
    println!(
        "{:42} {loaded:5.0} GB/s    {:4.0}% of memory, from cache",
        "sparse matrix times 64 vectors",
        100.0 * loaded / copied
    );

    let (rows, anchors) = (normal_rows(100_000, 2, 7), normal_rows(1000, 2, 8));
    let queries = Search::Leaves.queries(&rows);
    let each = seconds(|| queries.nearest(&comm::Comm::solo(), &anchors, 5)) * 1e4;
    println!("{:42} {each:5.1} ns a row", "nearest 5 of 1,000 anchors, 2 columns");
}
