//! The clusters' colours, and the scales of heat maps.

use plotters::style::{Color, HSLColor, RGBColor};

pub const ACCENT: RGBColor = RGBColor(0x2b, 0x66, 0xa6);
pub const HIGHLIGHT: RGBColor = RGBColor(0xc8, 0x4b, 0x1e);
pub const WHITE: RGBColor = RGBColor(255, 255, 255);
pub const INK: RGBColor = RGBColor(0x22, 0x26, 0x2b);
pub const SKIPPED: RGBColor = RGBColor(0xbb, 0xbb, 0xbb);

/// Colours repeat after this many clusters, so that a map with its fringes fits a PNG palette.
pub const CLUSTER_COLORS: usize = 126;
/// A scale has this many steps on each side of zero.
const STEPS: u8 = 12;

/// Hues step by the golden angle, so that any run of clusters is spread round the wheel.
pub fn of_cluster(cluster: usize) -> RGBColor {
    let index = cluster % CLUSTER_COLORS;
    let hue = (0.58 + 0.381_966 * index as f64).fract();
    let (saturation, lightness) = [(0.7, 0.48), (0.8, 0.66), (0.6, 0.34)][index % 3];
    let (red, green, blue) = HSLColor(hue, saturation, lightness).to_backend_color().rgb;
    RGBColor(red, green, blue)
}

pub fn blend(from: RGBColor, to: RGBColor, share: f64) -> RGBColor {
    let mix = |from: u8, to: u8| (f64::from(from) * (1.0 - share) + f64::from(to) * share) as u8;
    RGBColor(mix(from.0, to.0), mix(from.1, to.1), mix(from.2, to.2))
}

/// From orange at −1, through white, to blue at 1.
pub fn scale() -> Vec<RGBColor> {
    let color = |step: u8| {
        let value = f64::from(step) / f64::from(STEPS) - 1.0;
        blend(WHITE, if value < 0.0 { HIGHLIGHT } else { ACCENT }, value.abs())
    };
    (0..=2 * STEPS).map(color).collect()
}

/// The place of `value` in [`scale`]. NaN is white.
pub fn step_of(value: f64) -> u8 {
    STEPS.saturating_add_signed((value.clamp(-1.0, 1.0) * f64::from(STEPS)).round() as i8)
}

pub fn hex(RGBColor(red, green, blue): RGBColor) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

pub fn background(color: RGBColor) -> String {
    format!("background:{}", hex(color))
}
