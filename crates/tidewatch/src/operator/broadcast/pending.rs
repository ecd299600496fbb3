//! Broadcast records that have not been handled yet, in the order that every worker handles them.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::codec::{self, Data, RoundTrips};
use crate::error::{Error, Result};
use crate::state::storage::snapshot::BroadcastSnapshot;
use crate::state::storage::{FileRef, Files};
use crate::time::EventTime;
use crate::time::element::BroadcastRecord;

/// When a record is due, and its number in the order of arrival.
type OrderKey = (EventTime, u64);

/// A queued broadcast record. Checkpoints store it, so its field names must not change.
#[derive(Serialize, Deserialize)]
pub(super) struct PendingRecord<B> {
    pub(super) time: EventTime,
    pub(super) record: B,
    /// Key groups whose worker had already handled it at a checkpoint.
    pub(super) visited: Vec<Range<usize>>,
}

pub(super) struct PendingBroadcasts<B> {
    records: BTreeMap<OrderKey, PendingRecord<B>>,
    pub(super) received: u64,
    /// When the last handled record was due.
    pub(super) handled_to: EventTime,
    /// The highest `handled_to` of any worker at the restore. No record goes before it, so that workers agree.
    earliest_due: EventTime,
}

impl<B: Data> PendingBroadcasts<B> {
    /// Restores the queue from the snapshots that overlap this worker's key groups. Also returns the one that is
    /// furthest behind, whose broadcast state the queued records must be applied to.
    pub(super) fn restore<'a>(
        files: &Files,
        ours: impl Iterator<Item = &'a BroadcastSnapshot>,
        handled_to: EventTime,
    ) -> Result<(Self, Option<&'a BroadcastSnapshot>)> {
        let read = |part: &'a BroadcastSnapshot| {
            let bytes = part.waiting.as_ref().map(|file| files.read_whole(file)).transpose()?;
            let records = bytes.map(|bytes| codec::decode(&bytes).map_err(Error::mismatch)).transpose()?;
            Ok((part, records.unwrap_or_default()))
        };
        let mut parts = ours.map(read).collect::<Result<Vec<(_, BTreeMap<OrderKey, PendingRecord<B>>)>>>()?;
        parts.sort_by_key(|(_, records)| records.len());
        let (part, records) = parts.pop().unzip();
        let mut records = records.unwrap_or_default();
        for (order, record) in &mut records {
            for (other, theirs) in &parts {
                match theirs.get(order) {
                    Some(theirs) => record.visited.extend_from_slice(&theirs.visited),
                    None => record.visited.push(other.groups.clone()),
                }
            }
        }
        let received = part.map_or(0, |part| part.received);
        Ok((Self { records, received, handled_to, earliest_due: handled_to }, part))
    }

    pub(super) fn snapshot(&self, files: &Files) -> Result<Option<FileRef>> {
        RoundTrips::default().check_records(self.records.values().map(|pending| &pending.record))?;
        (!self.records.is_empty()).then(|| files.put_input(&self.records)).transpose()
    }

    pub(super) fn push(&mut self, time: EventTime, BroadcastRecord { due, record }: BroadcastRecord<B>) {
        self.received += 1;
        let order = (due.max(self.earliest_due), self.received);
        self.records.insert(order, PendingRecord { time, record, visited: Vec::new() });
    }

    /// When the first record is due, if that is not after `limit`.
    #[inline]
    pub(super) fn due_by(&self, limit: EventTime) -> Option<EventTime> {
        self.records.keys().next().map(|order| order.0).filter(|&due| due <= limit)
    }

    pub(super) fn pop(&mut self) -> Option<PendingRecord<B>> {
        let ((due, _), record) = self.records.pop_first()?;
        self.handled_to = self.handled_to.max(due);
        Some(record)
    }
}
