//! A task's input: the batches of all its channels as one typed stream, with their watermarks merged.

use std::collections::VecDeque;

use super::batch::Batch;
use super::context::TaskContext;
use crate::codec::Data;
use crate::error::Result;
use crate::report::Counts;
use crate::time::EventTime;
use crate::time::element::{Element, Marker};
use crate::time::watermark::Valve;

/// Turns a batch of one input back into typed elements.
pub(crate) type Unpack<T> = fn(Batch) -> Result<Vec<Element<T>>>;

/// What a task does with a [`Marker::PastStalls`], the watermark that doesn't wait for stalled partitions.
#[derive(Clone, Copy)]
pub(crate) enum OnStall {
    /// Drops the marker, so time waits for the stall.
    Wait,
    /// Passes the marker on, for a later operator to decide.
    PassOn,
    /// Treats the marker as a watermark, so time doesn't wait.
    GoOn,
}

/// Iterates over the batch that a task has accepted. Each channel's markers go through a [`Valve`], so the task sees
/// only the merged ones.
pub(crate) struct InputGate<T> {
    on_stall: OnStall,
    valve: Valve,
    merged_marks: VecDeque<Marker>,
    channel: usize,
    elements: std::vec::IntoIter<Element<T>>,
    /// One for each channel.
    unpackers: Vec<Unpack<T>>,
}

impl<T: 'static> InputGate<T> {
    pub(crate) fn new(context: &TaskContext, of_input: impl Fn(usize) -> Unpack<T>) -> Self {
        Self {
            on_stall: OnStall::Wait,
            valve: Valve::new(context.channels.len()),
            merged_marks: VecDeque::new(),
            channel: 0,
            elements: Vec::new().into_iter(),
            unpackers: context.channels.iter().map(|channel| of_input(channel.input)).collect(),
        }
    }

    /// Keeps event time from going beyond the end of the first input, whatever the others' watermarks.
    pub(crate) fn led_by_first_input(self, context: &TaskContext) -> Self {
        let channels = context.channels.iter().filter(|channel| channel.input == 0).count();
        Self { valve: self.valve.with_main_inputs(channels), ..self }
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

    /// For a sink: writes and counts the batch's records, and returns whether the input has ended.
    #[inline]
    pub(super) fn write_each(
        &mut self,
        counts: &mut Counts,
        mut write: impl FnMut(EventTime, T) -> Result<()>,
    ) -> Result<bool> {
        let mut ended = false;
        for element in self {
            match element {
                Element::Record(time, record) => write(time, record).map(|()| counts.records += 1)?,
                Element::Marker(mark) => ended = matches!(mark, Marker::End { .. }),
            }
        }
        Ok(ended)
    }

    pub(super) fn accept(&mut self, channel: usize, batch: Batch) -> Result<()> {
        (self.channel, self.elements) = (channel, self.unpackers[channel](batch)?.into_iter());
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
        self.valve.push(self.channel, mark, |mark| self.merged_marks.push_back(mark));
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
                    return Some(Element::Record(self.valve.restamped(self.channel, time), record));
                }
            }
        }
    }
}
