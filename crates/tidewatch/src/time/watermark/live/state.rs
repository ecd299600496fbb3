//! The checkpointed part of a live partition's clock. The serde names are part of the stored format.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::jumps::{Jumps, RecordTimes};
use super::rate::ArrivalRate;
use super::step::ClockStep;
use crate::time::{EventTime, ProcessingTime};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LiveState {
    /// The partition's event time. Its watermark is this, less the allowed disorder and a millisecond.
    pub(super) clock: EventTime,
    /// The partition's newest accepted record.
    pub(super) newest: Option<RecordTimes>,
    #[serde(rename = "doubted")]
    pub(super) jumps: Jumps,
    /// The end of an outage's grace period: time stands still until `read_to` reaches it. `MAX` during the outage.
    pub(super) waits_until: Option<ProcessingTime>,
    #[serde(default, rename = "pace")]
    pub(super) rate: ArrivalRate,
    /// Whether the partition stopped implausibly and has sent nothing since. It stays set after `max_stall` runs out.
    #[serde(default)]
    pub(super) has_stalled: bool,
    /// Whether no newer timestamp has come since a stall. A relay often resumes by repeating what it had sent.
    #[serde(default, rename = "awaits_newer")]
    pub(super) awaits_new_time: bool,
    /// After a stall that ended with fresh records: until when the watermark waits for the records in between.
    #[serde(default)]
    pub(super) awaits_backlog_until: Option<ProcessingTime>,
    /// How many pauses in a row ended with no backlog, while the topic's other partitions had gone on.
    #[serde(default, rename = "turns_taken")]
    pub(super) sticky_pauses: u8,
    /// How many more records from the future are ignored. Each record with a possible timestamp resets it.
    #[serde(default)]
    pub(super) future_allowance: u8,
    /// Since when `clock` has lagged `free_clock`. After `max_stall` of that, it trails by at most `max_stall`.
    #[serde(default)]
    pub(super) lagging_since: Option<ProcessingTime>,
    /// What `clock` would be with no stall or lag. If payments stop at 10:00 and orders reach 10:05, this is 10:05.
    #[serde(default = "no_time", rename = "unhindered")]
    pub(super) free_clock: EventTime,
    /// Every record that was written before this moment has been read.
    #[serde(default = "no_moment")]
    pub(super) read_to: ProcessingTime,
    /// The sum of our wall clock's steps that the producers' clocks are not known to have made too.
    #[serde(default, rename = "unshared_step")]
    pub(super) local_step: ClockStep,
    /// The reader's limit on event time. `clock` may pass it, but the watermark goes by the earlier of the two.
    #[serde(default = "no_limit", skip_serializing_if = "is_no_limit")]
    pub(crate) limit: EventTime,
}

fn no_limit() -> EventTime {
    EventTime::MAX
}

fn is_no_limit(limit: &EventTime) -> bool {
    *limit == no_limit()
}

fn no_moment() -> ProcessingTime {
    ProcessingTime::MIN
}

fn no_time() -> EventTime {
    EventTime::MIN
}

impl LiveState {
    /// What can change with no record, and yet a restart must know: an outage, a stall and the wall clock's steps.
    pub(crate) fn disturbances(&self) -> (bool, bool, ClockStep) {
        (self.waits_until.is_some(), self.has_stalled, self.local_step)
    }

    /// The partition's event time at `now`, had it run on unhindered since it was `stored`, and its allowed delay.
    pub(crate) fn unhindered_time(
        &self,
        watermark: EventTime,
        stored: ProcessingTime,
        now: ProcessingTime,
    ) -> Option<(EventTime, Duration)> {
        let (clock, delay) =
            (self.clock.max(self.free_clock).if_any()?, self.clock.min(self.limit).since(watermark));
        let run_on = clock + now.since(if self.read_to == no_moment() { stored } else { self.read_to });
        // A job that catches up with a backlog gains on the wall clock, but doesn't pass it.
        let time = run_on.min(clock.max(EventTime::from_unix_millis(now.unix_millis())));
        Some((time, delay))
    }

    /// The state of a partition that is new, or that had come to `watermark` without a live clock.
    pub(crate) fn starting_at(watermark: EventTime, now: ProcessingTime) -> Self {
        Self {
            clock: watermark,
            newest: watermark.if_any().map(|watermark| (watermark, now)),
            jumps: Jumps::default(),
            waits_until: None,
            rate: ArrivalRate::default(),
            has_stalled: false,
            awaits_new_time: false,
            awaits_backlog_until: None,
            sticky_pauses: 0,
            future_allowance: 0,
            lagging_since: None,
            free_clock: watermark,
            read_to: ProcessingTime::MIN,
            local_step: ClockStep::default(),
            limit: no_limit(),
        }
    }
}
