use super::*;
use crate::rng::normal_rows;

/// Sorted (squared distance, anchor) pairs in f64.
fn brute_force(row: &[f32], anchors: &Array2<f32>) -> Vec<(f64, u32)> {
    let squared = |anchor: &[f32]| {
        anchor.iter().zip(row).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum()
    };
    let mut all: Vec<(f64, u32)> = anchors.each().map(squared).zip(0..).collect();
    all.sort_by(|a, b| a.partial_cmp(b).unwrap());
    all
}

fn architectures() -> Vec<pulp::Arch> {
    let mut all = vec![pulp::Arch::Scalar, pulp::Arch::new()];
    #[cfg(target_arch = "x86_64")]
    all.extend(pulp::x86::V3::try_new().map(pulp::Arch::V3));
    all
}

#[test]
fn exact_searches_match_brute_force_on_every_instruction_set() {
    for (seed, width) in [1, 2, 2, 3, 3, 4, 17, 70].into_iter().enumerate() {
        // Far from the origin, where a dot-product distance would cancel.
        let rows = normal_rows(700 + seed, width, seed as u64) + 300.0;
        let anchors = normal_rows(5 + 61 * seed, width, 99) + 300.0;
        let search = Search::exact(width);
        for arch in architectures() {
            let found = search
                .queries(&rows)
                .search_with(arch, &search.index(&Comm::solo(), &anchors, 1 + seed));
            for (row, values) in rows.each().enumerate() {
                let exact = brute_force(values, &anchors);
                for (place, &anchor) in found.index.at(row).iter().enumerate() {
                    let (own, _) = exact.iter().find(|pair| pair.1 == anchor).unwrap();
                    assert!((own - exact[place].0).abs() <= 1e-5 * own);
                    assert!((f64::from(found.squared[[row, place]]) - own).abs() <= 1e-5 * own);
                }
            }
        }
    }
}

#[test]
fn ties_on_a_grid_go_to_the_lower_index() {
    for width in [1, 2, 3, 5] {
        let grid = |rows, seed| normal_rows(rows, width, seed).mapv(|value| (2.0 * value).round());
        let (rows, anchors) = (grid(900, 1), grid(300, 2));
        let found = Search::exact(width).nearest(&rows, &anchors, 6);
        for (row, index) in rows.each().zip(found.index.each()) {
            let exact: Vec<u32> =
                brute_force(row, &anchors)[..6].iter().map(|pair| pair.1).collect();
            assert_eq!(index, exact);
        }
    }
}

#[test]
fn lists_recall_most_neighbours_whatever_the_tile() {
    let points = normal_rows(6000, 6, 1).dot(&normal_rows(6, 40, 2));
    let (rows, anchors) = (points.part(0..2000), points.part(2000..5900));
    let search = Search::Lists(points.part(5900..6000).to_shared());
    let (found, exact) =
        (search.nearest(&rows, &anchors, 5), Search::Exhaustive.nearest(&rows, &anchors, 5));
    let pairs = found.index.each().zip(exact.index.each());
    let hits: usize =
        pairs.map(|(a, b)| a.iter().filter(|anchor| b.contains(anchor)).count()).sum();
    assert!(hits > 9500, "recalled {hits} of 10000");
    assert_eq!(search.nearest(&rows.part(77..90), &anchors, 5).index, found.index.part(77..90));
}
