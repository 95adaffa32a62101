//! The presets: each unset key gets a value from facts about the data, never about the machine.
//! docs/methods.md gives the measured effect of each choice.

use crate::config::{Cluster, Config, Kind, Method, Pca, Preset, SampleSize, Span, Standardize};
use crate::consensus::Weighting;
use crate::preprocess::{PreprocessSettings, Transform};

/// `pca = "auto"` keeps this many components of rows that are wider than `PCA_ABOVE`.
const COMPONENTS: usize = 48;
const PCA_ABOVE: usize = 64;
/// How many parts the consensus is cut into for the tree. More cost eigenvectors, and gain little.
const PARTS: usize = 64;
/// The most that `overcut` makes.
const MOST_PARTS: usize = 128;
/// The same for a single run, whose graph is larger.
const SINGLE_RUN_PARTS: usize = 32;
/// The most clusters in a member.
const MEMBER_CLUSTERS: usize = 50;
/// In many dimensions, the least and the most anchors of a member, as shares of the rows. More
/// follow the rows' own neighbours more closely, and average less noise away.
const ANCHOR_SHARES: [f64; 2] = [2.0 / 15.0, 0.4];
/// Rows past this many add no anchors, which bounds each eigenproblem.
const DETAILED_ROWS: usize = 70_000;
/// The most rows that those anchors are drawn from. With fewer, members would share most of theirs.
const POOL_ROWS: usize = 40_000;
/// Rows from this intrinsic dimension on get more anchors and seeds.
const MANY_DIMENSIONS: f64 = 3.5;

/// What the survey found out about the fit rows.
#[derive(Debug, Clone, Copy)]
pub struct Facts {
    /// Distinct rows.
    pub rows: usize,
    /// Rows with their copies.
    pub rows_drawn: usize,
    /// Prepared columns.
    pub width: usize,
    /// The intrinsic dimension.
    pub dimension: f64,
    pub seeds: usize,
    /// The prepared length of one of the input's units.
    pub unit: f64,
}

impl Facts {
    /// How far distances show density: fully in few dimensions, and not at all in many, where
    /// they are all alike and only their rank tells. This share of members is Gaussian.
    pub fn density_share(self) -> f64 {
        match self.dimension {
            ..MANY_DIMENSIONS => 1.0,
            ..7.0 => 0.5,
            _ => 0.0,
        }
    }

    pub fn is_low_dimensional(self) -> bool {
        self.density_share() == 1.0
    }
}

/// How many seeds to draw. A single run has less detail to keep, and wide rows cost more.
pub fn seeds(cluster: &Cluster, rows: usize, width: usize, dimension: f64) -> usize {
    let (most, values) = if cluster.is_ensemble() { (20_000, 1 << 23) } else { (10_000, 1 << 22) };
    let usual = (values / width).min(if dimension < MANY_DIMENSIONS { 10_000 } else { most });
    usual.max(2 * cluster.largest_level().unwrap_or(1)).min(rows)
}

/// How many rows an ensemble draws its anchors from.
pub fn pool_rows(facts: Facts) -> usize {
    facts.rows.min(POOL_ROWS)
}

/// Whether the consensus is cut straight into the first k, as the papers do.
pub fn keeps_parts(cluster: &Cluster) -> bool {
    let is_published = cluster.preset == Preset::Paper || cluster.method == Method::Fcapbk;
    !cluster.levels().is_empty() && cluster.overcut.map_or(is_published, |overcut| overcut == 1)
}

/// How many parts the consensus is cut into.
pub fn parts(cluster: &Cluster, facts: Facts) -> usize {
    let usual = if cluster.is_ensemble() { PARTS } else { SINGLE_RUN_PARTS };
    match (cluster.levels().first(), cluster.overcut) {
        (Some(&k), _) if keeps_parts(cluster) => k,
        (Some(&k), Some(overcut)) => (k * overcut).min(MOST_PARTS).max(k),
        // A part of under eight rows would say little about its neighbours.
        _ => usual.min(facts.rows / 8).max(1),
    }
}

/// The fewest rows with clear space around them that take part in the fit.
pub fn least_rows(cluster: &Cluster, rows: usize) -> usize {
    crate::survey::FEWEST_ROWS.min(rows / (4 * cluster.largest_level().unwrap_or(2)))
}

pub fn preprocess_settings(config: &Config, columns: usize) -> PreprocessSettings {
    let given = &config.preprocess;
    let pca = match (given.pca, config.cluster.preset) {
        (Some(Pca::Components(count)), _) => Some(count),
        (Some(Pca::Off(_)), _) | (None, Preset::Paper) => None,
        (Some(Pca::Auto(_)), _) | (None, Preset::Auto) => {
            (columns > PCA_ABOVE).then_some(COMPONENTS)
        }
    };
    // The published method takes the values as they are.
    let is_paper = config.cluster.preset == Preset::Paper;
    PreprocessSettings {
        transform: given.transform.unwrap_or(if is_paper {
            Transform::None
        } else {
            Transform::Auto
        }),
        cofactor: given.cofactor.clone(),
        metric: given.metric,
        standardize: match given.standardize {
            Some(Standardize::Fixed(choice)) => Some(choice),
            Some(Standardize::Auto(_)) => None,
            None => is_paper.then_some(false),
        },
        pca: pca.filter(|&count| count < columns),
    }
}

/// How many rows to fit on, given the width of prepared rows.
pub fn fit_rows(cluster: &Cluster, width: usize) -> usize {
    let usual = if cluster.preset == Preset::Paper { 250_000 } else { 100_000 };
    match cluster.fit_rows {
        Some(SampleSize::Count(count)) => count,
        Some(SampleSize::All(_)) => usize::MAX,
        None => {
            usual.min((1 << 26) / width).max(2 * cluster.anchors.map_or(0, |span| span.ends()[1]))
        }
    }
}

/// Gives a value to each unset key that the method uses, and that its members share.
pub fn fill(settings: &mut Cluster, facts: Facts) {
    let (rows, low) = (facts.rows, facts.is_low_dimensional());
    let is_direct = keeps_parts(settings) || !settings.cuts();
    // A tree splits parts where it must, so only a direct cut needs members as fine as k.
    let k = settings.largest_level().filter(|_| is_direct).unwrap_or(2).min(rows);
    let (paper, method, kinds) =
        (settings.preset == Preset::Paper, settings.method, settings.kinds().to_vec());
    if settings.is_ensemble() {
        settings.members.get_or_insert(match method {
            Method::ThreeWay => 7,
            _ if paper || is_direct => 20,
            // With this many anchors each, members differ less, and more of them gain nothing.
            _ if !low && rows > POOL_ROWS => 8,
            _ => 10,
        });
        let up_to = |most: usize| rows.isqrt().min(most).max(k + 2 + k / 10);
        let usual = match (settings.levels().is_empty(), method) {
            (true, Method::ThreeWay) => [2.min(rows), rows.isqrt().clamp(2, 64).min(rows)],
            (false, Method::ThreeWay) => [k, k],
            _ if is_direct => [k, up_to(MEMBER_CLUSTERS)],
            _ => [k.max(up_to(MEMBER_CLUSTERS) * 3 / 8), up_to(MEMBER_CLUSTERS)],
        };
        if kinds != [Kind::Ap] {
            settings.member_k.get_or_insert(Span::Between(usual));
        }
    }
    if method == Method::Srec {
        settings.weights.get_or_insert(Weighting::Softmax);
    }
    if kinds.contains(&Kind::Src) {
        let [least, most] = match (low, settings.is_ensemble()) {
            (true, true) => [rows.min(2800) * 3 / 10, rows.min(2800) / 2],
            (true, false) => [rows.min(2800) / 3; 2],
            (false, true) => {
                ANCHOR_SHARES.map(|share| (share * rows.min(DETAILED_ROWS) as f64) as usize)
            }
            (false, false) => [rows.min(40_000) / 4; 2],
        };
        // Tiny inputs need every row, and a large k several anchors in each cluster.
        let enough = (8 * k).min(rows / 2).max((2 * k).max(8).min(rows));
        settings.anchors.get_or_insert(match paper {
            true => Span::Fixed(1000.max(2 * k)),
            false => Span::Between([least.max(enough), most.max(enough)]),
        });
    }
    if kinds.contains(&Kind::Fcapbk) {
        let [first, second] = match facts.rows_drawn {
            ..4000 => [500, 128],
            4000..20_000 => [1000, 128],
            _ => [2000, 256],
        };
        let layers = [first.max(4 * k).min(rows), second.max(2 * k).min((rows / 4).max(k))];
        settings.layers.get_or_insert(layers.into());
    }
    if kinds.contains(&Kind::Src) || kinds.contains(&Kind::Fcapbk) {
        let usual = match !paper && kinds.contains(&Kind::Src) && settings.is_ensemble() {
            true => Span::Between([3, if low { 4 } else { 5 }]),
            false => Span::Fixed(5),
        };
        settings.neighbors.get_or_insert(usual);
    }
}
