//! Bar charts and the scatter plot, as inline SVG.

use super::colors::{self, INK};
use maud::{Markup, PreEscaped};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const FONT: (&str, u32) = ("sans-serif", 15);
pub const SCATTER_SIZE: (u32, u32) = (1080, 640);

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

pub struct Dot {
    pub at: (f64, f64),
    pub cluster: usize,
    pub in_fringe: bool,
}

/// `dots` lie within (0, 0) to [`SCATTER_SIZE`]. Each of `named` shows its cluster's number.
pub fn scatter(dots: &[Dot], named: &[&Dot]) -> Markup {
    let (width, height) = SCATTER_SIZE;
    svg(SCATTER_SIZE, |area| {
        let mut chart = ChartBuilder::on(&area)
            .build_cartesian_2d(0.0..f64::from(width), 0.0..f64::from(height))?;
        let color = |dot: &Dot| colors::of_cluster(dot.cluster);
        chart.draw_series(
            dots.iter().map(|dot| Circle::new(dot.at, 3, color(dot).mix(0.8).filled())),
        )?;
        let fringe = dots.iter().filter(|dot| dot.in_fringe);
        chart.draw_series(fringe.map(|dot| Circle::new(dot.at, 5, INK.stroke_width(2))))?;
        let centred = TextStyle::from(FONT).pos(Pos::new(HPos::Center, VPos::Center));
        chart.draw_series(named.iter().map(|dot| {
            EmptyElement::at(dot.at)
                + Circle::new((0, 0), 11, WHITE.filled())
                + Circle::new((0, 0), 11, color(dot).stroke_width(3))
                + Text::new(dot.cluster.to_string(), (0, 0), centred.clone())
        }))?;
        Ok(())
    })
}
