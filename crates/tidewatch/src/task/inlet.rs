//! A task's input: its senders' batches as one typed stream, with their marks merged.

use std::collections::VecDeque;

use super::Batch;
use crate::codec::{self, Data};
use crate::element::{Element, Mark};
use crate::error::Result;
use crate::watermark::Valve;

type Decode<T> = fn(&[u8]) -> Result<Vec<Element<T>>>;

pub(crate) struct Inlet<T> {
    valve: Valve,
    merged_marks: VecDeque<Mark>,
    lane: usize,
    elements: std::vec::IntoIter<Element<T>>,
    decode: Option<Decode<T>>,
}

impl<T: 'static> Inlet<T> {
    /// For senders on the same worker, whose records need no codec.
    pub(crate) fn local(lanes: usize) -> Self {
        Self {
            valve: Valve::new(lanes),
            merged_marks: VecDeque::new(),
            lane: 0,
            elements: Vec::new().into_iter(),
            decode: None,
        }
    }

    pub(crate) fn exchanged(lanes: usize) -> Self
    where
        T: Data,
    {
        Self { decode: Some(|bytes| codec::decode(bytes)), ..Self::local(lanes) }
    }

    pub(super) fn rest_of_batch(&self) -> &[Element<T>] {
        self.elements.as_slice()
    }

    pub(super) fn accept(&mut self, lane: usize, batch: Batch) -> Result<()> {
        let elements = match batch {
            Batch::Values(values) => values.downcast::<Vec<Element<T>>>().ok().map(|elements| *elements),
            Batch::Encoded(bytes) => self.decode.map(|decode| decode(&bytes)).transpose()?,
        };
        (self.lane, self.elements) =
            (lane, elements.ok_or("it was sent a batch of another type")?.into_iter());
        Ok(())
    }
}

impl<T> Iterator for Inlet<T> {
    type Item = Element<T>;

    #[inline]
    fn next(&mut self) -> Option<Element<T>> {
        loop {
            if let Some(mark) = self.merged_marks.pop_front() {
                return Some(Element::Mark(mark));
            }
            match self.elements.next()? {
                Element::Mark(mark) => {
                    self.valve.push(self.lane, mark, |mark| self.merged_marks.push_back(mark))
                }
                record => return Some(record),
            }
        }
    }
}
