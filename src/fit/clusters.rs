//! The three routes from members to the voters that stand for a fit's clusters, each with its part
//! of the summary. Everything here is collective.

use super::guide::Placed;
use super::members::Members;
use super::plan::Plan;
use super::preset::least_rows;
use crate::config::{MAX_CLUSTERS, Output, Preset};
use crate::consensus::{Anchoring, Assembly, Consensus};
use crate::data::Data;
use crate::error::Result;
use crate::io::input::Cells;
use crate::kmeans::{Effort, means};
use crate::linalg::squared_lengths;
use crate::matrix::RowSlices;
use crate::member::{Clusterer, kmeans, propagate};
use crate::model::{Classes, Room, Voters};
use crate::numbering::{count_clusters, number_by_size};
use crate::rng::Seed;
use crate::summary::FitSummary;
use crate::survey::{Survey, join_across_gaps};
use crate::timing::Clock;
use crate::tree::{Grown, TreeSettings, by_classes, grow};
use ndarray::Array2;

/// Cuts the consensus into parts, and grows the tree that every level comes from.
pub fn by_tree(
    (data, survey): (&Data, &Survey),
    plan: &Plan,
    members: Members,
    guide: &Placed,
    output: &Output,
    seed: Seed,
    clock: &mut Clock,
) -> Result<(Voters, FitSummary)> {
    let comm = data.comm;
    clock.phase("consensus");
    let consensus = members.consensus(comm, survey);
    let mut anchoring = anchor_parts((data, survey), plan, &members, &consensus, seed);

    clock.phase("tree");
    let (seeds, names) = (survey.seeds(), &guide.guide.known.names);
    let (known, pairs) = guide.on_anchors(data, &anchoring.points);
    let mut settings = TreeSettings { pairs: &pairs, ..tree_settings(survey, plan) };
    let pairs;
    if !known.is_empty() {
        let group = comm.on_root(|| by_classes(seeds, &anchoring, &settings, &known, names.len()));
        let labels = Vec::from_iter(anchoring.of_row.index.iter().map(|&at| group[at as usize]));
        anchoring = Anchoring::new(data, seeds, &labels, members.assembly());
        pairs = guide.on_anchors(data, &anchoring.points).1;
        settings = TreeSettings { keeps_parts: true, pairs: &pairs, ..settings };
    }
    let Grown { tree, candidates: mut k_candidates, rivals } =
        grow(comm, seeds, &anchoring, &settings);
    let rivals = rivals.map(|start| start.grow(comm, seed.stage("consensus").stage("rivals")));
    let (real_clusters, is_open) = (k_candidates[0].k, plan.settings.levels().is_empty());
    let open_level = if known.is_empty() { real_clusters } else { anchoring.labels_on_seeds() };
    let levels = match plan.settings.levels() {
        [] => vec![open_level],
        given => given.to_vec(),
    };
    k_candidates.retain(|_| known.is_empty() && is_open);

    clock.phase("model");
    let alike = tree.clusters(real_clusters.max(levels[0]));
    let voters = Voters::on_anchors(data, survey.seeds(), &mut anchoring, Some(&alike));
    let most = levels.iter().copied().max().filter(|_| !is_open).unwrap_or(MAX_CLUSTERS);
    let room = (!plan.keeps_parts).then_some(Room { real_clusters: open_level, most, is_open });
    let mut voters = Voters { tree: Some(tree), rivals, room, ..voters };
    voters.choose_levels(comm, &levels)?;
    voters.classes = (!known.is_empty()).then(|| {
        let class = |&group: &u32| if (group as usize) < names.len() { group as i32 } else { -1 };
        Classes { names: names.clone(), of_anchor: anchoring.label.iter().map(class).collect() }
    });
    if output.embedding {
        let embedding = consensus.embed(comm, levels[0], seed.stage("consensus"));
        let (lengths, of_row) =
            (squared_lengths(&embedding), anchoring.of_row.index.flat().to_vec());
        voters.embedding = Some(means(comm, &embedding, lengths, of_row, anchoring.rows.len()));
    }
    if let Some(assembly) = members.assembly().filter(|all| !all.outside_keys.is_empty()) {
        // Those columns gave no votes on rare groups.
        voters.room = None;
        for (level, &k) in levels.iter().enumerate() {
            let ballots = voters.ballots.as_ref().expect("an ensemble has ballots");
            let alignment = ballots.alignment(&voters.levels[level].cluster, k);
            seat_outside_columns(&mut voters, level, assembly, &alignment);
        }
    }
    let (voters, summary) = finish(data, plan, members, &anchoring, voters, output);
    Ok((voters, FitSummary { k_candidates, ..summary }))
}

/// Cuts the consensus into parts, and makes their anchors.
pub fn anchor_parts(
    (data, survey): (&Data, &Survey),
    plan: &Plan,
    members: &Members,
    consensus: &Consensus,
    seed: Seed,
) -> Anchoring {
    // Parts that will be merged may be rough.
    let restarts = if plan.keeps_parts { (400 / plan.parts).clamp(2, 10) } else { 1 };
    let parts = consensus.cut(data, plan.parts, restarts, seed.stage("consensus"));
    let anchor = |parts: &[u32]| Anchoring::new(data, survey.seeds(), parts, members.assembly());
    let (anchoring, count) = (anchor(&parts), count_clusters(data.comm, &parts));
    if !plan.keeps_parts || count <= plan.parts {
        return anchoring;
    }
    // Chance gaps broke the graph into more than k components, which eigenvectors cannot rank.
    let label_of = |seed| Some(anchoring.label[anchoring.of_seed[seed as usize]? as usize]);
    let joined = join_across_gaps(survey.seeds(), label_of, count, plan.parts);
    anchor(&Vec::from_iter(parts.iter().map(|&part| joined[part as usize])))
}

pub fn tree_settings(survey: &Survey, plan: &Plan) -> TreeSettings<'static> {
    TreeSettings {
        leaves: MAX_CLUSTERS,
        k: plan.settings.largest_level().unwrap_or(1),
        first_k: plan.settings.levels().first().copied(),
        keeps_parts: plan.keeps_parts,
        least_rows: least_rows(&plan.settings, plan.facts.rows),
        dimension: survey.dimension as f32,
        pairs: &[],
    }
}

/// The three-way vote.
pub fn by_vote(
    (data, survey): (&Data, &Survey),
    plan: &Plan,
    members: Members,
    output: &Output,
    clock: &mut Clock,
) -> (Voters, FitSummary) {
    clock.phase("consensus");
    let assembly = members.assembly().expect("a vote has an ensemble");
    let is_paper = plan.settings.preset == Preset::Paper;
    let (labels, alignment) =
        assembly.vote(data, if is_paper { 0 } else { assembly.ensemble.best_member() });

    clock.phase("model");
    let mut anchoring = Anchoring::new(data, survey.seeds(), &labels, Some(assembly));
    let mut voters = Voters::on_anchors(data, survey.seeds(), &mut anchoring, None);
    voters.lists_fringes = true;
    let k = count_clusters(data.comm, &labels);
    let support = voters.ballots.as_ref().map(|ballots| ballots.support(&alignment, k));
    voters.levels = vec![voters.level(anchoring.label.clone(), k, support)];
    if !assembly.outside_keys.is_empty() {
        seat_outside_columns(&mut voters, 0, assembly, &alignment);
    }
    finish(data, plan, members, &anchoring, voters, output)
}

/// Lets other tools' columns vote on each row by its own label, and not through the anchors.
fn seat_outside_columns(voters: &mut Voters, level: usize, assembly: &Assembly, alignment: &[u32]) {
    let ballots = voters.ballots.as_ref().expect("an ensemble has ballots");
    let (level, own) = (&mut voters.levels[level], ballots.members() - assembly.outside_keys.len());
    // With outside columns alone, their votes on the fit rows stand in for rows that lack a label.
    if own > 0 {
        level.support =
            Some(ballots.support(&alignment[..ballots.starts[own] as usize], level.k()));
    }
    let by_key = |(keys, &start): (&Vec<i64>, &u32)| {
        let pairs = keys.iter().copied().zip(alignment[start as usize..].iter().copied());
        pairs.filter(|vote| vote.0 != Cells::NO_CLASS).collect()
    };
    level.outside = assembly.outside_keys.iter().zip(&ballots.starts[own..]).map(by_key).collect();
    level.outside_share = 1.0 / ballots.members() as f32;
}

pub fn finish(
    data: &Data,
    plan: &Plan,
    members: Members,
    anchoring: &Anchoring,
    mut voters: Voters,
    output: &Output,
) -> (Voters, FitSummary) {
    voters.thresholds = plan.thresholds;
    let vote_agreement = Some(voters.calibrate(data, &anchoring.of_row.index));
    let ballots = voters.ballots.as_ref().filter(|_| output.member_labels);
    voters.member_labels = ballots.map(|ballots| ballots.commonest(0..anchoring.rows.len()));
    (voters, FitSummary { members: members.reports, vote_agreement, ..FitSummary::default() })
}

/// Runs k-means or affinity propagation alone. Its voters give a row to the nearest centre.
pub fn by_centres(data: &Data, plan: &Plan, seed: Seed) -> (Voters, FitSummary) {
    let (Data { comm, fit, .. }, member) = (data, &plan.members[0]);
    let around = |centres: &Array2<f32>| {
        let order = number_by_size(comm, &mut data.assign(centres));
        (Voters::around(data, centres.pick(order.iter().copied())), order)
    };
    let Clusterer::Affinity(settings) = &member.clusterer else {
        let effort = Effort { restarts: 10, iterations: 100 };
        let centres =
            kmeans(data, member.k.expect("k-means needs a k"), effort, seed.stage("k-means"));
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
