//! Keys as they are shown to people, whether they come from a worker's memory or from a checkpoint.

mod collections;
mod glossary;
mod key;
mod lookup;
mod waiting;

pub use collections::CollectionView;
pub use glossary::{Glossary, Meaning};
pub use key::{Clock, KeyView, TimerView};
pub(crate) use key::{CollectionReader, outline};
pub(crate) use lookup::hashes_for;
pub use waiting::HeldView;
pub(crate) use waiting::{read_backlog, read_runs};
