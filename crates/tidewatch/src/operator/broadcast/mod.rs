//! Wraps a keyed or an unkeyed operator, and gives it a broadcast input and broadcast state.
//!
//! Every worker handles the broadcast records in the same order, but at a checkpoint some may be further on than
//! others. So a worker that restores the key groups of several starts from the one furthest behind, and skips the keys
//! whose worker had already handled a record.

mod adapter;
mod pending;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::adapter::{BroadcastAdapter, KeyedBroadcastAdapter};
use self::pending::{PendingBroadcasts, PendingRecord};
use super::{Maintenance, Operator, RestoreContext};
use crate::api::function::{CallbackTime, Environment, Outputs};
use crate::codec::{self, Data};
use crate::error::{Error, Result, broken_invariant};
use crate::key::{KEY_GROUPS, KeyHash, groups_of};
use crate::metrics::{KeyInspector, KeyLookup, TaskMetrics};
use crate::report::Counts;
use crate::state::collection::{CollectionStore, Declaration};
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::{BroadcastSnapshot, OperatorSnapshot, overlap};
use crate::state::store::KeySample;
use crate::time::element::{BroadcastRecord, Either, Element, Marker};
use crate::time::{EventTime, ProcessingTime};

/// An operator whose function also takes broadcast records.
pub(crate) trait BroadcastReceiver: Operator {
    type Broadcast: Data;

    fn watermark(&self) -> EventTime;

    /// Calls `process_broadcast_element`. It must not visit the keys of the `visited` key groups.
    fn on_broadcast(
        &mut self,
        record: Self::Broadcast,
        when: CallbackTime,
        visited: &[Range<usize>],
    ) -> Result<(), Error>;
}

/// How broadcast records are ordered against the other input.
#[derive(Clone, Copy)]
pub(crate) struct BroadcastTiming {
    /// Whether the broadcast input's watermark holds time back, so that its timestamps are comparable with the other's.
    pub(crate) holds_time: bool,
    /// Whether broadcast records wait for the watermark.
    pub(crate) in_time_order: bool,
    /// Whether broadcast records that are stamped after the end of the input are left unhandled.
    pub(crate) stops_clock: bool,
}

pub(crate) struct BroadcastOperator<O: BroadcastReceiver> {
    inner: O,
    collections: CollectionStore,
    storage: StoreContext,
    groups: Range<usize>,
    timing: BroadcastTiming,
    pending: PendingBroadcasts<O::Broadcast>,
    /// The number of broadcast records in this run. All workers get the same records, so only the first counts them.
    received: Option<u64>,
    /// A marker that the inner operator gets once the broadcast records before it have been handled.
    next_marker: Option<Marker>,
    /// The inner operator's in-flight buffer, kept here so that no marker in it can overtake a broadcast record.
    in_flight: VecDeque<Element<O::In>>,
}

impl<O: BroadcastReceiver> BroadcastOperator<O> {
    pub(crate) fn open(
        declarations: Vec<Declaration>,
        timing: BroadcastTiming,
        mut env: Environment<O::Out>,
        restore: RestoreContext,
        open_inner: impl FnOnce(Environment<O::Out>, RestoreContext) -> Result<O, Error>,
    ) -> Result<Self, Error> {
        let RestoreContext { worker, ref storage, parts, may_drop } = restore;
        let (storage, groups) = (storage.clone(), groups_of(worker));
        let all = parts.iter().filter_map(|part| match part {
            OperatorSnapshot::Broadcast(part) => Some(&**part),
            _ => None,
        });
        let ours = all.clone().filter(|part| overlap(&part.groups, &groups).is_some());
        let handled_to = all.clone().map(|part| part.handled_to).max().unwrap_or(EventTime::MIN);
        let (pending, part) = PendingBroadcasts::restore(&storage.files, ours, handled_to)?;

        let (clock, everything) = (Arc::clone(&env.clock), 0..KEY_GROUPS);
        let stored = Vec::from_iter(part.and_then(|part| Some((&everything, part.collections.as_ref()?))));
        let collections =
            CollectionStore::restore(declarations, clock, storage.clone(), 0..KEY_GROUPS, &stored, may_drop)?;
        let mut directory = part.map_or(Ok(None), |part| codec::decode(&part.directory))?;
        collections.enter(KeyHash(0), &mut directory, EventTime::MIN, EventTime::MIN);
        env.broadcast = Some(collections.clone());

        let parts: Vec<_> = all.map(|part| part.data.clone()).collect();
        let mut inner = open_inner(env, RestoreContext { parts: &parts, ..restore })?;
        let in_flight = inner.in_flight().map(std::mem::take).unwrap_or_default();
        let (received, next_marker) = ((worker.index == 0).then_some(0), None);
        Ok(Self { inner, collections, storage, groups, timing, pending, received, next_marker, in_flight })
    }

    /// Queues a broadcast record. In time order even an overdue one waits for a marker: an earlier one may yet come.
    fn receive(&mut self, time: EventTime, record: BroadcastRecord<O::Broadcast>) -> Result<(), Error> {
        self.received = self.received.map(|received| received + 1);
        self.pending.push(time, record);
        while !self.timing.in_time_order && self.pending.due_by(EventTime::MAX).is_some() {
            self.handle_next()?;
        }
        Ok(())
    }

    fn handle_next(&mut self) -> Result<(), Error> {
        let missing = || broken_invariant("a broadcast record is due, and is missing");
        let PendingRecord { time, record, visited } = self.pending.pop().ok_or_else(missing)?;
        let when = match self.timing.holds_time {
            true => CallbackTime::of_timer(time, self.inner.watermark()),
            false => CallbackTime::just_after(self.inner.watermark()),
        };
        self.inner.on_broadcast(record, when, &visited)
    }

    /// Takes one step towards passing on `marker`. A broadcast record is handled after everything that is earlier, and
    /// before the records and timers of its own instant.
    fn step_to_marker(&mut self, marker: Marker) -> Result<(), Error> {
        let limit = match marker {
            Marker::Watermark(watermark) => Some(watermark),
            Marker::End { latest } => Some(if self.timing.stops_clock { latest } else { EventTime::MAX }),
            Marker::Idle => Some(self.inner.watermark()),
            Marker::Active | Marker::Proven(_) | Marker::PastStalls(_) => None,
        };
        match limit.and_then(|limit| self.pending.due_by(limit)).map(EventTime::just_before) {
            Some(before) if before > self.inner.watermark() && matches!(marker, Marker::Watermark(_)) => {
                self.inner.on_marker(Marker::Watermark(before))
            }
            Some(_) => self.handle_next(),
            None => {
                self.next_marker = None;
                self.inner.on_marker(marker)
            }
        }
    }

    /// Lends the in-flight buffer to the inner operator, for a snapshot or a lookup. A second call takes it back.
    fn swap_in_flight(&mut self) {
        if let Some(theirs) = self.inner.in_flight() {
            std::mem::swap(theirs, &mut self.in_flight);
        }
    }
}

impl<O: BroadcastReceiver> Operator for BroadcastOperator<O> {
    type In = Either<O::In, BroadcastRecord<O::Broadcast>>;
    type Out = O::Out;

    #[inline]
    fn on_record(&mut self, time: EventTime, record: Self::In) -> Result<(), Error> {
        match record {
            Either::First(record) => self.inner.on_record(time, record),
            Either::Second(record) => self.receive(time, record),
        }
    }

    fn should_yield(&self) -> bool {
        self.inner.should_yield()
    }

    fn on_marker(&mut self, marker: Marker) -> Result<(), Error> {
        self.next_marker = Some(marker);
        Ok(())
    }

    fn run_pending(&mut self, budget: &mut usize) -> Result<bool, Error> {
        while self.inner.run_pending(budget)? {
            if self.inner.is_finished() || self.next_marker.is_none() && self.in_flight.is_empty() {
                return Ok(true);
            }
            let Some(rest) = budget.checked_sub(1) else { break };
            *budget = rest;
            match self.next_marker {
                Some(marker) => self.step_to_marker(marker)?,
                None => match self.in_flight.pop_front() {
                    Some(Element::Record(time, record)) => self.inner.on_record(time, record)?,
                    Some(Element::Marker(marker)) => self.next_marker = Some(marker),
                    None => {}
                },
            }
        }
        Ok(false)
    }

    fn is_finished(&self) -> bool {
        self.inner.is_finished()
    }

    /// A broadcast record that need not wait for the watermark overtakes buffered input, as it might in transit.
    fn buffer_in_flight(&mut self, take: impl FnOnce() -> Vec<Element<Self::In>>) -> Result<bool, Error> {
        if self.inner.in_flight().is_none() {
            return Ok(false);
        }
        if let Some(marker) = self.next_marker.take() {
            self.in_flight.push_front(Element::Marker(marker));
        }
        for element in take() {
            match element {
                Element::Record(time, Either::Second(record)) => self.receive(time, record)?,
                Element::Record(time, Either::First(record)) => {
                    self.in_flight.push_back(Element::Record(time, record))
                }
                Element::Marker(marker) => self.in_flight.push_back(Element::Marker(marker)),
            }
        }
        Ok(true)
    }

    fn maintain(&mut self) -> Result<Maintenance> {
        let Maintenance { more_to_do, index_bytes } = self.inner.maintain()?;
        let index_bytes = index_bytes.max(self.collections.memory_bytes().1);
        Ok(Maintenance { more_to_do: more_to_do | self.collections.compact()?, index_bytes })
    }

    fn snapshot(&mut self) -> Result<OperatorSnapshot> {
        self.collections.drop_unclaimed()?;
        let mut directory = None;
        self.collections.leave(&mut directory);
        let stored_directory = codec::encode(&directory)?.into();
        self.collections.enter(KeyHash(0), &mut directory, EventTime::MIN, EventTime::MIN);
        self.swap_in_flight();
        let data = self.inner.snapshot()?;
        self.swap_in_flight();
        Ok(OperatorSnapshot::Broadcast(Box::new(BroadcastSnapshot {
            groups: self.groups.clone(),
            data,
            directory: stored_directory,
            collections: self.collections.snapshot()?,
            received: self.pending.received,
            handled_to: self.pending.handled_to,
            waiting: self.pending.snapshot(&self.storage.files)?,
        })))
    }

    fn fire_processing_timers(&mut self, budget: usize) -> Result<Option<ProcessingTime>, Error> {
        self.inner.fire_processing_timers(budget)
    }

    fn outputs(&mut self) -> &mut Outputs<O::Out> {
        self.inner.outputs()
    }

    fn counts(&self) -> Counts {
        let counts = self.inner.counts();
        Counts { records: counts.records + self.received.unwrap_or(0), ..counts }
    }

    fn metrics(&mut self) -> TaskMetrics {
        self.inner.metrics()
    }

    fn key_inspector(&mut self) -> Option<&mut dyn KeyInspector> {
        self.inner.key_inspector().is_some().then_some(self)
    }
}

impl<O: BroadcastReceiver> KeyInspector for BroadcastOperator<O> {
    fn look_up(&mut self, hashes: &[KeyHash]) -> Result<KeyLookup> {
        self.swap_in_flight();
        let lookup = self.inner.key_inspector().map(|keys| keys.look_up(hashes));
        self.swap_in_flight();
        lookup.unwrap_or_else(|| Ok(KeyLookup::default()))
    }

    fn samples(&mut self) -> Result<[KeySample; 2]> {
        self.inner.key_inspector().map_or_else(|| Ok(Default::default()), |keys| keys.samples())
    }

    fn processed_to(&mut self) -> EventTime {
        self.inner.key_inspector().map_or(EventTime::MIN, |keys| keys.processed_to())
    }

    fn read(&mut self, hash: KeyHash, read: Box<dyn std::any::Any + Send>) {
        self.swap_in_flight();
        if let Some(keys) = self.inner.key_inspector() {
            keys.read(hash, read);
        }
        self.swap_in_flight();
    }
}
