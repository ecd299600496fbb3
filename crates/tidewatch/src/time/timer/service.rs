//! Orders the timers of an operator's in-memory keys by when they are due.
//!
//! A key's own [`KeyTimers`] is the truth; the queues only say where to look. So cancelling touches no queue,
//! and leaves a stale entry that is dropped when its time comes. Most stale entries are known by their version alone,
//! which spares a cache miss on the key.

use prefetch_index::prefetch_index;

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
    /// For each slot, a number that changes whenever all of its entries become stale.
    versions: Vec<u8>,
    /// How far event time is known to be going. Timers up to there are sorted together.
    pub(crate) reach_ms: i64,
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

    /// The first entry of a kind that may not be stale, if it is due by `limit_ms`.
    #[inline(always)]
    pub(crate) fn peek(&mut self, kind: TimerKind, limit_ms: i64) -> Option<QueueEntry> {
        let versions = &self.versions[..];
        let is_current =
            |entry: &QueueEntry| versions.get(entry.slot as usize) == Some(&(entry.version as u8));
        let reach_ms = if kind == TimerKind::Event { self.reach_ms } else { limit_ms };
        self.queues[kind as usize].peek(limit_ms, reach_ms, is_current)
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, slot: usize) {
        prefetch_index(&self.versions, slot);
    }

    /// Calls `prefetch` with the keys of the timers that have come near since the last call.
    #[inline(always)]
    pub(crate) fn prefetch_upcoming(&mut self, kind: TimerKind, prefetch: impl Fn(KeyHash, usize)) {
        for entry in self.queues[kind as usize].upcoming() {
            prefetch_index(&self.versions, entry.slot as usize);
            prefetch(entry.hash, entry.slot as usize);
        }
    }

    #[inline(always)]
    fn outdate_entries(&mut self, slot: usize) {
        if let Some(version) = self.versions.get_mut(slot) {
            *version = version.wrapping_add(1);
        }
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
        if slot >= self.versions.len() {
            self.versions.resize((slot + 1).next_multiple_of(1 << 10), 0);
        }
        let version = self.versions[slot].into();
        self.queue(kind).push(QueueEntry { at_ms, hash, slot: slot as u32, version });
        self.counts[kind as usize] += 1;
    }

    /// Adds a timer to the key in `slot`. One with the same name is moved.
    #[inline(always)]
    pub(crate) fn set(&mut self, timers: &mut KeyTimers, hash: KeyHash, slot: usize, timer: Timer) {
        let timer = RawTimer::from(timer);
        // The fast paths: nearly every key has just one timer, which is set and then moved.
        match (self.policy, timers.only()) {
            (TimerPolicy::Normal, None) if timers.is_empty() => {}
            (TimerPolicy::Normal, Some(only)) if only.has_name_of(&timer) && only.at_ms != timer.at_ms => {
                *timers = KeyTimers::None;
                self.counts[only.kind as usize] -= 1;
                self.outdate_entries(slot);
            }
            _ => return self.set_among_others(timers, hash, slot, timer),
        }
        timers.insert(timer);
        self.add(timer, hash, slot);
    }

    fn set_among_others(&mut self, timers: &mut KeyTimers, hash: KeyHash, slot: usize, mut timer: RawTimer) {
        if timers.first_from(timer) == Some(timer) {
            return;
        }
        if let Some(name) = timer.name {
            self.cancel(timers, slot, name);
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
            self.remove(timers, slot, timer(old));
        }
        if let Some(at_ms) = at_ms {
            timers.insert(timer(at_ms));
            self.add(timer(at_ms), hash, slot);
        }
    }

    #[inline(always)]
    pub(crate) fn cancel(&mut self, timers: &mut KeyTimers, slot: usize, name: TimerName) {
        if let Some(timer) = timers.named(name) {
            self.remove(timers, slot, timer);
        }
    }

    pub(crate) fn delete(&mut self, timers: &mut KeyTimers, slot: usize, timer: Timer) {
        let timer = RawTimer::from(timer);
        self.remove(timers, slot, timer);
        if timer.kind == TimerKind::Event && self.policy != TimerPolicy::Normal {
            self.remove(timers, slot, RawTimer { kind: TimerKind::Deferred, ..timer });
        }
    }

    #[inline(always)]
    pub(crate) fn remove(&mut self, timers: &mut KeyTimers, slot: usize, timer: RawTimer) {
        self.counts[timer.kind as usize] -= i64::from(timers.remove(timer));
        if timers.is_empty() {
            self.outdate_entries(slot);
        }
    }
}
