//! A task's input: its senders' batches as one typed stream, with their marks merged.

use std::collections::VecDeque;

use super::batch::Batch;
use super::context::TaskContext;
use crate::codec::Data;
use crate::element::{Element, Marker};
use crate::error::Result;
use crate::time::watermark::Valve;

/// Reads the batches of one input.
pub(crate) type Unpack<T> = fn(Batch) -> Result<Vec<Element<T>>>;

/// What a task does with a [`Marker::PastStalls`].
#[derive(Clone, Copy)]
pub(crate) enum OnStall {
    /// Drops it, and goes by the watermarks.
    Wait,
    /// Passes it on, for a later step to choose.
    PassOn,
    /// Takes it for a watermark.
    GoOn,
}

pub(crate) struct InputGate<T> {
    on_stall: OnStall,
    valve: Valve,
    merged_marks: VecDeque<Marker>,
    lane: usize,
    elements: std::vec::IntoIter<Element<T>>,
    /// For each lane.
    unpackers: Vec<Unpack<T>>,
}

impl<T: 'static> InputGate<T> {
    pub(crate) fn new(context: &TaskContext, of_input: impl Fn(usize) -> Unpack<T>) -> Self {
        Self {
            on_stall: OnStall::Wait,
            valve: Valve::new(context.lanes.len()),
            merged_marks: VecDeque::new(),
            lane: 0,
            elements: Vec::new().into_iter(),
            unpackers: context.lanes.iter().map(|lane| of_input(lane.input)).collect(),
        }
    }

    /// Keeps time from going beyond the end of the first input.
    pub(crate) fn led_by_first_input(self, context: &TaskContext) -> Self {
        Self { valve: self.valve.led_by(context.lanes.iter().filter(|lane| lane.input == 0).count()), ..self }
    }

    pub(crate) fn on_stall(self, on_stall: OnStall) -> Self {
        Self { on_stall, ..self }
    }

    pub(crate) fn local(context: &TaskContext) -> Self {
        Self::new(context, |_| Batch::local)
    }

    pub(crate) fn exchanged(context: &TaskContext) -> Self
    where
        T: Data,
    {
        Self::new(context, |_| Batch::exchanged)
    }

    pub(super) fn rest_of_batch(&self) -> &[Element<T>] {
        self.elements.as_slice()
    }

    pub(super) fn accept(&mut self, lane: usize, batch: Batch) -> Result<()> {
        (self.lane, self.elements) = (lane, self.unpackers[lane](batch)?.into_iter());
        Ok(())
    }
}

impl<T> InputGate<T> {
    #[inline(never)]
    fn merge(&mut self, mark: Marker) {
        let mark = match (mark, self.on_stall) {
            (Marker::PastStalls(_), OnStall::Wait) => return,
            (Marker::PastStalls(time), OnStall::GoOn) => Marker::Watermark(time),
            _ => mark,
        };
        self.valve.push(self.lane, mark, |mark| self.merged_marks.push_back(mark));
    }
}

impl<T> Iterator for InputGate<T> {
    type Item = Element<T>;

    #[inline(always)]
    fn next(&mut self) -> Option<Element<T>> {
        loop {
            if let Some(mark) = self.merged_marks.pop_front() {
                return Some(Element::Marker(mark));
            }
            match self.elements.next()? {
                Element::Marker(mark) => self.merge(mark),
                Element::Record(time, record) => {
                    return Some(Element::Record(self.valve.restamped(self.lane, time), record));
                }
            }
        }
    }
}
