//! The window assigners, which decide the windows that a record belongs to.

use std::marker::PhantomData;
use std::time::Duration;

use crate::error::Result;
use crate::time::{EventTime, ProcessingTime, TimeDomain, whole_millis};

/// A record is added to each of its windows, so a job with many more than this would never finish.
const MAX_WINDOWS_PER_RECORD: u64 = 1_000_000;

/// How a stream of `T` is cut into windows, and by which clock. Lengths are in whole milliseconds.
pub struct Windows<T, Time = EventTime> {
    pub(super) assigner: Assigner<T>,
    origin_ms: Option<i64>,
    clock: PhantomData<Time>,
}

pub(super) enum Assigner<T> {
    Sliding { size_ms: u64, slide_ms: u64 },
    Sessions(Box<dyn Fn(&T) -> Duration + Send + Sync>),
}

impl<T> Windows<T> {
    /// Windows of one size, one after another.
    pub fn tumbling(size: Duration) -> Self {
        Self::sliding(size, size)
    }

    /// Windows of one size, of which one starts every `slide`. A record is in each that covers it, so it costs
    /// `size / slide` times as much as in a tumbling window.
    pub fn sliding(size: Duration, slide: Duration) -> Self {
        Self::new(Assigner::Sliding { size_ms: whole_millis(size), slide_ms: whole_millis(slide) })
    }

    /// Sessions, which end when a key has had no record for more than `gap`.
    pub fn session(gap: Duration) -> Self {
        Self::session_by(move |_| gap)
    }

    /// Sessions in which each record has its own gap.
    pub fn session_by(gap: impl Fn(&T) -> Duration + Send + Sync + 'static) -> Self {
        Self::new(Assigner::Sessions(Box::new(gap)))
    }

    /// Places each record by the wall clock at its arrival, and fires by the wall clock.
    pub fn by_processing_time(self) -> Windows<T, ProcessingTime> {
        Windows { assigner: self.assigner, origin_ms: self.origin_ms, clock: PhantomData }
    }

    fn new(assigner: Assigner<T>) -> Self {
        Self { assigner, origin_ms: None, clock: PhantomData }
    }
}

impl<T, Time: TimeDomain> Windows<T, Time> {
    /// Aligns the windows so that one starts at `start`, and the others at whole slides from it. The default is the
    /// Unix epoch, so days begin at midnight in UTC.
    #[must_use]
    pub fn aligned_to(self, start: Time) -> Self {
        Self { origin_ms: Some(start.to_ms()), ..self }
    }

    /// Validates the windows, and describes them. Checkpoints store and compare the text, so its words must not change.
    pub(crate) fn purpose(&self) -> Result<String> {
        let clock = if Time::IS_EVENT_TIME { "event-time" } else { "processing-time" };
        match self.assigner {
            Assigner::Sessions(_) if self.origin_ms.is_some() => Err("sessions can't be aligned".into()),
            Assigner::Sessions(_) => Ok(format!("{clock} sessions")),
            Assigner::Sliding { size_ms: 0, .. } | Assigner::Sliding { slide_ms: 0, .. } => {
                Err("a window's size and slide must be at least a millisecond".into())
            }
            Assigner::Sliding { size_ms, slide_ms } if size_ms / slide_ms > MAX_WINDOWS_PER_RECORD => {
                Err("each record would be in more than the limit of a million windows: make the slide longer"
                    .into())
            }
            Assigner::Sliding { size_ms, slide_ms } => {
                let offset_ms = i128::from(self.origin_ms.unwrap_or(0)).rem_euclid(slide_ms.into());
                Ok(format!("{clock} windows of {size_ms} ms, every {slide_ms} ms from {offset_ms}"))
            }
        }
    }

    /// The starts and ends of the sliding windows that cover an instant, earliest first.
    #[inline]
    pub(super) fn covering(
        &self,
        at_ms: i64,
        size_ms: u64,
        slide_ms: u64,
    ) -> impl Iterator<Item = (i64, i64)> {
        let (origin_ms, at) = (self.origin_ms.unwrap_or(0), i128::from(at_ms));
        // A division of 128 bits is slow, and only the ends of time need one.
        let into_latest = match (at_ms.checked_sub(origin_ms), i64::try_from(slide_ms)) {
            (Some(since), Ok(slide_ms)) => since.rem_euclid(slide_ms) as u64,
            _ => (at - i128::from(origin_ms)).rem_euclid(slide_ms.into()) as u64,
        };
        let count = size_ms.saturating_sub(into_latest).div_ceil(slide_ms);
        let clamped = |ms: i128| ms.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        (0..count).rev().map(move |earlier| {
            let start = at - i128::from(into_latest) - i128::from(earlier * slide_ms);
            (clamped(start), clamped(start + i128::from(size_ms)))
        })
    }
}
