//! Records that wait for the watermark, so that they can be handled in time order.

use std::cmp::Ordering;

use crate::element::Keyed;
use crate::error::{Error, Result, guarded};
use crate::key::{Key, KeyHash};
use crate::slots::Slots;
use crate::time::EventTime;
use crate::timer::{Due, TimeQueue};

pub(super) struct HeldRecords<K, T> {
    queue: TimeQueue,
    /// Each record with its place in the order of arrival.
    records: Slots<(u64, Keyed<K, T>)>,
    arrived: u64,
    /// Records of one key and instant that have left the queue together, the next one last.
    tied: Vec<Due>,
}

impl<K: Key, T> HeldRecords<K, T> {
    pub(super) fn new() -> Self {
        Self { queue: TimeQueue::default(), records: Slots::new(), arrived: 0, tied: Vec::new() }
    }

    #[inline]
    pub(super) fn hold(&mut self, time: EventTime, keyed: Keyed<K, T>) {
        self.arrived += 1;
        let (hash, slot) = (keyed.hash, self.records.insert((self.arrived, keyed)));
        self.queue.push(Due { at_ms: time.unix_millis(), hash, slot });
    }

    /// The time of the next record, if it is not after `limit`.
    #[inline]
    pub(super) fn next_time(&mut self, limit: EventTime) -> Option<EventTime> {
        let next = self.tied.last().copied().or_else(|| self.queue.peek(limit.unix_millis(), |_| {}))?;
        Some(EventTime::from_unix_millis(next.at_ms))
    }

    /// Fetches a record that is some way off, and returns its key's hash and that of a nearer one.
    #[inline]
    pub(super) fn look_ahead(&self) -> (Option<KeyHash>, Option<KeyHash>) {
        let far = self.queue.upcoming(8).inspect(|far| self.records.prefetch(far.slot));
        (self.queue.upcoming(4).map(|near| near.hash), far.map(|far| far.hash))
    }

    /// Takes the next record, whose time `next_time` has just given.
    #[inline]
    pub(super) fn take(
        &mut self,
        time: EventTime,
        order: impl Fn(&T, &T) -> Ordering,
    ) -> Result<Option<Keyed<K, T>>, Error> {
        if self.tied.is_empty() {
            while let Some(due) = self.queue.peek(time.unix_millis(), |_| {})
                && self.tied.first().is_none_or(|first| first.hash == due.hash)
            {
                self.queue.pop(due);
                self.tied.push(due);
            }
            if self.tied.len() > 1 {
                self.sort_tied(order)?;
            }
        }
        Ok(self.tied.pop().and_then(|due| self.records.remove(due.slot)).map(|(_, keyed)| keyed))
    }

    fn sort_tied(&mut self, order: impl Fn(&T, &T) -> Ordering) -> Result<(), Error> {
        let key = &self.records[self.tied[0].slot].1.key;
        let sort = || {
            self.tied.sort_unstable_by(|a, b| {
                let ((a_arrived, a), (b_arrived, b)) = (&self.records[a.slot], &self.records[b.slot]);
                order(&a.record, &b.record).then(a_arrived.cmp(b_arrived)).reverse()
            });
            Ok::<_, Error>(())
        };
        guarded(sort).map_err(|error| error.for_key(key))
    }
}
