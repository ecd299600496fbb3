//! History: a finite source of a rule that goes on live.
//!
//! It is read as any finite input is, but its last watermark is where its records end, and from there the live sources take
//! time on. Once a checkpoint has all of it, later runs don't look at its files again.

use std::collections::BTreeMap;

use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, Job, Notice, Notifier, Result};
use tidewatch_formats::time::UtcText;

use super::RuleInput;
use super::finite::blocks::{BlockPosition, part_of};
use super::finite::rule_input;
use crate::decode::Decoded;
use crate::event::Kind;
use crate::resume::StoredJob;
use crate::spec::JobSpec;
use crate::watch::Watch;

/// Up to when a rule's history has its cases' ends, or its keys' signs of life. `None` if it has no history with those.
pub(super) fn ends_known_until(
    watches: &[Watch],
    rule_index: usize,
    stored: &mut StoredJob,
) -> Option<EventTime> {
    let with_ends = watches.iter().filter(|it| {
        it.rule_index == rule_index && it.has(|kind| matches!(kind, Kind::End | Kind::SignOfLife))
    });
    with_ends.filter_map(|watch| stored.of(watch).history_until).max()
}

/// Whether a live watch's rule has history too.
pub(super) fn precedes(watch: &Watch, options: &JobSpec) -> bool {
    options.sources.iter().any(|source| !source.is_live() && watch.rule.rule.reads(&source.name))
}

/// Says which sources are read only once, since the user may have forgotten `follow`.
pub(super) fn announce(watches: &[Watch], stored: &mut StoredJob, notify: &Notifier) {
    let mut by_source = BTreeMap::new();
    for watch in watches {
        let recorded = stored.of(watch);
        let until = recorded.history_until.filter(|_| recorded.is_new);
        by_source.extend(until.map(|until| (&watch.source.name, UtcText::of(until))));
    }
    for (source, until) in by_source {
        notify.send(Notice::info(format!(
            "{source} is read once, as history up to {until}. The live sources must have all that has happened since."
        )));
    }
}

/// Stands in for history that has been read, whose operators the checkpoint still has.
pub(super) fn read_input<'job>(job: &'job Job, watch: &Watch, partitions: usize) -> RuleInput<'job> {
    rule_input(job, watch, ReadHistory { partitions })
}

#[derive(Clone, Copy)]
struct ReadHistory {
    partitions: usize,
}

impl Source for ReadHistory {
    type Record = Decoded;
    type Position = BlockPosition;
    type Reader = Self;

    fn partitions(&self) -> Result<usize> {
        Ok(self.partitions)
    }

    fn display_name(&self, partition: usize) -> Option<String> {
        Some(part_of("history", partition, self.partitions))
    }

    fn open(&self, _: usize, _: Option<BlockPosition>) -> Result<Self> {
        Ok(*self)
    }
}

impl SourceReader for ReadHistory {
    type Record = Decoded;
    type Position = BlockPosition;

    fn read(&mut self, _: &mut SourceOutput<Decoded>) -> Result<ReadStatus> {
        Ok(ReadStatus::Ended)
    }

    fn position(&self) -> BlockPosition {
        BlockPosition::default()
    }
}
