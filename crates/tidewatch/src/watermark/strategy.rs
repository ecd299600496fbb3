//! How a source's partitions tell how far event time has come.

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

/// A source's watermark strategy. Each partition gets its own generator, and the slowest sets the time.
///
/// On a [live](crate::connector::Source::is_live) source the two built-in strategies do more. Time runs on by the wall
/// clock while the source is known to be quiet, and waits while it is behind or unreachable. A partition with nothing to
/// read follows the others. A stray timestamp from the future moves no clock.
pub struct Watermarks<T> {
    pub(crate) generator: Option<Arc<Factory<T>>>,
    pub(crate) interval: Duration,
    pub(crate) idle_after: Option<Duration>,
    pub(crate) pauses_others: bool,
    /// For the built-in strategies.
    pub(crate) live: Option<LiveSettings>,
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
        let (largest_jump, grace) = (Duration::from_secs(1), Duration::from_secs(30));
        let live =
            LiveSettings { disorder: bound, largest_jump, grace, runs_on: true, after_each_record: true };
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
            live: None,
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

    /// Keeps time from running on while a live source is quiet. For producers that may stall and send their records later.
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

    /// Stops a partition from holding time back once it has been caught up, with no record, for `timeout`.
    ///
    /// A partition that is paused, blocked or behind is never idle. With its next record it holds time back again.
    #[must_use]
    pub fn with_idleness(self, timeout: Duration) -> Self {
        Self { idle_after: Some(timeout), ..self }
    }
}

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
