//! The members' anchor graphs, which stay with the groups that made them.

use crate::comm::{Comm, ExactSum};
use crate::data::Data;
use crate::graph::Bipartite;
use crate::matrix::side_by_side;
use ndarray::Array3;
use std::ops::Range;

/// The anchor graphs that this rank's group made.
pub struct Graphs {
    pub group: Comm,
    /// The fit rows that this rank holds in `group`.
    pub rows: Range<usize>,
    pub graphs: Vec<Bipartite>,
}

impl Graphs {
    /// The graph of a single run, whose group is all the ranks.
    pub fn single(world: &Data, graph: Bipartite) -> Self {
        Self { group: world.comm.split(0), rows: world.fit.rows.range(), graphs: vec![graph] }
    }

    /// Collective. For each of the `cuts` of the fit rows, its parts × parts links in all graphs.
    pub fn links(&self, world: &Data, cuts: &[Vec<u32>], parts: usize) -> Array3<f64> {
        let labels = world.fit.rows.with(side_by_side(cuts)).fetch(world.comm, self.rows.clone());
        let mut links = Array3::default((cuts.len(), parts, parts));
        self.graphs.iter().for_each(|graph| graph.add_links(&self.group, &labels, &mut links));
        world.comm.sum(links.as_slice_mut().expect("row-major"));
        links.mapv(ExactSum::steps)
    }
}
