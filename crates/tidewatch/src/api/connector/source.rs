//! The source traits.

use crate::codec::Data;
use crate::element::{Element, Marker};
use crate::error::Result;
use crate::notice::Notice;
use crate::notice::Notifier;
use crate::time::watermark::{ClockStep, LiveClock, Valve, WatermarkGenerator};
use crate::time::{EventTime, ProcessingTime};

/// An input made of partitions, each of which is read in order by one worker and has its own watermark.
pub trait Source: Send + Sync + 'static {
    /// The records that it gives.
    type Record: Send + 'static;
    /// How far a partition has been read.
    type Position: Data;
    /// Reads one partition.
    type Reader: SourceReader<Record = Self::Record, Position = Self::Position>;

    /// How many partitions it has. A live source is asked again before each read, and may have gained some, so it must
    /// answer at once.
    fn partitions(&self) -> Result<usize>;

    /// What a checkpoint knows a partition by, if its number may be another in the next run.
    fn partition_name(&self, partition: usize) -> Option<String> {
        let _ = partition;
        None
    }

    /// For a live source with several topics: the number of a partition's topic, from 0, which must be the same in every
    /// process. A topic's partitions share their producers, so a stall is also judged by the topic's pace.
    fn topic_number(&self, partition: usize) -> Option<usize> {
        let _ = partition;
        None
    }

    /// Whether records are still being written to it. Its [watermarks](crate::Watermarks) then go by the wall clock too, so
    /// its readers must say [`CaughtUp`](ReadStatus::CaughtUp) only when they know it.
    fn is_live(&self) -> bool {
        false
    }

    /// Opens a partition, numbered from 0, on the worker that will read it.
    ///
    /// With a position, the reader must go on with the record after it.
    fn open(&self, partition: usize, after: Option<Self::Position>) -> Result<Self::Reader>;

    /// Opens a partition that has come into being since the job first started. All of it must be read, wherever the
    /// others began.
    fn open_new(&self, partition: usize) -> Result<Self::Reader> {
        self.open(partition, None)
    }

    /// For a source that has come to divide its input in another way: where a partition goes on that has no position in the
    /// checkpoint, given the name and the position of a stored partition that the source no longer has.
    ///
    /// The first answer is used, with that stored partition's time. A stored partition that no answer takes up is an error.
    fn split_position(
        &self,
        stored_name: Option<&str>,
        stored: &Self::Position,
        partition: usize,
    ) -> Option<Self::Position> {
        let _ = (stored_name, stored, partition);
        None
    }

    /// Where a first run starts in a partition, if that depends on when it is asked, such as a topic's end. In a cluster,
    /// process 0 settles it for all.
    fn first_position(&self, partition: usize) -> Option<Self::Position> {
        let _ = partition;
        None
    }

    /// Gets each partition's position when a checkpoint has become durable, such as to tell a server. It must not block.
    fn on_checkpoint(&self, positions: Vec<(usize, Self::Position)>) {
        let _ = positions;
    }

    /// For a source whose partitions can't be read apart, such as files that may be renamed from one partition to another.
    ///
    /// One worker then reads all its partitions, and they may differ from run to run.
    fn shared_position(&self) -> Option<&dyn SharedPosition<Self::Position>> {
        None
    }
}

/// A position that all the partitions of a [`Source`] share. It is made of numbered entries, and a checkpoint writes only those
/// that have changed, so it may be large.
pub trait SharedPosition<P> {
    /// Gets the checkpoint's entries in order, each time that the job starts or restarts, before any partition is opened.
    ///
    /// A first start has none. From a checkpoint with no shared position, they are the positions of its partitions.
    fn restore(&self, entries: Vec<P>) -> Result<()>;

    /// The entries that have changed since the last call, with `None` for one that is removed; or `all` that there are.
    fn changes(&self, all: bool) -> Vec<(u64, Option<P>)>;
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

    /// About how many records are still to read, if it knows without waiting. It is only shown.
    fn backlog(&self) -> Option<u64> {
        None
    }

    /// Whether its server is known not to answer, although its reads may not have come to that yet. It too is only shown.
    fn is_cut_off(&self) -> bool {
        false
    }
}

/// What a partition has left after a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadStatus {
    /// More can be read now.
    More,
    /// Nothing is at hand, but more may already exist: a fetch is under way, or a transaction is open.
    /// Time waits for this partition.
    Behind,
    /// The server can't be reached. Time waits and, on a live source, for a [grace period](crate::Watermarks::with_grace)
    /// from the next other status. Say it at least once for each outage, also for one that was over before this read.
    Unreachable,
    /// Nothing more exists for now. Only then can a partition become idle, or time run on without its records.
    CaughtUp,
    /// Nothing more will ever come.
    Ended,
}

/// The timestamp of one of the records that [`SourceOutput::emit_all`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordTime {
    /// When it happened, which tells how far time has come.
    Own(EventTime),
    /// One that it is given for want of a true one. It moves no clock.
    Lent(EventTime),
    /// It goes by its arrival, and may have come at any moment since time last moved, so it is stamped as early as that. Once a
    /// live partition is caught up, its clock moves to the moment of reading.
    Backdated(EventTime),
    /// It has none, such as a record that can't be read. It is stamped [`EventTime::MIN`].
    Unknown,
}

impl RecordTime {
    /// `None` if it is unknown.
    pub fn timestamp(self) -> Option<EventTime> {
        match self {
            Self::Own(time) | Self::Lent(time) | Self::Backdated(time) => Some(time),
            Self::Unknown => None,
        }
    }
}

/// Where one partition stands in event time.
pub(crate) struct PartitionTime<T> {
    pub(crate) generator: Option<Box<dyn WatermarkGenerator<T>>>,
    /// In place of the generator.
    pub(crate) live: Option<LiveClock>,
    /// When the current read began.
    pub(crate) now: ProcessingTime,
    /// The sum of the wall clock's steps in this run.
    pub(crate) stepped: ClockStep,
    pub(crate) confirmed_at: Option<ProcessingTime>,
    pub(crate) watermark: EventTime,
    pub(crate) latest: EventTime,
    pub(crate) idle: bool,
    pub(crate) records: u64,
    /// As last said downstream.
    pub(crate) proven: EventTime,
    pub(crate) notify: Notifier,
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
    #[inline(always)]
    pub fn emit(&mut self, time: EventTime, record: T) {
        self.emit_all(None, [(RecordTime::Own(time), record)]);
    }

    /// The same, for a live source that knows when the record was written, such as by a broker's append time. Quiet time
    /// counts from then, and otherwise from when it was read.
    #[inline]
    pub fn emit_written_at(&mut self, time: EventTime, written: ProcessingTime, record: T) {
        self.emit_all(Some(written), [(RecordTime::Own(time), record)]);
    }

    /// Emits all the records that one message holds. A live clock takes them as one, by the latest of their own times, so a
    /// message can't confirm its own jump. `written` is as for [`emit_written_at`](Self::emit_written_at).
    #[inline(always)]
    pub fn emit_all(
        &mut self,
        written: Option<ProcessingTime>,
        records: impl IntoIterator<Item = (RecordTime, T)>,
    ) {
        let (mut latest, mut watermark) = (None, None);
        for (time, record) in records {
            if let RecordTime::Own(time) = time {
                latest = latest.max(Some(time));
                watermark =
                    watermark.max(self.time.generator.as_mut().and_then(|it| it.on_record(&record, time)));
            }
            if let (RecordTime::Backdated(_), Some(live)) = (time, &mut self.time.live) {
                live.on_backdated_record(written);
            }
            if let Some(time) = time.timestamp() {
                self.time.latest = self.time.latest.max(time);
                if std::mem::take(&mut self.time.idle) {
                    self.mark(Marker::Active);
                }
            }
            self.time.records += 1;
            self.elements.push(Element::Record(time.timestamp().unwrap_or(EventTime::MIN), record));
        }
        if let Some((live, latest)) = self.time.live.as_mut().zip(latest) {
            live.on_record(latest, written);
            watermark = live.prompt_watermark();
        }
        if let Some(watermark) = watermark {
            self.advance_by_clock(watermark);
        }
    }

    /// Tells the user something, through the job's [notices](crate::Job::with_notices).
    pub fn notify(&self, notice: impl Into<Notice>) {
        self.time.notify.send(notice);
    }

    /// A live partition's clock, once it has one.
    pub fn clock(&self) -> Option<EventTime> {
        self.time.live.as_ref()?.likely_time()
    }

    /// The job's wall clock when this read began.
    pub fn now(&self) -> ProcessingTime {
        self.time.now
    }

    /// The same without the steps that the wall clock has made in this run, for measuring how long something has lasted.
    pub fn steady_now(&self) -> ProcessingTime {
        self.time.stepped.undone(self.time.now)
    }

    /// The timestamp for a record that goes by its arrival: the wall clock without its steps, in this run or an earlier one, unless
    /// the partition's records have made them too. A timestamp is in the future only if it is after both this and the wall clock.
    pub fn arrival_time(&self) -> EventTime {
        let by_wall = || EventTime::from_unix_millis(self.time.now.unix_millis());
        self.time.live.as_ref().map_or_else(by_wall, LiveClock::arrival_time)
    }

    /// For a reader that learns by asking whether it is caught up: says that [`ReadStatus::CaughtUp`] holds only for what was
    /// written before it asked, until it says this again. For a reader that never does, it holds as of now.
    ///
    /// A busy reader should say it whenever it has passed such a point, since that also ends a grace period.
    pub fn confirmed_at(&mut self, asked: ProcessingTime) {
        self.time.confirmed_at = Some(asked);
    }

    /// Promises that this partition has no more records stamped at or before `watermark`.
    pub fn advance_watermark(&mut self, watermark: EventTime) {
        if watermark > self.time.watermark {
            self.set_proven(EventTime::MAX);
            self.time.watermark = watermark;
            self.mark(Marker::Watermark(watermark));
        }
    }

    /// For a watermark that is no promise of the reader's, so that a live partition's records may not prove it.
    pub(crate) fn advance_by_clock(&mut self, watermark: EventTime) {
        if watermark > self.time.watermark {
            self.prove(watermark);
            self.time.watermark = watermark;
            self.mark(Marker::Watermark(watermark));
        }
    }

    pub(crate) fn advance_past_stalls(&mut self, watermark: EventTime) {
        self.prove(watermark);
        self.mark(Marker::PastStalls(watermark));
    }

    #[inline]
    fn prove(&mut self, watermark: EventTime) {
        self.set_proven(self.time.live.as_ref().map_or(EventTime::MAX, |live| live.proof_of(watermark)));
    }

    #[inline]
    fn set_proven(&mut self, proven: EventTime) {
        if std::mem::replace(&mut self.time.proven, proven) != proven {
            self.mark(Marker::Proven(proven));
        }
    }

    pub(crate) fn mark(&mut self, mark: Marker) {
        self.valve.push(self.input, mark, |mark| self.elements.push(Element::Marker(mark)));
    }
}
