//! The source traits.

use crate::codec::Data;
use crate::element::{Element, Mark};
use crate::error::Result;
use crate::time::EventTime;
use crate::watermark::{Valve, WatermarkGenerator};

/// An input made of partitions, each of which is read in order by one worker and has its own watermark.
pub trait Source: Send + Sync + 'static {
    /// The records that it gives.
    type Record: Send + 'static;
    /// How far a partition has been read.
    type Position: Data;
    /// Reads one partition.
    type Reader: SourceReader<Record = Self::Record, Position = Self::Position>;

    /// How many partitions it has. Called once, when the source is added to a job.
    fn partitions(&self) -> Result<usize>;

    /// Opens a partition, numbered from 0, on the worker that will read it.
    ///
    /// With a position, the reader must go on with the record after it.
    fn open(&self, partition: usize, after: Option<Self::Position>) -> Result<Self::Reader>;
}

/// Reads one partition of a [`Source`].
pub trait SourceReader: 'static {
    /// The records that it gives.
    type Record;
    /// How far it has read.
    type Position;

    /// Emits the records that are at hand, up to a few thousand, and says whether there are more.
    ///
    /// It must not wait for input, because the worker's other partitions and its timers would wait too.
    fn read(&mut self, out: &mut SourceOutput<Self::Record>) -> Result<ReadStatus>;

    /// The position after the last record emitted.
    fn position(&self) -> Self::Position;
}

/// What a partition has left after a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadStatus {
    /// More can be read now.
    More,
    /// Nothing is at hand, but more may already exist: a fetch is under way, or the server can't be reached.
    /// Time waits for this partition.
    Behind,
    /// Nothing more exists for now. Only such a partition can become idle.
    CaughtUp,
    /// Nothing more will ever come.
    Ended,
}

/// Where one partition stands in event time.
pub(crate) struct PartitionTime<T> {
    pub(crate) generator: Option<Box<dyn WatermarkGenerator<T>>>,
    pub(crate) watermark: EventTime,
    pub(crate) latest: EventTime,
    pub(crate) idle: bool,
    pub(crate) records: u64,
}

/// Takes what a [`SourceReader`] reads.
pub struct SourceOutput<'a, T> {
    pub(crate) elements: &'a mut Vec<Element<T>>,
    pub(crate) valve: &'a mut Valve,
    pub(crate) input: usize,
    pub(crate) time: &'a mut PartitionTime<T>,
}

impl<T: 'static> SourceOutput<'_, T> {
    /// Emits a record with its timestamp.
    #[inline]
    pub fn emit(&mut self, time: EventTime, record: T) {
        if self.time.idle {
            self.time.idle = false;
            self.mark(Mark::Active);
        }
        self.time.records += 1;
        self.time.latest = self.time.latest.max(time);
        let watermark = self.time.generator.as_mut().and_then(|generator| generator.on_record(&record, time));
        self.elements.push(Element::Record(time, record));
        if let Some(watermark) = watermark {
            self.advance_watermark(watermark);
        }
    }

    /// Promises that this partition has no more records stamped at or before `watermark`.
    pub fn advance_watermark(&mut self, watermark: EventTime) {
        if watermark > self.time.watermark {
            self.time.watermark = watermark;
            self.mark(Mark::Watermark(watermark));
        }
    }

    pub(crate) fn mark(&mut self, mark: Mark) {
        self.valve.push(self.input, mark, |mark| self.elements.push(Element::Mark(mark)));
    }
}
