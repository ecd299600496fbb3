//! Inference: what a sample of the records says about the options.
//!
//! With a rule, a [`Sample`] shows whether its fields and conditions fit, and what the input has instead. The prescan
//! and the check of a live source both gather one, and share the checks in `compounds` and `due_days`. With
//! no rule yet, the sampled blocks are held by column, which `profile` describes and `proposal` turns into a command to
//! try.
//!
//! May import: `error`, `event`, `outcome`, `spec`, `watch`, `input`, `decode`.

mod columns;
mod compounds;
mod due_days;
mod profile;
mod proposal;
mod sample;

pub(crate) use compounds::CompoundCheck;
pub(crate) use due_days::{DueDayCheck, DueTimes};
pub use profile::{FieldProfile, Profile, profile};
pub use proposal::{Proposal, RuleKind};
pub(crate) use sample::{Coverage, Sample, not_in_input};
