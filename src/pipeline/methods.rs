//! Each method, from the fit rows to the model's voters. Everything here is collective.

use super::ensemble::{Members, Needs, group_count, outside_labels, run_members};
use super::levels::{Cutter, Links, number_by_size, parts};
use crate::config::{Method, Output, Plan};
use crate::consensus::{Ensemble, rank_candidates};
use crate::distance::{RowSlices, matrix};
use crate::error::{Result, refuse};
use crate::graph::{Bipartite, Embedding, Spectrum, split_by_label};
use crate::io::input::{Cells, Input};
use crate::kmeans::Effort;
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
    pub pieces: usize,
    /// Each local fit row's piece.
    pub piece_of: &'a [u32],
    /// The prepared length of one of the input's units.
    pub unit: f64,
    pub seed: Seed,
}

/// The fit rows' clusters at each level.
struct Clusters {
    labels: Vec<Vec<u32>>,
    embedding: Option<Array2<f32>>,
}

impl Fit<'_> {
    pub fn run(&self, summary: &mut FitSummary, clock: &mut Clock) -> Result<Voters> {
        self.check_memory()?;
        clock.phase("members");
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

    fn check_memory(&self) -> Result<()> {
        let (comm, rows, members) = (self.data.comm, &self.data.fit.rows, &self.plan.members);
        let ranks = comm.size() / group_count(comm.size(), members.len(), rows.total, rows.width());
        let Some(settings) = members.iter().find_map(|member| match member.clusterer {
            Clusterer::Affinity(settings) => Some(settings),
            _ => None,
        }) else {
            return Ok(());
        };
        let what = format!("affinity propagation on {} rows", settings.points);
        memory::require(comm, settings.bytes(ranks), &what, "lower cluster.anchors, or add nodes")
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
        summary.preference = Some(f64::from(found.preference) / self.unit / self.unit);
        summary.members = vec![report];
        voters
    }

    /// SRC or FCAPBK: one anchor graph, on all ranks together.
    fn spectral(&self, settings: &Spectral, summary: &mut FitSummary, clock: &mut Clock) -> Voters {
        let Data { comm, fit, .. } = self.data;
        let mut graph = settings.graph(self.data, self.seed.stage("members").index(0));
        if self.pieces > 1 {
            graph.columns =
                split_by_label(comm, &mut graph.column, graph.columns, self.piece_of, self.pieces)
                    .len();
        }
        let links = |labels: &[u32], parts: usize| {
            let mut links = Array2::zeros((parts, parts));
            graph.add_links(comm, &matrix(labels.to_vec(), 1), &mut links);
            comm.sum(links.as_slice_mut().expect("row-major"));
            links
        };
        let each_row: Vec<u32> = (0..graph.rows() as u32).collect();
        let refining_rows = fit.rows.local_range(0..(256 * self.plan.largest_k).max(8192)).len();
        let source = Source {
            graph: &graph,
            graph_row: &each_row,
            refining_rows,
            embedding: settings.embedding,
            links: &links,
        };
        let clusters = self.cut(source, None, summary);
        clock.phase("model");
        let own_votes = |labels: &Vec<u32>| matrix(labels.clone(), 1);
        let votes = clusters.labels.iter().map(own_votes).collect();
        self.voters(clusters, votes, None, summary)
    }

    fn ensemble(&self, summary: &mut FitSummary, clock: &mut Clock) -> Result<Voters> {
        let (comm, plan) = (self.data.comm, self.plan);
        let three_way = plan.settings.method == Method::ThreeWay;
        let outside = (0..self.input.member_label_columns())
            .map(|column| outside_labels(self.data, self.input, column));
        let (outside_keys, outside): (Vec<_>, Vec<_>) =
            outside.collect::<Result<Vec<_>>>()?.into_iter().unzip();
        let chooses_k = plan.settings.levels().is_empty() && !three_way;
        let needs = Needs {
            eigenvalues: if chooses_k { plan.largest_k + 1 } else { 0 },
            graphs: plan.overcut > 1,
        };
        let Members { mut labels, reports, eigenvalues, graphs } =
            run_members(self.data, &plan.members, needs, self.seed.stage("members"), clock);
        summary.members = reports;

        clock.phase("consensus");
        let own_members = labels.len();
        labels.extend(outside);
        if labels.is_empty() {
            refuse!(
                "no member found an exemplar; raise cluster.max_iterations, cluster.damping or cluster.preference"
            );
        }
        let table = Array2::from_shape_fn((self.piece_of.len(), labels.len()), |(row, member)| {
            labels[member][row]
        });
        let ensemble = Ensemble::new(comm, &table);
        let weights = ensemble.weights(plan.weighting);
        let voting = summary.members.iter_mut().filter(|report| report.k > 0);
        for (report, (&agreement, &weight)) in voting.zip(ensemble.agreement.iter().zip(&weights)) {
            (report.agreement, report.weight) = (Some(agreement), Some(weight));
        }

        let (clusters, alignments) = if three_way {
            let reference = if plan.settings.preset == crate::config::Preset::Paper {
                0
            } else {
                ensemble.best_member()
            };
            let (mut labels, mut alignment) = ensemble.vote_on(comm, reference);
            // A cluster that wins no row is dropped, and its votes follow its members' rows.
            let order = number_by_size(comm, &mut labels);
            let fallback = ensemble.alignment(comm, &labels, order.len());
            for (vote, fallback) in alignment.iter_mut().flatten().zip(fallback.concat()) {
                *vote = order
                    .iter()
                    .position(|&old| old == *vote as usize)
                    .map_or(fallback, |new| new as u32);
            }
            (Clusters { labels: vec![labels], embedding: None }, vec![alignment])
        } else {
            let (graph, graph_row) = ensemble.graph(comm, &weights, self.piece_of, self.pieces);
            let links = |labels: &[u32], parts: usize| graphs.links(self.data, labels, parts);
            let source = Source {
                refining_rows: graph.rows(),
                graph: &graph,
                graph_row: &graph_row,
                embedding: Embedding::Directions,
                links: &links,
            };
            let clusters = self.cut(source, Some(&eigenvalues), summary);
            let align = |labels: &Vec<u32>| ensemble.alignment(comm, labels, self.count(labels));
            let alignments = clusters.labels.iter().map(align).collect();
            (clusters, alignments)
        };

        clock.phase("model");
        // With outside columns alone, their votes on the fit rows stand in for rows that lack a label.
        let inside = if own_members > 0 { own_members } else { labels.len() };
        let votes =
            alignments.iter().map(|alignment| ensemble.votes(&alignment[..inside])).collect();
        let mut voters =
            self.voters(clusters, votes, self.output.member_labels.then_some(&table), summary);
        voters.lists_fringes = three_way;
        for (level, alignment) in voters.levels.iter_mut().zip(&alignments) {
            let by_key = |(keys, votes): (&Vec<i64>, &Vec<u32>)| {
                keys.iter()
                    .copied()
                    .zip(votes.iter().copied())
                    .filter(|vote| vote.0 != Cells::NO_CLASS)
                    .collect()
            };
            level.outside =
                outside_keys.iter().zip(&alignment[own_members..]).map(by_key).collect();
            level.outside_share = 1.0 / labels.len() as f32;
        }
        Ok(voters)
    }

    /// The number of clusters in labels that are numbered without gaps.
    fn count(&self, labels: &[u32]) -> usize {
        let mut largest = [labels.iter().copied().max().unwrap_or(0)];
        self.data.comm.max(&mut largest);
        largest[0] as usize + 1
    }

    /// The transfer cut at each level. `members` holds an ensemble's members' eigenvalues.
    fn cut(
        &self,
        source: Source,
        members: Option<&[Vec<f64>]>,
        summary: &mut FitSummary,
    ) -> Clusters {
        let (comm, plan, seed) = (self.data.comm, self.plan, self.seed.stage("consensus"));
        let mut levels = plan.settings.levels().to_vec();
        let count = parts(plan.largest_k, plan.overcut) + usize::from(levels.is_empty());
        let spectrum = Spectrum::of(comm, source.graph, count, TOLERANCE, seed);
        if levels.is_empty() {
            summary.k_candidates = match members {
                Some(members) => rank_candidates(members, &spectrum.values, plan.largest_k),
                None => {
                    rank_candidates(std::slice::from_ref(&spectrum.values), &[], plan.largest_k)
                }
            };
            let best = summary.k_candidates.first().map_or(1, |candidate| candidate.k);
            let separate = spectrum.components.min(self.data.fit.distinct);
            levels = vec![if separate > plan.largest_k { separate } else { best.max(self.pieces) }];
        }
        let Source { graph, graph_row, refining_rows, embedding, links } = source;
        let cutter = Cutter {
            data: self.data,
            graph,
            spectrum: &spectrum,
            graph_row,
            embedding,
            refining_rows,
            overcut: plan.overcut,
            links,
            seed,
        };
        Clusters {
            labels: levels.iter().map(|&k| cutter.labels(k)).collect(),
            embedding: self.output.embedding.then(|| cutter.embed(levels[0])),
        }
    }

    /// `votes` holds, for each level, the cluster that each member gives each local fit row.
    fn voters(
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
            self.plan.voters,
            &levels,
            clusters.embedding.as_ref(),
            members,
        );
        (voters.neighbors, voters.thresholds) = (self.plan.voting_neighbors, self.plan.thresholds);
        summary.vote_agreement = Some(voters.agreement(self.data, &levels[0].labels));
        voters
    }
}

/// A graph to cut; see [`Cutter`].
struct Source<'a> {
    graph: &'a Bipartite,
    graph_row: &'a [u32],
    refining_rows: usize,
    embedding: Embedding,
    links: Links<'a>,
}
