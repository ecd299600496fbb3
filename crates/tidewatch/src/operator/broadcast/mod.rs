//! Gives another operator a broadcast input.
//!
//! Every worker handles the broadcast records in one order. At a checkpoint some may be further on than others, so a
//! worker that takes over from several starts from the one furthest behind, and leaves out the keys that the others had.

mod waiting;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use self::waiting::{Unheard, Waiting};
use super::{Maintenance, Operator, RestoreContext};
use crate::api::function::{CallbackTime, Environment, Outputs};
use crate::codec;
use crate::codec::Data;
use crate::element::{Announcement, Either, Element, Marker};
use crate::error::{Error, Result, broken_invariant};
use crate::key::{KEY_GROUPS, KeyHash, groups_of};
use crate::metrics::{KeyInspector, KeyLookup, TaskMetrics};
use crate::report::Counts;
use crate::state::collection::{CollectionStore, Declaration};
use crate::state::storage::StoreContext;
use crate::state::storage::snapshot::{BroadcastSnapshot, OperatorSnapshot, overlap};
use crate::state::store::Sample;
use crate::time::{EventTime, ProcessingTime};

/// An operator whose function also takes broadcast records.
pub(crate) trait Listener: Operator {
    type Broadcast: Data;

    fn watermark(&self) -> EventTime;

    /// The unhandled input that its snapshot holds and its restore returns, if it can hold any.
    fn backlog(&mut self) -> Option<&mut VecDeque<Element<Self::In>>>;

    /// The keys of the `visited` groups must be left out.
    fn hear(
        &mut self,
        record: Self::Broadcast,
        moment: CallbackTime,
        visited: &[Range<usize>],
    ) -> Result<(), Error>;
}

#[derive(Clone, Copy)]
pub(crate) struct Timing {
    /// Whether the broadcast's timestamps are on the same clock as the other input's.
    pub(crate) holds_time: bool,
    /// Whether broadcast records wait for the watermark.
    pub(crate) in_time_order: bool,
    /// Whether those that wait for a time after the end of the input are left unhandled.
    pub(crate) stops_clock: bool,
}

pub(crate) struct BroadcastOperator<O: Listener> {
    inner: O,
    collections: CollectionStore,
    space: StoreContext,
    groups: Range<usize>,
    timing: Timing,
    waiting: Waiting<O::Broadcast>,
    /// Of this run. Only one worker counts them, since all get the same.
    counted: Option<u64>,
    /// A mark that the inner operator gets once the broadcast records before it have been handled.
    approaching: Option<Marker>,
    /// The inner operator's, kept here so that none of its marks can pass a broadcast record.
    backlog: VecDeque<Element<O::In>>,
}

impl<O: Listener> BroadcastOperator<O> {
    pub(crate) fn open(
        declarations: Vec<Declaration>,
        timing: Timing,
        mut environment: Environment<O::Out>,
        origin: RestoreContext,
        open_inner: impl FnOnce(Environment<O::Out>, RestoreContext) -> Result<O, Error>,
    ) -> Result<Self, Error> {
        let (space, groups, is_first) =
            (origin.space.clone(), groups_of(origin.worker), origin.worker.index == 0);
        let all = origin
            .parts
            .iter()
            .filter_map(|part| if let OperatorSnapshot::Broadcast(it) = part { Some(&**it) } else { None });
        let ours = all.clone().filter(|part| overlap(&part.groups, &groups).is_some());
        let heard_to = all.clone().map(|part| part.heard_to).max().unwrap_or(EventTime::MIN);
        let (waiting, part) = Waiting::restore(&space.files, ours, heard_to)?;

        let (clock, everything) = (Arc::clone(&environment.clock), 0..KEY_GROUPS);
        let stored = Vec::from_iter(part.and_then(|part| Some((&everything, part.collections.as_ref()?))));
        let collections = CollectionStore::restore(
            declarations,
            clock,
            space.clone(),
            0..KEY_GROUPS,
            &stored,
            origin.may_drop,
        )?;
        let mut directory = part.map_or(Ok(None), |part| codec::decode(&part.directory))?;
        collections.enter(KeyHash(0), &mut directory, EventTime::MIN, EventTime::MIN);
        environment.broadcast = Some(collections.clone());

        let parts: Vec<_> = all.map(|part| part.data.clone()).collect();
        let mut inner = open_inner(environment, RestoreContext { parts: &parts, ..origin })?;
        let (backlog, counted) =
            (inner.backlog().map(std::mem::take).unwrap_or_default(), is_first.then_some(0));
        Ok(Self { inner, collections, space, groups, timing, waiting, counted, approaching: None, backlog })
    }

    /// In time order even an overdue one waits for the next mark: until then, an earlier one may still come.
    fn receive(&mut self, time: EventTime, announcement: Announcement<O::Broadcast>) -> Result<(), Error> {
        self.counted = self.counted.map(|counted| counted + 1);
        self.waiting.push(time, announcement);
        while !self.timing.in_time_order && self.waiting.due_by(EventTime::MAX).is_some() {
            self.hear_first()?;
        }
        Ok(())
    }

    fn hear_first(&mut self) -> Result<(), Error> {
        let Unheard { time, record, visited } = self
            .waiting
            .pop()
            .ok_or_else(|| broken_invariant("a broadcast record is due, and is missing"))?;
        let watermark = self.inner.watermark();
        let moment = if self.timing.holds_time {
            CallbackTime::of_timer(time, watermark)
        } else {
            CallbackTime::just_after(watermark)
        };
        self.inner.hear(record, moment, &visited)
    }

    /// A broadcast record comes after all that is earlier, and before the records and timers of its own instant.
    fn approach(&mut self, mark: Marker) -> Result<(), Error> {
        let limit = match mark {
            Marker::Watermark(watermark) => Some(watermark),
            Marker::End { latest } => Some(if self.timing.stops_clock { latest } else { EventTime::MAX }),
            Marker::Idle => Some(self.inner.watermark()),
            Marker::Active | Marker::Proven(_) | Marker::PastStalls(_) => None,
        };
        match limit.and_then(|limit| self.waiting.due_by(limit)).map(EventTime::just_before) {
            Some(before) if before > self.inner.watermark() && matches!(mark, Marker::Watermark(_)) => {
                self.inner.on_mark(Marker::Watermark(before))
            }
            Some(_) => self.hear_first(),
            None => {
                self.approaching = None;
                self.inner.on_mark(mark)
            }
        }
    }

    fn swap_backlogs(&mut self) {
        if let Some(theirs) = self.inner.backlog() {
            std::mem::swap(theirs, &mut self.backlog);
        }
    }
}

impl<O: Listener> Operator for BroadcastOperator<O> {
    type In = Either<O::In, Announcement<O::Broadcast>>;
    type Out = O::Out;

    #[inline]
    fn on_record(&mut self, time: EventTime, record: Self::In) -> Result<(), Error> {
        match record {
            Either::First(record) => self.inner.on_record(time, record),
            Either::Second(announcement) => self.receive(time, announcement),
        }
    }

    fn on_mark(&mut self, mark: Marker) -> Result<(), Error> {
        self.approaching = Some(mark);
        Ok(())
    }

    fn catch_up(&mut self, budget: &mut usize) -> Result<bool, Error> {
        while self.inner.catch_up(budget)? {
            if self.inner.is_finished() || self.approaching.is_none() && self.backlog.is_empty() {
                return Ok(true);
            }
            let Some(rest) = budget.checked_sub(1) else { break };
            *budget = rest;
            match self.approaching {
                Some(mark) => self.approach(mark)?,
                None => match self.backlog.pop_front() {
                    Some(Element::Record(time, record)) => self.inner.on_record(time, record)?,
                    Some(Element::Marker(mark)) => self.approaching = Some(mark),
                    None => {}
                },
            }
        }
        Ok(false)
    }

    fn is_finished(&self) -> bool {
        self.inner.is_finished()
    }

    /// A broadcast record that needn't wait for the watermark overtakes what is set aside, as it could have on its way.
    fn set_aside(&mut self, elements: &mut dyn Iterator<Item = Element<Self::In>>) -> Result<bool, Error> {
        if self.inner.backlog().is_none() {
            return Ok(false);
        }
        if let Some(mark) = self.approaching.take() {
            self.backlog.push_front(Element::Marker(mark));
        }
        for element in elements {
            match element {
                Element::Record(time, Either::Second(announcement)) => self.receive(time, announcement)?,
                Element::Record(time, Either::First(record)) => {
                    self.backlog.push_back(Element::Record(time, record))
                }
                Element::Marker(mark) => self.backlog.push_back(Element::Marker(mark)),
            }
        }
        Ok(true)
    }

    fn keep_up(&mut self) -> Result<Maintenance> {
        let Maintenance { more_to_do, index_bytes } = self.inner.keep_up()?;
        let index_bytes = index_bytes.max(self.collections.memory_bytes().1);
        Ok(Maintenance { more_to_do: more_to_do | self.collections.compact()?, index_bytes })
    }

    fn snapshot(&mut self) -> Result<OperatorSnapshot> {
        self.collections.drop_unclaimed()?;
        let mut directory = None;
        self.collections.leave(&mut directory);
        let stored_directory = codec::encode(&directory)?.into();
        self.collections.enter(KeyHash(0), &mut directory, EventTime::MIN, EventTime::MIN);
        self.swap_backlogs();
        let data = self.inner.snapshot()?;
        self.swap_backlogs();
        Ok(OperatorSnapshot::Broadcast(Box::new(BroadcastSnapshot {
            groups: self.groups.clone(),
            data,
            directory: stored_directory,
            collections: self.collections.snapshot()?,
            received: self.waiting.received,
            heard_to: self.waiting.heard_to,
            waiting: self.waiting.snapshot(&self.space.files)?,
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
        Counts { records: counts.records + self.counted.unwrap_or(0), ..counts }
    }

    fn reading(&mut self) -> TaskMetrics {
        self.inner.reading()
    }

    fn with_keys(&mut self) -> Option<&mut dyn KeyInspector> {
        self.inner.with_keys().is_some().then_some(self)
    }
}

impl<O: Listener> KeyInspector for BroadcastOperator<O> {
    fn look_up(&mut self, hashes: &[KeyHash]) -> Result<KeyLookup> {
        self.swap_backlogs();
        let sighting = self.inner.with_keys().map(|keys| keys.look_up(hashes));
        self.swap_backlogs();
        sighting.unwrap_or_else(|| Ok(KeyLookup::default()))
    }

    fn samples(&mut self) -> Result<[Sample; 2]> {
        self.inner.with_keys().map_or_else(|| Ok(Default::default()), |keys| keys.samples())
    }
}
