//! Second thoughts about single seeds. A part can take in a seed whose neighbours end up on the
//! other side of a split, and the seed then follows them.

use super::stored::Tree;
use super::web::Web;
use crate::comm::Comm;

/// A seed's own vote, beside 1 for all its neighbours. The members saw more rows than the seeds
/// are, so their word stands unless the neighbours clearly outvote it.
const OWN_VOTE: f32 = 0.6;
const ROUNDS: usize = 2;
/// A seed gets a look if this share of its links leave its clump.
const DOUBT: f32 = 0.3;

/// The rows of a seed's strands, and of those among them that lead to another `group`.
fn leaning<G: PartialEq>(web: &Web, seed: u32, group: impl Fn(u32) -> G) -> (f32, f32) {
    web.strands_from(seed).fold((0.0, 0.0), |(total, against), strand| {
        (total + strand.rows, against + f32::from(group(strand.to) != group(seed)) * strand.rows)
    })
}

/// Collective. The seeds that might move, given each one's `top` seed. No clump may be emptied.
pub fn doubted(comm: &Comm, web: &Web, top: &[u32]) -> Vec<u32> {
    let is_doubted = |&seed: &u32| {
        let (total, against) = leaning(web, seed, |seed| top[seed as usize]);
        against > DOUBT * total && top[seed as usize] != seed
    };
    let own = comm.share(top.len()).map(|seed| seed as u32);
    comm.all_gather(&Vec::from_iter(own.filter(is_doubted)))
}

/// For each seed, the seed whose place in the tree it takes. `tree` has a leaf for each clump, and
/// the seeds as its anchors.
pub fn settle(web: &Web, doubted: &[u32], tree: &Tree) -> Vec<u32> {
    let (mut place, mut votes) = (Vec::from_iter(0..web.rows.len() as u32), Vec::new());
    let leaf = |seed: u32| tree.leaf[seed as usize];
    for _ in 0..ROUNDS {
        for &seed in doubted {
            let (total, against) = leaning(web, seed, |seed| leaf(place[seed as usize]));
            // A leaf with over half of the votes wins.
            if 2.0 * against <= (1.0 + OWN_VOTE) * total {
                continue;
            }
            votes.clear();
            votes.push((place[seed as usize], OWN_VOTE * total));
            for strand in web.strands_from(seed) {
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
