//! The result's tables about the clusters and the files.

use super::columns::folder;
use super::tally::Totals;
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
    for (index, level) in totals.levels.iter().enumerate() {
        let name = |part| folder(voters, index) + "clusters/" + part;
        store.put(&name("size"), &level.sizes)?;
        store.put(&name("typical_row"), &totals.typical_rows[index])?;
        totals.means[index].as_ref().map(|means| store.put(&name("mean"), means)).transpose()?;
    }
    if let Some(fit) = summary.fit.as_ref().filter(|fit| !fit.exemplar_rows.is_empty()) {
        store.put("clusters/exemplar_row", &fit.exemplar_rows)?;
    }
    if voters.levels.len() > 1 {
        for name in ["labels", "confidence", "region", "clusters"] {
            store.link(&(folder(voters, 0) + name), name)?;
        }
    }
    store.put("preview/rows", &totals.preview_rows)?;
    store.put("preview/points", &totals.preview_points)?;
    let ranges: Vec<[usize; 2]> = input.files().map(|(_, rows)| [rows.start, rows.end]).collect();
    store.put("files/rows", ndarray::aview2(&ranges))?;
    store.put_text("files/path", ranges.len(), 0, &summary.inputs)?;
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
