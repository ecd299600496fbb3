//! A source that reads a catalog's blocks in order of their earliest time, and so has exact watermarks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memchr::memchr_iter;
use serde::{Deserialize, Serialize};
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, Result};
use tidewatch_formats::time::is_placeholder;

use crate::decode::{Extractor, Finding, RecordCounts, RejectedEnd};
use crate::error::Error;
use crate::event::{Basis, Event, Kind, RecordText, TextArena, TextRanges};
use crate::input::{BlockReader, Progress};
use crate::outcome::{self, Rejection};
use crate::prescan::{Block, Catalog, Input, Part};
use crate::selection::ExtractConfig;

/// An event that is due within this many blocks may keep its block's text in memory until then.
const SHARED_BLOCKS: usize = 64;
/// The time of a rejected end that has none, so that its key learns of it before any deadline.
const BEFORE_ALL: EventTime = EventTime::MIN.just_after().just_after();

pub(crate) enum Reading {
    Event(Event),
    Rejected(Box<Rejection>),
}

/// Assigns blocks to partitions round-robin. The blocks are sorted by their earliest time, so the earliest time of a
/// partition's next block is an exact watermark.
#[derive(Clone)]
pub(crate) struct BlockSource {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) config: ExtractConfig,
    pub(crate) partitions: usize,
    pub(crate) carries_whole_records: bool,
    /// Indexes of the blocks that may hold a rejected end with no time. They are searched for those before any block is
    /// read.
    pub(crate) with_untimed_ends: Arc<[usize]>,
    /// The latest position of each partition, for the summary. Those of other processes come from checkpoints.
    pub(crate) positions: Arc<Mutex<BTreeMap<usize, Position>>>,
    pub(crate) progress: Arc<Progress>,
}

/// A partition's position. Checkpoints store it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    /// An index into the catalog's blocks.
    next_block: usize,
    /// How many of its share of the blocks with untimed ends the partition has searched.
    #[serde(default)]
    searched: usize,
    /// What became of the records read so far, by input.
    #[serde(rename = "tallies")]
    counts_by_input: BTreeMap<usize, RecordCounts>,
}

impl BlockSource {
    fn positions(&self) -> MutexGuard<'_, BTreeMap<usize, Position>> {
        self.positions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The counts of each input, summed over the partitions.
    pub(crate) fn counts_by_input(&self) -> Vec<RecordCounts> {
        let mut totals = vec![RecordCounts::default(); self.catalog.inputs.len()];
        for (&input, counts) in self.positions().values().flat_map(|position| &position.counts_by_input) {
            totals.get_mut(input).into_iter().for_each(|total| total.merge(counts));
        }
        totals
    }
}

impl Source for BlockSource {
    type Record = Reading;
    type Position = Position;
    type Reader = PartitionReader;

    fn partitions(&self) -> Result<usize> {
        Ok(self.partitions)
    }

    fn open(&self, partition: usize, after: Option<Position>) -> Result<PartitionReader> {
        let position = after.unwrap_or(Position { next_block: partition, ..Position::default() });
        if position.counts_by_input.keys().any(|&input| input >= self.catalog.inputs.len()) {
            return Err("the checkpoint has read more inputs than the job has".into());
        }
        let done =
            self.catalog.blocks.iter().take(position.next_block).skip(partition).step_by(self.partitions);
        done.for_each(|block| self.progress.add(block.place.length));
        self.positions().insert(partition, position.clone());
        let mut extractor = Extractor::new(self.config.clone());
        extractor.carries_whole_records = self.carries_whole_records;
        Ok(PartitionReader {
            source: self.clone(),
            partition,
            position,
            blocks: BlockReader::default(),
            decoder: BlockDecoder {
                extractor,
                is_one_series: self.config.selection().is_one_series(),
                arena: TextArena::default(),
                events: Vec::new(),
            },
        })
    }

    fn on_checkpoint(&self, positions: Vec<(usize, Position)>) {
        let mut known = self.positions();
        for (partition, position) in positions {
            if known.get(&partition).is_none_or(|known| known.next_block < position.next_block) {
                known.insert(partition, position);
            }
        }
    }
}

pub(crate) struct PartitionReader {
    source: BlockSource,
    partition: usize,
    position: Position,
    blocks: BlockReader,
    decoder: BlockDecoder,
}

impl SourceReader for PartitionReader {
    type Record = Reading;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<Reading>) -> Result<ReadStatus> {
        let BlockSource { catalog, partitions, progress, with_untimed_ends, .. } = &self.source;
        if let Some(&place) = with_untimed_ends
            .get(self.position.searched.saturating_mul(*partitions).saturating_add(self.partition))
        {
            // Without a watermark from this partition, alignment would let the others run far ahead.
            out.advance_watermark(BEFORE_ALL.just_before());
            let block = &catalog.blocks[place];
            let bytes = catalog.read(block, &mut self.blocks)?;
            self.decoder.extractor.for_each_record(&catalog.inputs[block.input].layout, bytes, |record| {
                if let Some(RejectedEnd { key, time: None }) = &record.findings.rejected_end {
                    out.emit(BEFORE_ALL, Reading::Event(Event::rejected_end(key, BEFORE_ALL)));
                }
            });
            self.position.searched += 1;
            return Ok(ReadStatus::More);
        }
        if let Some(block) = catalog.blocks.get(self.position.next_block) {
            let bytes = catalog.read(block, &mut self.blocks)?;
            let counts = self.decoder.decode(&catalog.inputs[block.input], block, bytes, out)?;
            let soon = catalog
                .blocks
                .get(self.position.next_block + SHARED_BLOCKS)
                .map_or(EventTime::MAX, |it| it.earliest);
            self.decoder.emit_events(soon, out);
            let total = self.position.counts_by_input.entry(block.input).or_default();
            total.merge(&counts);
            progress.add(block.place.length);
            self.position.next_block += partitions;
            let mut positions = self.source.positions();
            let shown = positions.entry(self.partition).or_default();
            shown.next_block = self.position.next_block;
            shown.counts_by_input.insert(block.input, *total);
        }
        // The rules know where the clock stops, so at the end every timer may fire.
        let next = catalog.blocks.get(self.position.next_block);
        out.advance_watermark(next.map_or(EventTime::MAX, |block| block.earliest.just_before()));
        Ok(if next.is_some() { ReadStatus::More } else { ReadStatus::Ended })
    }

    fn position(&self) -> Position {
        self.position.clone()
    }
}

/// Turns a finite input's blocks into events. The events of one block share one [`TextArena`].
struct BlockDecoder {
    extractor: Extractor,
    is_one_series: bool,
    arena: TextArena,
    /// Each event's time, kind, basis, deadline and text. They wait here until the arena is complete and can be shared.
    events: Vec<(EventTime, Kind, Basis, EventTime, TextRanges)>,
}

impl BlockDecoder {
    /// Emits the block's rejections and markers, buffers its events, and counts its records.
    fn decode(
        &mut self,
        input: &Input,
        block: &Block,
        bytes: &[u8],
        out: &mut SourceOutput<Reading>,
    ) -> Result<RecordCounts, Error> {
        let (newline, mut counts) = (input.layout.framing.newline(), RecordCounts::default());
        let is_counted = !matches!(block.part, Part::Stragglers(_));
        let (mut counted_to, mut line) = (0, block.first_line);
        let (gives, mut first_skipped) =
            (|time| time >= block.earliest && block.covers(time), EventTime::MAX);
        self.extractor.for_each_record(&input.layout, bytes, |record| {
            if is_counted {
                counts.count(record.findings);
            }
            if let Some(RejectedEnd { ref key, time: Some(time) }) = record.findings.rejected_end
                && gives(time)
            {
                out.emit(time, Reading::Event(Event::rejected_end(key, time)));
            }
            let mut entry = None;
            for finding in &record.findings.list {
                match *finding {
                    Finding::Event { time, .. } if !block.covers(time) => {}
                    Finding::Rejected { .. } if !is_counted => {}
                    Finding::Event { kind, time, deadline } => {
                        let entry = entry.get_or_insert_with(|| record.add_to(&mut self.arena));
                        self.events.push((time, kind, record.findings.basis(kind), deadline, entry.clone()));
                    }
                    Finding::Rejected { ref reason, time } => {
                        line += memchr_iter(newline, &bytes[counted_to..record.offset]).count() as u64;
                        counted_to = record.offset;
                        let position = outcome::Position::Line { file: Arc::clone(&input.origin.name), line };
                        let rejection = record.rejection(reason, time, position);
                        out.emit(EventTime::MIN, Reading::Rejected(Box::new(rejection)));
                    }
                    Finding::Skipped { time: Some(time) }
                        if self.is_one_series && gives(time) && !is_placeholder(time, None) =>
                    {
                        first_skipped = first_skipped.min(time);
                    }
                    Finding::AfterUntil | Finding::Skipped { .. } => {}
                }
            }
        });
        // The silence rule watches from the earliest such marker, unless a sign of life comes first.
        if first_skipped < EventTime::MAX {
            out.emit(first_skipped, Reading::Event(Event::watch_begins(first_skipped)));
        }
        // The watermark has already passed such an event. Better to stop than to give a wrong outcome.
        if self.events.iter().any(|event| event.0 < block.earliest) {
            return Err(Error::input(
                &input.origin.name,
                "the first pass misread a time: please report this",
            ));
        }
        Ok(counts)
    }

    /// Emits the buffered events. One that is not due by `soon` would keep the whole arena in memory, so if only a few
    /// are like that, each gets a copy of its text.
    fn emit_events(&mut self, soon: EventTime, out: &mut SourceOutput<Reading>) {
        let next_arena = TextArena::with_capacity_of(&self.arena);
        let arena = Arc::new(std::mem::replace(&mut self.arena, next_arena));
        let few_linger = self.events.iter().filter(|event| event.0 >= soon).count() < self.events.len() / 4;
        for (time, kind, basis, deadline, entry) in self.events.drain(..) {
            let text = RecordText::shared(&arena, entry);
            let text = if few_linger && time >= soon { text.detached() } else { text };
            out.emit(time, Reading::Event(Event { basis, ..Event::new(kind, time, deadline, text) }));
        }
    }
}
