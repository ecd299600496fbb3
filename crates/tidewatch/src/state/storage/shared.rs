//! The incremental snapshot of a position that a source's partitions share: a changelog of numbered entries.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{FileRef, Files};
use crate::error::Result;

/// Changes stay in the manifest until they take this much, so that a small position needs no file.
const MAX_RECENT_BYTES: usize = 32 << 10;
/// The estimated size of an entry apart from its value.
const ENTRY_BYTES: usize = 8;

/// An encoded entry, with its number. `None` removes an earlier one.
type Change = (u64, Option<ByteBuf>);
type Changes = BTreeMap<u64, Option<ByteBuf>>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct SharedSnapshot {
    /// The changelog's files, oldest first. The first is a full copy of the entries.
    pub(crate) files: Vec<FileRef>,
    /// What has changed since the last file.
    recent: Changes,
}

impl SharedSnapshot {
    /// Whether the later files outweigh the first, so that it pays to start again from a full copy.
    pub(crate) fn is_outdated(&self) -> bool {
        let sum = |files: &[FileRef]| files.iter().map(|file| file.bytes).sum::<u64>();
        self.files.split_first().is_some_and(|(first, later)| sum(later) > first.bytes)
    }

    pub(crate) fn add(&mut self, changes: impl IntoIterator<Item = Change>, files: &Files) -> Result<()> {
        self.recent.extend(changes);
        if self.files.is_empty() {
            self.recent.retain(|_, entry| entry.is_some());
        }
        let bytes = self.recent.values().map(|entry| ENTRY_BYTES + entry.as_ref().map_or(0, |it| it.len()));
        if bytes.sum::<usize>() > MAX_RECENT_BYTES {
            self.files.push(files.put("position", &Files::encode(&std::mem::take(&mut self.recent))?)?);
        }
        Ok(())
    }

    /// Replays the changelog, and returns the current entries in order of their numbers.
    pub(crate) fn entries(&self, files: &Files) -> Result<Vec<ByteBuf>> {
        let mut entries = Changes::new();
        for file in &self.files {
            entries.extend(files.decode::<Changes>(file)?);
        }
        entries.extend(self.recent.clone());
        Ok(entries.into_values().flatten().collect())
    }
}
