//! Keys as they are shown to people, whether they come from a worker's memory or from a checkpoint.

mod buffered;
mod collections;
mod glossary;
mod key;
mod lookup;

pub use buffered::HeldView;
pub(crate) use buffered::{read_in_flight, read_runs};
pub use collections::CollectionView;
pub use glossary::{Glossary, Meaning};
pub(crate) use key::CollectionReader;
pub use key::{Clock, KeyView, TimerView};
pub(crate) use lookup::hashes_for;
