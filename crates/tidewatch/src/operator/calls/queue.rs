//! Records whose calls have begun, and the order in which their results may come out.

use std::collections::{BTreeMap, VecDeque};

use crate::element::{Element, Marker};
use crate::error::{Result, broken_invariant};
use crate::time::EventTime;

/// Calls that may overtake each other, and the marks that wait for all of them.
struct Stretch<Out> {
    /// The calls from here on are in it, up to the next stretch's.
    first: u64,
    unanswered: usize,
    answers: Vec<(u64, Vec<Out>)>,
    marks: Vec<Marker>,
}

pub(super) struct Queue<In, Out> {
    ordered: bool,
    /// By the number of the call.
    records: BTreeMap<u64, (EventTime, In)>,
    stretches: VecDeque<Stretch<Out>>,
    numbered: u64,
}

impl<In, Out> Queue<In, Out> {
    pub(super) fn new(ordered: bool) -> Self {
        Self { ordered, records: BTreeMap::new(), stretches: VecDeque::new(), numbered: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.records.len()
    }

    /// Returns the call's number.
    pub(super) fn begin(&mut self, time: EventTime, record: In) -> u64 {
        let is_shared = |last: &Stretch<Out>| last.marks.is_empty() && !self.ordered;
        let stretch = self.last_stretch(self.stretches.back().is_some_and(is_shared));
        stretch.unanswered += 1;
        self.records.insert(self.numbered, (time, record));
        self.numbered += 1;
        self.numbered - 1
    }

    pub(super) fn mark(&mut self, mark: Marker) {
        let marks = &mut self.last_stretch(!self.stretches.is_empty()).marks;
        // Otherwise they would pile up behind a slow call.
        marks.pop_if(|last| matches!((*last, mark), (Marker::Watermark(_), Marker::Watermark(_))));
        marks.push(mark);
    }

    pub(super) fn answer(&mut self, number: u64, results: Vec<Out>) {
        let index = self.stretches.partition_point(|stretch| stretch.first <= number) - 1;
        self.stretches[index].unanswered -= 1;
        self.stretches[index].answers.push((number, results));
    }

    /// Hands over whatever has nothing left to wait for.
    pub(super) fn release(&mut self, mut pass: impl FnMut(Element<Out>)) -> Result<()> {
        while let Some(first) = self.stretches.front_mut() {
            for (number, results) in first.answers.drain(..) {
                let (time, _) = self
                    .records
                    .remove(&number)
                    .ok_or_else(|| broken_invariant("a call was answered twice"))?;
                results.into_iter().for_each(|result| pass(Element::Record(time, result)));
            }
            let Some(done) = self.stretches.pop_front_if(|first| first.unanswered == 0) else { break };
            done.marks.into_iter().map(Element::Marker).for_each(&mut pass);
        }
        Ok(())
    }

    /// The input that would bring another queue to this point.
    pub(super) fn input(&self) -> Vec<Element<&In>> {
        let (mut input, mut records) = (Vec::new(), self.records.iter().peekable());
        for (index, stretch) in self.stretches.iter().enumerate() {
            let end = self.stretches.get(index + 1).map_or(u64::MAX, |next| next.first);
            while let Some((_, (time, record))) = records.next_if(|(number, _)| **number < end) {
                input.push(Element::Record(*time, record));
            }
            input.extend(stretch.marks.iter().copied().map(Element::Marker));
        }
        input
    }

    fn last_stretch(&mut self, exists: bool) -> &mut Stretch<Out> {
        if !exists {
            let first = self.numbered;
            self.stretches.push_back(Stretch {
                first,
                unanswered: 0,
                answers: Vec::new(),
                marks: Vec::new(),
            });
        }
        let last = self.stretches.len() - 1;
        &mut self.stretches[last]
    }
}
