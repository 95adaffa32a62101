//! The result's tables about the clusters and the files.

use super::columns::folder;
use super::pictured::write_pictured;
use super::tally::{Tables, Totals};
use crate::error::Result;
use crate::io::input::{Cells, Input, Side};
use crate::io::output::Store;
use crate::model::Voters;
use crate::summary::Summary;

/// Everything but the per-row results and the model.
pub fn write_tables(
    store: &Store,
    input: &Input,
    voters: &Voters,
    totals: &Totals,
    summary: &Summary,
) -> Result<()> {
    for (index, (level, tables)) in totals.levels.iter().zip(&totals.tables).enumerate() {
        let folder = folder(voters, index);
        store.put(&format!("{folder}clusters/size"), &level.sizes)?;
        if let Some(classes) = voters.cluster_classes(index) {
            store.put_text(&format!("{folder}clusters/class"), classes.len(), 0, &classes)?;
        }
        write_level(store, &folder, tables, summary.far_rows.is_some())?;
    }
    if let Some(fit) = summary.fit.as_ref().filter(|fit| !fit.exemplar_rows.is_empty()) {
        store.put("clusters/exemplar_row", &fit.exemplar_rows)?;
    }
    if voters.levels.len() > 1 {
        for name in ["labels", "confidence", "region", "clusters"] {
            store.link(&(folder(voters, 0) + name), name)?;
        }
    }
    if let Some(tree) = &voters.tree {
        store.put("tree", &tree.linkage())?;
        let (mut cluster, mut rows) = (vec![0; tree.leaves()], vec![0; tree.leaves()]);
        for (anchor, &leaf) in tree.leaf.iter().enumerate() {
            cluster[leaf as usize] = voters.levels[0].cluster[anchor] as i32;
            rows[leaf as usize] += voters.rows[anchor];
        }
        store.put("leaves/cluster", &cluster)?;
        store.put("leaves/fit_rows", &rows)?;
    }
    write_pictured(store, &totals.tables[0].sample, input.rows(), voters.anchors.ncols())?;
    let ranges: Vec<[usize; 2]> = input.files().map(|(_, rows)| [rows.start, rows.end]).collect();
    store.put("files/rows", ndarray::aview2(&ranges))?;
    store.put_text("files/path", ranges.len(), 0, &summary.inputs)?;
    if voters.levels.len() > 1 && totals.tables[0].by_file.is_some() {
        store.link(&(folder(voters, 0) + "files/cluster_sizes"), "files/cluster_sizes")?;
    }
    for rows in input.tiles(0..input.rows()).take_while(|_| input.has(Side::Ids)) {
        match input.read_side(Side::Ids, rows.clone())? {
            Cells::Integers(ids) if input.has_integer_ids() => {
                store.put_part("ids", input.rows(), rows.start, &ids)?;
            }
            ids => store.put_text("ids", input.rows(), rows.start, &ids.into_text())?,
        }
    }
    Ok(())
}

fn write_level(store: &Store, folder: &str, tables: &Tables, counts_far: bool) -> Result<()> {
    let name = |part: &str| format!("{folder}clusters/{part}");
    let described = &tables.description;
    store.put(&name("typical_row"), &tables.typical_rows)?;
    store.put(&name("example_rows"), &described.example_rows)?;
    store.put(&name("silhouette"), &described.silhouette)?;
    store.put(&name("silhouette_rows"), &described.silhouette_rows)?;
    store.put(&name("markers"), &described.markers)?;
    store.put(&name("marker_effects"), &described.marker_effects)?;
    described.effects.iter().try_for_each(|effects| store.put(&name("effect"), effects))?;
    tables.means.iter().try_for_each(|means| store.put(&name("mean"), means))?;
    tables.stability.iter().try_for_each(|shares| store.put(&name("stability"), shares))?;
    counts_far.then(|| store.put(&name("far_count"), &tables.far)).transpose()?;
    let by_file = format!("{folder}files/cluster_sizes");
    tables.by_file.iter().try_for_each(|sizes| store.put(&by_file, sizes))
}
