//! The stored part of a live partition's clock. These names are part of the checkpoint's format.

use serde::{Deserialize, Serialize};

use super::jumps::{Jumps, Sighting};
use super::pace::Pace;
use super::wall::ClockStep;
use crate::time::{EventTime, ProcessingTime};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LiveState {
    pub(super) clock: EventTime,
    /// Its own newest record that is believed.
    pub(super) newest: Option<Sighting>,
    pub(super) doubted: Jumps,
    /// Time stands still until all that was written before then has been read. The maximum means that the partition can't
    /// be reached.
    pub(super) waits_until: Option<ProcessingTime>,
    #[serde(default)]
    pub(super) pace: Pace,
    /// Whether it has stopped implausibly and sent nothing since, even if time no longer waits for it.
    #[serde(default)]
    pub(super) has_stalled: bool,
    /// Whether it has sent nothing newer since it stalled. A relay often resumes by repeating what it had sent.
    #[serde(default)]
    pub(super) awaits_newer: bool,
    /// After a stall that ended with fresh records: until when its watermark waits for the ones in between.
    #[serde(default)]
    pub(super) awaits_backlog_until: Option<ProcessingTime>,
    /// How many of its pauses in a row ended with no backlog, while its topic's other partitions had gone on.
    #[serde(default)]
    pub(super) turns_taken: u8,
    /// How many more records from the future are passed over. Each record with a possible timestamp resets it.
    #[serde(default)]
    pub(super) future_allowance: u8,
    /// Since when its clock has been behind the most advanced one.
    #[serde(default)]
    pub(super) lagging_since: Option<ProcessingTime>,
    /// What the clock would be if it waited for no stall and no lag.
    #[serde(default = "no_time")]
    pub(super) unhindered: EventTime,
    /// All that was written before this has been read.
    #[serde(default = "no_moment")]
    pub(super) read_to: ProcessingTime,
    /// The sum of the wall clock's steps that the producers' clocks are not known to have made too.
    #[serde(default)]
    pub(super) unshared_step: ClockStep,
}

fn no_moment() -> ProcessingTime {
    ProcessingTime::MIN
}

fn no_time() -> EventTime {
    EventTime::MIN
}

impl LiveState {
    /// For a partition that is new, or that had come to `watermark` without a live clock.
    pub(crate) fn starting_at(watermark: EventTime, now: ProcessingTime) -> Self {
        Self {
            clock: watermark,
            newest: watermark.if_any().map(|watermark| (watermark, now)),
            doubted: Jumps::default(),
            waits_until: None,
            pace: Pace::default(),
            has_stalled: false,
            awaits_newer: false,
            awaits_backlog_until: None,
            turns_taken: 0,
            future_allowance: 0,
            lagging_since: None,
            unhindered: watermark,
            read_to: ProcessingTime::MIN,
            unshared_step: ClockStep::default(),
        }
    }
}
