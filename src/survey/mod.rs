//! A first look at the fit rows: how to search them, their seeds, and the pieces they fall into.

mod pieces;
mod seeds;
mod steps;

pub use pieces::join_across_gaps;
pub use seeds::{FEWEST_ROWS, NEIGHBORS, Seeds};
pub use steps::spread_steps;

use crate::comm::Comm;
use crate::data::Data;
use crate::graph::{Anchors, Selection};
use crate::matrix::RowSlices;
use crate::rng::Seed;
use crate::sampling::FitRows;
use crate::search::{Groups, MAX_TREE_COLUMNS, Neighbors, Search};
use pieces::Pieces;
use std::cell::OnceCell;
use std::rc::Rc;

/// Below this many fit rows, an exact search is quick at any width.
const EXACT_ROWS: usize = 10_000;

pub struct SurveySettings<'a> {
    pub exact_search: bool,
    /// How many seeds to draw for an intrinsic dimension. A method with centres needs none.
    pub seeds: Option<&'a dyn Fn(f64) -> usize>,
    /// A piece with fewer rows is left out of the fit. Without it, all rows are one piece.
    pub least_rows: Option<usize>,
    /// Whether the label pass will look for pieces that are too rare for the tree to weigh.
    pub leaves_rare_groups: bool,
    /// The largest k that is asked for.
    pub k: usize,
}

pub struct Survey {
    /// The fit rows without the strays.
    pub fit: FitRows,
    pub search: Search,
    groups: OnceCell<Rc<Groups>>,
    seeds: Option<Seeds>,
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
        let dimension = intrinsic_dimension(comm, &fit);
        let mut seeds =
            settings.seeds.map(|count| Seeds::draw(&data, count(dimension), 2 * settings.k));
        let whole = Pieces::one(fit.rows.local.nrows());
        let found = seeds.as_ref().zip(settings.least_rows);
        let found = found.map(|(seeds, least_rows)| {
            Pieces::find(&data, seeds, least_rows, settings.leaves_rare_groups)
        });
        let count_strays = |pieces: &Pieces| {
            comm.total(pieces.of_row.iter().filter(|piece| piece.is_none()).count())
        };
        let pieces =
            found.filter(|found| count_strays(found) + settings.k <= fit.distinct).unwrap_or(whole);

        let (strays, mut groups) = (count_strays(&pieces), data.groups);
        if let Some(Seeds { home, .. }) = seeds.as_mut().filter(|_| strays > 0) {
            let is_kept = |row: usize| pieces.of_row[row].is_some();
            let kept = || (0..pieces.of_row.len()).filter(|&row| is_kept(row));
            *home =
                Neighbors { index: home.index.pick(kept()), squared: home.squared.pick(kept()) };
            groups = groups
                .get()
                .map(|all| Rc::new(all.of_only(kept())))
                .map_or_else(OnceCell::new, OnceCell::from);
            fit = fit.filter(comm, is_kept);
        }
        let piece_of = pieces.of_row.into_iter().flatten().collect();
        Self { fit, search, groups, seeds, pieces: pieces.count, piece_of, strays, dimension }
    }

    pub fn seed_count(&self) -> usize {
        self.seeds.as_ref().map_or(0, Seeds::count)
    }

    pub fn seeds(&self) -> &Seeds {
        self.seeds.as_ref().expect("the settings asked for seeds")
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
    Search::around(&centres.choose(&Data::new(comm, fit, &search), seed))
}

/// Collective. The dimension that the rows fill locally, by Levina and Bickel's (2004) maximum
/// likelihood estimate on a sample: near neighbours' distances differ less as it grows.
fn intrinsic_dimension(comm: &Comm, fit: &FitRows) -> f64 {
    const NEIGHBORS: usize = 10;
    let rows = fit.rows.replicate(comm, 0..fit.distinct.min(2048));
    let own = rows.part(comm.share(rows.nrows().min(512)));
    let near = Search::exact(rows.ncols()).nearest(&own, &rows, NEIGHBORS + 1);
    let squared = comm.join_rows(near.squared);
    comm.on_root(|| {
        let log_ratios = squared.each().flat_map(|squared| {
            let (last, nearer) = squared.split_last().expect("a row is its own neighbour");
            nearer
                .iter()
                .filter(|&&squared| squared > 0.0)
                .map(move |squared| f64::from(last / squared).ln() / 2.0)
        });
        let (count, sum) =
            log_ratios.fold((0.0, 0.0), |(count, sum), ratio| (count + 1.0, sum + ratio));
        (count / sum).min(rows.ncols() as f64).max(1.0)
    })
}
