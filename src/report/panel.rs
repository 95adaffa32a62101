//! The frame around each figure.

use maud::{Markup, html};

/// How much of the page's width a panel takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Half,
    Full,
}

pub fn panel(width: Width, title: &str, caption: &str, content: Markup) -> Markup {
    html! { section.full[width == Width::Full] { h2 { (title) } p { (caption) } (content) } }
}
