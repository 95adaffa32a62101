//! Running the members on groups of ranks, and bringing their answers back to all ranks.

use crate::comm::Spread;
use crate::data::Data;
use crate::graph::Nearby;
use crate::matrix::{arg_max, matrix};
use crate::member::{Member, MemberReport};
use crate::rng::Seed;
use crate::timing::Clock;

/// Groups are made fewer, and so larger, until a rank's share of the fit is below this.
const BYTES_PER_RANK: usize = 1 << 29;

/// About one part in this many of a member's work gains nothing from more ranks.
const MOST_SPEEDUP: usize = 8;

/// Roughly what one fit row costs a group while a member runs.
fn bytes_per_fit_row(width: usize) -> usize {
    4 * width + 150
}

/// Which ranks run which members. No result depends on it.
pub struct Schedule {
    group_of: Vec<usize>,
    /// Each group's first rank, and then the number of ranks.
    firsts: Vec<usize>,
}

impl Schedule {
    pub fn new(ranks: usize, members: &[Member], fit_rows: usize, width: usize) -> Self {
        let least = (fit_rows * bytes_per_fit_row(width)).div_ceil(BYTES_PER_RANK).clamp(1, ranks);
        let costs = Vec::from_iter(members.iter().map(|member| member.cost(fit_rows)));
        let (group_of, loads) = share_out(&costs, members.len().clamp(1, ranks / least));
        Self { group_of, firsts: first_ranks(&loads, least, ranks) }
    }

    pub fn groups(&self) -> usize {
        self.firsts.len() - 1
    }

    /// How many ranks run each member.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.group_of.iter().map(|&group| self.firsts[group + 1] - self.firsts[group])
    }
}

/// Each group's first rank, and then `ranks`. Past the `least`, a rank goes where it lifts most.
fn first_ranks(loads: &[usize], least: usize, ranks: usize) -> Vec<usize> {
    let mut sizes = vec![least; loads.len()];
    for _ in least * loads.len()..ranks {
        let busiest =
            arg_max(loads.iter().zip(&sizes).map(|(load, size)| load / size + load / MOST_SPEEDUP));
        sizes[busiest] += 1;
    }
    (0..=sizes.len()).map(|group| sizes[..group].iter().sum()).collect()
}

/// Each member's group, and each group's load. They are dealt in turn, and then swapped while that evens out the loads.
fn share_out(costs: &[usize], groups: usize) -> (Vec<usize>, Vec<usize>) {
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
            return (group_of, loads);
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
pub fn run_members(
    world: &Data,
    members: &[Member],
    pool: Option<usize>,
    seed: Seed,
    clock: &Clock,
) -> Partitions {
    let (comm, total) = (world.comm, world.fit.rows.total);
    let schedule = Schedule::new(comm.size(), members, total, world.fit.rows.width());
    let (groups, Schedule { group_of, firsts }) = (schedule.groups(), schedule);
    let own_group = firsts.partition_point(|&first| first <= comm.rank()) - 1;
    let group = comm.split(own_group);
    let nearby = pool.map(|size| Nearby::new(world, &group, size));
    let needs_rows = groups > 1 && !members.iter().all(Member::is_pooled);
    let dealt = needs_rows.then(|| world.fit.deal(comm, &group));
    let regrouped = dealt.as_ref().map(|fit| Data::new(&group, fit, world.search));
    let data = regrouped.as_ref().or((groups == 1).then_some(world));

    let own = Vec::from_iter((0..members.len()).filter(|&index| group_of[index] == own_group));
    let mut progress = clock.progress(own.len());
    let run = |index: usize| {
        let partition = members[index].run(&group, data, nearby.as_ref(), seed.index(index));
        progress.step();
        partition
    };
    let mut own = own.into_iter().map(run).collect::<Vec<_>>().into_iter();

    let (mut labels, mut reports) = (Vec::new(), Vec::new());
    for (member, its_group) in members.iter().zip(group_of) {
        let partition = (its_group == own_group).then(|| own.next().expect("ran"));
        let leader = firsts[its_group];
        let report =
            comm.on_rank(leader, || partition.as_ref().expect("the leader ran it").report.clone());
        let own_labels = partition.map(|own| own.labels).unwrap_or_default();
        if report.k > 0 {
            let nearby = nearby.as_ref().filter(|_| member.is_pooled());
            let start = match data.filter(|_| nearby.is_none()) {
                Some(data) => data.fit.rows.start,
                None => group.share(total).start,
            };
            let spread = Spread { local: matrix(own_labels, 1), start, total };
            let fetched = || spread.fetch(comm, world.fit.rows.range());
            let own = nearby.map_or_else(fetched, |nearby| nearby.restore(comm, &spread));
            labels.push(own.into_raw_vec_and_offset().0);
        }
        reports.push(report);
    }
    Partitions { labels, reports }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spare_ranks_follow_the_loads() {
        assert_eq!(first_ranks(&[100, 300, 800], 1, 12), [0, 1, 3, 12]);
        assert_eq!(first_ranks(&[100, 300, 800], 3, 12), [0, 3, 6, 12]);
    }

    #[test]
    fn rising_costs_are_shared_evenly() {
        let costs = Vec::from_iter(1..=12);
        for groups in [1, 2, 3] {
            let mut loads = vec![0; groups];
            share_out(&costs, groups)
                .0
                .iter()
                .zip(&costs)
                .for_each(|(&group, cost)| loads[group] += cost);
            assert_eq!(loads, vec![78 / groups; groups]);
        }
    }
}
