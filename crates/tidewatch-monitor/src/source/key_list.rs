//! A source that tells a silence rule which keys are expected: all of them at first, and in a live job each change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, Job, Result, Stream, Watermarks};

use crate::event::{Basis, Event, KeyedEvent, Payload};
use crate::watch::{ExpectedKeys, KeyList, now, operator_id};

const SOURCE_ID: &str = "expected";
const KEYS_PER_READ: usize = 2_048;

#[derive(Clone)]
pub(crate) struct KeyListSource {
    pub(super) keys: Arc<ExpectedKeys>,
    pub(super) watched_from: WatchedFrom,
}

/// From when an expected key is watched.
#[derive(Clone)]
pub(super) enum WatchedFrom {
    /// A finite input's earliest time.
    Instant(EventTime),
    /// From when it is seen in the list, which is followed until the job's input has ended.
    WhenListed { has_input_ended: Arc<AtomicBool> },
}

impl KeyListSource {
    pub(crate) fn add_to<'job>(self, job: &'job Job, rule: &str) -> Stream<'job, KeyedEvent> {
        // As an idle input, the list doesn't hold the rule's time back.
        job.source(
            &operator_id(SOURCE_ID, rule),
            self,
            Watermarks::from_source().with_idleness(Duration::ZERO),
        )
    }
}

impl Source for KeyListSource {
    type Record = KeyedEvent;
    /// How many of the list's rows have been emitted.
    type Position = usize;
    type Reader = KeyListReader;

    fn partitions(&self) -> Result<usize> {
        Ok(1)
    }

    fn display_name(&self, _: usize) -> Option<String> {
        Some("the expected keys".to_owned())
    }

    fn open(&self, _: usize, after: Option<usize>) -> Result<KeyListReader> {
        // A live job's list may have changed, so it is emitted again. That does nothing to a key that is watched already.
        let next_row = after.filter(|_| matches!(self.watched_from, WatchedFrom::Instant(_))).unwrap_or(0);
        Ok(KeyListReader {
            source: self.clone(),
            earlier: Arc::default(),
            list: self.keys.current(),
            next_row,
        })
    }
}

pub(crate) struct KeyListReader {
    source: KeyListSource,
    /// The version that the rule knows, and the one that it is being told of.
    earlier: Arc<KeyList>,
    list: Arc<KeyList>,
    /// An index into the rows of `list`, and after those into the rows of `earlier`.
    next_row: usize,
}

impl KeyListReader {
    /// The marker for a row that is new, changed or gone.
    fn change(&self, index: usize, from: EventTime) -> Option<KeyedEvent> {
        let Some((key, limit)) = self.list.rows.get(index) else {
            let (key, _) = self.earlier.rows.get(index - self.list.rows.len())?;
            return self
                .list
                .get(key)
                .is_none()
                .then(|| (key.clone(), Event::watch_marker(Basis::Delisted, from)));
        };
        let marker = || Event {
            payload: limit.map(|it| Box::new(Payload::Limit(it))),
            ..Event::watch_marker(Basis::Listed, from)
        };
        (self.earlier.get(key) != Some(*limit)).then(|| (key.clone(), marker()))
    }
}

impl SourceReader for KeyListReader {
    type Record = KeyedEvent;
    type Position = usize;

    fn read(&mut self, out: &mut SourceOutput<KeyedEvent>) -> Result<ReadStatus> {
        // A finite job's markers come just before its first records. A live job's have no time, and so apply at once.
        let (from, stamp) = match self.source.watched_from {
            WatchedFrom::Instant(from) => (from, from.just_before()),
            WatchedFrom::WhenListed { .. } => (now(), EventTime::MIN),
        };
        let rows = self.list.rows.len() + self.earlier.rows.len();
        if self.next_row < rows {
            let read = self.next_row..rows.min(self.next_row + KEYS_PER_READ);
            self.next_row = read.end;
            out.emit_batch(read.filter_map(|index| Some((stamp, self.change(index, from)?))));
            return Ok(ReadStatus::More);
        }
        let current = self.source.keys.current();
        Ok(match &self.source.watched_from {
            WatchedFrom::WhenListed { has_input_ended } if !has_input_ended.load(Relaxed) => {
                if !Arc::ptr_eq(&current, &self.list) {
                    (self.earlier, self.next_row) = (std::mem::replace(&mut self.list, current), 0);
                }
                ReadStatus::CaughtUp
            }
            _ => ReadStatus::Ended,
        })
    }

    fn position(&self) -> usize {
        self.next_row
    }
}
