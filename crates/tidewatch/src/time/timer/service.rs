//! Orders the timers of an operator's in-memory keys by when they are due.
//!
//! A key's own [`KeyTimers`] is the truth; the queues only say where to look. So cancelling touches no queue,
//! and leaves a stale entry that is dropped when its time comes.

use super::{KeyTimers, QueueEntry, RawTimer, TimeQueue, Timer, TimerCounts, TimerKind, TimerName};
use crate::key::KeyHash;

/// What happens to a newly set timer. At the end of the input, timers that set further timers must not loop for ever.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum TimerPolicy {
    #[default]
    Normal,
    /// An event timer becomes [`TimerKind::Deferred`], and never fires.
    Defer,
    /// The timer is dropped, and counted here as unfired.
    Count(u64),
}

#[derive(Default)]
pub(crate) struct TimerService {
    queues: [TimeQueue; TimerKind::COUNT],
    pub(crate) counts: TimerCounts,
    pub(crate) policy: TimerPolicy,
}

impl TimerService {
    pub(crate) fn pending(&self) -> usize {
        self.counts.iter().sum::<i64>() as usize
    }

    pub(crate) fn stale_entries(&self) -> usize {
        self.queues.iter().map(TimeQueue::len).sum::<usize>().saturating_sub(self.pending())
    }

    #[inline]
    pub(crate) fn queue(&mut self, kind: TimerKind) -> &mut TimeQueue {
        &mut self.queues[kind as usize]
    }

    #[inline]
    pub(crate) fn earliest_ms(&self, kind: TimerKind) -> Option<i64> {
        self.queues[kind as usize].earliest_ms()
    }

    pub(crate) fn clear(&mut self) {
        *self = Self { policy: self.policy, ..Self::default() };
    }

    /// Queues the timers that the key in `slot` already has, such as when it is loaded from disk.
    pub(crate) fn add_all(&mut self, timers: &KeyTimers, hash: KeyHash, slot: usize) {
        timers.iter().for_each(|timer| self.add(timer, hash, slot));
    }

    #[inline(always)]
    fn add(&mut self, RawTimer { kind, at_ms, .. }: RawTimer, hash: KeyHash, slot: usize) {
        self.queue(kind).push(QueueEntry { at_ms, hash, slot });
        self.counts[kind as usize] += 1;
    }

    /// Adds a timer to the key in `slot`. One with the same name is moved.
    #[inline(always)]
    pub(crate) fn set(&mut self, timers: &mut KeyTimers, hash: KeyHash, slot: usize, timer: Timer) {
        let timer = RawTimer::from(timer);
        // The fast paths: nearly every key has just one timer, which is set and then moved.
        match (self.policy, &mut *timers) {
            (TimerPolicy::Normal, KeyTimers::None) => *timers = KeyTimers::One(timer),
            (TimerPolicy::Normal, KeyTimers::One(only))
                if only.has_name_of(&timer) && only.at_ms != timer.at_ms =>
            {
                self.counts[std::mem::replace(only, timer).kind as usize] -= 1
            }
            _ => return self.set_among_others(timers, hash, slot, timer),
        }
        self.add(timer, hash, slot);
    }

    fn set_among_others(&mut self, timers: &mut KeyTimers, hash: KeyHash, slot: usize, mut timer: RawTimer) {
        if timers.first_from(timer) == Some(timer) {
            return;
        }
        if let Some(name) = timer.name {
            self.cancel(timers, name);
        }
        match &mut self.policy {
            TimerPolicy::Count(count) => return *count += 1,
            TimerPolicy::Defer if timer.kind == TimerKind::Event => timer.kind = TimerKind::Deferred,
            TimerPolicy::Defer | TimerPolicy::Normal => {}
        }
        if timers.insert(timer) {
            self.add(timer, hash, slot);
        }
    }

    /// Replaces the key's one timer of an expiry kind. `None` removes it.
    pub(crate) fn set_expiry(
        &mut self,
        timers: &mut KeyTimers,
        hash: KeyHash,
        slot: usize,
        kind: TimerKind,
        at_ms: Option<i64>,
    ) {
        let (old, timer) = (timers.earliest_ms(kind), |at_ms| RawTimer { kind, at_ms, name: None });
        if old == at_ms {
            return;
        }
        if let Some(old) = old {
            self.remove(timers, timer(old));
        }
        if let Some(at_ms) = at_ms {
            timers.insert(timer(at_ms));
            self.add(timer(at_ms), hash, slot);
        }
    }

    #[inline]
    pub(crate) fn cancel(&mut self, timers: &mut KeyTimers, name: TimerName) {
        if let Some(timer) = timers.named(name) {
            self.remove(timers, timer);
        }
    }

    pub(crate) fn delete(&mut self, timers: &mut KeyTimers, timer: Timer) {
        let timer = RawTimer::from(timer);
        self.remove(timers, timer);
        if timer.kind == TimerKind::Event && self.policy != TimerPolicy::Normal {
            self.remove(timers, RawTimer { kind: TimerKind::Deferred, ..timer });
        }
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, timers: &mut KeyTimers, timer: RawTimer) {
        self.counts[timer.kind as usize] -= i64::from(timers.remove(timer));
    }
}
