//! Each method, from the fit rows to the model's voters. Everything here is collective.

use super::check::fitting_bytes;
use super::groups::{Graphs, Needs};
use super::levels::{Cutter, number_by_size, parts};
use crate::config::{MAX_CLUSTERS, Output, Plan};
use crate::consensus::rank_candidates;
use crate::error::Result;
use crate::graph::{Bipartite, Embedding, Spectrum, split_by_label};
use crate::io::input::Input;
use crate::kmeans::Effort;
use crate::matrix::{RowSlices, matrix};
use crate::member::{Affinity, Clusterer, Data, Spectral};
use crate::memory;
use crate::model::{FitLevel, Voters};
use crate::rng::Seed;
use crate::summary::FitSummary;
use crate::timing::Clock;
use ndarray::Array2;

const TOLERANCE: f64 = 0.02;

pub struct Fit<'a> {
    pub data: &'a Data<'a>,
    pub input: &'a Input,
    pub plan: &'a Plan,
    pub output: &'a Output,
    /// Each local fit row's piece.
    pub piece_of: &'a [u32],
    pub seed: Seed,
}

/// The fit rows' clusters at each level.
pub struct Clusters {
    pub labels: Vec<Vec<u32>>,
    pub embedding: Option<Array2<f32>>,
}

impl Fit<'_> {
    pub fn run(&self, summary: &mut FitSummary, clock: &mut Clock) -> Result<Voters> {
        clock.phase("members");
        self.check_memory()?;
        if self.plan.settings.is_ensemble() {
            return self.ensemble(summary, clock);
        }
        Ok(match &self.plan.members[0].clusterer {
            Clusterer::Spectral(settings) => self.spectral(settings, summary, clock),
            Clusterer::Affinity(settings) => self.affinity(settings, summary),
            Clusterer::Kmeans => {
                let effort = Effort { restarts: 10, iterations: 100 };
                self.around(&self.data.kmeans(
                    self.plan.largest_k,
                    effort,
                    self.seed.stage("k-means"),
                ))
                .0
            }
        })
    }

    /// Refuses a plan that cannot fit, before it allocates.
    fn check_memory(&self) -> Result<()> {
        let comm = self.data.comm;
        let remedy = "lower cluster.anchors, cluster.members or cluster.fit_rows, or add nodes";
        memory::require(comm, fitting_bytes(self.plan, comm.size()), "the fit", remedy)
    }

    /// Voters that give a row to its nearest centre, and the centres in their clusters' order.
    fn around(&self, centres: &Array2<f32>) -> (Voters, Vec<usize>) {
        let order = number_by_size(self.data.comm, &mut self.data.assign(centres));
        (Voters::around(self.data, centres.pick(order.iter().copied())), order)
    }

    fn affinity(&self, settings: &Affinity, summary: &mut FitSummary) -> Voters {
        let Data { comm, fit, .. } = self.data;
        let (mut found, report) = self.data.propagate(settings, self.plan.members[0].k);
        if found.chosen.is_empty() {
            found.keep_best(1);
        }
        let (voters, order) = self.around(&fit.rows.replicate_rows(comm, &found.chosen));
        let rows = fit.origin.replicate_rows(comm, &found.chosen);
        summary.exemplar_rows = order.into_iter().map(|exemplar| rows[[exemplar, 0]]).collect();
        summary.preference = Some(f64::from(found.preference) / self.plan.facts.unit.powi(2));
        summary.members = vec![report];
        voters
    }

    /// The anchor graph of a single SRC or FCAPBK run, made on all ranks together.
    fn anchor_graph(&self, settings: &Spectral) -> Bipartite {
        let (mut graph, pieces) = (
            settings.graph(self.data, self.seed.stage("members").index(0)),
            self.plan.facts.pieces,
        );
        if pieces > 1 {
            graph.columns = split_by_label(
                self.data.comm,
                &mut graph.column,
                graph.columns,
                self.piece_of,
                pieces,
            )
            .len();
        }
        graph
    }

    /// For `k = "auto"` with a method that cuts: the choice of k. It puts the evidence in `summary`.
    pub fn choose_k(&self, summary: &mut FitSummary, clock: &mut Clock) -> Result<usize> {
        clock.phase("choose k");
        self.check_memory()?;
        let (plan, count) = (self.plan, self.plan.largest_k + 1);
        let solve =
            |graph: &Bipartite| Spectrum::of(self.data.comm, graph, count, TOLERANCE, self.seed);
        let (graphs, consensus, components) =
            match plan.members.first().map(|member| &member.clusterer) {
                Some(Clusterer::Spectral(settings)) if !plan.settings.is_ensemble() => {
                    let spectrum = solve(&self.anchor_graph(settings));
                    (vec![spectrum.values], Vec::new(), spectrum.components)
                }
                _ => {
                    let assembly =
                        self.assemble(Needs { eigenvalues: count, graphs: false }, clock)?;
                    let spectrum = solve(&self.consensus_graph(&assembly.ensemble).0);
                    (assembly.members.eigenvalues, spectrum.values, spectrum.components)
                }
            };
        summary.k_candidates =
            rank_candidates(&graphs, &consensus, plan.facts.pieces.max(2)..=plan.largest_k);
        let best = summary.k_candidates.first().map_or(1, |candidate| candidate.k);
        Ok(if components > plan.largest_k {
            components.min(plan.facts.rows).min(MAX_CLUSTERS)
        } else {
            best
        })
    }

    fn spectral(&self, settings: &Spectral, summary: &mut FitSummary, clock: &mut Clock) -> Voters {
        let graphs = Graphs::single(self.data, self.anchor_graph(settings));
        let each_row = Vec::from_iter(0..self.piece_of.len() as u32);
        let clusters = self.cut(&graphs.graphs[0], &each_row, settings.embedding, &graphs);
        clock.phase("model");
        let own_votes = |labels: &Vec<u32>| matrix(labels.clone(), 1);
        let votes = clusters.labels.iter().map(own_votes).collect();
        self.voters(clusters, votes, None, summary)
    }

    /// The number of clusters in labels that are numbered without gaps.
    pub(super) fn count(&self, labels: &[u32]) -> usize {
        self.data.comm.largest(labels.iter().copied().max().unwrap_or(0)) as usize + 1
    }

    /// The transfer cut at each level.
    pub(super) fn cut(
        &self,
        graph: &Bipartite,
        graph_row: &[u32],
        embedding: Embedding,
        graphs: &Graphs,
    ) -> Clusters {
        let (data, overcut, seed) = (self.data, self.plan.overcut, self.seed.stage("consensus"));
        let spectrum =
            &Spectrum::of(data.comm, graph, parts(self.plan.largest_k, overcut), TOLERANCE, seed);
        let cutter = Cutter {
            data,
            graph,
            spectrum,
            graph_row,
            piece_of: self.piece_of,
            embedding,
            overcut,
            graphs,
            seed,
        };
        let levels = self.plan.settings.levels();
        Clusters {
            labels: levels.iter().map(|&k| cutter.labels(k)).collect(),
            embedding: self.output.embedding.then(|| cutter.embed(levels[0])),
        }
    }

    /// `votes` holds, for each level, the cluster that each member gives each local fit row.
    pub(super) fn voters(
        &self,
        clusters: Clusters,
        votes: Vec<Array2<u32>>,
        members: Option<&Array2<u32>>,
        summary: &mut FitSummary,
    ) -> Voters {
        let level =
            |(labels, votes): (Vec<u32>, _)| FitLevel { k: self.count(&labels), labels, votes };
        let levels: Vec<FitLevel> = clusters.labels.into_iter().zip(votes).map(level).collect();
        let mut voters = Voters::distil(
            self.data,
            self.plan.facts.voters(&self.plan.settings),
            &levels,
            clusters.embedding.as_ref(),
            members,
        );
        voters.thresholds = self.plan.thresholds;
        summary.vote_agreement = Some(voters.agreement(self.data, &levels[0].labels));
        voters
    }
}
