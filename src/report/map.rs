//! The map of sampled rows.

use super::charts::{self, Dot, Mark, SCATTER_SIZE};
use super::panel::{Width, panel};
use super::plane::principal_plane;
use super::rows::Answers;
use super::tsne;
use super::words::{count, some_clusters};
use crate::error::Result;
use crate::io::output::Store;
use crate::matrix::arg_max;
use crate::summary::Summary;
use maud::Markup;
use ndarray::{Array1, Array2};

/// Dots within about this distance count as one crowd.
const CROWD_PIXELS: f64 = 40.0;

/// The sampled rows. A result of format version 1 has only its preview, which is already flat.
pub struct Mapped {
    rows: Vec<usize>,
    points: Array2<f32>,
    labels: Vec<i32>,
    region: Vec<u8>,
    far: Vec<u8>,
}

impl Mapped {
    pub fn read(store: &Store) -> Result<Self> {
        let group = if store.has("sample") { "sample" } else { "preview" };
        let rows = store.get::<usize, ndarray::Ix1>(&format!("{group}/rows"))?.to_vec();
        let points: Array2<f32> = store.get(&format!("{group}/points"))?;
        let (labels, region, far) = if store.has("sample") {
            let flags = |name| store.get(name).map(|flags: Array1<u8>| flags.to_vec());
            let labels: Array1<i32> = store.get("sample/labels")?;
            (labels.to_vec(), flags("sample/region")?, flags("sample/far")?)
        } else {
            let answers = Answers::read(store, &rows)?;
            (answers.labels, answers.region, Vec::new())
        };
        let is_whole = [points.nrows(), labels.len()] == [rows.len(); 2] && points.ncols() > 0;
        if !is_whole || !points.iter().all(|value| value.is_finite()) {
            return Err(store.damaged(format!("/{group}/points does not match /{group}/rows")));
        }
        Ok(Self { rows, points, labels, region, far })
    }

    fn mark(&self, at: usize) -> Mark {
        match (self.far.get(at), self.region.get(at)) {
            (Some(1), _) => Mark::Far,
            (_, Some(1)) => Mark::Fringe,
            _ => Mark::Core,
        }
    }

    pub fn far_rows(&self, cluster: usize) -> impl Iterator<Item = usize> {
        let is_wanted =
            move |&at: &usize| self.mark(at) == Mark::Far && self.labels[at] as usize == cluster;
        (0..self.rows.len()).filter(is_wanted).map(|at| self.rows[at])
    }

    /// The points in one or two dimensions, and the words for how they got there.
    fn flattened(&self, summary: &Summary) -> Result<(Array2<f32>, &'static str)> {
        const PLANE: &str = "by their first two principal components. Clusters that overlap here may lie apart in the others.";
        Ok(match self.points.ncols() {
            1 => (self.points.clone(), "along their one dimension, with a band for each cluster."),
            2 if summary.columns == 2 => (self.points.clone(), "by their two columns."),
            2 => (self.points.clone(), PLANE),
            _ if self.rows.len() < tsne::LEAST_ROWS => (principal_plane(&self.points), PLANE),
            _ => (
                tsne::lay_out(&self.points)?,
                "laid out by t-SNE, which keeps neighbours together. Distances between clusters, and their areas, mean little.",
            ),
        })
    }

    pub fn panel(&self, summary: &Summary) -> Result<Markup> {
        let (points, how) = self.flattened(summary)?;
        let dot = |(at, point): (usize, ndarray::ArrayView1<f32>)| {
            let cluster = usize::try_from(self.labels[at]).ok()?;
            let scattered = cluster as f64 + 0.6 * (0.618_034 * at as f64).fract();
            let up = point.get(1).map_or(-scattered, |&up| up.into());
            Some(Dot { at: (point[0].into(), up), cluster, mark: self.mark(at) })
        };
        let mut dots: Vec<Dot> = points.outer_iter().enumerate().filter_map(dot).collect();
        let (sampled, clusters) = (dots.len(), clusters_of(&dots));
        fit_to_frame(&mut dots, points.ncols() > 1);
        let drawn = clusters_of(&dots);

        let which = match sampled + summary.skipped_rows == summary.rows {
            true => "rows",
            false if self.far.is_empty() => "random rows",
            false => "sampled rows, with extra ones from small clusters",
        };
        let mut caption = format!("{} {which}, {how}", count(sampled));
        for (mark, sentence) in
            [(Mark::Fringe, " Hollow dots are in a fringe."), (Mark::Far, " Crosses are far rows.")]
        {
            caption += if dots.iter().any(|dot| dot.mark == mark) { sentence } else { "" };
        }
        if dots.len() < sampled {
            let lost = Vec::from_iter(clusters.into_iter().filter(|at| !drawn.contains(at)));
            let whole =
                (!lost.is_empty()).then(|| format!(", with all of {}", some_clusters(&lost)));
            let (rows, whole) = (sampled - dots.len(), whole.unwrap_or_default());
            caption += &format!(" Remote rows outside the frame: {rows}{whole}.");
        }
        let named =
            Vec::from_iter(drawn.iter().filter_map(|&cluster| thickest_dot(&dots, cluster)));
        Ok(panel(Width::Full, "Rows by cluster", &caption, charts::scatter(&dots, &named)))
    }
}

fn clusters_of(dots: &[Dot]) -> std::collections::BTreeSet<usize> {
    dots.iter().map(|dot| dot.cluster).collect()
}

/// Moves the dots into the plot's frame, and drops those so remote that they would shrink the rest
/// to a speck.
fn fit_to_frame(dots: &mut Vec<Dot>, keeps_shape: bool) {
    if dots.is_empty() {
        return;
    }
    let extent = |axis: fn(&Dot) -> f64| {
        let mut values: Vec<f64> = dots.iter().map(axis).collect();
        values.sort_by(f64::total_cmp);
        let tail = values.len() / 100;
        let (low, high) = (values[tail], values[values.len() - 1 - tail]);
        let reach = if high > low { 2.0 * (high - low) } else { f64::INFINITY };
        values.retain(|value| (low - reach..=high + reach).contains(value));
        values[0]..=values[values.len() - 1]
    };
    let (across, up) = (extent(|dot| dot.at.0), extent(|dot| dot.at.1));
    dots.retain(|dot| across.contains(&dot.at.0) && up.contains(&dot.at.1));
    let [across, up] = [(across, SCATTER_SIZE.0), (up, SCATTER_SIZE.1)].map(|(extent, pixels)| {
        let (low, high) = extent.into_inner();
        let zoom = f64::from(pixels - 30) / (high - low).max(1e-30);
        (low.midpoint(high), zoom, f64::from(pixels) / 2.0)
    });
    let place = |value: f64, (middle, zoom, centre): (f64, f64, f64)| {
        centre + (value - middle) * if keeps_shape { across.1.min(up.1) } else { zoom }
    };
    dots.iter_mut().for_each(|dot| dot.at = (place(dot.at.0, across), place(dot.at.1, up)));
}

/// Where a cluster's number goes: the dot with most of the cluster around it. The middle of a ring,
/// or of a cluster in two parts, lies off the cluster.
fn thickest_dot(dots: &[Dot], cluster: usize) -> Option<&Dot> {
    let own = Vec::from_iter(dots.iter().filter(|dot| dot.cluster == cluster));
    let crowd = |dot: &&Dot| {
        let squared =
            |other: &&Dot| (dot.at.0 - other.at.0).powi(2) + (dot.at.1 - other.at.1).powi(2);
        own.iter().map(|other| (CROWD_PIXELS.powi(2) + squared(other)).recip()).sum::<f64>()
    };
    own.get(arg_max(own.iter().map(crowd))).copied()
}
