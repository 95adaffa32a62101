//! Dealing consecutive items to ranks.

use std::ops::Range;

/// Part `part` of `parts` near-equal, consecutive parts of `0..total`.
pub fn share(total: usize, part: usize, parts: usize) -> Range<usize> {
    let edge = |part: usize| (total as u128 * part as u128 / parts as u128) as usize;
    edge(part)..edge(part + 1)
}

/// The part whose [`share`] holds `item`.
pub fn owner(total: usize, item: usize, parts: usize) -> usize {
    ((item + 1) * parts - 1) / total
}

/// Like [`share`], in whole blocks of `block` rows.
pub fn block_share(total: usize, block: usize, part: usize, parts: usize) -> Range<usize> {
    let blocks = share(total.div_ceil(block), part, parts);
    (blocks.start * block).min(total)..(blocks.end * block).min(total)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_lies_in_its_owners_share() {
        for (total, parts) in [(1, 1), (2, 8), (1000, 7), (48, 48)] {
            assert!(
                (0..total)
                    .all(|item| share(total, owner(total, item, parts), parts).contains(&item))
            );
        }
    }

    #[test]
    fn shares_tile_the_rows_with_empty_ranks_too() {
        for (total, parts) in [(0, 3), (2, 8), (1000, 7), (5_000_000_001, 48)] {
            let mut next = 0;
            for part in 0..parts {
                let rows = block_share(total, 16, part, parts);
                assert_eq!(rows.start, next);
                assert!(rows.start.is_multiple_of(16) || rows.is_empty());
                next = rows.end;
            }
            assert_eq!(next, total);
        }
    }
}
