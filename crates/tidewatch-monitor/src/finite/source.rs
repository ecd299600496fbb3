//! The catalog's blocks as a source, with exact watermarks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memchr::memchr_iter;
use serde::{Deserialize, Serialize};
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, Result};
use tidewatch_formats::time::is_placeholder;

use crate::error::Error;
use crate::event::{Basis, Entry, Event, Kind, RecordText, Sheet};
use crate::extract::{Extractor, Finding, Meaning, RejectedEnd};
use crate::input::BlockReader;
use crate::outcome::{self, Rejection};
use crate::progress::Progress;
use crate::summary::Tally;
use crate::survey::{Block, Catalog, Input, Part};

/// An event that is handled within this many blocks may share its block's text until then.
const SHARED_BLOCKS: usize = 64;
/// A rejected end with no time is given this one, so that its key knows of it before any deadline.
const BEFORE_ALL: EventTime = EventTime::MIN.just_after().just_after();

pub(crate) enum Reading {
    Event(Event),
    Rejected(Box<Rejection>),
}

/// Blocks are dealt out to the partitions in turn. They are sorted by their earliest time, so after each block a
/// partition knows the earliest time that it still has to give.
#[derive(Clone)]
pub(crate) struct BlockSource {
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) meaning: Meaning,
    pub(crate) partitions: usize,
    pub(crate) carries_whole_records: bool,
    /// Places in the catalog. These blocks are dealt out first, and only their rejected ends are taken.
    pub(crate) with_untimed_ends: Arc<[usize]>,
    /// By partition. Those that other processes read are known from checkpoints.
    pub(crate) positions: Arc<Mutex<BTreeMap<usize, Position>>>,
    pub(crate) progress: Arc<Progress>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    /// In the catalog.
    next_block: usize,
    /// How many of its share of the blocks with untimed ends it has searched.
    #[serde(default)]
    searched: usize,
    /// Of the blocks before it, by input.
    tallies: BTreeMap<usize, Tally>,
}

impl BlockSource {
    fn positions(&self) -> MutexGuard<'_, BTreeMap<usize, Position>> {
        self.positions.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// One for each input.
    pub(crate) fn tallies(&self) -> Vec<Tally> {
        let mut totals = vec![Tally::default(); self.catalog.inputs.len()];
        for (&input, tally) in self.positions().values().flat_map(|position| &position.tallies) {
            totals.get_mut(input).into_iter().for_each(|total| total.merge(tally));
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
        if position.tallies.keys().any(|&input| input >= self.catalog.inputs.len()) {
            return Err("the checkpoint has read more inputs than the job has".into());
        }
        let done =
            self.catalog.blocks.iter().take(position.next_block).skip(partition).step_by(self.partitions);
        done.for_each(|block| self.progress.add(block.place.length));
        self.positions().insert(partition, position.clone());
        let mut extractor = Extractor::new(self.meaning.clone());
        extractor.carries_whole_records = self.carries_whole_records;
        Ok(PartitionReader {
            source: self.clone(),
            partition,
            position,
            blocks: BlockReader::default(),
            decoder: BlockDecoder {
                extractor,
                is_one_series: self.meaning.formats.selection.is_one_series(),
                sheet: Sheet::default(),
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
            // A partition with a watermark keeps the others from running far ahead.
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
            let tally = self.decoder.decode(&catalog.inputs[block.input], block, bytes, out)?;
            let soon = catalog
                .blocks
                .get(self.position.next_block + SHARED_BLOCKS)
                .map_or(EventTime::MAX, |it| it.earliest);
            self.decoder.emit_events(soon, out);
            let total = self.position.tallies.entry(block.input).or_default();
            total.merge(&tally);
            progress.add(block.place.length);
            self.position.next_block += partitions;
            let mut positions = self.source.positions();
            let shown = positions.entry(self.partition).or_default();
            shown.next_block = self.position.next_block;
            shown.tallies.insert(block.input, *total);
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

/// Turns a block into events, whose text shares one sheet.
struct BlockDecoder {
    extractor: Extractor,
    is_one_series: bool,
    sheet: Sheet,
    /// Each one's time, kind, basis, deadline and text. They wait here until the sheet is whole and can be shared.
    events: Vec<(EventTime, Kind, Basis, EventTime, Entry)>,
}

impl BlockDecoder {
    /// Emits the block's rejects, and gathers its events.
    fn decode(
        &mut self,
        input: &Input,
        block: &Block,
        bytes: &[u8],
        out: &mut SourceOutput<Reading>,
    ) -> Result<Tally, Error> {
        let (newline, mut tally) = (input.layout.framing.newline(), Tally::default());
        let counts = !matches!(block.part, Part::Stragglers(_));
        // Lines are counted only as far as a reject needs them.
        let (mut counted_to, mut line) = (0, block.first_line);
        let (gives, mut first_skipped) = (|time| time >= block.earliest && block.gives(time), EventTime::MAX);
        self.extractor.for_each_record(&input.layout, bytes, |record| {
            if counts {
                tally.count(record.findings);
            }
            if let Some(RejectedEnd { ref key, time: Some(time) }) = record.findings.rejected_end
                && gives(time)
            {
                out.emit(time, Reading::Event(Event::rejected_end(key, time)));
            }
            let mut entry = None;
            for finding in &record.findings.list {
                match *finding {
                    Finding::Event { time, .. } if !block.gives(time) => {}
                    Finding::Rejected { .. } if !counts => {}
                    Finding::Event { kind, time, deadline } => {
                        let entry = entry.get_or_insert_with(|| record.add_to(&mut self.sheet));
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
        // The rule takes the earliest of these, unless a sign of life comes first.
        if first_skipped < EventTime::MAX {
            out.emit(first_skipped, Reading::Event(Event::watch_begins(first_skipped)));
        }
        // The watermark has promised that this can't be. Better to stop than to give a wrong outcome.
        if self.events.iter().any(|event| event.0 < block.earliest) {
            return Err(Error::input(
                &input.origin.name,
                "the first pass misread a time: please report this",
            ));
        }
        Ok(tally)
    }

    /// An event that will not have been handled by `soon` would keep the whole sheet in memory. If only a few are
    /// such, they get their own copies.
    fn emit_events(&mut self, soon: EventTime, out: &mut SourceOutput<Reading>) {
        let next_sheet = Sheet::with_room_like(&self.sheet);
        let sheet = Arc::new(std::mem::replace(&mut self.sheet, next_sheet));
        let few_linger = self.events.iter().filter(|event| event.0 >= soon).count() < self.events.len() / 4;
        for (time, kind, basis, deadline, entry) in self.events.drain(..) {
            let text = RecordText::on(&sheet, entry);
            let text = if few_linger && time >= soon { text.detached() } else { text };
            out.emit(time, Reading::Event(Event { basis, ..Event::new(kind, time, deadline, text) }));
        }
    }
}
