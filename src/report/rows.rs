//! What a bounded sample of rows shows: a scatter plot or a cube's map, and the confidence.

use super::charts::{self, Bar, Dot, SCATTER_SIZE};
use super::colors::{self, CLUSTER_COLORS};
use super::heatmap::png_url;
use super::panel::{Width, panel};
use crate::error::Result;
use crate::io::output::{Storable, Store};
use crate::summary::Summary;
use indicatif::HumanCount;
use maud::{Markup, html};
use ndarray::{Array1, Array2};

/// The longest side of a map, in pixels.
const MAP_SIDE: usize = 640;
const MAX_NUMBERED_CLUSTERS: usize = 40;

/// The answers for some rows. A method that does not vote has no confidence and no region.
struct Answers {
    labels: Vec<i32>,
    confidence: Vec<f32>,
    region: Vec<u8>,
}

impl Answers {
    /// `rows` are rising flat row numbers.
    fn read(store: &Store, rows: &[usize]) -> Result<Self> {
        let voted = if store.has("confidence") { rows } else { &[] };
        Ok(Self {
            labels: look_up(store, "labels", rows)?,
            confidence: look_up(store, "confidence", voted)?,
            region: look_up(store, "region", voted)?,
        })
    }

    fn in_fringe(&self, at: usize) -> bool {
        self.region.get(at) == Some(&1)
    }
}

/// Reads only the slices of the first axis that hold `rows`, with near ones in one call.
fn look_up<T: Storable + Copy>(store: &Store, name: &str, rows: &[usize]) -> Result<Vec<T>> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let slice = store.shape(name)?.iter().skip(1).product::<usize>().max(1);
    let block = slice * (1_usize << 14).div_ceil(slice);
    let mut found = Vec::with_capacity(rows.len());
    for near in rows.chunk_by(|a, b| a <= b && a / block == b / block) {
        let first = near[0] / slice;
        let values = store.get_part::<T>(name, first..near[near.len() - 1] / slice + 1)?;
        found.extend(near.iter().map(|row| values[row - first * slice]));
    }
    Ok(found)
}

pub fn panels(store: &Store, summary: &Summary) -> Result<Markup> {
    let shape = store.shape("labels")?;
    let (picture, answers) =
        if shape.len() > 1 { maps(store, &shape)? } else { scatter(store, summary)? };
    Ok(html! { (picture) (confidence(&answers)) })
}

fn scatter(store: &Store, summary: &Summary) -> Result<(Markup, Answers)> {
    let rows: Array1<usize> = store.get("preview/rows")?;
    let points: Array2<f32> = store.get("preview/points")?;
    if points.nrows() != rows.len() || points.ncols() == 0 {
        return Err(store.damaged("/preview/points does not match /preview/rows"));
    }
    let answers = Answers::read(store, &rows.to_vec())?;
    let (k, is_flat) = (summary.first.k, points.ncols() == 1);
    let dot = |(at, point): (usize, ndarray::ArrayView1<f32>)| {
        let cluster = usize::try_from(answers.labels[at]).ok()?;
        let scattered = cluster as f64 + 0.6 * (0.618_034 * at as f64).fract();
        let up = point.get(1).map_or(-scattered, |&up| up.into());
        let dot = Dot { at: (point[0].into(), up), cluster, in_fringe: answers.in_fringe(at) };
        (dot.at.0 + dot.at.1).is_finite().then_some(dot)
    };
    let mut dots: Vec<Dot> = points.outer_iter().enumerate().filter_map(dot).collect();
    let sampled = dots.len();
    fit_to_frame(&mut dots, !is_flat);

    let mut caption = format!("{} random rows, ", HumanCount(sampled as u64));
    caption += match summary.columns {
        _ if is_flat => "along their one dimension, with a band for each cluster.",
        2 => "by their two columns.",
        _ => {
            "by their first two principal components. Clusters that overlap here may lie apart in the others."
        }
    };
    if !answers.region.is_empty() {
        caption += " Rows in a fringe are ringed in black.";
    }
    if dots.len() < sampled {
        caption += &format!(" Remote rows outside the frame: {}.", sampled - dots.len());
    }
    let numbered = 0..k.min(MAX_NUMBERED_CLUSTERS);
    let named: Vec<&Dot> = numbered.filter_map(|cluster| middle_dot(&dots, cluster)).collect();
    let plot = charts::scatter(&dots, if k <= MAX_NUMBERED_CLUSTERS { &named } else { &[] });
    Ok((panel(Width::Full, "Rows by cluster", &caption, plot), answers))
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

/// The dot nearest to a cluster's mean. A ring's mean itself lies off the ring.
fn middle_dot(dots: &[Dot], cluster: usize) -> Option<&Dot> {
    let own = || dots.iter().filter(|dot| dot.cluster == cluster);
    let mean = |axis: fn(&Dot) -> f64| own().map(axis).sum::<f64>() / own().count() as f64;
    let (across, up) = (mean(|dot| dot.at.0), mean(|dot| dot.at.1));
    own().min_by_key(|dot| (dot.at.0 - across).hypot(dot.at.1 - up) as u32)
}

/// The last two axes of a cube, at the middle of any others.
fn maps(store: &Store, shape: &[usize]) -> Result<(Markup, Answers)> {
    let (outer, &[height, width]) = shape.split_last_chunk().expect("two axes or more");
    if shape.contains(&0) {
        return Err(store.damaged("/labels is empty"));
    }
    let plane = outer.iter().fold(0, |plane, len| plane * len + len / 2) * height * width;
    let step = height.max(width).div_ceil(MAP_SIDE);
    let size = (height.div_ceil(step), width.div_ceil(step));
    let rows = Array2::from_shape_fn(size, |(down, along)| plane + step * (down * width + along));
    let answers = Answers::read(store, &rows.into_iter().collect::<Vec<_>>())?;
    let map = |name: &str, palette: &[_], pixel: &dyn Fn(usize, usize) -> u8| {
        let pixels = Array2::from_shape_fn(size, |(down, along)| {
            let at = down * size.1 + along;
            usize::try_from(answers.labels[at])
                .map_or(palette.len() as u8, |label| pixel(at, label))
        });
        html! { img.map src=(png_url(&pixels, &[palette, &[colors::SKIPPED]].concat())) alt=(name); }
    };

    let axes: Vec<String> = outer.iter().map(|len| format!("{}, ", len / 2)).collect();
    let mut caption = format!("/labels[{}:, :] is {height} × {width}.", axes.concat());
    if step > 1 {
        caption += &format!(" One pixel in {step} is shown along each side.");
    }
    caption += " Fringe pixels are darker, and skipped ones are grey.";
    let shades = |cluster| {
        [0.0, 0.6].map(|dark| colors::blend(colors::of_cluster(cluster), colors::INK, dark))
    };
    let palette: Vec<_> = (0..CLUSTER_COLORS).flat_map(shades).collect();
    let by_label = |at, label| 2 * (label % CLUSTER_COLORS) as u8 + u8::from(answers.in_fringe(at));
    let by_doubt = |at: usize, _| colors::step_of(f64::from(answers.confidence[at]) - 1.0);
    let voted = !answers.confidence.is_empty();
    let pictures = html! {
        (panel(if voted { Width::Half } else { Width::Full }, "Label map", &caption, map("Label map", &palette, &by_label)))
        @if voted {
            (panel(Width::Half, "Confidence map", "The same pixels: white where the vote is unanimous, and more orange the more it is split.", map("Confidence map", &colors::scale(), &by_doubt)))
        }
    };
    Ok((pictures, answers))
}

fn confidence(answers: &Answers) -> Markup {
    let labelled = answers.confidence.iter().zip(&answers.labels).filter(|(_, label)| **label >= 0);
    let mut counts = [0_u64; 11];
    labelled.for_each(|(share, _)| counts[((10.0 * share).round() as usize).min(10)] += 1);
    let total: u64 = counts.iter().sum();
    let bar = |(tenths, &count): (usize, &u64)| {
        Bar::new(tenths as f64 / 10.0, 100.0 * count as f64 / total as f64)
    };
    let caption = format!(
        "The share of the votes that a row's own cluster won, over the {} rows sampled above.",
        HumanCount(total)
    );
    html! {
        @if total > 0 {
            @let chart = charts::bars("confidence", "% of rows", counts.iter().enumerate().map(bar));
            (panel(Width::Half, "Confidence", &caption, chart))
        }
    }
}
