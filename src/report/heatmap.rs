//! Matrices as colour: a table with its numbers while that is readable, and otherwise an image.

use super::colors;
use base64::Engine;
use maud::{Markup, html};
use ndarray::Array2;
use plotters::style::RGBColor;

const MAX_TABLE_ROWS: usize = 40;
const MAX_TABLE_COLUMNS: usize = 30;
/// An image names at most this many of its rows, and of its columns.
const MAX_NAMES: usize = 50;

/// A PNG as a data URL. Each of `pixels` is a place in `palette`.
pub fn png_url(pixels: &Array2<u8>, palette: &[RGBColor]) -> String {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, pixels.ncols() as u32, pixels.nrows() as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_filter(png::Filter::NoFilter);
    encoder.set_palette(palette.iter().flat_map(|c| [c.0, c.1, c.2]).collect::<Vec<_>>());
    let pixels: Vec<u8> = pixels.iter().copied().collect();
    let written = encoder.write_header().and_then(|mut image| image.write_image_data(&pixels));
    written.expect("an image with pixels, in memory");
    format!("data:image/png;base64,{}", base64::engine::general_purpose::STANDARD.encode(bytes))
}

/// What a heat map's rows are.
pub struct Side {
    pub title: &'static str,
    pub names: Vec<String>,
}

impl Side {
    pub fn of_clusters(clusters: &[usize]) -> Self {
        Self { title: "cluster", names: clusters.iter().map(usize::to_string).collect() }
    }
}

pub fn shows_numbers(shades: &Array2<f64>) -> bool {
    shades.nrows() <= MAX_TABLE_ROWS && shades.ncols() <= MAX_TABLE_COLUMNS
}

/// `shades` is rows × columns, from −1 to 1. `text` gives a cell's number.
pub fn heatmap(
    shades: &Array2<f64>,
    rows: &Side,
    columns: &[String],
    text: impl Fn(usize, usize) -> String,
) -> Markup {
    let scale = colors::scale();
    if shades.is_empty() {
        return html! {};
    }
    if !shows_numbers(shades) {
        return image(&png_url(&shades.mapv(colors::step_of), &scale), rows, columns);
    }
    let upright = columns.iter().any(|name| name.chars().count() * columns.len() > 100);
    html! {
        div.scroll { table.heat {
            tr { th { (rows.title) } @for name in columns { th { span.upright[upright] { (name) } } } }
            @for (at, row) in shades.outer_iter().enumerate() {
                tr {
                    th { (rows.names[at]) }
                    @for (column, &shade) in row.iter().enumerate() {
                        @let color = scale[usize::from(colors::step_of(shade))];
                        td.dark[shade.abs() > 0.7] style=(colors::background(color)) {
                            (text(at, column))
                        }
                    }
                }
            }
        } }
    }
}

fn image(url: &str, rows: &Side, columns: &[String]) -> Markup {
    // Each named item, with the share of the axis that it names from there on.
    let named = |count: usize| {
        let step = [1, 2, 5, 10, 20].into_iter().find(|step| count <= step * MAX_NAMES);
        let step = step.unwrap_or(count.div_ceil(MAX_NAMES));
        (0..count).step_by(step).map(move |at| (at, 100.0 * (at as f64 + 0.5) / count as f64))
    };
    let letters = rows.names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
    html! {
        div.picture style={ "margin-left:" (letters + 2) "ch" } {
            div.raster style={ "height:" ((24 * rows.names.len()).min(800)) "px" } {
                img src=(url) alt={ "A heat map with one row for each " (rows.title) };
                @for (row, place) in named(rows.names.len()) {
                    span.row style=(format!("top:{place:.2}%")) { (rows.names[row]) }
                }
            }
            div.names {
                @for (column, place) in named(columns.len()) {
                    span.upright style=(format!("left:{place:.2}%")) { (columns[column]) }
                }
            }
        }
    }
}
