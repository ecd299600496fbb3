//! What can be said of an input without running a job on it.

mod columns;
mod profile;
mod proposal;

pub use profile::{FieldProfile, Profile, profile};
pub use proposal::{Proposal, RuleKind};
