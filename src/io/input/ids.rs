//! Whether a column that was taken for the ids by its first rows tells all rows apart.

use super::part::Part;
use crate::comm::Comm;
use crate::error::Result;
use crate::rng::mix;

const ROWS_PER_READ: usize = 1 << 14;
/// How many values are compared, at 16 bytes each over all ranks. Of more, an even share of the
/// distinct values is followed through all rows.
const MOST_COMPARED: usize = 1 << 23;

/// Collective. Takes back the guessed ids if a value repeats within a file.
pub fn confirm(comm: &Comm, parts: &mut [Part]) -> Result<()> {
    let rows: usize = parts.iter().filter(|part| part.guessed_ids.is_some()).map(Part::rows).sum();
    if rows == 0 {
        return Ok(());
    }
    let bound = (MOST_COMPARED as f64 / rows as f64 * u64::MAX as f64) as u64;
    let (own, mut start, mut hashes) = (comm.share(rows), 0, Vec::new());
    let mut read = |(file, part): (u64, &Part)| {
        let (Some(ids), Some(_)) = (&part.ids, &part.guessed_ids) else { return Ok(()) };
        let [from, to] = [own.start, own.end].map(|row| row.saturating_sub(start).min(part.rows()));
        start += part.rows();
        for first in (from..to).step_by(ROWS_PER_READ) {
            let cells = ids.read(first..to.min(first + ROWS_PER_READ))?;
            let hash = |&key: &i64| mix(mix(key as u64) ^ file);
            hashes.extend(cells.keys().iter().map(hash).filter(|&hash| hash <= bound));
            // One value may fill the column.
            if hashes.len() > 2 * MOST_COMPARED {
                break;
            }
        }
        Ok(())
    };
    comm.agree((0..).zip(&*parts).try_for_each(&mut read))?;
    let repeats = |hashes: &mut [u64]| {
        hashes.sort_unstable();
        comm.total(usize::from(hashes.windows(2).any(|pair| pair[0] == pair[1]))) > 0
    };
    if repeats(&mut hashes)
        || comm.size() > 1 && repeats(&mut comm.route(hashes, |&hash| hash as usize % comm.size()))
    {
        for part in parts {
            let Some(column) = part.guessed_ids.take() else { continue };
            part.ids = None;
            part.notes.push(format!(
                "column {column} repeats values, so it gives no row ids, and is left out"
            ));
        }
    }
    Ok(())
}
