//! Decodes a finite input a block at a time.

use std::sync::Arc;

use tidewatch::EventTime;
use tidewatch::connector::SourceOutput;
use tidewatch_formats::Layout;
use tidewatch_formats::time::is_placeholder;

use super::classify::RejectedEnd;
use super::{Block, Decoded, Extractor, Finding, LineCounter, Part, RecordCounts};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::outcome::Position;
use crate::watch::ExtractConfig;

/// The time of a rejected end that has none, so that its key learns of it before any deadline.
const BEFORE_ALL: EventTime = EventTime::MIN.just_after().just_after();

/// Turns a finite input's blocks into events.
pub(crate) struct BlockDecoder {
    extractor: Extractor,
}

impl BlockDecoder {
    pub(crate) fn new(config: &ExtractConfig, carries_whole_records: bool) -> Self {
        let mut extractor = Extractor::new(config.clone());
        extractor.carries_whole_records = carries_whole_records;
        Self { extractor }
    }

    /// Emits only the markers of the block's rejected ends that have no time.
    pub(crate) fn emit_untimed(&mut self, layout: &Layout, bytes: &[u8], out: &mut SourceOutput<Decoded>) {
        // Without a watermark from this partition, alignment would let the others run far ahead.
        out.advance_watermark(BEFORE_ALL.just_before());
        self.extractor.for_each_record(layout, bytes, |record| {
            if let Some(RejectedEnd { key, time: None }) = &record.findings.rejected_end {
                out.emit(BEFORE_ALL, Decoded::Event(key.into(), Event::rejected_end(BEFORE_ALL)));
            }
        });
    }

    /// Emits the block's events, rejections and markers, and counts its records.
    pub(crate) fn decode(
        &mut self,
        file: &Arc<str>,
        layout: &Layout,
        block: &Block,
        bytes: &[u8],
        out: &mut SourceOutput<Decoded>,
    ) -> Result<RecordCounts> {
        let is_one_series = self.extractor.config.selection().is_one_series();
        let mut lines = LineCounter::new(layout, bytes, block.first_line);
        // A block that is listed twice has its records counted and rejected only once.
        let is_counted = !matches!(block.part, Part::Stragglers(_));
        let is_in_range = |time| time >= block.earliest && block.covers(time);
        let mut is_misread = false;
        let (mut counts, mut first_skipped) = (RecordCounts::default(), EventTime::MAX);
        self.extractor.for_each_record(layout, bytes, |record| {
            if is_counted {
                counts.count(record.findings);
            }
            if let Some(RejectedEnd { ref key, time: Some(time) }) = record.findings.rejected_end
                && is_in_range(time)
            {
                out.emit(time, Decoded::Event(key.into(), Event::rejected_end(time)));
            }
            for finding in &record.findings.list {
                match *finding {
                    Finding::Event { time, .. } if !block.covers(time) => {}
                    Finding::Rejected { .. } if !is_counted => {}
                    Finding::Event { kind, time, deadline } => {
                        is_misread |= time < block.earliest;
                        let event = Event::new(kind, time, deadline, record.text());
                        let event = Event { basis: record.findings.basis(kind), ..event };
                        out.emit(time, Decoded::Event(record.event_key(), event));
                    }
                    Finding::Rejected { ref reason, time } => {
                        let position =
                            Position::Line { file: Arc::clone(file), line: lines.line_at(record.offset) };
                        out.emit(EventTime::MIN, record.rejected(reason, time, position));
                    }
                    Finding::Skipped { time: Some(time) }
                        if is_one_series && is_in_range(time) && !is_placeholder(time, None) =>
                    {
                        first_skipped = first_skipped.min(time);
                    }
                    Finding::AfterUntil | Finding::Skipped { .. } => {}
                }
            }
        });
        // The silence rule watches from the earliest such marker, unless a sign of life comes first.
        if first_skipped < EventTime::MAX {
            out.emit(first_skipped, Decoded::Event("".into(), Event::watch_begins(first_skipped)));
        }
        // The watermark has already passed such an event. Better to stop than to give a wrong outcome.
        if is_misread {
            return Err(Error::input(file, "the first pass misread a time: please report this"));
        }
        Ok(counts)
    }
}
