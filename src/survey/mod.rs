//! A first look at the fit rows: how to search them, and which pieces they fall into.

mod cover;
mod pieces;

pub use pieces::few_rows;

use crate::comm::Comm;
use crate::data::Data;
use crate::graph::{Anchors, Selection};
use crate::matrix::RowSlices;
use crate::rng::Seed;
use crate::sampling::FitRows;
use crate::search::{Groups, MAX_TREE_COLUMNS, Search};
use std::cell::OnceCell;
use std::rc::Rc;

/// Below this many fit rows, an exact search is quick at any width.
const EXACT_ROWS: usize = 10_000;

#[derive(Clone, Copy)]
pub struct SurveySettings {
    pub exact_search: bool,
    pub finds_pieces: bool,
    /// The largest k that is asked for.
    pub k: Option<usize>,
}

pub struct Survey {
    /// The fit rows without the strays.
    pub fit: FitRows,
    pub search: Search,
    groups: OnceCell<Rc<Groups>>,
    pub pieces: usize,
    /// Each local fit row's piece.
    pub piece_of: Vec<u32>,
    pub strays: usize,
    /// How many dimensions the rows fill locally.
    pub dimension: f64,
}

impl Survey {
    /// Collective.
    pub fn of(comm: &Comm, mut fit: FitRows, settings: SurveySettings, seed: Seed) -> Self {
        let search = choose_search(comm, &fit, settings.exact_search, seed.stage("lists"));
        let data = Data::new(comm, &fit, &search);
        let one_piece = || (1, vec![Some(0); fit.rows.local.nrows()]);
        let (mut pieces, mut piece_of) = match settings.finds_pieces {
            true => cover::find_pieces(&data, settings.k, seed.stage("pieces")),
            false => one_piece(),
        };
        let mut strays = comm.total(piece_of.iter().filter(|piece| piece.is_none()).count());
        if strays + settings.k.unwrap_or(1) > fit.distinct {
            (strays, (pieces, piece_of)) = (0, one_piece());
        }
        let mut groups = data.groups;
        if strays > 0 {
            (fit, groups) = (fit.filter(comm, |row| piece_of[row].is_some()), OnceCell::new());
        }
        let dimension = intrinsic_dimension(comm, &fit);
        let piece_of = piece_of.into_iter().flatten().collect();
        Self { fit, search, groups, pieces, piece_of, strays, dimension }
    }

    /// The rows that the later stages work on.
    pub fn data<'a>(&'a self, comm: &'a Comm) -> Data<'a> {
        Data { comm, fit: &self.fit, search: &self.search, groups: self.groups.clone() }
    }
}

/// Collective. Inverted lists where they pay, and otherwise an exact search.
fn choose_search(comm: &Comm, fit: &FitRows, exact: bool, seed: Seed) -> Search {
    let search = Search::exact(fit.rows.width());
    if exact || fit.rows.width() <= MAX_TREE_COLUMNS || fit.distinct < EXACT_ROWS {
        return search;
    }
    let count = fit.distinct.isqrt().min(1024);
    let centres = Anchors {
        count,
        selection: Selection::Rsp,
        iterations: 3,
        blocks: fit.distinct / (16 * count),
        block: 0,
    };
    Search::Lists(centres.choose(&Data::new(comm, fit, &search), seed).into())
}

/// Collective. The dimension that the rows fill locally, by Levina and Bickel's (2004) maximum
/// likelihood estimate on a sample: near neighbours' distances differ less as it grows.
fn intrinsic_dimension(comm: &Comm, fit: &FitRows) -> f64 {
    const NEIGHBORS: usize = 10;
    let rows = fit.rows.fetch(comm, 0..if comm.is_root() { fit.distinct.min(2048) } else { 0 });
    comm.on_root(|| {
        let near = Search::exact(rows.ncols()).nearest(
            &rows.part(0..rows.nrows().min(512)),
            &rows,
            NEIGHBORS + 1,
        );
        let log_ratios = near.squared.each().flat_map(|squared| {
            let (last, nearer) = squared.split_last().expect("a row is its own neighbour");
            nearer
                .iter()
                .filter(|&&squared| squared > 0.0)
                .map(move |squared| f64::from(last / squared).ln() / 2.0)
        });
        let (count, sum) =
            log_ratios.fold((0.0, 0.0), |(count, sum), ratio| (count + 1.0, sum + ratio));
        (count / sum).min(rows.ncols() as f64)
    })
}
