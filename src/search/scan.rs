//! Scanning a shortlist by the quickest way that this CPU has. All ways give the same bits.

use super::kernel::{Neighbors, Scan};
use ndarray::ArrayRef2;
use pulp::Arch;

pub fn run(arch: Arch, scan: Scan) {
    #[cfg(target_arch = "x86_64")]
    let mut scan = scan;
    #[cfg(target_arch = "x86_64")]
    if let Some(open) = super::sieve::sift(arch, &mut scan) {
        return arch.dispatch(Scan { group: &open, ..scan });
    }
    arch.dispatch(scan);
}

/// Each row's `count` nearest among all the anchors.
pub fn scan_all(rows: &ArrayRef2<f32>, anchors: &ArrayRef2<f32>, count: usize) -> Neighbors {
    let mut found = Neighbors::blank(rows.nrows(), count.min(anchors.nrows()));
    let [group, shortlist] = &[rows, anchors].map(|all| Vec::from_iter(0..all.nrows() as u32));
    if !group.is_empty() {
        run(Arch::new(), Scan { rows, group, anchors, shortlist, found: &mut found });
    }
    found
}
