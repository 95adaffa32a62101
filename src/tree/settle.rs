//! Second thoughts about single seeds. A part can take in a seed whose neighbours end up on the
//! other side of a split, and the seed then follows them.

use super::clumps::Clumping;
use super::stored::Tree;
use super::web::Web;

/// A seed's own vote, beside 1 for all its neighbours. The members saw more rows than the seeds
/// are, so their word stands unless the neighbours clearly outvote it.
const OWN_VOTE: f32 = 0.6;
const ROUNDS: usize = 2;

/// For each seed, the seed whose place in the tree it takes. `tree` has a leaf for each clump, and
/// the seeds as its anchors.
pub fn settle(web: &Web, clumping: &Clumping, tree: &Tree) -> Vec<u32> {
    let (mut place, mut votes) = (Vec::from_iter(0..web.rows.len() as u32), Vec::new());
    for _ in 0..ROUNDS {
        for strands in web.strands.chunk_by(|a, b| a.from == b.from) {
            let seed = strands[0].from;
            let leaf = |seed: u32| tree.leaf[seed as usize];
            let total: f32 = strands.iter().map(|strand| strand.rows).sum();
            votes.clear();
            votes.push((place[seed as usize], OWN_VOTE * total));
            for strand in strands {
                let other = place[strand.to as usize];
                match votes.iter_mut().find(|vote| leaf(vote.0) == leaf(other)) {
                    Some(vote) => vote.1 += strand.rows,
                    None => votes.push((other, strand.rows)),
                }
            }
            // No clump may be emptied.
            if total > 0.0 && clumping.tops.binary_search(&seed).is_err() {
                place[seed as usize] = tree.winner(&mut votes);
            }
        }
    }
    place
}
