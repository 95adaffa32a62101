//! Bar charts and the scatter plot, as inline SVG.

use super::colors::{self, INK};
use crate::rng::{Permutation, Seed};
use maud::{Markup, PreEscaped, html};
use plotters::coord::Shift;
use plotters::prelude::*;

const FONT: (&str, u32) = ("sans-serif", 15);
pub const SCATTER_SIZE: (u32, u32) = (1080, 720);
/// More clusters than this are numbered in small type.
const MAX_LARGE_NUMBERS: usize = 40;

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

/// The backend escapes all text.
fn svg(size: (u32, u32), draw: impl FnOnce(DrawingArea<SVGBackend, Shift>) -> Drawn) -> Markup {
    let mut text = String::new();
    draw(SVGBackend::with_string(&mut text, size).into_drawing_area())
        .expect("drawing into a string cannot fail");
    PreEscaped(text)
}

pub struct Bar {
    pub name: String,
    pub height: f64,
    pub color: RGBColor,
}

impl Bar {
    pub fn new(name: impl ToString, height: f64) -> Self {
        Self { name: name.to_string(), height, color: colors::ACCENT }
    }
}

/// Bars in order, of which about ten are named.
pub fn bars(across: &str, up: &str, bars: impl IntoIterator<Item = Bar>) -> Markup {
    let bars: Vec<Bar> = bars.into_iter().collect();
    let tallest = bars.iter().map(|bar| bar.height).fold(1e-3, f64::max);
    let name = |&place: &f64| {
        let bar = bars.get(place.round() as usize).filter(|_| (place - place.round()).abs() < 0.01);
        bar.map(|bar| bar.name.clone()).unwrap_or_default()
    };
    let half_width = if bars.len() > 100 { 0.5 } else { 0.4 };
    svg((540, 270), |area| {
        let mut chart = ChartBuilder::on(&area)
            .margin(8)
            .x_label_area_size(40)
            .y_label_area_size(if tallest < 1e5 { 64 } else { 96 })
            .build_cartesian_2d(-0.5..bars.len() as f64 - 0.5, 0.0..1.05 * tallest)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(INK.mix(0.12))
            .set_all_tick_mark_size(3)
            .axis_style(TRANSPARENT)
            .label_style(FONT)
            .x_labels(12)
            .x_label_formatter(&name)
            .y_labels(6)
            .y_label_formatter(&|&height| (height as f32).to_string())
            .x_desc(across)
            .y_desc(up)
            .draw()?;
        chart.draw_series(bars.iter().enumerate().map(|(place, bar)| {
            let [left, right] = [-half_width, half_width].map(|side| place as f64 + side);
            Rectangle::new([(left, 0.0), (right, bar.height.max(0.0))], bar.color.filled())
        }))?;
        Ok(())
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Core,
    Fringe,
    Far,
}

pub struct Dot {
    pub at: (f64, f64),
    pub cluster: usize,
    pub mark: Mark,
}

/// `dots` lie within (0, 0) to [`SCATTER_SIZE`]. Each of `named` shows its cluster's number, unless
/// that would cover an earlier one.
pub fn scatter(dots: &[Dot], named: &[&Dot]) -> Markup {
    let (width, height) = SCATTER_SIZE;
    let place = |dot: &Dot| (dot.at.0.round() as i32, height as i32 - dot.at.1.round() as i32);
    let are_many = named.len() > MAX_LARGE_NUMBERS;
    let letter = if are_many { 6 } else { 10 };
    let mut numbered: Vec<&Dot> = Vec::new();
    for dot in named {
        let is_clear = |other: &&Dot| {
            let (here, there) = (place(dot), place(other));
            let letters = format!("{}{}", dot.cluster, other.cluster).len() as i32;
            2 * (here.0 - there.0).abs() > letter * (letters + 1)
                || 2 * (here.1 - there.1).abs() > 3 * letter
        };
        if numbered.iter().all(is_clear) {
            numbered.push(dot);
        }
    }
    // A file sorted by cluster would otherwise bury its first clusters under its last.
    let order = Permutation::new(dots.len(), Seed(0));
    html! {
        svg.scatter.many[are_many] viewBox={ "0 0 " (width) " " (height) } role="img" aria-label="A map of sampled rows" {
            @for dot in (0..dots.len()).map(|at| &dots[order.item_at(at)]) {
                @let ((x, y), color) = (place(dot), colors::hex(colors::of_cluster(dot.cluster)));
                @match dot.mark {
                    Mark::Core => circle cx=(x) cy=(y) r="3" fill=(color) {},
                    Mark::Fringe => circle cx=(x) cy=(y) r="2.5" fill="none" stroke=(color) {},
                    Mark::Far => {},
                }
            }
            @for (x, y) in dots.iter().filter(|dot| dot.mark == Mark::Far).map(place) {
                path.far d={ "M" (x) " " (y) "m-4-4l8 8m0-8l-8 8" } {}
            }
            // Just above the dot, since a number would hide a tight cluster.
            @for dot in numbered { @let (x, y) = place(dot); text x=(x) y=((y - letter - 3).max(letter)) { (dot.cluster) } }
        }
    }
}
