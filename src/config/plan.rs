//! The presets: every unset key gets a value from the data's size and width, never from the ranks.

use super::{Cluster, Config, FitRows, Kind, Method, Pca, Preset, Span};
use crate::consensus::{Thresholds, Weighting};
use crate::error::{Result, refuse};
use crate::graph::{Embedding, Kernel};
use crate::knob;
use crate::member::{Affinity, Anchors, Clusterer, Member, Selection, Spectral};
use crate::preprocess::{PreprocessSettings, RowSteps};
use crate::rng::Seed;
use rand::RngExt;

/// `pca = "auto"` keeps this many components of rows that are wider than `PCA_ABOVE`.
const COMPONENTS: usize = 48;
const PCA_ABOVE: usize = 64;
/// Up to this many columns, distances show density. Beyond, they show little but rank.
const FEW_COLUMNS: usize = 3;
/// The largest k that `"auto"` considers, unless the data fall into more pieces.
const LARGEST_AUTO_K: usize = 64;

pub fn preprocess_settings(config: &Config, columns: usize) -> PreprocessSettings {
    let given = &config.preprocess;
    let pca = match (given.pca, config.cluster.preset) {
        (Some(Pca::Components(count)), _) => Some(count),
        (Some(Pca::Off(_)), _) | (None, Preset::Paper) => None,
        (Some(Pca::Auto(_)), _) | (None, Preset::Auto) => {
            (columns > PCA_ABOVE).then_some(knob("PCA", COMPONENTS as f64) as usize)
        }
    };
    PreprocessSettings {
        steps: RowSteps {
            transform: given.transform,
            cofactor: given.cofactor.unwrap_or(5.0),
            metric: given.metric,
        },
        standardize: given.standardize,
        pca: pca.filter(|&count| count < columns),
    }
}

/// How many rows to fit on, given the width of prepared rows.
pub fn fit_rows(cluster: &Cluster, width: usize) -> usize {
    let usual = if cluster.preset == Preset::Paper { 250_000 } else { 100_000 };
    match cluster.fit_rows {
        Some(FitRows::Count(count)) => count,
        Some(FitRows::All(_)) => usize::MAX,
        None => {
            usual.min((1 << 26) / width).max(2 * cluster.anchors.map_or(0, |span| span.ends()[1]))
        }
    }
}

/// The settings of one fit.
pub struct Plan {
    /// The config's table, with the preset's values filled in.
    pub settings: Cluster,
    /// A single run has one.
    pub members: Vec<Member>,
    pub weighting: Weighting,
    pub overcut: usize,
    pub thresholds: Thresholds,
    /// The largest k that is asked for, or that `"auto"` considers.
    pub largest_k: usize,
    /// How many seeds the model's anchors grow from, and how many anchors vote on a row.
    pub voters: usize,
    pub voting_neighbors: usize,
}

impl Plan {
    /// `rows` counts the distinct fit rows, which are `width` wide and fall into `pieces`.
    /// `unit` is the prepared length of one of the input's units.
    pub fn new(
        cluster: &Cluster,
        rows: usize,
        width: usize,
        pieces: usize,
        unit: f64,
        seed: Seed,
    ) -> Result<Self> {
        let asked = cluster.levels().iter().copied().max();
        let largest_k =
            asked.unwrap_or(rows.isqrt().clamp(2, LARGEST_AUTO_K).max(pieces).min(rows));
        let mut settings = cluster.clone();
        fill(&mut settings, rows, width, largest_k);

        let count = settings.members.unwrap_or(1);
        let kinds = settings.kinds();
        let member = |index: usize| {
            let mut rng = seed.index(index).stage("plan").rng();
            let mut draw = |span: Option<Span>| {
                span.map(Span::ends).map(|[low, high]| rng.random_range(low..=high))
            };
            let kind = kinds[index % kinds.len()];
            // Sizes are spaced evenly, not drawn, so that the groups' loads are even too.
            let place = (index as f64 + 0.5) / count as f64;
            let anchors = settings
                .anchors
                .map(Span::ends)
                .map(|[low, high]| low + ((high - low) as f64 * place) as usize);
            let k = match (kind, settings.method) {
                (Kind::Ap, Method::Srec) => draw(cluster.member_k),
                (Kind::Ap, _) => draw(cluster.member_k).or(asked),
                _ => draw(settings.member_k).or(Some(largest_k)),
            };
            let clusterer = match kind {
                Kind::Kmeans => Clusterer::Kmeans,
                Kind::Ap => Clusterer::Affinity(affinity(cluster, rows, index / kinds.len(), unit)),
                Kind::Src => spectral(
                    &settings,
                    kind,
                    &[anchors.expect("filled")],
                    draw(settings.neighbors),
                    rows,
                    width,
                    index,
                ),
                Kind::Fcapbk => {
                    let layers = settings.layers.as_ref().expect("filled");
                    spectral(&settings, kind, layers, draw(settings.neighbors), rows, width, index)
                }
            };
            Member { clusterer, k: k.map(|k| k.min(rows)) }
        };
        let members: Vec<Member> = (0..count).map(member).collect();
        members.iter().try_for_each(|member| check(member, asked, rows))?;
        let usual = Thresholds::default();
        Ok(Self {
            members,
            weighting: settings.weights.unwrap_or(Weighting::Equal),
            overcut: settings.overcut.unwrap_or(1),
            thresholds: Thresholds {
                core: settings.core_threshold.unwrap_or(usual.core),
                fringe: settings.fringe_threshold.unwrap_or(usual.fringe),
            },
            largest_k,
            voters: rows.min(if width <= FEW_COLUMNS {
                10_000
            } else {
                (knob("VOTERS", 20_000.) as usize).min((1 << 23) / width)
            }),
            voting_neighbors: knob("VN", 5.) as usize,
            settings,
        })
    }
}

/// Gives a value to each unset key that the method uses.
fn fill(settings: &mut Cluster, rows: usize, width: usize, k: usize) {
    let (paper, few_columns) = (settings.preset == Preset::Paper, width <= FEW_COLUMNS);
    let (method, kinds) = (settings.method, settings.kinds().to_vec());
    if settings.is_ensemble() {
        settings.members.get_or_insert(match method {
            Method::ThreeWay => 7,
            _ if paper || few_columns || rows < 30_000 => 20,
            _ => 10,
        });
        let finest = rows.isqrt().min(50).max(k + 2 + k / 10);
        let usual = match (settings.levels().is_empty(), method) {
            (true, _) => [(k / 4).max(2).min(k), k],
            (false, Method::ThreeWay) => [k, k],
            (false, _) => [k, finest],
        };
        if kinds != [Kind::Ap] {
            settings.member_k.get_or_insert(Span::Between(usual));
        }
    }
    if method == Method::Srec {
        settings.weights.get_or_insert(Weighting::Softmax);
    }
    if kinds.contains(&Kind::Src) {
        let most = if few_columns {
            (rows / 2).min(1400)
        } else {
            ((rows as f64 * knob("PHI", 0.4)) as usize).min(knob("PMAX", 28_000.) as usize)
        };
        let least = (most as f64 * knob("PLO", 0.33)) as usize;
        // Tiny inputs need every row, and a large k several anchors in each cluster.
        let enough = (8 * k).min(rows / 2).max((2 * k).max(8).min(rows));
        settings.anchors.get_or_insert(match paper {
            true => Span::Fixed(1000.max(2 * k)),
            false => Span::Between([least.max(enough), most.max(enough)]),
        });
        if !paper && matches!(method, Method::Srec | Method::Src) {
            settings.overcut.get_or_insert(if few_columns { 1 } else { 4 });
        }
    }
    if kinds.contains(&Kind::Fcapbk) {
        let [first, second] = match rows {
            ..4000 => [500, 128],
            4000..20_000 => [1000, 128],
            _ => [2000, 256],
        };
        let layers = [first.max(4 * k).min(rows), second.max(2 * k).min((rows / 4).max(k))];
        settings.layers.get_or_insert(layers.into());
    }
    if kinds.contains(&Kind::Src) || kinds.contains(&Kind::Fcapbk) {
        let varies = !paper && kinds.contains(&Kind::Src);
        let usual =
            if varies && settings.is_ensemble() { Span::Between([3, 5]) } else { Span::Fixed(5) };
        settings.neighbors.get_or_insert(usual);
    }
}

fn spectral(
    settings: &Cluster,
    kind: Kind,
    layers: &[usize],
    neighbors: Option<usize>,
    rows: usize,
    width: usize,
    index: usize,
) -> Clusterer {
    let (paper, layered) = (settings.preset == Preset::Paper, kind == Kind::Fcapbk);
    let count = layers[0].min(rows);
    let kernel = match () {
        () if layered => Kernel::Linear,
        () if paper || width <= FEW_COLUMNS => Kernel::Gaussian,
        () => Kernel::Local,
    };
    let iterations = if paper {
        10
    } else if width <= FEW_COLUMNS {
        knob("IT", 3.) as usize
    } else {
        knob("IT", 1.) as usize
    };
    let anchors = Anchors {
        count,
        selection: settings.anchor_selection.unwrap_or(if layered {
            Selection::Bisecting
        } else {
            Selection::Rsp
        }),
        iterations,
        blocks: settings.blocks.unwrap_or(rows / (10 * count)).max(1),
        block: index,
    };
    Clusterer::Spectral(Spectral {
        anchors,
        upper_layers: layers[1..].to_vec(),
        // With few anchors, five neighbours would link every row to most of them.
        neighbors: neighbors.expect("filled").min((count / 3).max(2)),
        kernel: settings.kernel.unwrap_or(kernel),
        embedding: if layered { Embedding::Singular } else { Embedding::Directions },
        refines: paper || layered,
    })
}

/// The settings of the ensemble's `index`-th run of affinity propagation, or of a single one.
fn affinity(given: &Cluster, rows: usize, index: usize, unit: f64) -> Affinity {
    let paper = given.preset == Preset::Paper;
    let searches = !given.levels().is_empty() || given.member_k.is_some();
    let points = if !paper && (given.is_ensemble() || searches) { 2000 } else { 5000 };
    let damping = match (given.is_ensemble(), paper) {
        (true, true) => 0.2 + 0.1 * (index % 7) as f32,
        (true, false) => 0.6 + 0.05 * (index % 7) as f32,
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
        Clusterer::Spectral(Spectral { anchors, upper_layers, .. }) => {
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
