//! What an export copies from the result.

use super::rows::Slot;

/// A per-row dataset of the result.
#[derive(Clone, Copy)]
pub enum Values {
    Labels(Slot),
    Shares(Slot),
    Flags(Slot),
}
