//! The output of a source reader, which turns the timestamps of one partition's records into watermarks.

use std::task::Waker;

use crate::notice::{Notice, Notifier};
use crate::time::element::Marker;
use crate::time::elements::Elements;
use crate::time::watermark::{ClockStep, LiveClock, Valve, WatermarkGenerator};
use crate::time::{EventTime, ProcessingTime};

/// The timestamp of one of the records that [`SourceOutput::emit_all`] takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RecordTime {
    /// The time at which the event happened. It advances the watermark.
    Own(EventTime),
    /// A substitute for a missing timestamp. It does not advance the watermark.
    Lent(EventTime),
    /// For a record that is timed by its arrival: the earliest time at which it may have arrived, which is when time
    /// last advanced. Once a live partition is caught up, its clock moves to the moment of reading.
    Backdated(EventTime),
    /// No timestamp, such as for a record that can't be parsed. The record is stamped [`EventTime::MIN`].
    Unknown,
}

impl RecordTime {
    /// The timestamp; `None` if it is unknown.
    pub fn timestamp(self) -> Option<EventTime> {
        match self {
            Self::Own(time) | Self::Lent(time) | Self::Backdated(time) => Some(time),
            Self::Unknown => None,
        }
    }
}

/// The event-time state of one partition: its watermark, and what generates it.
pub(crate) struct PartitionTime<T> {
    pub(crate) generator: Option<Box<dyn WatermarkGenerator<T>>>,
    /// A live partition's clock, which generates its watermarks in place of `generator`.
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
    /// The time in the last `Marker::Proven` that the partition sent.
    pub(crate) proven: EventTime,
    pub(crate) notify: Notifier,
    pub(crate) waker: Waker,
    /// Whether the reader has asked for this epoch to end early.
    pub(crate) awaits_checkpoint: bool,
    /// Whether the reader moves the watermark with the clock, and needs no records for that.
    pub(crate) follows_clock: bool,
}

/// Receives the records and watermarks that a [`SourceReader`](super::SourceReader) reads.
pub struct SourceOutput<'a, T> {
    pub(crate) elements: &'a mut Elements<T>,
    pub(crate) valve: &'a mut Valve,
    pub(crate) input: usize,
    pub(crate) time: &'a mut PartitionTime<T>,
}

impl<T: 'static> SourceOutput<'_, T> {
    /// Emits a record with its timestamp.
    #[inline(always)]
    pub fn emit(&mut self, time: EventTime, record: T) {
        self.emit_all(None, std::iter::once((RecordTime::Own(time), record)));
    }

    /// Emits records as [`emit`](Self::emit) does, but quicker. The watermark may advance only after the last.
    #[inline(always)]
    pub fn emit_batch(&mut self, records: impl IntoIterator<Item = (EventTime, T)>) {
        if self.time.idle || self.time.live.is_some() {
            return records.into_iter().for_each(|(time, record)| self.emit(time, record));
        }
        let start = self.elements.records.len();
        self.elements.records.extend(records);
        let (added, PartitionTime { generator, latest, records, .. }) =
            (&self.elements.records[start..], &mut *self.time);
        *latest = added.iter().map(|(time, _)| *time).fold(*latest, Ord::max);
        *records += added.len() as u64;
        let Some(generator) = generator else { return };
        if let Some(watermark) =
            added.iter().filter_map(|(time, record)| generator.on_record(record, *time)).max()
        {
            self.advance_by_clock(watermark);
        }
    }

    /// Like [`emit`](Self::emit), for a live source that knows when the record was written, such as a broker's append
    /// time. The partition's silence is then measured from `written`, and not from when the record was read.
    #[inline]
    pub fn emit_written_at(&mut self, time: EventTime, written: ProcessingTime, record: T) {
        self.emit_all(Some(written), [(RecordTime::Own(time), record)]);
    }

    /// Emits all the records of one message. A live clock counts them as one record, at their latest own time, so that
    /// one message can't confirm its own jump in time. `written` is as for [`emit_written_at`](Self::emit_written_at).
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
                let generator = self.time.generator.as_mut();
                watermark = watermark.max(generator.and_then(|generator| generator.on_record(&record, time)));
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
            self.elements.push(time.timestamp().unwrap_or(EventTime::MIN), record);
        }
        if let Some((live, latest)) = self.time.live.as_mut().zip(latest) {
            live.on_record(latest, written);
            watermark = live.per_record_watermark();
        }
        if let Some(watermark) = watermark {
            self.advance_by_clock(watermark);
        }
    }

    /// Sends a [notice](crate::Job::with_notices) to the user.
    pub fn notify(&self, notice: impl Into<Notice>) {
        self.time.notify.send(notice);
    }

    /// Has the partition read again at once, from any thread. Otherwise a quiet one is read about every 50 ms.
    pub fn waker(&self) -> &Waker {
        &self.time.waker
    }

    /// Brings the next checkpoint forward, for a source whose senders wait for
    /// [`on_checkpoint`](super::Source::on_checkpoint).
    pub fn request_checkpoint(&mut self) {
        self.time.awaits_checkpoint = true;
    }

    /// The estimated current event time of a live partition, once there is one.
    pub fn clock(&self) -> Option<EventTime> {
        self.time.live.as_ref()?.likely_time()
    }

    /// Whether a live partition is in an outage, or in the grace period after one.
    pub fn is_waiting(&self) -> bool {
        self.time.live.as_ref().is_some_and(LiveClock::is_waiting)
    }

    /// The job's wall clock when this read began.
    pub fn now(&self) -> ProcessingTime {
        self.time.now
    }

    /// [`now`](Self::now) without the steps that the wall clock has made in this run. Use it to measure durations.
    pub fn steady_now(&self) -> ProcessingTime {
        self.time.stepped.undo(self.time.now)
    }

    /// The timestamp for a record that is timed by its arrival. It is the wall clock without its steps, in this run or
    /// an earlier one, unless the partition's timestamps have made the same steps. A timestamp is in the future only if
    /// it is after both this and the wall clock.
    pub fn arrival_time(&self) -> EventTime {
        let by_wall = || EventTime::from_unix_millis(self.time.now.unix_millis());
        self.time.live.as_ref().map_or_else(by_wall, LiveClock::arrival_time)
    }

    /// For a reader that must ask its server whether it is caught up: limits [`CaughtUp`](super::ReadStatus::CaughtUp) to what was
    /// written before `asked`, until the next call. If a reader never calls this, that status holds as of now.
    ///
    /// A busy reader should call it whenever it has read past such a point, since that also ends a grace period.
    pub fn confirmed_at(&mut self, asked: ProcessingTime) {
        self.time.confirmed_at = Some(asked);
    }

    /// Keeps a live partition's event time at or before `limit`, whatever its records say, until the next call. It is for
    /// a reader that knows that earlier records may still come, as from an open transaction. Checkpoints store the limit.
    pub fn limit_time(&mut self, limit: EventTime) {
        self.time.live.iter_mut().for_each(|live| live.state.limit = limit);
    }

    /// Moves a live partition's clock as a record with this timestamp would. It is for the newest of many records that came
    /// in no order, and so were emitted with [`RecordTime::Lent`]. Older records that follow at once can keep the clock
    /// behind this time, but only by [`max_stall`](crate::Watermarks::with_max_stall).
    pub fn note_time(&mut self, time: EventTime) {
        self.time.live.iter_mut().for_each(|live| live.on_known_time(time));
    }

    /// Promises that this partition has no more records stamped at or before `watermark`.
    pub fn advance_watermark(&mut self, watermark: EventTime) {
        if watermark > self.time.watermark {
            self.set_proven(EventTime::MAX);
            self.time.watermark = watermark;
            self.mark(Marker::Watermark(watermark));
        }
    }

    /// Advances to a generated watermark. On a live partition it may be ahead of the time that records have proven.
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

    /// Tells operators downstream how much of `watermark` rests on records, and not only on the wall clock.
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

    pub(crate) fn mark(&mut self, marker: Marker) {
        self.valve.push(self.input, marker, |marker| self.elements.mark(marker));
    }
}
