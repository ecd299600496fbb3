//! Inference: what a sample of the records says about the options.
//!
//! With a rule, a [`Sample`] shows whether its fields and conditions fit, and what the input has instead. The prescan
//! and the check of a live source both gather one, and share the checks in `compounds` and `due_days`. With
//! no rule yet, `columns` holds the sampled records by `column`, and `proposal` tries rules on them, helped by their
//! `names`. `profile` leads that search, and reads the input again if `text_logs` or `arrays` finds a better way to.
//!
//! May import: `error`, `event`, `outcome`, `spec`, `watch`, `input`, `decode`.

mod arrays;
mod column;
mod columns;
mod compounds;
mod due_days;
mod names;
mod profile;
mod proposal;
mod sample;
mod text_logs;

pub(crate) use compounds::CompoundCheck;
pub(crate) use due_days::{DueDayCheck, DueTimes};
pub use profile::{FieldProfile, Profile, profile};
pub use proposal::{Candidate, Proposal, RuleKind};
pub(crate) use sample::{Coverage, Sample, not_in_input};
