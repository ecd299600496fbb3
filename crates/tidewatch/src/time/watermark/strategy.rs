//! Watermark strategies: how a source's partitions derive watermarks from their records.

use std::sync::Arc;
use std::time::Duration;

use super::LiveSettings;
use crate::time::{EventTime, ProcessingTime};

/// Makes the watermarks of one partition.
///
/// A watermark says that no record stamped at or before it is still to come. One that is not above the last is
/// ignored.
pub trait WatermarkGenerator<T>: 'static {
    /// Sees each record. A watermark returned here follows the record at once: a punctuated watermark.
    fn on_record(&mut self, record: &T, time: EventTime) -> Option<EventTime>;

    /// Called at the [interval](Watermarks::with_interval), also while nothing arrives: a periodic watermark.
    fn on_periodic(&mut self, now: ProcessingTime) -> Option<EventTime> {
        let _ = now;
        None
    }
}

type Factory<T> = dyn Fn() -> Box<dyn WatermarkGenerator<T>> + Send + Sync;
type StallRecords<T> = dyn Fn(&Stall) -> Vec<T> + Send + Sync;

/// Says that a live partition has stalled, or has resumed. See [`Watermarks::with_stall_records`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stall {
    /// The partition's name, or else its number.
    pub partition: String,
    /// Whether it has resumed.
    pub is_over: bool,
    /// When the job noticed.
    pub at: ProcessingTime,
    /// The timestamp of its newest record before the stall.
    pub last_seen: EventTime,
}

/// A source's watermark strategy. Each partition gets its own generator, and the slowest sets the time.
///
/// On a [live](crate::connector::Source::is_live) source the two built-in strategies do more. A partition that is sending
/// has its own clock. One that plausibly has nothing to say follows the others, and time runs on while all are quiet. One
/// that stops implausibly is [stalled](Self::with_max_stall), and time waits for it, as it does for one that is behind or
/// unreachable. A stray timestamp from the future moves no clock, and neither does a step of the wall clock.
pub struct Watermarks<T> {
    pub(crate) generator: Option<Arc<Factory<T>>>,
    pub(crate) interval: Duration,
    pub(crate) idle_after: Option<Duration>,
    pub(crate) pauses_others: bool,
    pub(crate) is_history: bool,
    /// The settings of live time. Only the built-in strategies have them.
    pub(crate) live: Option<LiveSettings>,
    pub(crate) stall_records: Option<Arc<StallRecords<T>>>,
    pub(crate) counts_as_read: Option<fn(&T) -> bool>,
}

impl<T: 'static> Watermarks<T> {
    /// For partitions whose timestamps never go back.
    pub fn in_order() -> Self {
        Self::bounded_disorder(Duration::ZERO)
    }

    /// For partitions in which no record is more than `bound` behind an earlier one.
    ///
    /// The watermark is the highest timestamp less `bound` and a millisecond. It follows every record that raises
    /// it, so with one partition, which records are late doesn't depend on how fast they are read.
    pub fn bounded_disorder(bound: Duration) -> Self {
        let live = LiveSettings {
            disorder: bound,
            largest_jump: Duration::from_secs(1),
            grace: Duration::from_secs(30),
            max_stall: Duration::from_secs(60 * 60),
            runs_on: true,
            starts_after: None,
            after_each_record: true,
        };
        Self { live: Some(live), ..Self::custom(move || BoundedDisorder(bound)) }
    }

    /// Uses a generator of your own. `new_generator` is called once for each partition.
    pub fn custom<G: WatermarkGenerator<T>>(new_generator: impl Fn() -> G + Send + Sync + 'static) -> Self {
        Self { generator: Some(Arc::new(move || Box::new(new_generator()))), ..Self::from_source() }
    }

    /// For a source that knows its own watermarks, and gives them to
    /// [`SourceOutput::advance_watermark`](crate::connector::SourceOutput::advance_watermark).
    pub fn from_source() -> Self {
        Self {
            generator: None,
            interval: Duration::from_millis(200),
            idle_after: None,
            pauses_others: true,
            is_history: false,
            live: None,
            stall_records: None,
            counts_as_read: None,
        }
    }

    /// Sets how often [`WatermarkGenerator::on_periodic`] is called. The default is 200 ms.
    #[must_use]
    pub fn with_interval(self, interval: Duration) -> Self {
        Self { interval: interval.max(Duration::from_millis(1)), ..self }
    }

    /// Holds each watermark back until the [interval](Self::with_interval) comes round, as Flink does.
    ///
    /// That gives unordered asynchronous calls room to overtake each other. Which records are late then depends on how
    /// fast they are read.
    #[must_use]
    pub fn only_at_intervals(self) -> Self {
        let wrap = |new_generator: Arc<Factory<T>>| -> Arc<Factory<T>> {
            Arc::new(move || Box::new(AtIntervals { generator: new_generator(), held: None }))
        };
        let live = self.live.map(|live| LiveSettings { after_each_record: false, ..live });
        Self { generator: self.generator.map(wrap), live, ..self }
    }

    /// Sets for how long time waits for a live partition that has stalled or lags. The default is an hour.
    ///
    /// A partition has stalled when it has missed about 20 records at its recent pace. With zero, time waits for neither, which
    /// suits a job that looks for senders that stop. [`Stream::ignoring_stalls`](crate::Stream::ignoring_stalls) does that
    /// for one branch of a job.
    #[must_use]
    pub fn with_max_stall(self, max_stall: Duration) -> Self {
        Self { live: self.live.map(|live| LiveSettings { max_stall, ..live }), ..self }
    }

    /// Adds records to the stream when a live partition stalls, and when it resumes. They have no time, so they are stamped
    /// [`EventTime::MIN`].
    #[must_use]
    pub fn with_stall_records(self, records: impl Fn(&Stall) -> Vec<T> + Send + Sync + 'static) -> Self {
        Self { stall_records: Some(Arc::new(records)), ..self }
    }

    /// For a source that emits several records for each one of its input: says which of them count as a record read, in the
    /// job's report, its page and its metrics. Time goes by all of them.
    #[must_use]
    pub fn counting_only(self, counts_as_read: fn(&T) -> bool) -> Self {
        Self { counts_as_read: Some(counts_as_read), ..self }
    }

    /// Starts a live source's time at the wall clock if no partition has had a record after `wait`, so that timers fire although
    /// none comes. A replay that begins by then keeps its own times, and older records that come later are late.
    #[must_use]
    pub fn starting_after(self, wait: Duration) -> Self {
        Self { live: self.live.map(|live| LiveSettings { starts_after: Some(wait), ..live }), ..self }
    }

    /// Lets only a live partition's own records move its time, so that nothing fires while none come. One that stays behind
    /// the others' records for [`max_stall`](Self::with_max_stall) follows them at that distance.
    #[must_use]
    pub fn without_running_on(self) -> Self {
        Self { live: self.live.map(|live| LiveSettings { runs_on: false, ..live }), ..self }
    }

    /// Sets how far a record of a live source may be ahead of its partition's clock and move it at once. One that is further
    /// moves it only when three later records confirm the jump, or when the partition is caught up. The default is a second.
    #[must_use]
    pub fn with_largest_jump(self, largest_jump: Duration) -> Self {
        Self { live: self.live.map(|live| LiveSettings { largest_jump, ..live }), ..self }
    }

    /// Sets how long time waits after a live source was [unreachable](crate::connector::ReadStatus::Unreachable), so that its
    /// producers can send what they had to keep. The default is 30 seconds.
    #[must_use]
    pub fn with_grace(self, grace: Duration) -> Self {
        Self { live: self.live.map(|live| LiveSettings { grace, ..live }), ..self }
    }

    /// Lets other sources run ahead of this one without being paused, at the price of holding their records.
    /// For a control stream whose timestamps trail far behind the data's.
    #[must_use]
    pub fn without_pausing_others(self) -> Self {
        Self { pauses_others: false, ..self }
    }

    /// For a finite source that leads into live ones. A live partition that is quiet follows this source's watermark, so
    /// timers in the past fire although no live record has come. That watermark must never pass the wall clock.
    #[must_use]
    pub fn leading_into_live(self) -> Self {
        Self { is_history: true, ..self }
    }

    /// Stops a partition from holding time back once it has been caught up, with no record, for `timeout`.
    ///
    /// A partition that is paused, blocked or behind is never idle. With its next record it holds time back again.
    #[must_use]
    pub fn with_idleness(self, timeout: Duration) -> Self {
        Self { idle_after: Some(timeout), ..self }
    }
}

/// Wraps a generator, and holds its per-record watermarks back until the next periodic call.
struct AtIntervals<T> {
    generator: Box<dyn WatermarkGenerator<T>>,
    held: Option<EventTime>,
}

impl<T: 'static> WatermarkGenerator<T> for AtIntervals<T> {
    fn on_record(&mut self, record: &T, time: EventTime) -> Option<EventTime> {
        self.held = self.held.max(self.generator.on_record(record, time));
        None
    }

    fn on_periodic(&mut self, now: ProcessingTime) -> Option<EventTime> {
        self.held.max(self.generator.on_periodic(now))
    }
}

struct BoundedDisorder(Duration);

impl<T> WatermarkGenerator<T> for BoundedDisorder {
    fn on_record(&mut self, _: &T, time: EventTime) -> Option<EventTime> {
        Some((time - self.0).just_before())
    }
}
