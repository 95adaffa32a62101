//! The fit: sample, survey, members, consensus, tree, model.

mod estimate;
mod groups;
mod members;
mod plan;
mod preset;
mod sample;
mod voters;

pub use estimate::Estimate;
pub use groups::group_count;

use crate::comm::Comm;
use crate::config::{Cluster, Clusters, Config, MAX_CLUSTERS, Preset};
use crate::error::Result;
use crate::io::source::Source;
use crate::model::Model;
use crate::rng::Seed;
use crate::summary::FitSummary;
use crate::survey::{Survey, SurveySettings};
use crate::timing::Clock;
use crate::tree::{Tree, TreeSettings, choose_k};
use groups::Needs;
use members::Members;
use plan::{Plan, Route};

/// Collective. Every rank gets the same model.
pub fn fit(
    comm: &Comm,
    source: &dyn Source,
    config: &Config,
    clock: &mut Clock,
) -> Result<(Model, FitSummary)> {
    let (cluster, output, seed) = (&config.cluster, &config.output, Seed(config.seed));
    let (route, k) = (Route::of(cluster), cluster.largest_level());
    let estimate = Estimate::of(source, config)?;
    estimate.require(comm)?;

    let (fit_rows, sampling) = sample::draw(comm, source, config, clock)?;

    clock.phase("survey");
    let exact_search = cluster.exact_search || route == Route::Centres;
    let settings = SurveySettings { exact_search, finds_pieces: route == Route::Cut, k };
    let survey = Survey::of(comm, fit_rows, settings, seed);
    let (data, facts) = (survey.data(comm), sampling.facts(&survey));
    let plan_for =
        |cluster: &Cluster| estimate.admit(comm, Plan::new(cluster, facts, seed.stage("members"))?);
    let mut plan = plan_for(cluster)?;

    let mut k_candidates = Vec::new();
    if k.is_none() && route == Route::Cut {
        clock.phase("choose k");
        let needs = Needs { eigenvalues: plan.largest_k + 1, graphs: false };
        let members = Members::run(&data, &survey, source, &plan, needs, seed, clock)?;
        let spectra = members.assembly.is_some().then_some(&members.eigenvalues[..]);
        let (consensus, range) =
            (members.consensus(comm, &survey), facts.pieces.max(2)..=plan.largest_k);
        let chosen;
        (chosen, k_candidates) = choose_k(comm, &consensus, spectra, range, seed);
        // The run goes on as if this k had been given.
        let k = Some(Clusters::One(chosen.min(facts.rows).min(MAX_CLUSTERS)));
        plan = plan_for(&Cluster { k, ..cluster.clone() })?;
    }

    clock.phase("members");
    let needs = Needs { eigenvalues: 0, graphs: plan.overcut > 1 };
    let (mut voters, summary) = match route {
        Route::Cut => {
            let members = Members::run(&data, &survey, source, &plan, needs, seed, clock)?;
            clock.phase("consensus");
            let consensus = members.consensus(comm, &survey);
            let (levels, seed) = (plan.settings.levels(), seed.stage("consensus"));
            let settings =
                TreeSettings { levels, overcut: plan.overcut, keeps_embedding: output.embedding };
            let tree =
                Tree::cut(&data, &survey.piece_of, &consensus, &members.graphs, &settings, seed);
            clock.phase("model");
            let align =
                |labels: &Vec<u32>| Some(members.assembly.as_ref()?.alignment(comm, labels));
            let alignments = Vec::from_iter(tree.labels.iter().filter_map(align));
            voters::distil(&data, &plan, members, tree, &alignments, output.member_labels)
        }
        Route::Vote => {
            let members = Members::run(&data, &survey, source, &plan, needs, seed, clock)?;
            clock.phase("consensus");
            let assembly = members.assembly.as_ref().expect("a vote has an ensemble");
            let reference =
                if cluster.preset == Preset::Paper { 0 } else { assembly.ensemble.best_member() };
            let (labels, alignment) = assembly.vote(comm, reference);
            clock.phase("model");
            let tree = Tree { labels: vec![labels], embedding: None };
            voters::distil(&data, &plan, members, tree, &[alignment], output.member_labels)
        }
        Route::Centres => voters::around_centres(&data, &plan, seed),
    };
    voters.lists_fringes = route == Route::Vote;

    let summary = FitSummary {
        seed: config.seed,
        preprocess: serde_json::to_value(&sampling.settings).expect("plain data"),
        preparation_notes: sampling.settings.notes,
        cluster: serde_json::to_value(&plan.settings).expect("plain data"),
        fit_rows: sampling.fit_rows,
        distinct_rows: sampling.distinct_rows,
        intrinsic_dimension: survey.dimension,
        pieces: survey.pieces,
        stray_rows: survey.strays,
        k_candidates,
        ..summary
    };
    let column_names = source.column_names().map(<[_]>::to_vec);
    Ok((Model { preparation: sampling.preparation, column_names, voters }, summary))
}
