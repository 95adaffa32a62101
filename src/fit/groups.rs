//! Running the members on groups of ranks, and bringing their answers back to all ranks.

use crate::comm::Spread;
use crate::data::Data;
use crate::matrix::matrix;
use crate::member::{Member, MemberReport};
use crate::rng::Seed;
use crate::timing::Clock;

/// Groups are made fewer, and so larger, until a rank's share of the fit is below this.
const BYTES_PER_RANK: usize = 1 << 29;

/// Roughly what one fit row costs a group while a member runs.
fn bytes_per_fit_row(width: usize) -> usize {
    4 * width + 150
}

pub fn group_count(ranks: usize, members: usize, fit_rows: usize, width: usize) -> usize {
    let fitting = ranks * BYTES_PER_RANK / (fit_rows * bytes_per_fit_row(width));
    ranks.min(members).min(fitting).max(1)
}

/// Each member's group. They are dealt in turn, and then swapped while that evens out the loads.
fn share_out(costs: &[usize], groups: usize) -> Vec<usize> {
    let mut group_of = Vec::from_iter((0..costs.len()).map(|member| member % groups));
    let mut loads = vec![0; groups];
    group_of.iter().zip(costs).for_each(|(&group, cost)| loads[group] += cost);
    loop {
        let before = loads.clone();
        for (a, b) in (0..costs.len()).flat_map(|a| (0..costs.len()).map(move |b| (a, b))) {
            let (from, to, moved) = (group_of[a], group_of[b], costs[a].saturating_sub(costs[b]));
            if moved > 0 && loads[to] + moved < loads[from] {
                (loads[from], loads[to]) = (loads[from] - moved, loads[to] + moved);
                group_of.swap(a, b);
            }
        }
        if loads == before {
            return group_of;
        }
    }
}

/// The members' answers.
pub struct Partitions {
    /// For each member that found clusters, the labels of the rows that this rank holds in `world`.
    pub labels: Vec<Vec<u32>>,
    pub reports: Vec<MemberReport>,
}

/// Collective.
pub fn run_members(world: &Data, members: &[Member], seed: Seed, clock: &Clock) -> Partitions {
    let (comm, total) = (world.comm, world.fit.rows.total);
    let groups = group_count(comm.size(), members.len(), total, world.fit.rows.width());
    let own_group = comm.rank() * groups / comm.size();
    let group = comm.split(own_group);
    let dealt = (groups > 1).then(|| world.fit.deal(comm, &group));
    let regrouped = dealt.as_ref().map(|fit| Data::new(&group, fit, world.search));
    let data = regrouped.as_ref().unwrap_or(world);
    let rows = data.fit.rows.range();

    let group_of =
        share_out(&Vec::from_iter(members.iter().map(|member| member.cost(total))), groups);
    let own = Vec::from_iter((0..members.len()).filter(|&index| group_of[index] == own_group));
    let mut progress = clock.progress(own.len());
    let run = |index: usize| {
        let partition = members[index].run(data, seed.index(index));
        progress.step();
        partition
    };
    let mut own = own.into_iter().map(run).collect::<Vec<_>>().into_iter();

    let (mut labels, mut reports) = (Vec::new(), Vec::new());
    for its_group in group_of {
        let partition = (its_group == own_group).then(|| own.next().expect("ran"));
        let leader = (its_group * comm.size()).div_ceil(groups);
        let report =
            comm.on_rank(leader, || partition.as_ref().expect("the leader ran it").report.clone());
        let own_labels = partition.map(|own| own.labels).unwrap_or_default();
        if report.k > 0 {
            let spread = Spread { local: matrix(own_labels, 1), start: rows.start, total };
            labels.push(spread.fetch(comm, world.fit.rows.range()).into_raw_vec_and_offset().0);
        }
        reports.push(report);
    }
    Partitions { labels, reports }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rising_costs_are_shared_evenly() {
        let costs = Vec::from_iter(1..=12);
        for groups in [1, 2, 3] {
            let mut loads = vec![0; groups];
            share_out(&costs, groups)
                .iter()
                .zip(&costs)
                .for_each(|(&group, cost)| loads[group] += cost);
            assert_eq!(loads, vec![78 / groups; groups]);
        }
    }
}
