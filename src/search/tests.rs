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

#[test]
fn lists_give_the_same_bits_when_ranks_trade_rows() {
    let points = normal_rows(6000, 6, 1).dot(&normal_rows(6, 40, 2));
    let (rows, anchors) = (points.part(0..2000), points.part(2000..5900));
    let search = Search::Lists(points.part(5900..6000).to_shared());
    let expected = search.nearest(&rows, &anchors, 5);
    let job = |comm: &Comm| {
        let found = search.queries(&rows.part(comm.share(2000))).nearest(comm, &anchors, 5);
        Ok((comm.join_rows(found.index), comm.join_rows(found.squared)))
    };
    let found = crate::comm::on_threads(7, &Default::default(), job).unwrap();
    assert_eq!(found, (expected.index, expected.squared));
}

#[test]
fn the_sieve_gives_the_plain_scans_bits_on_awkward_rows() {
    let plain = architectures().pop().unwrap();
    for (seed, (width, count)) in
        [(5, 1), (17, 3), (48, 6), (48, 16), (131, 2)].into_iter().enumerate()
    {
        let draw = |rows, seed| normal_rows(rows, width, seed);
        let [rows, anchors] =
            [(333, 1), (901, 2)].map(|(rows, at)| draw(rows, 2 * seed as u64 + at));
        let changes: [fn(f32) -> f32; 5] =
            [|at| at, f32::round, |at| at.powi(9), |at| 3e4 + at, |at| 1e-14 * at];
        for change in changes {
            let (rows, anchors) = (rows.mapv(change), anchors.mapv(change));
            let index = Search::Exhaustive.index(&Comm::solo(), &anchors, count);
            let [found, expected] = [pulp::Arch::new(), plain]
                .map(|arch| Search::Exhaustive.queries(&rows).search_with(arch, &index));
            assert_eq!((found.index, found.squared), (expected.index, expected.squared));
        }
    }
}

#[test]
fn nearest_among_matches_brute_force_on_the_neighbours_anchors() {
    for width in [4, 16, 23, 48] {
        let (rows, anchors) = (normal_rows(200, width, 1), normal_rows(30, width, 2));
        // The neighbours from 90 on have no anchor.
        let owners = Vec::from_iter((0..120).map(|neighbor| (neighbor / 3).min(30)));
        let near =
            Array2::from_shape_fn((200, 8), |(row, at)| ((row + at * (row % 7)) % 120) as u32);
        let found = nearest_among(&rows, &near, &owners, &anchors, 4);
        for (row, near) in near.each().enumerate() {
            let own = Vec::from_iter(near.iter().map(|&neighbor| owners[neighbor as usize]));
            let mut exact = brute_force(rows.at(row), &anchors);
            exact.retain(|pair| own.contains(&pair.1) || own == [30; 8]);
            for place in 0..4 {
                let (squared, anchor) = exact[place.min(exact.len() - 1)];
                assert_eq!(found.index[[row, place]], anchor);
                assert!((f64::from(found.squared[[row, place]]) / squared - 1.0).abs() < 1e-5);
            }
        }
    }
}
