//! Broadcast records that have not been handled yet, in the order that every worker handles them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::codec;
use crate::codec::{Data, RoundTrips};
use crate::element::Announcement;
use crate::error::{Error, Result};
use crate::state::storage::snapshot::BroadcastSnapshot;
use crate::state::storage::{FileRef, Files};
use crate::time::EventTime;

/// When a record is due, and its number in the order of arrival.
type Turn = (EventTime, u64);

#[derive(Serialize, Deserialize)]
pub(super) struct Unheard<B> {
    pub(super) time: EventTime,
    pub(super) record: B,
    /// Key groups whose worker had already handled it at a checkpoint.
    pub(super) visited: Vec<Range<usize>>,
}

pub(super) struct Waiting<B> {
    records: BTreeMap<Turn, Unheard<B>>,
    pub(super) received: u64,
    /// When the last one handled was due.
    pub(super) heard_to: EventTime,
    /// The same for the worker that was furthest on at the restore. Nothing may be put before that.
    earliest_due: EventTime,
}

impl<B: Data> Waiting<B> {
    /// Returns also the one of `ours` that is furthest behind, whose broadcast state these records are to be applied to.
    pub(super) fn restore<'a>(
        files: &Files,
        ours: impl Iterator<Item = &'a BroadcastSnapshot>,
        heard_to: EventTime,
    ) -> Result<(Self, Option<&'a BroadcastSnapshot>)> {
        let read = |part: &'a BroadcastSnapshot| {
            let bytes = part.waiting.as_ref().map(|file| files.read_whole(file)).transpose()?;
            let records = bytes.map(|bytes| codec::decode(&bytes).map_err(Error::mismatch)).transpose()?;
            Ok((part, records.unwrap_or_default()))
        };
        let mut parts = ours.map(read).collect::<Result<Vec<(_, BTreeMap<Turn, Unheard<B>>)>>>()?;
        parts.sort_by_key(|(_, records)| records.len());
        let (part, records) = parts.pop().unzip();
        let mut records = records.unwrap_or_default();
        for (turn, record) in &mut records {
            for (other, theirs) in &parts {
                match theirs.get(turn) {
                    Some(theirs) => record.visited.extend_from_slice(&theirs.visited),
                    None => record.visited.push(other.groups.clone()),
                }
            }
        }
        let received = part.map_or(0, |part| part.received);
        Ok((Self { records, received, heard_to, earliest_due: heard_to }, part))
    }

    pub(super) fn snapshot(&self, files: &Files) -> Result<Option<FileRef>> {
        RoundTrips::default().check_records(self.records.values().map(|it| &it.record))?;
        (!self.records.is_empty()).then(|| files.put_input(&self.records)).transpose()
    }

    pub(super) fn push(&mut self, time: EventTime, Announcement { due, record }: Announcement<B>) {
        self.received += 1;
        self.records.insert(
            (due.max(self.earliest_due), self.received),
            Unheard { time, record, visited: Vec::new() },
        );
    }

    /// When the first is due, if that is not after `limit`.
    #[inline]
    pub(super) fn due_by(&self, limit: EventTime) -> Option<EventTime> {
        self.records.keys().next().map(|turn| turn.0).filter(|&due| due <= limit)
    }

    pub(super) fn pop(&mut self) -> Option<Unheard<B>> {
        let ((due, _), record) = self.records.pop_first()?;
        self.heard_to = self.heard_to.max(due);
        Some(record)
    }
}
