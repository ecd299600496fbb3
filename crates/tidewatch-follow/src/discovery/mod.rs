//! Finds the files to follow, by polling, since file notifications don't work on NFS.
//!
//! A [`Lister`] walks the *named* paths, which are those that the user gave. It adds the rotations beside named files,
//! and leaves out hidden and excluded ones. A [`ScanSchedule`] says when to list them again. This module only proposes
//! candidates: whether one holds new records is decided by its content.
//!
//! May import: `file`.

mod cache;
mod listing;
mod schedule;

pub(crate) use cache::{FolderCache, by_id};
pub(crate) use listing::{ListedFile, Lister};
pub(crate) use schedule::ScanSchedule;
