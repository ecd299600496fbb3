//! Estimates how often a partition sends, and from that, how long a silence is plausible.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::step::ClockStep;
use crate::time::{EventTime, ProcessingTime, whole_millis};

/// Records that are closer together than this count as one, so that a single burst gives no rate.
const BURST: Duration = Duration::from_millis(100);
/// A silence is implausible once this many records have been missed: 20 minutes, at one record a minute.
const MISSED_RECORDS: u32 = 20;
/// This many deliveries must have been missed too, since a producer may send many records at a time.
const MISSED_DELIVERIES: u32 = 4;
/// A shorter silence is never a stall, however busy the partition is.
pub(super) const MIN_STALL_SILENCE: Duration = Duration::from_secs(3);
/// A rate is established once its deliveries have been watched for this long.
const MIN_OBSERVATION: Duration = Duration::from_secs(3);
/// A partition with gaps this short is *busy*: waiting for its next record delays a timeout by under two seconds.
const BUSY_GAP: Duration = Duration::from_millis(600);
/// Caps a gap at this or at `MISSED_RECORDS` mean gaps, if more, so that a quiet night doesn't hide the day's rate.
const GAP_CAP: Duration = Duration::from_secs(20);
const MIN_GAPS: u32 = 8;
/// This many timestamp gaps, averaging at most `COARSE_GAP`, may come from timestamps in whole seconds.
const COARSE_GAPS: u32 = 3;
const COARSE_GAP: Duration = Duration::from_secs(2);
const GAPS_AVERAGED: u32 = 32;

/// A moving average of gaps.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Gaps {
    mean_us: u64,
    count: u32,
}

impl Gaps {
    fn mean(self) -> Duration {
        Duration::from_micros(self.mean_us)
    }

    fn add(&mut self, gap: Duration) {
        let gap = gap.min(GAP_CAP.max(self.mean() * MISSED_RECORDS));
        self.count = self.count.min(GAPS_AVERAGED - 1) + 1;
        let weight = u64::from(self.count);
        let share_us = whole_millis(gap).saturating_mul(1_000) / weight;
        self.mean_us = (self.mean_us - self.mean_us / weight).saturating_add(share_us);
    }
}

/// A partition's gaps between timestamps, and between *deliveries*: the records read on one way to its end.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct ArrivalRate {
    stamp_gaps: Gaps,
    last_stamp: Option<EventTime>,
    delivery_gaps: Gaps,
    last_delivery: Option<ProcessingTime>,
    /// When the latest record was written, whatever its timestamp.
    #[serde(rename = "heard")]
    last_written: Option<ProcessingTime>,
}

impl ArrivalRate {
    pub(super) fn last_written(&self) -> Option<ProcessingTime> {
        self.last_written
    }

    #[inline]
    pub(super) fn on_written(&mut self, written: ProcessingTime) {
        self.last_written = self.last_written.max(Some(written));
    }

    /// Adds the gap before an accepted timestamp to the average.
    #[inline]
    pub(super) fn on_timestamp(&mut self, time: EventTime) {
        let last = *self.last_stamp.get_or_insert(time);
        if time >= last + BURST {
            self.stamp_gaps.add(time.since(last));
            self.last_stamp = Some(time);
        }
    }

    /// Leaves the gap before the next timestamp out of the average.
    pub(super) fn skip_gap(&mut self) {
        self.last_stamp = None;
    }

    /// Notes that the reader has reached the partition's end. A backlog is one delivery, however long it takes to read.
    pub(super) fn end_delivery(&mut self) {
        let Some(last_written) = self.last_written else { return };
        let last = *self.last_delivery.get_or_insert(last_written);
        if last_written >= last + BURST {
            self.delivery_gaps.add(last_written.since(last));
            self.last_delivery = Some(last_written);
        }
    }

    /// The usual gap between records. `None` until there are enough gaps to give a rate.
    pub(super) fn gap(&self) -> Option<Duration> {
        let [stamps, deliveries] =
            [self.stamp_gaps, self.delivery_gaps].map(|gaps| (gaps.count >= MIN_GAPS).then(|| gaps.mean()));
        // Timestamps in whole seconds hide a faster rate, which the deliveries show.
        let hidden = deliveries
            .filter(|_| self.stamp_gaps.count >= COARSE_GAPS && self.stamp_gaps.mean() <= COARSE_GAP);
        stamps.into_iter().chain(hidden).min()
    }

    /// Whether any record has come after the first delivery, which is the backlog.
    pub(super) fn has_delivered_again(&self) -> bool {
        self.delivery_gaps.count > 0
    }

    /// Whether the job has watched the partition keep its rate, and not only inferred that rate from a backlog.
    pub(super) fn is_established(&self) -> bool {
        let observed = self.delivery_gaps.mean().saturating_mul(self.delivery_gaps.count);
        self.gap().is_some() && self.delivery_gaps.count >= MISSED_DELIVERIES && observed >= MIN_OBSERVATION
    }

    pub(super) fn plausible_silence(&self) -> Duration {
        let deliveries = self.delivery_gaps.mean();
        let longest = match self.gap() {
            Some(gap) => (gap * MISSED_RECORDS).max(deliveries * MISSED_DELIVERIES),
            None => deliveries * MISSED_RECORDS,
        };
        longest.max(MIN_STALL_SILENCE)
    }

    /// Records an hour, counting each burst as one. Zero if there is no rate yet.
    pub(super) fn hourly(&self) -> u64 {
        self.gap().map_or(0, hourly)
    }

    pub(super) fn shift(&mut self, step: ClockStep) {
        self.last_written.iter_mut().chain(&mut self.last_delivery).for_each(|time| step.shift(time));
    }
}

/// Whether records come often enough to move time by themselves, so that it needn't run on between them.
pub(super) fn is_busy(records_an_hour: u64) -> bool {
    records_an_hour >= hourly(BUSY_GAP)
}

fn hourly(gap: Duration) -> u64 {
    3_600_000 / whole_millis(gap).max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records come `gap_ms` apart, and are delivered `at_a_time`.
    fn rate(records: i64, gap_ms: i64, at_a_time: i64) -> ArrivalRate {
        let mut rate = ArrivalRate::default();
        for record in 1..=records {
            rate.on_timestamp(EventTime::from_unix_millis(record * gap_ms));
            if record % at_a_time == 0 {
                rate.on_written(ProcessingTime::from_unix_millis(record * gap_ms));
                rate.end_delivery();
            }
        }
        rate
    }

    #[test]
    fn twenty_missed_records_are_implausible() {
        let rate = rate(50, 60_000, 1);
        assert_eq!(rate.plausible_silence().as_secs() / 60, 19);
        assert!(rate.is_established() && !is_busy(rate.hourly()));
    }

    #[test]
    fn a_burst_has_no_rate_and_a_backlog_has_not_been_seen_to_keep_its_own() {
        assert_eq!(rate(500, 1, 1).gap(), None);
        let backlog = rate(500, 200, 500);
        assert!(is_busy(backlog.hourly()) && !backlog.is_established());
    }

    #[test]
    fn timestamps_in_whole_seconds_do_not_hide_a_busy_rate() {
        let mut rate = ArrivalRate::default();
        for millis in (0..4_200).step_by(200) {
            rate.on_timestamp(EventTime::from_unix_millis(millis / 1_000 * 1_000));
            rate.on_written(ProcessingTime::from_unix_millis(millis));
            rate.end_delivery();
        }
        assert!(is_busy(rate.hourly()) && rate.is_established());
    }

    #[test]
    fn a_producer_that_sends_in_batches_may_be_silent_between_them() {
        let rate = rate(1_000, 100, 100);
        assert!(is_busy(rate.hourly()) && rate.is_established());
        assert_eq!(rate.plausible_silence().as_secs_f64().round(), 40.0);
    }
}
