//! A bounded sample of each cluster's rows, kept as the label pass goes by.
//!
//! Every row has a key, and a cluster keeps the rows with its lowest keys. So the sample is the
//! same on any number of ranks, and its first n rows are an even sample of the cluster.

use crate::comm::Comm;
use crate::io::source::Source;
use crate::linalg::vectorized;
use crate::matrix::RowSlices;
use crate::model::{Answers, Batch};
use crate::preprocess::{Preparation, Preparer};
use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// A cluster keeps this many rows, within the bounds below. More steadies its markers.
const ROWS_PER_CLUSTER: usize = 100;
/// The rows that a level's clusters share out: at the least, and at the most.
const LEVEL_ROWS: (usize, usize) = (3000, 20_000);
/// The prepared values in the rows for a picture or for silhouettes. Very wide rows make them fewer.
const POINT_VALUES: usize = 1 << 20;
/// The prepared values that all levels' clusters keep, and likewise the input values for the markers.
const KEPT_VALUES: usize = 1 << 23;
/// More of a cluster's rows than this would hardly change its markers.
const MARKER_ROWS: usize = 500;
/// A cluster that is mostly fringe still keeps this many core rows, to choose examples from.
const CORE_ROWS: usize = 20;
const FAR_ROWS: usize = 30;
/// Rows whose keys are tested together.
const CHUNK: usize = 64;
/// Ranks compare their keys by counts in this many bins.
const BINS: usize = 128;

/// Multiples of the golden ratio: all differ, and those below any bound spread evenly over the file.
#[inline(always)]
fn key_of(row: usize) -> u64 {
    (row as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// `wanted` rows, or as many of this `width` as are affordable.
pub fn affordable_rows(wanted: usize, width: usize) -> usize {
    wanted.min(POINT_VALUES / width).max(1)
}

/// The key below which about `wanted` of `rows` lie.
pub fn key_bound(wanted: usize, rows: usize) -> u64 {
    (wanted as f64 / rows as f64 * u64::MAX as f64) as u64
}

#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub row: usize,
    pub label: i32,
    pub in_core: bool,
    /// The prepared row.
    #[serde(with = "raw")]
    pub point: Vec<f32>,
    /// Only a cluster's first rows have them.
    pub values: Option<Values>,
}

/// A row after the transform, in the input's columns. Those at their centre are left out.
#[derive(Serialize, Deserialize)]
pub struct Values(#[serde(with = "raw")] pub Vec<Entry>);

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Entry {
    pub column: u32,
    pub value: f32,
}

/// Sends numbers as their bytes. One by one, wide rows would hold up every step of the gathering.
mod raw {
    use bytemuck::Pod;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<T: Pod, S: Serializer>(values: &[T], to: S) -> Result<S::Ok, S::Error> {
        to.serialize_bytes(bytemuck::cast_slice(values))
    }

    pub fn deserialize<'a, T: Pod, D: Deserializer<'a>>(from: D) -> Result<Vec<T>, D::Error> {
        <&[u8]>::deserialize(from).map(bytemuck::pod_collect_to_vec)
    }
}

impl Kept {
    pub fn key(&self) -> u64 {
        key_of(self.row)
    }

    /// It rises with the key, by four for each doubling.
    fn bin(&self) -> usize {
        let leading_bits = |key: u64| (key as f32).to_bits() as usize >> 21;
        (BINS - 1).saturating_sub(leading_bits(u64::MAX) - leading_bits(self.key()))
    }
}

/// Turns single rows into [`Values`].
pub struct Transformer<'a>(Preparer<'a>);

impl<'a> Transformer<'a> {
    /// The steps of `preparation` that leave each input column in its place.
    pub fn steps(preparation: &Preparation) -> Preparation {
        let mut kept = Preparation { projection: None, ..preparation.clone() };
        // A good marker need not be among the genes that vary most.
        if let Some(counts) = &mut kept.steps.counts {
            counts.genes = (0..counts.columns).collect();
            (kept.centre, kept.scale) = (vec![0.0; counts.columns], vec![1.0; counts.columns]);
        }
        kept
    }

    pub fn new(steps: &'a Preparation, source: &'a dyn Source) -> Self {
        Self(steps.preparer(source))
    }

    fn values(&self, batch: &Batch, row: usize) -> Values {
        let mut at = row - batch.rows.start;
        let alone = batch.tiles.iter().find_map(|tile| {
            let alone = (at < tile.rows()).then(|| tile.pick([at]));
            at = at.saturating_sub(tile.rows());
            alone
        });
        let entries = self.0.entries(&alone.expect("the row is in the batch"), |_| row);
        let entries = entries.expect("the pass has prepared this row").0;
        let pairs = entries.indices().iter().zip(entries.data());
        Values(pairs.map(|(&column, &value)| Entry { column, value }).collect())
    }
}

/// Which of a group's rows are kept.
#[derive(Clone, Copy)]
struct Rule {
    /// This many first rows,
    first: usize,
    /// all with a key below this,
    below: u64,
    /// and this many first core rows.
    cores: usize,
    /// Rows keep their values until they hold this many.
    values: usize,
}

/// The sample of one cluster, or of the far rows.
pub struct Group {
    rule: Rule,
    /// By rising key.
    rows: Vec<Kept>,
    /// No fringe row, and no core row, with a key above these can still get in.
    bounds: [u64; 2],
    /// With this many rows it tightens them, so that few of a batch are ever sorted.
    tighten_at: usize,
}

impl Group {
    fn new(rule: Rule) -> Self {
        Self { rule, rows: Vec::new(), bounds: [u64::MAX; 2], tighten_at: 2 * rule.first }
    }

    /// An even sample of the group, as is any start of it.
    pub fn even(&self) -> &[Kept] {
        &self.rows[..self.rows.partition_point(|kept| kept.key() <= self.bounds[0])]
    }

    /// An even sample of its core.
    pub fn cores(&self) -> impl Iterator<Item = &Kept> {
        self.rows.iter().filter(|kept| kept.in_core)
    }

    /// Drops the rows that the rule does not keep.
    fn tighten(&mut self) {
        let Rule { first, below, cores, .. } = self.rule;
        self.rows.sort_by_key(Kept::key);
        let bound = |last: Option<&Kept>| last.map_or(u64::MAX, Kept::key);
        let any = bound(self.rows.get(first - 1)).max(below);
        let core = cores.checked_sub(1).map_or(0, |last| bound(self.cores().nth(last)));
        self.bounds = [any, any.max(core)];
        self.rows.retain(|kept| kept.key() <= self.bounds[usize::from(kept.in_core)]);
        self.tighten_at = 2 * self.rows.len().max(first);
    }

    /// The same for values too. `fill` gets the rows, and whether each may have values.
    fn prune(&mut self, fill: impl Fn(&mut Kept, bool)) {
        self.tighten();
        let (values, mut room) = (self.rule.values, self.rule.values);
        for kept in &mut self.rows {
            fill(kept, room > 0);
            kept.values.take_if(|_| room == 0);
            let cost =
                kept.values.as_ref().map_or(room, |own| own.0.len().max(values / MARKER_ROWS));
            room = room.saturating_sub(cost);
        }
    }
}

/// One level's sample. Far rows are kept apart, since one of them can swamp any mean.
pub struct Sample {
    /// Each cluster's group, and then the far rows'.
    groups: Vec<Group>,
}

impl Sample {
    /// For one of `levels`, with prepared rows of `width`. It keeps every row with a key `below`.
    pub fn new(k: usize, width: usize, levels: usize, below: u64) -> Self {
        let rows = (ROWS_PER_CLUSTER * k).clamp(LEVEL_ROWS.0, LEVEL_ROWS.1);
        let first = (rows.min(KEPT_VALUES / levels / width) / k).max(2);
        let values = (KEPT_VALUES / levels / k).max(1);
        let of_cluster = Rule { first, below, cores: CORE_ROWS, values };
        let of_far = Rule { first: FAR_ROWS, below, cores: 0, values: 0 };
        Self {
            groups: std::iter::repeat_n(of_cluster, k).chain([of_far]).map(Group::new).collect(),
        }
    }

    pub fn clusters(&self) -> &[Group] {
        &self.groups[..self.groups.len() - 1]
    }

    pub fn far(&self) -> &[Kept] {
        let all = self.groups[self.groups.len() - 1].even();
        &all[..all.len().min(FAR_ROWS)]
    }

    /// Every row that was kept.
    pub fn rows(&self) -> impl Iterator<Item = &Kept> {
        self.groups.iter().flat_map(|group| &group.rows)
    }

    /// `present` names the clusters that have rows in the batch. `far` is empty if no row is far.
    pub fn add(
        &mut self,
        batch: &Batch,
        answers: &Answers,
        far: &[u8],
        present: impl Iterator<Item = usize>,
        transformer: &Transformer,
    ) {
        let far_group = self.groups.len() - 1;
        let present = present.chain((!far.is_empty()).then_some(far_group));
        let loosest = present.map(|group| self.groups[group].bounds[1]).max().unwrap_or(0);
        let mut changed = vec![false; self.groups.len()];
        let offer = |at: usize| {
            let (row, label) = (batch.row_number(at), answers.labels[at]);
            let is_far = far.get(at) == Some(&1);
            let in_core = !is_far && answers.region.get(at) != Some(&1);
            let group = if is_far { far_group } else { label as usize };
            if key_of(row) <= self.groups[group].bounds[usize::from(in_core)] {
                let kept = Kept { row, label, in_core, point: Vec::new(), values: None };
                self.groups[group].rows.push(kept);
                changed[group] = true;
                if self.groups[group].rows.len() >= self.groups[group].tighten_at {
                    self.groups[group].tighten();
                }
            }
        };
        let (first, rows) = (batch.rows.start, answers.labels.len());
        match &batch.usable {
            None => low_keys(rows, loosest, |at| first + at, offer),
            Some(usable) => low_keys(rows, loosest, |at| first + usable[at], offer),
        }
        let fill = |kept: &mut Kept, with_values: bool| {
            if kept.point.is_empty() {
                let place = kept.row - first;
                let at = batch
                    .usable
                    .as_ref()
                    .map_or(place, |all| all.partition_point(|&at| at < place));
                kept.point = batch.prepared.at(at).to_vec();
                kept.values = with_values.then(|| transformer.values(batch, kept.row));
            }
        };
        let changed = self.groups.iter_mut().zip(changed).filter(|pair| pair.1);
        changed.for_each(|(group, _)| group.prune(fill));
    }

    /// Collective. The sample of all ranks, on the root.
    pub fn gather(mut self, comm: &Comm) -> Option<Self> {
        self.drop_losers(comm);
        // Samples join in pairs, so that no rank holds more than two.
        for level in 0..comm.size().next_power_of_two().ilog2() {
            let mut leaving = Vec::new();
            if comm.rank().trailing_zeros() == level {
                let rows = self.groups.iter_mut().map(|group| std::mem::take(&mut group.rows));
                leaving = postcard::to_stdvec(&Vec::from_iter(rows)).expect("plain data");
            }
            let arrived = comm.hand_up(level, &leaving);
            let arrived: Vec<Vec<Kept>> = postcard::from_bytes(&arrived).unwrap_or_default();
            for (group, rows) in self.groups.iter_mut().zip(arrived) {
                group.rows.extend(rows);
                group.prune(|_, _| ());
            }
        }
        comm.is_root().then_some(self)
    }

    /// Collective. Drops most rows that other ranks' keys beat, so that they need not travel.
    fn drop_losers(&mut self, comm: &Comm) {
        // For each group and bin: its rows, and the core rows among them.
        let mut counts = vec![[[0_u32; 2]; BINS]; self.groups.len()];
        for (group, counts) in self.groups.iter().zip(&mut counts) {
            for kept in &group.rows {
                let [rows, cores] = &mut counts[kept.bin()];
                (*rows, *cores) = (*rows + 1, *cores + u32::from(kept.in_core));
            }
        }
        comm.sum(counts.as_flattened_mut().as_flattened_mut());
        for (Group { rule, rows, .. }, counts) in self.groups.iter_mut().zip(counts) {
            let last_bin = |kind: usize, wanted: usize| {
                let sums = counts.iter().scan(0, |sum, own| {
                    *sum += own[kind] as usize;
                    Some(*sum)
                });
                sums.take_while(|&sum| sum < wanted).count()
            };
            let (any, core) = (last_bin(0, rule.first), last_bin(1, rule.cores));
            rows.retain(|kept| {
                kept.bin() <= any || kept.in_core && kept.bin() <= core || kept.key() <= rule.below
            });
        }
    }
}

/// Calls `found` with each place in `0..len` whose row has a key of at most `bound`.
#[inline(always)]
fn low_keys(len: usize, bound: u64, row: impl Fn(usize) -> usize, mut found: impl FnMut(usize)) {
    let is_low = |at: usize| key_of(row(at)) <= bound;
    vectorized(
        #[inline(always)]
        || {
            for start in (0..len).step_by(CHUNK) {
                let is_whole = start + CHUNK <= len;
                if !is_whole || (0..CHUNK).fold(false, |any, at| any | is_low(start + at)) {
                    (start..len.min(start + CHUNK)).filter(|&at| is_low(at)).for_each(&mut found);
                }
            }
        },
    );
}
