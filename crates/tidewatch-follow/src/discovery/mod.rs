//! Discovery.

mod cache;
mod listing;
mod schedule;

pub(crate) use cache::{FolderCache, by_id};
pub(crate) use listing::{ListedFile, Lister};
pub(crate) use schedule::ScanSchedule;
