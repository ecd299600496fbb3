//! Records whose calls have begun, and the order in which their results may come out.

use std::collections::{BTreeMap, VecDeque};

use crate::error::{Result, broken_invariant};
use crate::time::EventTime;
use crate::time::element::{Element, Marker};

/// A run of calls whose results may overtake each other, and the markers that wait for all of them. With ordered calls,
/// each call is a segment of its own.
struct CallGroup<Out> {
    /// The number of the segment's first call. It has all the calls up to the next segment's first.
    first: u64,
    unanswered: usize,
    results: Vec<(u64, Vec<Out>)>,
    markers: Vec<Marker>,
}

/// Holds back the results of calls until the order of records and markers allows them out.
pub(super) struct ResultQueue<In, Out> {
    ordered: bool,
    /// The records whose results are not out yet, by call number.
    records: BTreeMap<u64, (EventTime, In)>,
    segments: VecDeque<CallGroup<Out>>,
    numbered: u64,
}

impl<In, Out> ResultQueue<In, Out> {
    pub(super) fn new(ordered: bool) -> Self {
        Self { ordered, records: BTreeMap::new(), segments: VecDeque::new(), numbered: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    /// Adds a record whose call is starting, and returns the call's number.
    pub(super) fn begin(&mut self, time: EventTime, record: In) -> u64 {
        let is_shared = |last: &CallGroup<Out>| last.markers.is_empty() && !self.ordered;
        let segment = self.last_segment(self.segments.back().is_some_and(is_shared));
        segment.unanswered += 1;
        self.records.insert(self.numbered, (time, record));
        self.numbered += 1;
        self.numbered - 1
    }

    pub(super) fn mark(&mut self, marker: Marker) {
        let markers = &mut self.last_segment(!self.segments.is_empty()).markers;
        // Keep only the last of adjacent watermarks, or they would pile up behind a slow call.
        markers.pop_if(|last| matches!((*last, marker), (Marker::Watermark(_), Marker::Watermark(_))));
        markers.push(marker);
    }

    pub(super) fn answer(&mut self, number: u64, results: Vec<Out>) {
        let index = self.segments.partition_point(|segment| segment.first <= number) - 1;
        self.segments[index].unanswered -= 1;
        self.segments[index].results.push((number, results));
    }

    /// Hands `pass` the results and markers that have no earlier call left to wait for.
    pub(super) fn release(&mut self, mut pass: impl FnMut(Element<Out>)) -> Result<()> {
        while let Some(first) = self.segments.front_mut() {
            for (number, results) in first.results.drain(..) {
                let twice = || broken_invariant("a call was answered twice");
                let (time, _) = self.records.remove(&number).ok_or_else(twice)?;
                results.into_iter().for_each(|result| pass(Element::Record(time, result)));
            }
            let Some(done) = self.segments.pop_front_if(|first| first.unanswered == 0) else { break };
            done.markers.into_iter().map(Element::Marker).for_each(&mut pass);
        }
        Ok(())
    }

    /// The queued records and markers in order, for a snapshot. Replaying them rebuilds the queue.
    pub(super) fn input(&self) -> Vec<Element<&In>> {
        let (mut input, mut records) = (Vec::new(), self.records.iter().peekable());
        for (index, segment) in self.segments.iter().enumerate() {
            let end = self.segments.get(index + 1).map_or(u64::MAX, |next| next.first);
            while let Some((_, (time, record))) = records.next_if(|(number, _)| **number < end) {
                input.push(Element::Record(*time, record));
            }
            input.extend(segment.markers.iter().copied().map(Element::Marker));
        }
        input
    }

    fn last_segment(&mut self, exists: bool) -> &mut CallGroup<Out> {
        if !exists {
            let segment = CallGroup { first: self.numbered, unanswered: 0, results: vec![], markers: vec![] };
            self.segments.push_back(segment);
        }
        let last = self.segments.len() - 1;
        &mut self.segments[last]
    }
}
