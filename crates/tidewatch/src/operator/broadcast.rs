//! Gives another operator a broadcast input.
//!
//! Every worker gets the broadcast records in one order, and a checkpoint is never taken with one of them due but
//! unhandled. So all copies of the broadcast state in a checkpoint agree, and any number of workers can resume from it.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Operator, Origin, Upkeep};
use crate::codec::{self, Data, Shape};
use crate::collection::{Declaration, Shelf};
use crate::element::{Announcement, Either, Element, Mark};
use crate::error::{Error, Result};
use crate::function::{Environment, Moment, Outputs};
use crate::key::{KEY_GROUPS, KeyHash, groups_of};
use crate::report::Counts;
use crate::snapshot::{BroadcastPart, Part, overlap};
use crate::storage::{Files, Space};
use crate::time::{EventTime, ProcessingTime};

/// An operator whose function also takes broadcast records.
pub(crate) trait Listener: Operator {
    type Broadcast: Data;

    fn watermark(&self) -> EventTime;

    /// The keys of the `visited` groups must be left out.
    fn hear(
        &mut self,
        record: Self::Broadcast,
        moment: Moment,
        visited: &[Range<usize>],
    ) -> Result<(), Error>;
}

type Input<O> = Either<<O as Operator>::In, Announcement<<O as Listener>::Broadcast>>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Timing {
    /// Whether broadcast records wait for the watermark.
    pub(crate) in_time_order: bool,
    /// Whether those that wait for a time after the end of the input are left unhandled.
    pub(crate) stops_clock: bool,
}

/// When a broadcast record is due, and its number in the order of arrival.
type Turn = (EventTime, u64);

#[derive(Serialize, Deserialize)]
struct Waiting<B> {
    time: EventTime,
    record: B,
    /// An idle input can leave workers at different watermarks, so after a restore some keys may have had it.
    visited: Vec<Range<usize>>,
}

pub(crate) struct BroadcastOperator<O: Listener> {
    inner: O,
    shelf: Shelf,
    space: Space,
    groups: Range<usize>,
    timing: Timing,
    waiting: BTreeMap<Turn, Waiting<O::Broadcast>>,
    received: u64,
    /// Of this run. Only one worker counts them, since all get the same.
    counted: Option<u64>,
    /// A mark that the inner operator gets once the broadcast records before it have been handled.
    approaching: Option<Mark>,
    set_aside: VecDeque<Element<Input<O>>>,
}

impl<O: Listener> BroadcastOperator<O> {
    pub(crate) fn open(
        declarations: Vec<Declaration>,
        timing: Timing,
        mut environment: Environment<O::Out>,
        origin: Origin,
        open_inner: impl FnOnce(Environment<O::Out>, Origin) -> Result<O, Error>,
    ) -> Result<Self, Error> {
        let (space, groups) = (origin.space.clone(), groups_of(origin.worker));
        let all = origin
            .parts
            .iter()
            .filter_map(|part| if let Part::Broadcast(it) = part { Some(&**it) } else { None });
        let ours = all.clone().filter(|part| overlap(&part.groups, &groups).is_some());
        let (part, waiting) = furthest_behind(&space.files, ours)?.unzip();

        let (clock, everything) = (Arc::clone(&environment.clock), 0..KEY_GROUPS);
        let stored = Vec::from_iter(part.and_then(|part| Some((&everything, part.collections.as_ref()?))));
        let shelf =
            Shelf::restore(declarations, clock, space.clone(), 0..KEY_GROUPS, &stored, origin.may_drop)?;
        let mut directory = part.map_or(Ok(None), |part| codec::decode(&part.directory))?;
        shelf.enter(KeyHash(0), &mut directory, EventTime::MIN, EventTime::MIN);
        environment.broadcast = Some(shelf.clone());

        let parts: Vec<_> = all.map(|part| part.data.clone()).collect();
        Ok(Self {
            counted: (origin.worker.index == 0).then_some(0),
            inner: open_inner(environment, Origin { parts: &parts, ..origin })?,
            shelf,
            space,
            groups,
            timing,
            waiting: waiting.unwrap_or_default(),
            received: part.map_or(0, |part| part.received),
            approaching: None,
            set_aside: VecDeque::new(),
        })
    }

    /// When the first waiting record is due, if that is not after `limit`.
    fn due_by(&self, limit: EventTime) -> Option<EventTime> {
        self.waiting.keys().next().map(|turn| turn.0).filter(|&due| due <= limit)
    }

    fn hear_first(&mut self) -> Result<(), Error> {
        let Some((_, Waiting { time, record, visited })) = self.waiting.pop_first() else { return Ok(()) };
        self.inner.hear(record, Moment::of_timer(time, self.inner.watermark()), &visited)
    }

    /// A broadcast record comes after all that is earlier, and before the records and timers of its own instant.
    fn approach(&mut self, mark: Mark) -> Result<(), Error> {
        match self.reach(mark).and_then(|limit| self.due_by(limit)).map(EventTime::just_before) {
            Some(before) if before > self.inner.watermark() && matches!(mark, Mark::Watermark(_)) => {
                self.inner.on_mark(Mark::Watermark(before))
            }
            Some(_) => self.hear_first(),
            None => {
                self.approaching = None;
                self.inner.on_mark(mark)
            }
        }
    }

    /// How far a mark takes time.
    fn reach(&self, mark: Mark) -> Option<EventTime> {
        match mark {
            Mark::Watermark(watermark) => Some(watermark),
            Mark::End { latest } if self.timing.stops_clock => Some(latest),
            Mark::End { .. } => Some(EventTime::MAX),
            Mark::Idle | Mark::Active => None,
        }
    }
}

type Restored<'a, B> = (&'a BroadcastPart, BTreeMap<Turn, Waiting<B>>);

fn furthest_behind<'a, B: Data>(
    files: &Files,
    parts: impl Iterator<Item = &'a BroadcastPart>,
) -> Result<Option<Restored<'a, B>>> {
    let read = |part: &'a BroadcastPart| {
        let bytes = part.waiting.as_ref().map(|file| files.read_whole(file)).transpose()?;
        let waiting = bytes.map(|bytes| codec::decode(&bytes).map_err(Error::mismatch)).transpose()?;
        Ok((part, waiting.unwrap_or_default()))
    };
    let mut parts = parts.map(read).collect::<Result<Vec<Restored<B>>>>()?;
    parts.sort_by_key(|(_, waiting)| waiting.len());
    let Some((part, mut waiting)) = parts.pop() else { return Ok(None) };
    for (turn, record) in &mut waiting {
        for (other, theirs) in &parts {
            match theirs.get(turn) {
                Some(theirs) => record.visited.extend_from_slice(&theirs.visited),
                None => record.visited.push(other.groups.clone()),
            }
        }
    }
    Ok(Some((part, waiting)))
}

impl<O: Listener> Operator for BroadcastOperator<O> {
    type In = Input<O>;
    type Out = O::Out;

    #[inline]
    fn on_record(&mut self, time: EventTime, record: Self::In) -> Result<(), Error> {
        let Announcement { due, record } = match record {
            Either::First(record) => return self.inner.on_record(time, record),
            Either::Second(announcement) => announcement,
        };
        self.received += 1;
        self.counted = self.counted.map(|counted| counted + 1);
        self.waiting.insert((due, self.received), Waiting { time, record, visited: Vec::new() });
        while self
            .due_by(if self.timing.in_time_order { self.inner.watermark() } else { EventTime::MAX })
            .is_some()
        {
            self.hear_first()?;
        }
        Ok(())
    }

    fn on_mark(&mut self, mark: Mark) -> Result<(), Error> {
        self.approaching = Some(mark);
        Ok(())
    }

    fn catch_up(&mut self, budget: &mut usize) -> Result<bool, Error> {
        while self.inner.catch_up(budget)? {
            if self.inner.is_finished() || self.approaching.is_none() && self.set_aside.is_empty() {
                return Ok(true);
            }
            let Some(rest) = budget.checked_sub(1) else { break };
            *budget = rest;
            match self.approaching {
                Some(mark) => self.approach(mark)?,
                None => match self.set_aside.pop_front() {
                    Some(Element::Record(time, record)) => self.on_record(time, record)?,
                    Some(Element::Mark(mark)) => self.on_mark(mark)?,
                    None => {}
                },
            }
        }
        Ok(false)
    }

    fn is_finished(&self) -> bool {
        self.inner.is_finished()
    }

    fn set_aside(&mut self, elements: &mut dyn Iterator<Item = Element<Self::In>>) -> bool {
        if let Some(mark) = self.approaching.take() {
            self.set_aside.push_front(Element::Mark(mark));
        }
        self.set_aside.extend(elements);
        let brings_broadcast = |element: &Element<Self::In>| match element {
            Element::Record(_, record) => matches!(record, Either::Second(_)),
            Element::Mark(mark) => self.reach(*mark).is_some_and(|limit| self.due_by(limit).is_some()),
        };
        if self.set_aside.iter().any(brings_broadcast) {
            return false;
        }
        self.inner.set_aside(&mut std::iter::from_fn(|| match self.set_aside.pop_front()? {
            Element::Record(time, Either::First(record)) => Some(Element::Record(time, record)),
            Element::Record(_, Either::Second(_)) => None,
            Element::Mark(mark) => Some(Element::Mark(mark)),
        }))
    }

    fn keep_up(&mut self) -> Result<Upkeep> {
        let Upkeep { more_to_do, index_bytes } = self.inner.keep_up()?;
        let index_bytes = index_bytes.max(self.shelf.memory_bytes().1);
        Ok(Upkeep { more_to_do: more_to_do | self.shelf.keep_up(0)?, index_bytes })
    }

    fn snapshot(&mut self) -> Result<Part> {
        self.shelf.drop_unclaimed()?;
        let mut directory = None;
        self.shelf.leave(&mut directory);
        let stored_directory = codec::encode(&directory)?.into();
        self.shelf.enter(KeyHash(0), &mut directory, EventTime::MIN, EventTime::MIN);
        Shape::of(&self.waiting, None)?;
        let waiting =
            (!self.waiting.is_empty()).then(|| self.space.files.put("input", &Files::encode(&self.waiting)?));
        Ok(Part::Broadcast(Box::new(BroadcastPart {
            groups: self.groups.clone(),
            data: self.inner.snapshot()?,
            directory: stored_directory,
            collections: self.shelf.snapshot()?,
            received: self.received,
            waiting: waiting.transpose()?,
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
}
