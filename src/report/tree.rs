//! The top of the cluster tree: how the clusters would join, and which would split next.

use super::colors;
use super::panel::{Width, panel};
use super::words::percent;
use crate::error::Result;
use crate::io::output::Store;
use maud::{Markup, html};
use ndarray::{Array1, Array2};

/// Splits that are drawn beyond the result's own level.
const FURTHER_SPLITS: usize = 6;
/// In pixels: the whole drawing, the branches' part of it, and the room for each tip.
const WIDTH: f64 = 540.0;
const REACH: f64 = 390.0;
const LINE: f64 = 15.0;

#[derive(Clone, Copy)]
struct Node {
    children: Option<[usize; 2]>,
    /// The k at which it is split.
    level: usize,
    /// The cluster that all its leaves are in.
    cluster: Option<usize>,
    rows: u64,
}

/// The leaves, and then the merges.
fn read(store: &Store) -> Result<Vec<Node>> {
    let merges: Array2<f64> = store.get("tree")?;
    let clusters: Array1<i64> = store.get("leaves/cluster")?;
    let rows: Array1<u64> = store.get("leaves/fit_rows")?;
    let (leaves, damaged) = (clusters.len(), || store.damaged("/tree does not match /leaves"));
    if (merges.nrows() + 1, merges.ncols(), rows.len()) != (leaves, 4, leaves) {
        return Err(damaged());
    }
    let leaf = |(&cluster, &rows): (&i64, &u64)| Node {
        children: None,
        level: usize::MAX,
        cluster: cluster.try_into().ok(),
        rows,
    };
    let mut nodes = Vec::from_iter(clusters.iter().zip(&rows).map(leaf));
    let mut is_free = vec![true; leaves];
    for (merge, level) in merges.outer_iter().zip((2..=leaves).rev()) {
        let children = [merge[0] as usize, merge[1] as usize];
        if !children.iter().all(|&child| is_free.get_mut(child).is_some_and(std::mem::take)) {
            return Err(damaged());
        }
        let [left, right] = children.map(|child| nodes[child]);
        let cluster = left.cluster.filter(|_| left.cluster == right.cluster);
        let rows = left.rows.saturating_add(right.rows);
        nodes.push(Node { children: Some(children), level, cluster, rows });
        is_free.push(true);
    }
    Ok(nodes)
}

struct Drawing<'a> {
    nodes: &'a [Node],
    /// The finest level that is drawn.
    finest: usize,
    tips: usize,
    parts: Vec<Markup>,
}

impl Drawing<'_> {
    /// Where the tree has `k` branches, on a log scale.
    fn across(&self, k: f64) -> f64 {
        (10.0 + REACH * k.ln() / (self.finest as f64 + 1.0).ln()).round()
    }

    /// Draws a node from `start` on, and returns how far down it lies.
    fn draw(&mut self, node: usize, start: f64) -> f64 {
        let Node { children, level, cluster, rows } = self.nodes[node];
        let color = colors::hex(cluster.map_or(colors::INK, colors::of_cluster));
        let (down, path) = match children.filter(|_| level <= self.finest) {
            Some(children) => {
                let fork = self.across(level as f64 - 0.5);
                let [top, bottom] = children.map(|child| self.draw(child, fork));
                let down = top.midpoint(bottom).round();
                (down, format!("M{start} {down}H{fork}M{fork} {top}V{bottom}"))
            }
            None => {
                self.tips += 1;
                let (down, end) = (LINE * (self.tips + 1) as f64, REACH + 10.0);
                let share = percent(rows as f64 / self.nodes[self.nodes.len() - 1].rows as f64);
                self.parts.push(html! {
                    @if let Some(cluster) = cluster { text x=(end + 6.0) y=(down) font-weight="700" { (cluster) } }
                    text x=(end + 94.0) y=(down) text-anchor="end" { (share) }
                });
                (down, format!("M{start} {down}H{end}"))
            }
        };
        self.parts.push(html! { path d=(path) stroke=(color) {} });
        down
    }
}

pub fn tree(store: &Store) -> Result<Markup> {
    let nodes = if store.has("tree") { read(store)? } else { Vec::new() };
    if nodes.len() < 3 {
        return Ok(html! {});
    }
    let k = nodes
        .iter()
        .filter(|node| node.children.is_some() && node.cluster.is_none())
        .map(|node| node.level)
        .max()
        .unwrap_or(1);
    let finest = (k + FURTHER_SPLITS).min(nodes.len().div_ceil(2));
    let mut drawing = Drawing { nodes: &nodes, finest, tips: 0, parts: Vec::new() };
    drawing.draw(nodes.len() - 1, 0.0);
    let height = LINE * (drawing.tips + 2) as f64;
    let is_clear =
        |&level: &usize| (drawing.across(level as f64) - drawing.across(k as f64)).abs() > 36.0;
    let round = [2, 3, 5, 10, 20, 50, 100, 200, 500].into_iter().filter(|&level| level <= finest);
    let figure = html! {
        div.scroll.tall { svg.tree viewBox={ "0 0 " (WIDTH) " " (height) } role="img" aria-label="The cluster tree" {
            @for level in round.filter(is_clear).chain([k]) {
                @let across = drawing.across(level as f64);
                path.level.cut[level == k] d={ "M" (across) " " (LINE) "V" (height) } {}
                text x=(across) y="7" text-anchor="middle" { @if level == k { "k = " } (level) }
            }
            @for part in &drawing.parts { (part) }
        } }
    };
    let caption = "Clusters that part late are most alike. Right of the dashed line are the next splits; \
                   srec-mpi predict -k gives any level with no new fit. Each tip has its cluster and its share of the fit.";
    Ok(panel(Width::Half, "Tree", caption, figure))
}
