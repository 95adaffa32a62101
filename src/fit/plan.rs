//! The checked settings of one fit, down to each member.

use super::preset::{Facts, fill, keeps_parts, parts, pool_rows};
use crate::config::{Cluster, Kind, Method, Preset, Span};
use crate::consensus::{Thresholds, Weighting};
use crate::error::{Result, refuse};
use crate::graph::{Anchors, Embedding, Kernel, Selection};
use crate::linalg::Precision;
use crate::member::{Affinity, Clusterer, Member, Spectral};
use crate::rng::Seed;
use crate::search::MOST_AMONG;
use rand::RngExt;

/// How a method gets from its members to clusters.
#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    /// A tree over the parts of the consensus's transfer cut.
    Tree,
    /// The three-way vote.
    Vote,
    /// One member's centres.
    Centres,
}

impl Route {
    pub fn of(cluster: &Cluster) -> Self {
        match (cluster.cuts(), cluster.is_ensemble()) {
            (true, _) => Self::Tree,
            (false, true) => Self::Vote,
            (false, false) => Self::Centres,
        }
    }
}

pub struct Plan {
    /// The config's table, with the preset's values filled in.
    pub settings: Cluster,
    pub facts: Facts,
    /// A single run has one.
    pub members: Vec<Member>,
    pub weighting: Weighting,
    /// How many parts the consensus is cut into.
    pub parts: usize,
    /// Whether those are the clusters of the first k, as in the papers.
    pub keeps_parts: bool,
    pub thresholds: Thresholds,
}

impl Plan {
    pub fn new(given: &Cluster, facts: Facts, seed: Seed) -> Result<Self> {
        let asked = given.largest_level();
        let mut settings = given.clone();
        fill(&mut settings, facts);

        let (count, kinds) = (settings.members.unwrap_or(1), settings.kinds());
        let member = |index: usize| {
            let mut rng = seed.index(index).stage("plan").rng();
            let mut draw = |span: Option<Span>| {
                span.map(Span::ends).map(|[low, high]| rng.random_range(low..=high))
            };
            let kind = kinds[index % kinds.len()];
            let k = match (kind, settings.method) {
                (Kind::Ap, Method::Srec) => draw(given.member_k),
                (Kind::Ap, _) => draw(given.member_k).or(asked),
                _ => draw(settings.member_k).or(asked).or(Some(parts(&settings, facts))),
            };
            let clusterer = match kind {
                Kind::Kmeans => Clusterer::Kmeans,
                Kind::Ap => Clusterer::Affinity(affinity(given, facts, index / kinds.len())),
                Kind::Src | Kind::Fcapbk => {
                    let neighbors = draw(settings.neighbors).expect("filled");
                    spectral(&settings, facts, kind, neighbors, index)
                }
            };
            Member { clusterer, k: k.map(|k| k.min(facts.rows)) }
        };
        let members: Vec<Member> = (0..count).map(member).collect();
        // A tree reaches any k from few anchors, so only a number that was asked for can be too low.
        let needed = asked.filter(|_| given.anchors.is_some() || given.layers.is_some());
        members.iter().try_for_each(|member| check(member, needed, facts.rows))?;
        let usual = Thresholds::default();
        Ok(Self {
            facts,
            members,
            weighting: settings.weights.unwrap_or(Weighting::Equal),
            parts: parts(&settings, facts),
            keeps_parts: keeps_parts(&settings),
            thresholds: Thresholds {
                core: settings.core_threshold.unwrap_or(usual.core),
                fringe: settings.fringe_threshold.unwrap_or(usual.fringe),
            },
            settings,
        })
    }

    /// How many rows the members draw their anchors from, if any share a pool.
    pub fn pool(&self) -> Option<usize> {
        self.members.iter().any(Member::is_pooled).then(|| pool_rows(self.facts))
    }

    /// The only member of a run that is no ensemble.
    pub fn single(&self) -> Option<&Member> {
        self.members.first().filter(|_| !self.settings.is_ensemble())
    }
}

/// Member `index`, which runs SRC or FCAPBK.
fn spectral(
    settings: &Cluster,
    facts: Facts,
    kind: Kind,
    neighbors: usize,
    index: usize,
) -> Clusterer {
    let (paper, layered) = (settings.preset == Preset::Paper, kind == Kind::Fcapbk);
    let layers = if layered {
        settings.layers.clone().expect("filled")
    } else {
        // Sizes are spaced evenly, not drawn, so that a few members cover the range.
        let [low, high] = settings.anchors.expect("filled").ends();
        vec![low + (high - low) * (2 * index + 1) / (2 * settings.members.unwrap_or(1))]
    };
    let count = layers[0].min(facts.rows);
    let gaussians_among = |members: usize| (members as f64 * facts.density_share()).round();
    let kernel = match layered {
        true => Kernel::Linear,
        false if paper || gaussians_among(index + 1) > gaussians_among(index) => Kernel::Gaussian,
        false => Kernel::Local,
    };
    let kernel = settings.kernel.unwrap_or(kernel);
    let iterations = match paper {
        _ if layered => 3,
        true => 10,
        false if facts.is_low_dimensional() => 4,
        false => 1,
    };
    let own = Spectral {
        anchors: Anchors {
            count,
            selection: settings.anchor_selection.unwrap_or(if layered {
                Selection::Bisecting
            } else {
                Selection::Rsp
            }),
            iterations,
            blocks: settings.blocks.unwrap_or(facts.rows / (10 * count)).max(1),
            block: index,
        },
        upper_layers: layers[1..].to_vec(),
        // With few anchors, five neighbours would link every row to most of them.
        neighbors: neighbors.min((count / 3).max(2)),
        kernel,
        embedding: if layered { Embedding::Singular } else { Embedding::Directions },
        samples_rows: paper || layered,
        // A member's eigenvectors may be rough: its errors differ from the others', and average out.
        precision: Precision::Within(0.05),
        iterations: 20,
    };
    match iterations == 1 && can_pool(settings, facts, count, neighbors) {
        true => Clusterer::Pooled(Spectral { precision: Precision::Rough, iterations: 10, ..own }),
        false => Clusterer::Spectral(own),
    }
}

/// Whether a member can find its anchors through the pool. They must be a fair share of it, or else
/// many rows would have none among their neighbours.
fn can_pool(settings: &Cluster, facts: Facts, anchors: usize, neighbors: usize) -> bool {
    let pool = pool_rows(facts);
    settings.is_ensemble()
        && (settings.anchor_selection, settings.blocks) == (None, None)
        && !settings.exact_search
        && neighbors < MOST_AMONG
        && ((pool / 8).max(3 * MOST_AMONG)..=pool).contains(&anchors)
}

/// The settings of the ensemble's `index`-th run of affinity propagation, or of a single one.
fn affinity(given: &Cluster, Facts { rows, unit, .. }: Facts, index: usize) -> Affinity {
    let paper = given.preset == Preset::Paper;
    let searches = !given.levels().is_empty() || given.member_k.is_some();
    let points = match (given.is_ensemble(), searches) {
        _ if paper => 5000,
        (true, true) => 1000,
        (false, false) => 5000,
        _ => 2000,
    };
    let points = points.max(4 * given.levels().first().unwrap_or(&0));
    let damping = match (given.is_ensemble(), paper) {
        (true, true) => 0.2 + 0.1 * (index % 7) as f32,
        (true, false) => 0.8 + 0.02 * (index % 7) as f32,
        (false, true) => 0.5,
        (false, false) => 0.9,
    };
    Affinity {
        points: given.anchors.map_or(points, |span| span.ends()[1]).min(rows),
        damping: given.damping.unwrap_or(damping),
        preference: given
            .preference
            .map(|preference| (preference * unit * unit).clamp(-1e30, 1e30) as f32),
        max_iterations: given.max_iterations.unwrap_or(if paper { 100 } else { 300 }),
    }
}

fn check(member: &Member, k: Option<usize>, rows: usize) -> Result<()> {
    let (top, key) = match &member.clusterer {
        Clusterer::Kmeans => return Ok(()),
        Clusterer::Affinity(settings) => (settings.points, "anchors"),
        Clusterer::Spectral(Spectral { anchors, upper_layers, .. })
        | Clusterer::Pooled(Spectral { anchors, upper_layers, .. }) => {
            if anchors.count > rows / anchors.blocks {
                refuse!(
                    "{} blocks of {rows} distinct fit rows are each too small for {} anchors; lower cluster.blocks",
                    anchors.blocks,
                    anchors.count
                );
            }
            upper_layers.last().map_or((anchors.count, "anchors"), |&top| (top, "layers"))
        }
    };
    match k {
        Some(k) if k > top => {
            refuse!("{top} anchors cannot make {k} clusters; raise cluster.{key} above cluster.k")
        }
        _ => Ok(()),
    }
}
