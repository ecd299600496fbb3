//! A stretch of a stream. Its records lie apart from its markers, so that a run of them can be handled in a tight loop, or
//! be handed on whole.

use std::vec::IntoIter;

use serde::{Deserialize, Serialize};

use super::EventTime;
use super::element::{Element, Marker};

#[derive(Serialize, Deserialize)]
pub(crate) struct Elements<T> {
    pub(crate) records: Vec<(EventTime, T)>,
    /// Each marker, with the number of records before it.
    pub(crate) markers: Vec<(usize, Marker)>,
}

impl<T> Default for Elements<T> {
    fn default() -> Self {
        Self { records: Vec::new(), markers: Vec::new() }
    }
}

impl<T> Elements<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty() && self.markers.is_empty()
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, time: EventTime, record: T) {
        self.records.push((time, record));
    }

    /// Adds the record that `next` gives. Room is made first, so that the record need not wait in a copy on the stack.
    #[inline(always)]
    pub(crate) fn push_next(&mut self, next: impl FnOnce() -> Option<(EventTime, T)>) {
        while self.records.len() == self.records.capacity() {
            self.records.reserve(1);
        }
        if let Some(record) = next() {
            self.records.push(record);
        }
    }

    #[inline]
    pub(crate) fn mark(&mut self, marker: Marker) {
        self.markers.push((self.records.len(), marker));
    }

    #[cfg_attr(not(feature = "async"), expect(dead_code))]
    pub(crate) fn push_element(&mut self, element: Element<T>) {
        match element {
            Element::Record(time, record) => self.push(time, record),
            Element::Marker(marker) => self.mark(marker),
        }
    }

    /// Adds the rest of a run. If it is all of its batch, that buffer is taken over.
    pub(crate) fn append(&mut self, mut run: RecordRun<T>) {
        match self.records.is_empty().then(|| run.take_buffer()).flatten() {
            Some(records) => self.records = records,
            None => self.records.extend(run),
        }
    }

    /// Takes the elements, if there are any, and leaves room for as many again.
    pub(crate) fn take(&mut self) -> Option<Self> {
        // Rounding keeps the sizes few, so the allocator hands back a buffer that is still in the cache.
        let count = self.records.len() + self.records.len() / 8;
        let room = count.next_multiple_of(count.next_power_of_two().div_ceil(4));
        let empty = || Self { records: Vec::with_capacity(room), markers: Vec::new() };
        (!self.is_empty()).then(|| std::mem::replace(self, empty()))
    }

    pub(crate) fn map<U>(self, map: impl Fn(T) -> U) -> Elements<U> {
        let records = self.records.into_iter().map(|(time, record)| (time, map(record))).collect();
        Elements { records, markers: self.markers }
    }

    /// Drops each watermark that the next one makes needless for a function in time order: all but those that make a
    /// record late, or that an idle sender has stamped a record by. The last one moves behind the records if it can.
    pub(crate) fn coalesce_watermarks(&mut self) {
        let are_after = |records: &[(EventTime, T)], watermark: EventTime| {
            records.iter().all(|&(time, _)| time > watermark.just_after())
        };
        let mut kept = 0;
        for index in 0..self.markers.len() {
            let is_needless = match self.markers[index..] {
                [(from, Marker::Watermark(watermark)), (to, Marker::Watermark(next)), ..] => {
                    next >= watermark && are_after(self.records.get(from..to).unwrap_or_default(), watermark)
                }
                _ => false,
            };
            self.markers[kept] = self.markers[index];
            kept += usize::from(!is_needless);
        }
        self.markers.truncate(kept);
        if let Some((from, Marker::Watermark(watermark))) = self.markers.last_mut()
            && are_after(self.records.get(*from..).unwrap_or_default(), *watermark)
        {
            *from = self.records.len();
        }
    }
}

/// The records of a batch up to its next marker. Those that are not taken stay in the batch.
pub(crate) struct RecordRun<'a, T> {
    records: &'a mut IntoIter<(EventTime, T)>,
    /// How many of the batch's records come after the run.
    after: usize,
}

impl<'a, T> RecordRun<'a, T> {
    /// The first `count` of the records.
    pub(crate) fn new(records: &'a mut IntoIter<(EventTime, T)>, count: usize) -> Self {
        Self { after: records.len().saturating_sub(count), records }
    }

    #[inline]
    pub(crate) fn as_slice(&self) -> &[(EventTime, T)] {
        &self.records.as_slice()[..self.len()]
    }

    /// The records up to the batch's end, which can be prefetched.
    #[inline]
    pub(crate) fn with_later_ones(&self) -> &[(EventTime, T)] {
        self.records.as_slice()
    }

    pub(crate) fn first(&mut self, count: usize) -> RecordRun<'_, T> {
        let count = count.min(self.len());
        RecordRun::new(self.records, count)
    }

    /// Takes the records in their own buffer, if the batch has no later ones.
    pub(crate) fn take_buffer(&mut self) -> Option<Vec<(EventTime, T)>> {
        (self.after == 0).then(|| std::mem::take(self.records).collect())
    }
}

impl<T> Iterator for RecordRun<'_, T> {
    type Item = (EventTime, T);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.records.len() > self.after { self.records.next() } else { None }
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let count = self.records.len() - self.after;
        (count, Some(count))
    }
}

impl<T> ExactSizeIterator for RecordRun<'_, T> {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_watermarks_that_matter_to_a_record_or_come_last_are_kept() {
        let (mut elements, at) = (Elements::default(), EventTime::from_unix_millis);
        for (watermark, record) in [(1, 5), (2, 9), (8, 8), (9, 10), (10, 20), (11, 20)] {
            elements.mark(Marker::Watermark(at(watermark)));
            elements.push(at(record), ());
        }
        elements.mark(Marker::Idle);
        elements.coalesce_watermarks();
        let watermark = |millis| Marker::Watermark(at(millis));
        assert_eq!(
            elements.markers,
            [(2, watermark(8)), (3, watermark(9)), (5, watermark(11)), (6, Marker::Idle)]
        );
        elements.markers.pop();
        elements.coalesce_watermarks();
        assert_eq!(elements.markers.last(), Some(&(6, watermark(11))));
    }
}
