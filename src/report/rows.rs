//! What a bounded sample of rows shows: a cube's maps, and the confidence.

use super::charts::{self, Bar};
use super::colors::{self, CLUSTER_COLORS};
use super::heatmap::png_url;
use super::panel::{Width, panel};
use crate::error::Result;
use crate::io::counted;
use crate::io::output::{Storable, Store};
use indicatif::HumanCount;
use maud::{Markup, html};
use ndarray::{Array1, Array2};

/// The longest side of a map, in pixels.
const MAP_SIDE: usize = 640;

/// The answers for some rows. A method that does not vote has no confidence and no region.
pub struct Answers {
    pub labels: Vec<i32>,
    confidence: Vec<f32>,
    pub region: Vec<u8>,
}

impl Answers {
    /// `rows` are rising flat row numbers.
    pub fn read(store: &Store, rows: &[usize]) -> Result<Self> {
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

/// A cube's maps, or nothing, and the histogram of confidence.
pub fn panels(store: &Store) -> Result<[Markup; 2]> {
    let shape = store.shape("labels")?;
    let (pictures, answers) = match shape.len() {
        2.. => maps(store, &shape)?,
        _ => {
            let rows: Array1<usize> = store.get("preview/rows")?;
            (html! {}, Answers::read(store, &rows.to_vec())?)
        }
    };
    Ok([pictures, confidence(&answers)])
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
            (panel(Width::Half, "Confidence map", "The same pixels: white at confidence 1, and more orange the lower it is.", map("Confidence map", &colors::scale(), &by_doubt)))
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
        "How likely a row is to keep its cluster in another run, over {}.",
        counted(HumanCount(total), "sampled row", "sampled rows")
    );
    html! {
        @if total > 0 {
            @let chart = charts::bars("confidence", "% of rows", counts.iter().enumerate().map(bar));
            (panel(Width::Half, "Confidence", &caption, chart))
        }
    }
}
