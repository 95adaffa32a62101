//! The model's form under `/model` in a result file.

use super::kept::{Classes, Reservoir};
use super::voters::{Level, Model, Voters};
use crate::consensus::{Ballots, Thresholds};
use crate::error::{Result, refuse};
use crate::io::output::Store;
use crate::linalg::{Padded, Sparse};
use crate::preprocess::{Preparation, RowSteps};
use crate::search::{MAX_TREE_COLUMNS, Search};
use crate::tree::{Rivals, Tree};
use ndarray::{Array2, Ix1};
use serde::{Deserialize, Serialize};

/// The attribute `settings`.
#[derive(Serialize, Deserialize)]
struct Settings {
    steps: RowSteps,
    column_names: Option<Vec<String>>,
    neighbors: usize,
    far_beyond: f32,
    usually_dropped: f32,
    #[serde(default)]
    keeps_directions: bool,
    thresholds: Thresholds,
    lists_fringes: bool,
    levels: usize,
    /// How many label columns from other tools took part.
    outside_columns: usize,
}

impl Model {
    pub fn save(&self, store: &Store) -> Result<()> {
        self.large_tables().try_for_each(|(name, table)| store.put(name, table))?;
        self.save_the_rest(store)
    }

    /// Most of the model's bytes, by their names in a result. A job's ranks share their writing.
    pub fn large_tables(&self) -> impl Iterator<Item = (&'static str, &Array2<f32>)> {
        let kept = self.reservoir.iter().map(|kept| ("model/reservoir/rows", &kept.rows));
        kept.chain([("model/anchors", &self.voters.anchors)])
    }

    /// All but the large tables.
    pub fn save_the_rest(&self, store: &Store) -> Result<()> {
        let Self { preparation, voters, .. } = self;
        store.put("model/centre", &preparation.centre)?;
        store.put("model/scale", &preparation.scale)?;
        let lists =
            if let Search::Lists(centres) = &voters.search { Some(&**centres) } else { None };
        if let Some(axes) = &preparation.projection {
            store.put("model/projection", &axes.view().as_standard_layout())?;
        }
        for (name, table) in
            [("model/list_centres", lists), ("model/embedding", voters.embedding.as_deref())]
        {
            table.map(|table| store.put(name, table.view())).transpose()?;
        }
        voters
            .member_labels
            .as_ref()
            .map(|table| store.put("model/member_labels", table))
            .transpose()?;
        if !voters.rows.is_empty() {
            store.put("model/rows", &voters.rows)?;
        }
        if !voters.reach.is_empty() {
            store.put("model/reach", &voters.reach)?;
        }
        voters.tree.iter().try_for_each(|tree| save_tree(store, "model/tree", tree))?;
        if let Some(Rivals { group, trees }) = &voters.rivals {
            store.put("model/rivals/group", group)?;
            for (index, tree) in trees.iter().enumerate() {
                save_tree(store, &format!("model/rivals/{index}"), tree)?;
            }
        }
        if let Some(Ballots { counts, starts }) = &voters.ballots {
            store.put("model/ballots/member_starts", starts)?;
            store.put("model/ballots/starts", &*counts.proper_indptr())?;
            store.put("model/ballots/columns", counts.indices())?;
            store.put("model/ballots/rows", counts.data())?;
        }
        self.reservoir.iter().try_for_each(|reservoir| reservoir.save(store))?;
        voters.classes.iter().try_for_each(|classes| classes.save(store))?;
        for (index, level) in voters.levels.iter().enumerate() {
            let name = |part| format!("model/levels/{index}/{part}");
            store.put(&name("cluster"), &level.cluster)?;
            store.put(&name("centres"), &level.centres)?;
            if let Some(support) = &level.support {
                store.put(&name("support_starts"), &*support.proper_indptr())?;
                store.put(&name("support_clusters"), support.indices())?;
                store.put(&name("support_shares"), support.data())?;
            }
        }
        let settings = Settings {
            steps: preparation.steps.clone(),
            column_names: self.column_names.clone(),
            neighbors: voters.neighbors,
            far_beyond: voters.far_beyond,
            usually_dropped: preparation.usually_dropped,
            keeps_directions: preparation.keeps_directions,
            thresholds: voters.thresholds,
            lists_fringes: voters.lists_fringes,
            levels: voters.levels.len(),
            outside_columns: voters.levels[0].outside.len(),
        };
        store.put_json("model", "settings", &settings)
    }

    pub fn load(store: &Store) -> Result<Self> {
        let settings: Settings = store.get_json("model", "settings")?;
        if settings.outside_columns > 0 {
            refuse!(
                "this result was voted on by label columns from other tools (input.member_labels), \
                 which cannot label new rows; fit again with the new rows and their labels"
            );
        }
        let table = |name| optional(store, name, |name| store.get(name));
        let anchors: Array2<f32> = store.get("model/anchors")?;
        let levels = (0..settings.levels).map(|index| load_level(store, index));
        let model = Self {
            preparation: Preparation {
                steps: settings.steps,
                usually_dropped: settings.usually_dropped,
                keeps_directions: settings.keeps_directions,
                centre: list(store, "model/centre")?,
                scale: list(store, "model/scale")?,
                projection: table("model/projection")?
                    .map(|axes: Array2<f32>| Padded::new(&axes).into()),
            },
            column_names: settings.column_names,
            reservoir: optional(store, "model/reservoir", |_| {
                Reservoir::load(store, anchors.ncols())
            })?,
            voters: Voters {
                classes: optional(store, "model/classes", |_| Classes::load(store))?,
                search: table("model/list_centres")?
                    .map_or(Search::exact(anchors.ncols()), |centres: Array2<f32>| {
                        Search::Lists(centres.into())
                    }),
                rows: optional(store, "model/rows", |name| list(store, name))?.unwrap_or_default(),
                tree: optional(store, "model/tree", |name| load_tree(store, name))?,
                rivals: optional(store, "model/rivals", |_| load_rivals(store))?,
                filing: None,
                room: None,
                reach: optional(store, "model/reach", |name| list(store, name))?
                    .unwrap_or_default(),
                ballots: optional(store, "model/ballots", |_| {
                    load_ballots(store, anchors.nrows())
                })?,
                anchors,
                neighbors: settings.neighbors,
                far_beyond: settings.far_beyond,
                thresholds: settings.thresholds,
                lists_fringes: settings.lists_fringes,
                levels: levels.collect::<Result<_>>()?,
                embedding: table("model/embedding")?,
                member_labels: optional(store, "model/member_labels", |name| store.get(name))?,
            },
        };
        if model.is_consistent() {
            Ok(model)
        } else {
            Err(store.damaged("the model's parts do not fit together"))
        }
    }

    fn is_consistent(&self) -> bool {
        let Self { preparation, voters, column_names, .. } = self;
        let (columns, (anchors, width)) = (preparation.columns(), voters.anchors.dim());
        let finite = |table: &ndarray::ArrayRef2<f32>| {
            !table.is_empty() && table.iter().all(|value| value.is_finite())
        };
        let level_fits = |level: &Level| {
            level.cluster.len() == anchors
                && level.centres.ncols() == width
                && level.cluster.iter().all(|&cluster| (cluster as usize) < level.k())
        };
        preparation.is_consistent()
            && column_names.as_ref().is_none_or(|names| names.len() == columns)
            && preparation.width() == width
            && finite(&voters.anchors)
            && match &voters.search {
                Search::Lists(centres) => {
                    width > MAX_TREE_COLUMNS && centres.ncols() == width && finite(centres)
                }
                _ => true,
            }
            && (1..=64).contains(&voters.neighbors)
            && (voters.rows.len() == anchors || voters.rows.is_empty() && voters.tree.is_none())
            && voters.rows.iter().all(|rows| (1..1 << 48).contains(rows))
            && voters.tree.as_ref().is_none_or(|tree| tree.is_whole(anchors))
            && voters.rivals.as_ref().is_none_or(|rivals| rivals.are_whole(anchors))
            && [0, anchors].contains(&voters.reach.len())
            && voters.reach.iter().all(|&reach| reach > 0.0)
            && !voters.levels.is_empty()
            && voters.levels.iter().all(level_fits)
            && voters.embedding.as_ref().is_none_or(|table| table.nrows() == anchors)
            && voters.member_labels.as_ref().is_none_or(|table| table.nrows() == anchors)
    }
}

fn list<T: crate::io::output::Storable>(store: &Store, name: &str) -> Result<Vec<T>> {
    Ok(store.get::<T, Ix1>(name)?.into_raw_vec_and_offset().0)
}

/// Loads what an older result, or one of another method, lacks.
fn optional<T>(
    store: &Store,
    name: &str,
    load: impl FnOnce(&str) -> Result<T>,
) -> Result<Option<T>> {
    store.has(name).then(|| load(name)).transpose()
}

fn save_tree(store: &Store, folder: &str, tree: &Tree) -> Result<()> {
    store.put(&format!("{folder}/leaf"), &tree.leaf)?;
    store.put(&format!("{folder}/parted_at"), &tree.parted_at)?;
    store.put(&format!("{folder}/heights"), &tree.heights)
}

fn load_tree(store: &Store, folder: &str) -> Result<Tree> {
    Ok(Tree {
        leaf: list(store, &format!("{folder}/leaf"))?,
        parted_at: list(store, &format!("{folder}/parted_at"))?,
        heights: list(store, &format!("{folder}/heights"))?,
    })
}

fn load_rivals(store: &Store) -> Result<Rivals> {
    let folders = (0..).map(|index| format!("model/rivals/{index}"));
    let trees =
        folders.take_while(|folder| store.has(folder)).map(|folder| load_tree(store, &folder));
    Ok(Rivals { trees: trees.collect::<Result<_>>()?, group: list(store, "model/rivals/group")? })
}

fn load_ballots(store: &Store, anchors: usize) -> Result<Ballots> {
    /// Far more than 200 members of 2,000 clusters.
    const MOST_COLUMNS: u32 = 1 << 22;
    let starts: Vec<u32> = list(store, "model/ballots/member_starts")?;
    let (Some(&columns @ ..MOST_COLUMNS), Some(0), true) =
        (starts.last(), starts.first(), starts.is_sorted())
    else {
        return Err(store.damaged("the members' clusters are out of order"));
    };
    let counts = Sparse::try_new(
        (anchors, columns as usize),
        list(store, "model/ballots/starts")?,
        list(store, "model/ballots/columns")?,
        list(store, "model/ballots/rows")?,
    );
    Ok(Ballots { counts: counts.map_err(|parts| store.damaged(parts.3))?, starts })
}

fn load_level(store: &Store, index: usize) -> Result<Level> {
    let name = |part| format!("model/levels/{index}/{part}");
    let (cluster, centres): (Vec<u32>, Array2<f32>) =
        (list(store, &name("cluster"))?, store.get(&name("centres"))?);
    let support = || {
        Sparse::try_new(
            (cluster.len(), centres.nrows()),
            list(store, &name("support_starts"))?,
            list(store, &name("support_clusters"))?,
            list(store, &name("support_shares"))?,
        )
        .map_err(|parts| store.damaged(parts.3))
    };
    let support = store.has(&name("support_starts")).then(support).transpose()?;
    Ok(Level::new(cluster, support, centres))
}
