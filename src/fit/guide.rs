//! What the user knows about the rows: classes, and pairs that do or do not belong together.

use super::chosen::Known;
use crate::comm::Comm;
use crate::config::{Config, MAX_CLUSTERS};
use crate::data::Data;
use crate::error::{Result, refuse};
use crate::io::input::{MAX_PAIRS, Pairs};
use crate::io::source::Source;
use crate::model::Voters;
use crate::preprocess::Preparation;
use crate::rng::Seed;
use crate::sampling::{Sample, Sampler};
use crate::summary::{Guidance, PairCount};
use crate::tree::Pair;
use ndarray::Array2;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

/// How many broken pairs of each kind the summary lists.
const LISTED_PAIRS: usize = 100;

/// It is the same on every rank.
pub struct Guide<'a> {
    pub known: Known,
    pairs: &'a Pairs,
}

/// A guide with its rows, prepared.
pub struct Placed<'a> {
    pub guide: Guide<'a>,
    rows: Option<Sample<f32>>,
}

impl<'a> Guide<'a> {
    /// Collective.
    pub fn read(comm: &Comm, source: &'a dyn Source, config: &Config) -> Result<Self> {
        let (mut known, pairs) = (Known::default(), source.pairs());
        if (source.has_known() || !pairs.is_empty()) && !config.cluster.cuts() {
            refuse!(
                "known classes and pairs apply only to the methods srec, src and fcapbk; remove them, or change the method"
            );
        }
        if pairs.must_link.len().max(pairs.cannot_link.len()) > MAX_PAIRS {
            refuse!("there are over {MAX_PAIRS} pairs of one kind; give fewer, or give classes");
        }
        if source.has_known() {
            known = Known::read(comm, source, MAX_CLUSTERS, Seed(config.seed).stage("known"))?;
        }
        let mut guide = Self { known, pairs };
        if let Some(row) = guide.paired_rows().find(|&row| row >= source.rows()) {
            refuse!("a pair names row {row}, but the rows count from 0 to {}", source.rows() - 1);
        }
        guide.follow_must_links().map(|()| guide)
    }

    pub fn is_empty(&self) -> bool {
        self.known.rows.is_empty() && self.pairs.is_empty()
    }

    fn paired_rows(&self) -> impl Iterator<Item = usize> + use<'a> {
        self.pairs.must_link.iter().chain(&self.pairs.cannot_link).flatten().copied()
    }

    /// Refuses contradictions, and gives a known row's class to the rows that must be with it.
    fn follow_must_links(&mut self) -> Result<()> {
        let mut rows = Vec::from_iter(self.paired_rows());
        rows.sort_unstable();
        rows.dedup();
        let place = |row: usize| rows.binary_search(&row).ok();
        let mut sets = UnionFind::new(rows.len());
        for pair in &self.pairs.must_link {
            let [a, b] = pair.map(|row| place(row).expect("listed"));
            sets.union(a, b);
        }
        let set_of = sets.into_labeling();
        let set = |row: usize| place(row).map(|at| set_of[at]);
        if let Some(&[a, b]) = self.pairs.cannot_link.iter().find(|&&[a, b]| set(a) == set(b)) {
            if a == b {
                refuse!(
                    "cannot_link parts row {a} from itself (rows count from 0); remove that pair"
                );
            }
            refuse!(
                "cannot_link parts rows {a} and {b}, but must_link joins {} (rows count from 0); remove one of these pairs",
                self.chain(a, b)
            );
        }
        let mut class_of = FxHashMap::default();
        for &(row, class) in &self.known.rows {
            let Some(set) = set(row) else { continue };
            let (other, its_class) = *class_of.entry(set).or_insert((row, class));
            if its_class != class {
                let [first, second] = [its_class, class].map(|at| &self.known.names[at as usize]);
                refuse!(
                    "row {other} is known as {first:?} and row {row} as {second:?}, but must_link joins {} (rows count from 0); remove a pair or a class",
                    self.chain(other, row)
                );
            }
        }
        let known = rustc_hash::FxHashSet::from_iter(self.known.rows.iter().map(|row| row.0));
        let others = rows.iter().zip(&set_of).filter(|row| !known.contains(row.0));
        let linked = others.filter_map(|(&row, set)| Some((row, class_of.get(set)?.1)));
        self.known.rows.extend(linked.take(Known::MOST_ROWS));
        Ok(())
    }

    /// The fewest must-links that lead from one row to the other, in words.
    fn chain(&self, from: usize, to: usize) -> String {
        let mut next = FxHashMap::<usize, Vec<usize>>::default();
        for &[a, b] in &self.pairs.must_link {
            next.entry(a).or_default().push(b);
            next.entry(b).or_default().push(a);
        }
        let rows = pathfinding::prelude::bfs(&from, |row| next[row].clone(), |&row| row == to);
        let mut words = Vec::from_iter(rows.expect("one set").iter().map(usize::to_string));
        if words.len() > 12 {
            words.splice(6..words.len() - 5, ["...".into()]);
        }
        format!("rows {}", words.join(" - "))
    }

    /// Collective. Rows that are skipped, or lie outside `input.within`, have no say.
    pub fn place(
        self,
        comm: &Comm,
        source: &dyn Source,
        preparation: &Preparation,
    ) -> Result<Placed<'a>> {
        let mut rows = Vec::from_iter(self.paired_rows());
        rows.extend(self.known.rows.iter().map(|row| row.0));
        rows.sort_unstable();
        rows.dedup();
        if source.within().is_some() {
            let inside = |&row: &usize| Ok(source.inside(row..row + 1)?.map(|all| all.len()));
            let own = rows[comm.share(rows.len())].iter().map(|row| Ok((*row, inside(row)?)));
            let own = comm.agree(own.collect::<Result<Vec<_>>>())?.into_iter();
            rows =
                comm.all_gather(&Vec::from_iter(own.filter(|at| at.1 != Some(0)).map(|at| at.0)));
        }
        let count = rows.len();
        let draw = || preparation.draw(comm, source, &Sampler::listed(source, rows), count);
        Ok(Placed { guide: self, rows: (count > 0).then(draw).transpose()? })
    }
}

impl Placed<'_> {
    /// Collective. For each of the guide's usable rows, the value that `of` gives its point.
    fn look_up(&self, comm: &Comm, of: impl Fn(&Array2<f32>) -> Vec<u32>) -> FxHashMap<usize, u32> {
        let Some(Sample { rows, origin }) = &self.rows else { return FxHashMap::default() };
        let values = comm.all_gather(&of(&rows.local));
        comm.all_gather(&Vec::from_iter(origin.local.iter().copied()))
            .into_iter()
            .zip(values)
            .collect()
    }

    /// Collective. The known rows as (anchor, class), and the pairs between anchors.
    pub fn on_anchors(&self, data: &Data, anchors: &Array2<f32>) -> (Vec<[u32; 2]>, Vec<Pair>) {
        let anchor_of = self.look_up(data.comm, |rows| {
            let nearest = data.search.queries(rows).nearest(data.comm, anchors, 1);
            nearest.index.into_raw_vec_and_offset().0
        });
        let Guide { known, pairs } = &self.guide;
        let known =
            known.rows.iter().filter_map(|(row, class)| Some([*anchor_of.get(row)?, *class]));
        let kinds = [(&pairs.must_link, true), (&pairs.cannot_link, false)].into_iter();
        let pairs =
            kinds.flat_map(|(pairs, together)| pairs.iter().map(move |pair| (pair, together)));
        let pair = |([a, b], together): (&[usize; 2], bool)| {
            Some(Pair { ends: [*anchor_of.get(a)?, *anchor_of.get(b)?], together })
        };
        (known.collect(), pairs.filter_map(pair).collect())
    }

    /// Collective. How far the first level follows the guide; `None` if there is none.
    pub fn check(&self, comm: &Comm, voters: &Voters) -> Option<Guidance> {
        let Guide { known, pairs } = &self.guide;
        if self.guide.is_empty() {
            return None;
        }
        let labeller = voters.first_level(comm);
        let label_of = self.look_up(comm, labeller);
        let count = |pairs: &[[usize; 2]], together: bool| {
            let is_kept =
                |[a, b]: &[usize; 2]| Some((label_of.get(a)? == label_of.get(b)?) == together);
            let broken = || pairs.iter().filter(|pair| is_kept(pair) == Some(false));
            PairCount {
                given: pairs.len(),
                unused: pairs.iter().filter(|pair| is_kept(pair).is_none()).count(),
                broken: broken().count(),
                broken_rows: broken().take(LISTED_PAIRS).copied().collect(),
            }
        };
        let classes = voters.cluster_classes(0).unwrap_or_default();
        let used =
            || known.rows.iter().filter_map(|(row, class)| Some((label_of.get(row)?, class)));
        let is_overruled = |&(&label, &class): &(&u32, &u32)| {
            classes.get(label as usize).is_none_or(|own| *own != known.names[class as usize])
        };
        Some(Guidance {
            known_rows: known.total,
            known_rows_used: used().count(),
            known_rows_overruled: used().filter(is_overruled).count(),
            classes: known.names.len(),
            must_link: count(&pairs.must_link, true),
            cannot_link: count(&pairs.cannot_link, false),
            cluster_classes: classes,
        })
    }
}
