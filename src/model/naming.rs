//! The classes of clusters, and the clusters of a few rows.

use super::labeller::Labeller;
use super::voters::Voters;
use crate::comm::Comm;
use crate::matrix::arg_max;
use ndarray::Array2;

impl Voters {
    /// Each cluster's place among the classes' names, or −1: whichever most of its rows have.
    pub fn class_numbers(&self, level: usize) -> Option<Vec<i32>> {
        let (classes, level) = (self.classes.as_ref()?, &self.levels[level]);
        let mut rows = Array2::<u64>::zeros((level.k(), classes.names.len() + 1));
        for ((&cluster, class), own) in level.cluster.iter().zip(&classes.of_anchor).zip(&self.rows)
        {
            rows[[cluster as usize, (class + 1) as usize]] += own;
        }
        Some(rows.rows().into_iter().map(|rows| arg_max(rows) as i32 - 1).collect())
    }

    /// Each cluster's class, or empty text. `None` if the fit knew no classes.
    pub fn cluster_classes(&self, level: usize) -> Option<Vec<String>> {
        let names = &self.classes.as_ref()?.names;
        let name = |class: i32| names.get(class as usize).cloned().unwrap_or_default();
        Some(self.class_numbers(level)?.into_iter().map(name).collect())
    }

    /// Collective. A function that gives prepared rows their clusters in the first level.
    pub fn first_level(&self, comm: &Comm) -> impl Fn(&Array2<f32>) -> Vec<u32> + use<'_> {
        let labeller = Labeller::new(comm, self, 0, false);
        move |rows| {
            let labelled = labeller.label(&Comm::solo(), rows, &[], &[]);
            labelled.levels[0].labels.iter().map(|&label| label as u32).collect()
        }
    }
}
