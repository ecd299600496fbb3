//! Decodes a finite input a block at a time.

use std::sync::Arc;

use tidewatch::EventTime;
use tidewatch::connector::SourceOutput;
use tidewatch_formats::Layout;
use tidewatch_formats::time::is_placeholder;

use super::classify::RejectedEnd;
use super::{Block, Decoded, Extractor, Finding, LineCounter, Part, RecordCounts};
use crate::error::{Error, Result};
use crate::event::{Basis, Event, Kind, RecordText, TextArena, TextRanges};
use crate::outcome::Position;
use crate::watch::ExtractConfig;

/// The time of a rejected end that has none, so that its key learns of it before any deadline.
const BEFORE_ALL: EventTime = EventTime::MIN.just_after().just_after();

/// Turns a finite input's blocks into events. The events of one block share one [`TextArena`].
pub(crate) struct BlockDecoder {
    extractor: Extractor,
    arena: TextArena,
    /// Each event's time, kind, basis, deadline and text. They wait here until the arena is complete and can be shared.
    events: Vec<(EventTime, Kind, Basis, EventTime, TextRanges)>,
}

impl BlockDecoder {
    pub(crate) fn new(config: &ExtractConfig, carries_whole_records: bool) -> Self {
        let mut extractor = Extractor::new(config.clone());
        extractor.carries_whole_records = carries_whole_records;
        Self { extractor, arena: TextArena::default(), events: Vec::new() }
    }

    /// Emits only the markers of the block's rejected ends that have no time.
    pub(crate) fn emit_untimed(&mut self, layout: &Layout, bytes: &[u8], out: &mut SourceOutput<Decoded>) {
        // Without a watermark from this partition, alignment would let the others run far ahead.
        out.advance_watermark(BEFORE_ALL.just_before());
        self.extractor.for_each_record(layout, bytes, |record| {
            if let Some(RejectedEnd { key, time: None }) = &record.findings.rejected_end {
                out.emit(BEFORE_ALL, Decoded::Event(Event::rejected_end(key, BEFORE_ALL)));
            }
        });
    }

    /// Emits the block's rejections and markers, buffers its events, and counts its records.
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
        let (mut counts, mut first_skipped) = (RecordCounts::default(), EventTime::MAX);
        self.extractor.for_each_record(layout, bytes, |record| {
            if is_counted {
                counts.count(record.findings);
            }
            if let Some(RejectedEnd { ref key, time: Some(time) }) = record.findings.rejected_end
                && is_in_range(time)
            {
                out.emit(time, Decoded::Event(Event::rejected_end(key, time)));
            }
            let mut ranges = None;
            for finding in &record.findings.list {
                match *finding {
                    Finding::Event { time, .. } if !block.covers(time) => {}
                    Finding::Rejected { .. } if !is_counted => {}
                    Finding::Event { kind, time, deadline } => {
                        let ranges = ranges.get_or_insert_with(|| record.add_to(&mut self.arena));
                        self.events.push((time, kind, record.findings.basis(kind), deadline, ranges.clone()));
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
            out.emit(first_skipped, Decoded::Event(Event::watch_begins(first_skipped)));
        }
        // The watermark has already passed such an event. Better to stop than to give a wrong outcome.
        if self.events.iter().any(|event| event.0 < block.earliest) {
            return Err(Error::input(file, "the first pass misread a time: please report this"));
        }
        Ok(counts)
    }

    /// Emits the buffered events. One that is not due by `soon` would keep the whole arena in memory, so if only a few
    /// are like that, each gets a copy of its text.
    pub(crate) fn emit_events(&mut self, soon: EventTime, out: &mut SourceOutput<Decoded>) {
        let next_arena = TextArena::with_capacity_of(&self.arena);
        let arena = Arc::new(std::mem::replace(&mut self.arena, next_arena));
        let few_linger = self.events.iter().filter(|event| event.0 >= soon).count() < self.events.len() / 4;
        for (time, kind, basis, deadline, ranges) in self.events.drain(..) {
            let text = RecordText::shared(&arena, ranges);
            let text = if few_linger && time >= soon { text.detached() } else { text };
            out.emit(time, Decoded::Event(Event { basis, ..Event::new(kind, time, deadline, text) }));
        }
    }
}
