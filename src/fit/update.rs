//! Learning from new rows. The model's reservoir stands for the old ones: both are fitted together,
//! and the clusters are those of the old model, with whatever the new rows change.

use super::clusters::{anchor_parts, finish, tree_settings};
use super::estimate::Estimate;
use super::members::Members;
use super::sample::{Pins, reservoir_rows, sampler, tickets};
use super::stages::prepare_members;
use crate::comm::{Comm, Spread};
use crate::config::{Clusters, Config};
use crate::consensus::Anchoring;
use crate::error::{Result, refuse};
use crate::io::source::Source;
use crate::matrix::{RowSlices, arg_max, matrix};
use crate::model::{Classes, History, Model, Reservoir, Voters, check_columns};
use crate::rng::{Permutation, Seed};
use crate::sampling::{FitRows, Sample};
use crate::summary::{Drift, FitSummary, Merge, Update};
use crate::survey::spread_steps;
use crate::timing::Clock;
use crate::tree::{TreeSettings, Witness, changes, grow};
use ndarray::Array2;
use std::collections::BTreeSet;

/// A reservoir may grow to this many rows, or stay as large as the fit made it.
const LEAST_CAPACITY: usize = 5000;
/// However rare a cluster becomes, it keeps this many rows, or its part of a quarter of them all.
const KEPT_PER_CLUSTER: usize = 100;
/// A cluster with fewer rows than this in the reservoir is topped up from its anchors.
const LEAST_PER_CLUSTER: usize = 10;

/// What [`update`] needs from a model, or why it cannot go on from it.
fn reservoir_of<'a>(model: &'a Model, source: &dyn Source) -> Result<&'a Reservoir> {
    check_columns(model, source)?;
    if source.has_known() || !source.pairs().is_empty() {
        refuse!(
            "an update keeps the fit's classes, and takes no new classes or pairs; fit again to use them"
        );
    }
    match &model.reservoir {
        Some(reservoir) => Ok(reservoir),
        None => refuse!(
            "this result keeps no rows to go on from; fit again with this version, and with srec, src or fcapbk"
        ),
    }
}

fn capacity(reservoir: &Reservoir) -> usize {
    reservoir.rows.nrows().max(LEAST_CAPACITY.min(reservoir_rows(reservoir.rows.ncols())))
}

impl Estimate {
    /// For [`update`]. Refuses a model or rows that it cannot use.
    pub fn of_update(model: &Model, source: &dyn Source) -> Result<Self> {
        let reservoir = reservoir_of(model, source)?;
        Ok(Self::of_prepared(source, 2 * capacity(reservoir), reservoir.rows.ncols()))
    }
}

/// Collective. The model after it has learnt from `source`. Every rank gets the same.
pub fn update(
    comm: &Comm,
    model: &Model,
    source: &dyn Source,
    clock: &mut Clock,
) -> Result<(Model, FitSummary)> {
    let (old, estimate) = (reservoir_of(model, source)?, Estimate::of_update(model, source)?);
    estimate.require(comm)?;
    // A level that `predict` chose has other numbers, none of which an update gave out.
    let (first_unused, [first_added, end]) = (model.voters.levels[0].k(), old.history.added);
    let first_added = if end as usize == first_unused { first_added } else { first_unused as u32 };
    let history = History { updates: old.history.updates + 1, ..old.history };
    let seed = Seed(history.seed).stage("update").index(history.updates as usize);

    clock.phase("sample");
    let (sampler, population) = sampler(comm, source, capacity(old), seed)?;
    let drawn = capacity(old).min(sampler.rows());
    let new = model.preparation.draw(comm, source, &sampler, drawn)?.rows;
    if new.total == 0 {
        refuse!("every new row that was drawn has a missing value, so there is nothing to learn");
    }
    let new = Reservoir {
        rows: new.replicate(comm, 0..new.total),
        tickets: tickets(new.total, drawn, population, seed),
        born: vec![history.updates; new.total],
        history,
    };
    let (all, before) = pool(comm, &model.voters, old, &new, seed);
    let live = Vec::from_iter(BTreeSet::from_iter(before.iter().copied()));
    let place = |number: &u32| live.binary_search(number).expect("listed") as u32;
    let places = Vec::from_iter(before.iter().map(place));

    let own = comm.share(places.len());
    let rows = Spread::new(comm, all.rows.pick(own.clone()));
    let mut sample = Sample { origin: rows.with(matrix(own.collect(), 1)), rows };
    if model.preparation.projection.is_none() {
        spread_steps(comm, &mut sample, live.len().max(2), seed.stage("steps"));
    }
    let pins = Pins::of(places.iter().copied().enumerate());
    let mut fit = FitRows::new(comm, pins.first_in(comm, &sample));
    pins.weigh(&mut fit);
    let (fit_rows, distinct_rows) = (fit.rows.total, fit.distinct);
    let mut config = Config::default();
    config.cluster.k = Some(Clusters::One(live.len().min(distinct_rows)));
    let (survey, plan) =
        prepare_members(comm, fit, &config.cluster, (fit_rows, 1.0), true, seed, clock)?;
    let (data, plan) = (survey.data(comm), estimate.admit(comm, plan)?);

    clock.phase("members");
    let members = Members::run(&data, &survey, None, &plan, seed, clock)?;
    clock.phase("consensus");
    let consensus = members.consensus(comm, &survey);
    let parts = anchor_parts((&data, &survey), &plan, &members, &consensus, seed);

    clock.phase("tree");
    let (settings, origin) = (tree_settings(&survey, &plan), || data.fit.origin.local.iter());
    let homes = origin().zip(&parts.of_row.index).map(|(&row, &anchor)| [row as u32, anchor]);
    let homes = comm.gather(&Vec::from_iter(homes));
    let found = comm.on_root(|| {
        let witness = |row: usize| Witness {
            point: all.rows.at(row),
            anchor: None,
            cluster: places[row],
            age: history.updates - all.born[row],
        };
        let mut rows = Vec::from_iter((0..places.len()).map(witness));
        homes.iter().for_each(|&[row, anchor]| rows[row as usize].anchor = Some(anchor));
        changes(
            survey.seeds(),
            &parts,
            &settings,
            &rows,
            [live.partition_point(|&at| at < first_added), live.len()],
        )
    });
    let labels = Vec::from_iter(origin().map(|&row| found.cluster[row]));
    let mut anchoring = Anchoring::new(&data, survey.seeds(), &labels, members.assembly());
    let settings = TreeSettings { keeps_parts: true, ..settings };
    let tree = grow(comm, survey.seeds(), &anchoring, &settings).tree;

    clock.phase("model");
    let voters = Voters::on_anchors(&data, survey.seeds(), &mut anchoring, None);
    let mut voters = Voters { tree: Some(tree), ..voters };
    let appeared = number_clusters(comm, &mut voters, &anchoring, &live, first_unused);
    voters.classes = model.voters.classes.as_ref().map(|classes| {
        let class_of = model.voters.class_numbers(0).expect("it has classes");
        let class = |&cluster: &u32| class_of.get(cluster as usize).copied().unwrap_or(-1);
        let of_anchor = voters.levels[0].cluster.iter().map(class).collect();
        Classes { names: classes.names.clone(), of_anchor }
    });
    let (mut voters, summary) = finish(&data, &plan, members, &anchoring, voters, &config.output);
    voters.thresholds = model.voters.thresholds;
    voters.allow_for_dropped(model.preparation.usually_dropped / 2.0);

    let after = clusters_of(comm, &voters, &all.rows);
    let clusters = Vec::from_iter(BTreeSet::from_iter(voters.levels[0].cluster.iter().copied()));
    let drift = |&(at, deviations): &(u32, f64)| Drift { cluster: live[at as usize], deviations };
    let earlier = || (0..after.len()).filter(|&row| all.born[row] < history.updates);
    let update = Update {
        number: history.updates,
        appeared,
        drifted: found.drifted.iter().map(drift).collect(),
        merged: merges(&live, &clusters, &before, &after),
        kept_share: earlier().filter(|&row| before[row] == after[row]).count() as f64
            / earlier().count() as f64,
        clusters,
    };
    let summary = FitSummary {
        seed: history.seed,
        fit_rows,
        distinct_rows,
        update: Some(update),
        ..summary.with_survey(&survey, &plan.settings)
    };
    let history = History { added: [first_added, voters.levels[0].k() as u32], ..history };
    let reservoir = Some(Reservoir { history, ..thin(&all, &after, capacity(old)) });
    let (preparation, column_names) = (model.preparation.clone(), model.column_names.clone());
    Ok((Model { preparation, column_names, voters, reservoir }, summary))
}

/// Collective. The clusters of rows that every rank holds.
fn clusters_of(comm: &Comm, voters: &Voters, rows: &Array2<f32>) -> Vec<u32> {
    comm.all_gather(&voters.first_level(comm)(&rows.pick(comm.share(rows.nrows()))))
}

/// Collective. The old and the new rows in random order, and the old model's clusters for them.
fn pool(
    comm: &Comm,
    voters: &Voters,
    old: &Reservoir,
    new: &Reservoir,
    seed: Seed,
) -> (Reservoir, Vec<u32>) {
    let mut clusters = clusters_of(comm, voters, &old.rows);
    let (level, mut rows) = (&voters.levels[0], vec![0; voters.levels[0].k()]);
    clusters.iter().for_each(|&cluster| rows[cluster as usize] += 1);
    let is_needed = |&anchor: &usize| {
        let rows = &mut rows[level.cluster[anchor] as usize];
        *rows += 1;
        *rows <= LEAST_PER_CLUSTER
    };
    let anchors = Vec::from_iter((0..level.cluster.len()).filter(is_needed));
    clusters.extend(anchors.iter().map(|&anchor| level.cluster[anchor]));
    clusters.extend(clusters_of(comm, voters, &new.rows));
    let added = voters.anchors.pick(anchors.iter().copied());
    let all = Reservoir {
        rows: matrix([old.rows.flat(), added.flat(), new.rows.flat()].concat(), added.ncols()),
        tickets: [&old.tickets[..], &vec![1.0; anchors.len()], &new.tickets].concat(),
        born: [&old.born[..], &vec![0; anchors.len()], &new.born].concat(),
        history: new.history,
    };
    let shuffled = Permutation::new(clusters.len(), seed.stage("pool"));
    let order = Vec::from_iter((0..clusters.len()).map(|at| shuffled.item_at(at)));
    (pick(&all, &order), order.iter().map(|&row| clusters[row]).collect())
}

fn pick(all: &Reservoir, rows: &[usize]) -> Reservoir {
    Reservoir {
        rows: all.rows.pick(rows.iter().copied()),
        tickets: rows.iter().map(|&row| all.tickets[row]).collect(),
        born: rows.iter().map(|&row| all.born[row]).collect(),
        history: all.history,
    }
}

/// The `capacity` rows that stay: each cluster's lowest tickets, a few of its latest rows, which
/// show where a drifting cluster is, and then the lowest tickets of all.
fn thin(all: &Reservoir, clusters: &[u32], capacity: usize) -> Reservoir {
    let mut order = Vec::from_iter(0..clusters.len());
    order.sort_by(|&a, &b| all.tickets[a].total_cmp(&all.tickets[b]));
    let mut seen = std::collections::BTreeMap::from_iter(clusters.iter().map(|&at| (at, [0; 2])));
    let least = KEPT_PER_CLUSTER.min(capacity / 4 / seen.len()).max(1);
    let (mut kept, rest): (Vec<_>, Vec<_>) = order.into_iter().partition(|&row| {
        let [seen, latest] = seen.get_mut(&clusters[row]).expect("listed");
        let is_latest = all.born[row] == all.history.updates;
        (*seen, *latest) = (*seen + 1, *latest + usize::from(is_latest));
        *seen <= least || is_latest && *latest <= least / 3
    });
    kept.extend(rest);
    kept.truncate(capacity);
    pick(all, &kept)
}

/// Collective. Gives `voters` the level whose clusters are the anchors' labels, under their lasting
/// numbers: those in `live`, and then new ones from `first_unused` on. Returns the new ones.
fn number_clusters(
    comm: &Comm,
    voters: &mut Voters,
    anchoring: &Anchoring,
    live: &[u32],
    first_unused: usize,
) -> Vec<u32> {
    let tree = voters.tree.as_ref().expect("an update grows a tree");
    let of_leaf = tree.level(anchoring.labels_on_seeds());
    let cluster_of = |anchor: usize| of_leaf[tree.leaf[anchor] as usize] as usize;
    let mut label = vec![0; tree.leaves()];
    for &anchor in anchoring.of_seed.iter().flatten() {
        label[cluster_of(anchor as usize)] = anchoring.label[anchor as usize] as usize;
    }
    let labels = Vec::from_iter((0..tree.leaf.len()).map(|anchor| label[cluster_of(anchor)]));
    let new = Vec::from_iter(BTreeSet::from_iter(labels.iter().filter(|&&at| at >= live.len())));
    let number = |label: &usize| match new.binary_search(&label) {
        Ok(at) => (first_unused + at) as u32,
        Err(_) => live[*label],
    };
    let (cluster, k) = (Vec::from_iter(labels.iter().map(number)), first_unused + new.len());
    let support = voters.support(comm, &cluster, k);
    voters.levels = vec![voters.level(cluster, k, support)];
    (first_unused as u32..k as u32).collect()
}

/// Each cluster of `live` that is not among `remaining`, with the one that has most of its rows.
fn merges(live: &[u32], remaining: &[u32], before: &[u32], after: &[u32]) -> Vec<Merge> {
    let merge = |&cluster: &u32| {
        let mut rows = vec![0; remaining.len()];
        let own = before.iter().zip(after).filter(|row| *row.0 == cluster);
        own.flat_map(|row| remaining.binary_search(row.1)).for_each(|at| rows[at] += 1);
        Merge { cluster, into: remaining[arg_max(rows)] }
    };
    live.iter().filter(|cluster| !remaining.contains(cluster)).map(merge).collect()
}
