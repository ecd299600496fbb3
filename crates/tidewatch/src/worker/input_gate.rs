//! A task's input: the batches of all its channels as one typed stream, with their watermarks merged.

use std::collections::VecDeque;
use std::vec::IntoIter;

use super::batch::Batch;
use super::context::TaskContext;
use crate::codec::Data;
use crate::error::Result;
use crate::report::Counts;
use crate::time::EventTime;
use crate::time::element::{Element, Marker};
use crate::time::elements::{Elements, RecordRun};
use crate::time::watermark::Valve;

/// Turns a batch of one input back into typed elements.
pub(crate) type Unpack<T> = fn(Batch) -> Result<Elements<T>>;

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

/// What comes next in a batch.
pub(super) enum Input<'a, T> {
    Records(RecordRun<'a, T>),
    Marker(Marker),
}

/// Goes through the batch that a task has accepted. Each channel's markers go through a [`Valve`], so the task sees
/// only the merged ones.
pub(crate) struct InputGate<T> {
    on_stall: OnStall,
    valve: Valve,
    merged_marks: VecDeque<Marker>,
    channel: usize,
    records: IntoIter<(EventTime, T)>,
    /// How many records the batch came with.
    batch_len: usize,
    markers: IntoIter<(usize, Marker)>,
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
            records: IntoIter::default(),
            batch_len: 0,
            markers: IntoIter::default(),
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

    pub(super) fn rest_of_batch(&self) -> &[(EventTime, T)] {
        self.records.as_slice()
    }

    /// For a sink: writes and counts the batch's records, and returns whether the input has ended.
    #[inline]
    pub(super) fn write_each(
        &mut self,
        counts: &mut Counts,
        mut write: impl FnMut(EventTime, T) -> Result<()>,
    ) -> Result<bool> {
        let mut ended = false;
        while let Some(input) = self.next_input() {
            match input {
                Input::Records(run) => {
                    for (time, record) in run {
                        write(time, record)?;
                        counts.records += 1;
                    }
                }
                Input::Marker(mark) => ended = matches!(mark, Marker::End { .. }),
            }
        }
        Ok(ended)
    }

    pub(super) fn accept(&mut self, channel: usize, batch: Batch) -> Result<()> {
        self.accept_with(channel, batch, |_| {})
    }

    /// Accepts a batch after `edit` has seen it.
    pub(super) fn accept_with(
        &mut self,
        channel: usize,
        batch: Batch,
        edit: impl FnOnce(&mut Elements<T>),
    ) -> Result<()> {
        let mut elements = self.unpackers[channel](batch)?;
        edit(&mut elements);
        (self.channel, self.batch_len) = (channel, elements.records.len());
        (self.records, self.markers) = (elements.records.into_iter(), elements.markers.into_iter());
        Ok(())
    }
}

impl<T> InputGate<T> {
    /// The next merged marker, or the records up to the next marker. `None` at the batch's end.
    pub(super) fn next_input(&mut self) -> Option<Input<'_, T>> {
        loop {
            if let Some(mark) = self.merged_marks.pop_front() {
                return Some(Input::Marker(mark));
            }
            let (left, next_marker) = (self.records.len(), self.markers.as_slice().first());
            let count =
                next_marker.map_or(left, |marker| marker.0.saturating_sub(self.batch_len - left).min(left));
            if count > 0 {
                self.valve.restamp(self.channel, &mut self.records.as_mut_slice()[..count]);
                return Some(Input::Records(RecordRun::new(&mut self.records, count)));
            }
            let (_, mark) = self.markers.next()?;
            self.merge(mark);
        }
    }

    /// Takes the rest of the batch.
    pub(super) fn take_elements(&mut self) -> Vec<Element<T>> {
        let mut elements = Vec::with_capacity(self.records.len());
        while let Some(input) = self.next_input() {
            match input {
                Input::Records(run) => {
                    elements.extend(run.map(|(time, record)| Element::Record(time, record)))
                }
                Input::Marker(mark) => elements.push(Element::Marker(mark)),
            }
        }
        elements
    }

    fn merge(&mut self, mark: Marker) {
        let mark = match (mark, self.on_stall) {
            (Marker::PastStalls(_), OnStall::Wait) => return,
            (Marker::PastStalls(time), OnStall::GoOn) => Marker::Watermark(time),
            _ => mark,
        };
        self.valve.push(self.channel, mark, |mark| self.merged_marks.push_back(mark));
    }
}
