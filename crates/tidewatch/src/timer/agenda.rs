//! The timers of an operator's keys in memory, in the order in which they are due.
//!
//! A key's own [`KeyTimers`] is the truth; the queues only say where to look. So cancelling touches no queue,
//! and leaves a stale entry that is dropped when its time comes.

use super::{Due, KeyTimers, Pending, TimeQueue, Timer, TimerName, Track};
use crate::key::KeyHash;

/// What becomes of a new timer. The last two serve the end of the input, which must itself end.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Intake {
    #[default]
    Normal,
    /// An event timer goes on the deferred track.
    Defer,
    /// It is only counted, here.
    Count(u64),
}

#[derive(Default)]
pub(crate) struct Agenda {
    queues: [TimeQueue; Track::COUNT],
    pending: usize,
    pub(crate) intake: Intake,
}

impl Agenda {
    pub(crate) fn pending(&self) -> usize {
        self.pending
    }

    pub(crate) fn stale_entries(&self) -> usize {
        self.queues.iter().map(TimeQueue::len).sum::<usize>().saturating_sub(self.pending)
    }

    #[inline]
    pub(crate) fn queue(&mut self, track: Track) -> &mut TimeQueue {
        &mut self.queues[track as usize]
    }

    #[inline]
    pub(crate) fn earliest_ms(&self, track: Track) -> Option<i64> {
        self.queues[track as usize].earliest_ms()
    }

    pub(crate) fn clear(&mut self) {
        *self = Self { intake: self.intake, ..Self::default() };
    }

    /// Takes on the timers that the key in `slot` already has.
    pub(crate) fn add_all(&mut self, timers: &KeyTimers, hash: KeyHash, slot: usize) {
        timers
            .iter()
            .for_each(|Pending { track, at_ms, .. }| self.queue(track).push(Due { at_ms, hash, slot }));
        self.pending += timers.len();
    }

    /// Adds a timer to the key in `slot`. One with the same name is moved.
    #[inline(always)]
    pub(crate) fn set(&mut self, timers: &mut KeyTimers, hash: KeyHash, slot: usize, timer: Timer) {
        let timer = Pending::from(timer);
        // Nearly every key has just one timer, which is set and then moved.
        match (self.intake, &mut *timers) {
            (Intake::Normal, KeyTimers::None) => {
                (*timers, self.pending) = (KeyTimers::One(timer), self.pending + 1)
            }
            (Intake::Normal, KeyTimers::One(only))
                if only.has_name_of(&timer) && only.at_ms != timer.at_ms =>
            {
                *only = timer
            }
            _ => return self.set_among_others(timers, hash, slot, timer),
        }
        self.queue(timer.track).push(Due { at_ms: timer.at_ms, hash, slot });
    }

    fn set_among_others(&mut self, timers: &mut KeyTimers, hash: KeyHash, slot: usize, mut timer: Pending) {
        if timers.first_from(timer) == Some(timer) {
            return;
        }
        if let Some(name) = timer.name {
            self.cancel(timers, name);
        }
        match &mut self.intake {
            Intake::Count(count) => return *count += 1,
            Intake::Defer if timer.track == Track::Event => timer.track = Track::Deferred,
            Intake::Defer | Intake::Normal => {}
        }
        if timers.insert(timer) {
            self.queue(timer.track).push(Due { at_ms: timer.at_ms, hash, slot });
            self.pending += 1;
        }
    }

    /// Makes `at_ms` the key's one timer on a track of expiry.
    pub(crate) fn set_expiry(
        &mut self,
        timers: &mut KeyTimers,
        hash: KeyHash,
        slot: usize,
        track: Track,
        at_ms: Option<i64>,
    ) {
        let (old, timer) = (timers.earliest_ms(track), |at_ms| Pending { track, at_ms, name: None });
        if old == at_ms {
            return;
        }
        if let Some(old) = old {
            self.remove(timers, timer(old));
        }
        if let Some(at_ms) = at_ms {
            timers.insert(timer(at_ms));
            self.queue(track).push(Due { at_ms, hash, slot });
            self.pending += 1;
        }
    }

    #[inline]
    pub(crate) fn cancel(&mut self, timers: &mut KeyTimers, name: TimerName) {
        if let Some(timer) = timers.named(name) {
            self.remove(timers, timer);
        }
    }

    pub(crate) fn delete(&mut self, timers: &mut KeyTimers, timer: Timer) {
        let timer = Pending::from(timer);
        self.remove(timers, timer);
        if timer.track == Track::Event && self.intake != Intake::Normal {
            self.remove(timers, Pending { track: Track::Deferred, ..timer });
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, timers: &mut KeyTimers, timer: Pending) {
        self.pending -= usize::from(timers.remove(timer));
    }
}
