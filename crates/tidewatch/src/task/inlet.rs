//! A task's input: its senders' batches as one typed stream, with their marks merged.

use std::collections::VecDeque;

use super::{Batch, Setup};
use crate::codec::Data;
use crate::element::{Element, Mark};
use crate::error::Result;
use crate::watermark::Valve;

/// Reads the batches of one input.
pub(crate) type Unpack<T> = fn(Batch) -> Result<Vec<Element<T>>>;

/// What a task does with a [`Mark::PastStalls`].
#[derive(Clone, Copy)]
pub(crate) enum OnStall {
    /// Drops it, and goes by the watermarks.
    Wait,
    /// Passes it on, for a later step to choose.
    PassOn,
    /// Takes it for a watermark.
    GoOn,
}

pub(crate) struct Inlet<T> {
    on_stall: OnStall,
    valve: Valve,
    merged_marks: VecDeque<Mark>,
    lane: usize,
    elements: std::vec::IntoIter<Element<T>>,
    /// For each lane.
    unpackers: Vec<Unpack<T>>,
}

impl<T: 'static> Inlet<T> {
    pub(crate) fn new(setup: &Setup, of_input: impl Fn(usize) -> Unpack<T>) -> Self {
        Self {
            on_stall: OnStall::Wait,
            valve: Valve::new(setup.lanes.len()),
            merged_marks: VecDeque::new(),
            lane: 0,
            elements: Vec::new().into_iter(),
            unpackers: setup.lanes.iter().map(|lane| of_input(lane.input)).collect(),
        }
    }

    /// Keeps time from going beyond the end of the first input.
    pub(crate) fn led_by_first_input(self, setup: &Setup) -> Self {
        Self { valve: self.valve.led_by(setup.lanes.iter().filter(|lane| lane.input == 0).count()), ..self }
    }

    pub(crate) fn on_stall(self, on_stall: OnStall) -> Self {
        Self { on_stall, ..self }
    }

    pub(crate) fn local(setup: &Setup) -> Self {
        Self::new(setup, |_| Batch::local)
    }

    pub(crate) fn exchanged(setup: &Setup) -> Self
    where
        T: Data,
    {
        Self::new(setup, |_| Batch::exchanged)
    }

    pub(super) fn rest_of_batch(&self) -> &[Element<T>] {
        self.elements.as_slice()
    }

    pub(super) fn accept(&mut self, lane: usize, batch: Batch) -> Result<()> {
        (self.lane, self.elements) = (lane, self.unpackers[lane](batch)?.into_iter());
        Ok(())
    }
}

impl<T> Inlet<T> {
    #[inline(never)]
    fn merge(&mut self, mark: Mark) {
        let mark = match (mark, self.on_stall) {
            (Mark::PastStalls(_), OnStall::Wait) => return,
            (Mark::PastStalls(time), OnStall::GoOn) => Mark::Watermark(time),
            _ => mark,
        };
        self.valve.push(self.lane, mark, |mark| self.merged_marks.push_back(mark));
    }
}

impl<T> Iterator for Inlet<T> {
    type Item = Element<T>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<T>> {
        loop {
            if let Some(mark) = self.merged_marks.pop_front() {
                return Some(Element::Mark(mark));
            }
            match self.elements.next()? {
                Element::Mark(mark) => self.merge(mark),
                Element::Record(time, record) => {
                    return Some(Element::Record(self.valve.restamped(self.lane, time), record));
                }
            }
        }
    }
}
