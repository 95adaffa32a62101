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

/// `shades` is clusters × columns, from −1 to 1. `text` gives a cell's number.
pub fn heatmap(
    shades: &Array2<f64>,
    columns: &[String],
    text: impl Fn(usize, usize) -> String,
) -> Markup {
    let (clusters, scale) = (shades.nrows(), colors::scale());
    if clusters > MAX_TABLE_ROWS || columns.len() > MAX_TABLE_COLUMNS {
        return image(&png_url(&shades.mapv(colors::step_of), &scale), clusters, columns);
    }
    let upright = columns.iter().any(|name| name.chars().count() * columns.len() > 100);
    html! {
        div.scroll { table.heat {
            tr { th { "cluster" } @for name in columns { th { span.upright[upright] { (name) } } } }
            @for (cluster, row) in shades.outer_iter().enumerate() {
                tr {
                    th { (cluster) }
                    @for (column, &shade) in row.iter().enumerate() {
                        @let color = scale[usize::from(colors::step_of(shade))];
                        td.dark[shade.abs() > 0.7] style=(colors::background(color)) {
                            (text(cluster, column))
                        }
                    }
                }
            }
        } }
    }
}

fn image(url: &str, clusters: usize, columns: &[String]) -> Markup {
    // Each named item, with the share of the axis that it names from there on.
    let named = |count: usize| {
        let step = [1, 2, 5, 10, 20].into_iter().find(|step| count <= step * MAX_NAMES);
        let step = step.unwrap_or(count.div_ceil(MAX_NAMES));
        (0..count).step_by(step).map(move |at| (at, 100.0 * (at as f64 + 0.5) / count as f64))
    };
    html! {
        div.raster style={ "height:" ((24 * clusters).min(800)) "px" } {
            img src=(url) alt="A heat map with one row for each cluster";
            @for (cluster, place) in named(clusters) {
                span.row style=(format!("top:{place:.2}%")) { (cluster) }
            }
        }
        div.names {
            @for (column, place) in named(columns.len()) {
                span.upright style=(format!("left:{place:.2}%")) { (columns[column]) }
            }
        }
    }
}
