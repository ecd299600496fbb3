//! Reads a checkpoint's keys and buffered records.

use std::ops::ControlFlow;

use super::SavedState;
use crate::codec::{self, Json};
use crate::error::{Error, Result};
use crate::key::KeyHash;
use crate::metrics::MAX_SHOWN;
use crate::metrics::view::{CollectionReader, HeldView, KeyView, read_in_flight, read_runs};
use crate::state::storage::snapshot::{CollectionsSnapshot, KeyedSnapshot};
use crate::state::store::{StoreReader, read_node};
use crate::time::timer::TimerKind;

impl SavedState {
    /// Shows `visit` each key of an operator, in no order, with all the items of its lists and maps.
    ///
    /// # Errors
    /// If a file is damaged, or with the first error of `visit`.
    pub fn for_each_key(
        &self,
        operator: &str,
        mut visit: impl FnMut(KeyView) -> Result<()>,
    ) -> Result<(), Error> {
        for part in self.keyed_parts_of(operator) {
            self.with_collections(part.collections.as_ref(), usize::MAX, true, |collections| {
                StoreReader::open(self.files(), &part.state)?.for_each(|hash, entry| {
                    KeyView::all_in(hash, entry, Some(collections))?.into_iter().try_for_each(&mut visit)
                })
            })?;
        }
        Ok(())
    }

    /// Shows `visit` each record that had reached an operator and not yet its function, in no order.
    ///
    /// # Errors
    /// As for [`for_each_key`](Self::for_each_key).
    pub fn for_each_held_record(
        &self,
        operator: &str,
        mut visit: impl FnMut(HeldView) -> Result<()>,
    ) -> Result<(), Error> {
        for part in self.keyed_parts_of(operator) {
            let mut visit_all =
                |records: Vec<_>| records.into_iter().try_for_each(&mut visit).map(ControlFlow::Continue);
            _ = read_runs(self.files(), &part.held.runs, None, &mut visit_all)?;
            if let Some(backlog) = &part.backlog {
                _ = visit_all(read_in_flight(self.files(), backlog, None)?)?;
            }
        }
        Ok(())
    }

    /// The keys with these hashes, each with the first items of its lists and maps.
    pub(crate) fn find(&self, part: &KeyedSnapshot, hashes: &[KeyHash]) -> Result<Vec<(KeyHash, KeyView)>> {
        self.with_collections(part.collections.as_ref(), MAX_SHOWN, false, |collections| {
            let mut keys = Vec::new();
            for (hash, entry) in StoreReader::open(self.files(), &part.state)?.find(hashes)? {
                let views = KeyView::all_in(hash, &entry, Some(collections))?;
                keys.extend(views.into_iter().map(|key| (hash, key)));
            }
            Ok(keys)
        })
    }

    pub(crate) fn due_before(&self, part: &KeyedSnapshot, kind: TimerKind, at_ms: i64) -> Result<u64> {
        StoreReader::open(self.files(), &part.state)?.due_before(kind, at_ms)
    }

    /// The keys that the snapshot keeps as samples, as text. They may have gone since.
    pub(crate) fn sample_keys(part: &KeyedSnapshot) -> impl Iterator<Item = String> {
        let samples = part.state.samples.keys.iter().chain(&part.held.samples.keys);
        samples
            .filter_map(|sample| codec::decode::<(KeyHash, _)>(sample).ok())
            .map(|(_, key)| Json::of(&key).to_text())
    }

    /// Gives `read` access to lists and maps. If it `reads_all` keys, an index of the chunks is worth its memory.
    pub(super) fn with_collections<T>(
        &self,
        part: Option<&CollectionsSnapshot>,
        max_items: usize,
        reads_all: bool,
        read: impl FnOnce(&mut CollectionReader) -> Result<T>,
    ) -> Result<T> {
        let mut nodes = part.map(|part| StoreReader::open(self.files(), &part.nodes)).transpose()?;
        let chunk = &mut |owner, number| {
            read_node(owner, number, |hash| match &mut nodes {
                Some(nodes) if reads_all => nodes.get(hash),
                Some(nodes) => Ok(nodes.find(&[hash])?.pop().map(|(_, entry)| entry)),
                None => Ok(None),
            })
        };
        let handles = part.map_or(&[][..], |part| &part.handles);
        read(&mut CollectionReader { handles, chunk, max_items, reads_all })
    }
}
