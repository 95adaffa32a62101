//! The model stage: the voters that stand for a fit's clusters, with their part of the summary.
//! Everything here is collective.

use super::members::Members;
use super::plan::Plan;
use crate::consensus::Alignment;
use crate::data::Data;
use crate::io::input::Cells;
use crate::kmeans::Effort;
use crate::matrix::{RowSlices, matrix};
use crate::member::{Clusterer, kmeans, propagate};
use crate::model::{FitLevel, Voters};
use crate::numbering::{count_clusters, number_by_size};
use crate::rng::Seed;
use crate::summary::FitSummary;
use crate::tree::Tree;
use ndarray::Array2;

/// Voters that carry the members' votes. `alignments` has one for each level of an ensemble.
pub fn distil(
    data: &Data,
    plan: &Plan,
    members: Members,
    tree: Tree,
    alignments: &[Alignment],
    keeps_member_labels: bool,
) -> (Voters, FitSummary) {
    let assembly = members.assembly.as_ref();
    let outside_keys = assembly.map_or(&[][..], |assembly| &assembly.outside_keys);
    let all = assembly.map_or(1, |assembly| assembly.table.ncols());
    let own = all - outside_keys.len();
    // With outside columns alone, their votes on the fit rows stand in for rows that lack a label.
    let inside = if own > 0 { own } else { all };
    let level = |(level, labels): (usize, Vec<u32>)| {
        let votes = match assembly {
            Some(assembly) => assembly.ensemble.votes(&alignments[level][..inside]),
            None => matrix(labels.clone(), 1),
        };
        FitLevel { k: count_clusters(data.comm, &labels), labels, votes }
    };
    let levels: Vec<FitLevel> = tree.labels.into_iter().enumerate().map(level).collect();
    let table = assembly.map(|assembly| &assembly.table).filter(|_| keeps_member_labels);
    let seeds = plan.facts.voters(&plan.settings);
    let mut voters = Voters::distil(data, seeds, &levels, tree.embedding.as_ref(), table);
    voters.thresholds = plan.thresholds;
    let vote_agreement = Some(voters.agreement(data, &levels[0].labels));

    for (level, alignment) in voters.levels.iter_mut().zip(alignments) {
        let by_key = |(keys, votes): (&Vec<i64>, &Vec<u32>)| {
            let pairs = keys.iter().copied().zip(votes.iter().copied());
            pairs.filter(|vote| vote.0 != Cells::NO_CLASS).collect()
        };
        level.outside = outside_keys.iter().zip(&alignment[own..]).map(by_key).collect();
        level.outside_share = 1.0 / all as f32;
    }
    (voters, FitSummary { members: members.reports, vote_agreement, ..FitSummary::default() })
}

/// Runs k-means or affinity propagation alone. Its voters give a row to the nearest centre.
pub fn around_centres(data: &Data, plan: &Plan, seed: Seed) -> (Voters, FitSummary) {
    let (Data { comm, fit, .. }, member) = (data, &plan.members[0]);
    let around = |centres: &Array2<f32>| {
        let order = number_by_size(comm, &mut data.assign(centres));
        (Voters::around(data, centres.pick(order.iter().copied())), order)
    };
    let Clusterer::Affinity(settings) = &member.clusterer else {
        let effort = Effort { restarts: 10, iterations: 100 };
        let centres = kmeans(data, plan.largest_k, effort, seed.stage("k-means"));
        return (around(&centres).0, FitSummary::default());
    };
    let (mut found, report) = propagate(data, settings, member.k);
    if found.chosen.is_empty() {
        found.keep_best(1);
    }
    let (voters, order) = around(&fit.rows.replicate_rows(comm, &found.chosen));
    let rows = fit.origin.replicate_rows(comm, &found.chosen);
    let summary = FitSummary {
        exemplar_rows: order.into_iter().map(|exemplar| rows[[exemplar, 0]]).collect(),
        preference: Some(f64::from(found.preference) / plan.facts.unit.powi(2)),
        members: vec![report],
        ..FitSummary::default()
    };
    (voters, summary)
}
