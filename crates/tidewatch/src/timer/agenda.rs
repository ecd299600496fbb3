//! All of an operator's timers on one worker, in the order in which they are due.
//!
//! A key's own [`KeyTimers`] is the truth; the queues only say where to look. So cancelling touches no queue,
//! and leaves a stale entry that is dropped when its time comes.

use super::{Due, KeyTimers, TimeQueue, Timer};
use crate::key::KeyHash;
use crate::time::TimerTime;

#[derive(Default)]
pub(crate) struct Agenda {
    pub(crate) event: TimeQueue,
    pub(crate) processing: TimeQueue,
    pending: usize,
}

impl Agenda {
    pub(crate) fn pending(&self) -> usize {
        self.pending
    }

    pub(crate) fn stale_entries(&self) -> usize {
        (self.event.len() + self.processing.len()).saturating_sub(self.pending)
    }

    /// Adds a timer to the key in `slot`. One with the same name is moved.
    #[inline(always)]
    pub(crate) fn set(&mut self, timers: &mut KeyTimers, hash: KeyHash, slot: usize, timer: Timer) {
        // Nearly every key has just one timer, which is set and then moved.
        match timers {
            KeyTimers::None => (*timers, self.pending) = (KeyTimers::One(timer), self.pending + 1),
            KeyTimers::One(only)
                if only.name.is_some() && only.name == timer.name && only.time != timer.time =>
            {
                only.time = timer.time
            }
            _ => return self.set_among_others(timers, hash, slot, timer),
        }
        self.enqueue(timer.time, hash, slot);
    }

    fn set_among_others(&mut self, timers: &mut KeyTimers, hash: KeyHash, slot: usize, timer: Timer) {
        if let Some(moved) = timer.name.and_then(|name| timers.named(name)).filter(|old| *old != timer) {
            self.remove(timers, moved);
        }
        if timers.insert(timer) {
            self.enqueue(timer.time, hash, slot);
            self.pending += 1;
        }
    }

    #[inline]
    pub(crate) fn remove(&mut self, timers: &mut KeyTimers, timer: Timer) {
        self.pending -= usize::from(timers.remove(timer));
    }

    #[inline]
    pub(crate) fn enqueue(&mut self, time: TimerTime, hash: KeyHash, slot: usize) {
        let (queue, at_ms) = match time {
            TimerTime::Event(time) => (&mut self.event, time.unix_millis()),
            TimerTime::Processing(time) => (&mut self.processing, time.unix_millis()),
        };
        queue.push(Due { at_ms, hash, slot });
    }
}
