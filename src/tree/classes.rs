//! Known classes spread over the seeds, while groups with no known row stay apart.

use super::branches::{Branch, LeafSums, Sketch};
use super::grow::TreeSettings;
use crate::consensus::Anchoring;
use crate::matrix::{RowSlices, arg_max};
use crate::survey::Seeds;
use ndarray::{Array2, Axis, s};
use std::ops::Range;

/// A group that would hold this many known rows at the usual rate does not lack them by chance.
const MISSED_ROWS: f64 = 8.0;
/// A walk's chance to end at each step. Lower reaches farther, and favours the large classes.
const RESTART: f32 = 0.08;
const WALK_STEPS: usize = 40;
/// A class's rows weigh less by this power of their number, so that a small class is not swamped.
const EVENING: f32 = 0.2;
/// What the tree says, beside the usual reach of all walks. It decides where no walk arrives.
const TREE_WEIGHT: f32 = 0.05;
/// More rounds mend more wrong classes, and wear away more small ones.
const MENDING_ROUNDS: usize = 5;

/// Each anchor's group: a class, or from `classes` on a group with no known row. `known` holds
/// (anchor, class).
pub fn by_classes(
    seeds: &Seeds,
    anchoring: &Anchoring,
    settings: &TreeSettings,
    known: &[[u32; 2]],
    classes: usize,
) -> Vec<u32> {
    let sketch = Sketch::new(seeds, anchoring, settings);
    let seed_of = |anchor: u32| sketch.web.seed_of[anchor as usize] as usize;
    let on_seeds = Vec::from_iter(known.iter().map(|&[anchor, class]| (seed_of(anchor), class)));
    let mut group = spread(&sketch, &on_seeds, classes);

    let level = settings.first_k.unwrap_or(sketch.level);
    let room = settings.first_k.unwrap_or(settings.leaves).saturating_sub(classes);
    let mut of_leaf = vec![None; sketch.tree.leaves()];
    for (leaves, number) in unknown(&sketch, known, level).into_iter().take(room).zip(classes..) {
        of_leaf[leaves].fill(Some(number as u32));
    }
    for (group, leaf) in group.iter_mut().zip(&sketch.leaf) {
        *group = leaf.and_then(|leaf| of_leaf[leaf]).unwrap_or(*group);
    }
    // A class that its neighbours outvoted everywhere keeps the seeds of its own rows.
    let mut is_present = vec![false; classes + room];
    let live = group.iter().zip(&sketch.leaf).filter(|seed| seed.1.is_some());
    live.for_each(|(&group, _)| is_present[group as usize] = true);
    for &(seed, class) in on_seeds.iter().filter(|known| !is_present[known.1 as usize]) {
        group[seed] = class;
    }
    sketch.web.seed_of.iter().map(|&seed| group[seed as usize]).collect()
}

/// Each seed's class: the one whose known rows reach it most by random walks. `known` holds
/// (seed, class).
fn spread(sketch: &Sketch, known: &[(usize, u32)], classes: usize) -> Vec<u32> {
    let (web, seeds) = (&sketch.web, sketch.leaf.len());
    let mut counts = vec![0.0_f32; classes];
    known.iter().for_each(|known| counts[known.1 as usize] += 1.0);
    let usual = known.len() as f32 / classes as f32;
    let mut start = Array2::zeros((seeds, classes));
    for &(seed, class) in known {
        let weight = (usual / counts[class as usize]).powf(EVENING);
        start[[seed, class as usize]] += weight / web.rows[seed].max(1.0);
    }
    let mut reached = web.smooth(&start, &vec![RESTART; seeds], WALK_STEPS);

    let weight = TREE_WEIGHT * known.len() as f32 / web.rows.iter().sum::<f32>();
    let of_leaf = nearest_in_tree(sketch, known, classes);
    let mut votes = Array2::zeros((seeds, classes));
    for ((reached, votes), leaf) in reached.each_mut().zip(votes.each_mut()).zip(&sketch.leaf) {
        let of_leaf = of_leaf.at(leaf.unwrap_or(0));
        reached.iter_mut().zip(of_leaf).for_each(|(own, share)| *own += weight * share);
        votes[arg_max(reached.iter())] = 1.0;
    }
    // The patch around one wrong class is outvoted from outside.
    let votes = web.smooth(&votes, &vec![0.0; seeds], MENDING_ROUNDS);
    votes.each().map(|votes| arg_max(votes) as u32).collect()
}

/// leaves × classes: the classes' shares in the smallest branch around each leaf that has any.
fn nearest_in_tree(sketch: &Sketch, known: &[(usize, u32)], classes: usize) -> Array2<f32> {
    let leaves = sketch.tree.leaves();
    let mut before = Array2::<f32>::zeros((leaves + 1, classes));
    for &(seed, class) in known {
        before[[sketch.leaf[seed].map_or(1, |leaf| leaf + 1), class as usize]] += 1.0;
    }
    before.accumulate_axis_inplace(Axis(0), |earlier, sum| *sum += earlier);
    let (mut shares, all) = (Array2::zeros((leaves, classes)), 0..leaves);
    for leaves in [&all].into_iter().chain(sketch.branches.iter().map(|branch| &branch.leaves)) {
        let counts = &before.row(leaves.end) - &before.row(leaves.start);
        if counts.sum() > 0.0 {
            shares.slice_mut(s![leaves.clone(), ..]).assign(&(&counts / counts.sum()));
        }
    }
    shares
}

/// The leaves of the groups with no known row, the largest first: clusters of `level`, and finer
/// branches that are set apart and too large to have been missed by chance.
fn unknown(sketch: &Sketch, known: &[[u32; 2]], level: usize) -> Vec<Range<usize>> {
    let Sketch { tree, web, .. } = sketch;
    let leaf = |anchor: u32| tree.leaf[anchor as usize] as usize;
    let marks = LeafSums::new(tree, known.iter().map(|known| (leaf(known[0]), 1.0)));
    let rows =
        sketch.leaf.iter().zip(&web.rows).filter_map(|(&at, &rows)| Some((at?, rows.into())));
    let rows = LeafSums::new(tree, rows);
    let rate = known.len() as f64 / rows.over(&(0..tree.leaves()));
    let (cluster, mut found) = (tree.level(level), Vec::<Range<usize>>::new());
    for Branch { leaves, k, is_real, .. } in &sketch.branches {
        let stands_alone = match *k <= level {
            true => cluster[leaves.start] == cluster[leaves.end - 1],
            false => *is_real && rate * rows.over(leaves) >= MISSED_ROWS,
        };
        let is_taken = || found.iter().any(|other| other.contains(&leaves.start));
        if stands_alone && marks.over(leaves) == 0.0 && !is_taken() {
            found.push(leaves.clone());
        }
    }
    found.sort_by(|a, b| rows.over(b).total_cmp(&rows.over(a)));
    found
}
