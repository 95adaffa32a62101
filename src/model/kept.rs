//! What a model keeps beyond its votes: the rows that `update` goes on from, and known classes.

use crate::error::Result;
use crate::io::output::Store;
use ndarray::{Array2, Ix1};
use serde::{Deserialize, Serialize};

/// A bounded uniform sample of all the rows that the model has learnt from.
#[derive(Clone)]
pub struct Reservoir {
    /// rows × prepared columns
    pub rows: Array2<f32>,
    /// Uniform from 0 to 1 over all rows that were ever seen. The lowest stay.
    pub tickets: Vec<f64>,
    /// The update that brought each row; 0 for the fit.
    pub born: Vec<u32>,
    pub history: History,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct History {
    pub seed: u64,
    pub updates: u32,
    /// The cluster numbers that updates have given out: the first, and the one after the last.
    pub added: [u32; 2],
}

/// The known classes, as they spread over the anchors.
#[derive(Clone)]
pub struct Classes {
    pub names: Vec<String>,
    /// Each anchor's place in `names`, or −1.
    pub of_anchor: Vec<i32>,
}

impl Reservoir {
    /// Its rows are among the model's large tables.
    pub(super) fn save(&self, store: &Store) -> Result<()> {
        store.put("model/reservoir/tickets", &self.tickets)?;
        store.put("model/reservoir/born", &self.born)?;
        store.put_json("model/reservoir", "history", &self.history)
    }

    /// `width` is the anchors'.
    pub(super) fn load(store: &Store, width: usize) -> Result<Self> {
        let loaded = Self {
            rows: store.get("model/reservoir/rows")?,
            tickets: store.get::<_, Ix1>("model/reservoir/tickets")?.to_vec(),
            born: store.get::<_, Ix1>("model/reservoir/born")?.to_vec(),
            history: store.get_json("model/reservoir", "history")?,
        };
        let Self { rows, tickets, born, history } = &loaded;
        let is_whole = rows.dim() == (tickets.len(), width)
            && born.len() == tickets.len()
            && history.updates < u32::MAX
            && born.iter().all(|&born| born <= history.updates)
            && rows.iter().all(|value| value.is_finite());
        if is_whole { Ok(loaded) } else { Err(store.damaged("its kept rows do not fit together")) }
    }
}

impl Classes {
    pub(super) fn save(&self, store: &Store) -> Result<()> {
        store.put("model/classes/of_anchor", &self.of_anchor)?;
        store.put_json("model/classes", "names", &self.names)
    }

    pub(super) fn load(store: &Store) -> Result<Self> {
        let names: Vec<String> = store.get_json("model/classes", "names")?;
        let of_anchor: Vec<i32> = store.get::<_, Ix1>("model/classes/of_anchor")?.to_vec();
        match of_anchor.iter().all(|&class| (-1..names.len() as i32).contains(&class)) {
            true => Ok(Self { names, of_anchor }),
            false => Err(store.damaged("an anchor's class has no name")),
        }
    }
}
