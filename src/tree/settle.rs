//! Second thoughts about single seeds. A part can take in a seed whose neighbours end up on the
//! other side of a split, and the seed then follows them.

use super::clumps::Clumping;
use super::stored::Tree;
use super::web::Web;

/// A seed's own vote, beside 1 for all its neighbours. The members saw more rows than the seeds
/// are, so their word stands unless the neighbours clearly outvote it.
const OWN_VOTE: f32 = 0.6;
const ROUNDS: usize = 2;
/// A seed is looked at again if this share of its neighbours' votes went against it.
const DOUBT: f32 = 0.3;

/// For each seed, the seed whose place in the tree it takes. `tree` has a leaf for each clump, and
/// the seeds as its anchors.
pub fn settle(web: &Web, clumping: &Clumping, tree: &Tree) -> Vec<u32> {
    let (mut place, mut votes) = (Vec::from_iter(0..web.rows.len() as u32), Vec::new());
    let mut doubted = place.clone();
    for _ in 0..ROUNDS {
        for seed in std::mem::take(&mut doubted) {
            let (strands, leaf) = (web.strands_from(seed), |seed: u32| tree.leaf[seed as usize]);
            let own = leaf(place[seed as usize]);
            let (total, against) = strands.clone().fold((0.0, 0.0), |(total, against), strand| {
                let differs = f32::from(leaf(place[strand.to as usize]) != own);
                (total + strand.rows, against + differs * strand.rows)
            });
            doubted.extend((against > DOUBT * total).then_some(seed));
            // A leaf with over half of the votes wins, and no clump may be emptied.
            if 2.0 * against <= (1.0 + OWN_VOTE) * total
                || clumping.tops.binary_search(&seed).is_ok()
            {
                continue;
            }
            votes.clear();
            votes.push((place[seed as usize], OWN_VOTE * total));
            for strand in strands {
                let other = place[strand.to as usize];
                match votes.iter_mut().find(|vote| leaf(vote.0) == leaf(other)) {
                    Some(vote) => vote.1 += strand.rows,
                    None => votes.push((other, strand.rows)),
                }
            }
            place[seed as usize] = tree.winner(&mut votes);
        }
    }
    place
}
