//! The catalog's blocks as a source, with exact watermarks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memchr::memchr_iter;
use serde::{Deserialize, Serialize};
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, Result};

use crate::error::Error;
use crate::event::{Entry, Event, Kind, RecordText, Sheet};
use crate::extract::{Extractor, Finding, Meaning};
use crate::input::BlockReader;
use crate::outcome::{self, Rejection};
use crate::progress::Progress;
use crate::summary::Tally;
use crate::survey::{Block, Catalog, Input, Part};

/// An event that is handled within this many blocks may share its block's text until then.
const SHARED_BLOCKS: usize = 64;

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
    /// By partition. Those that other processes read are known from checkpoints.
    pub(crate) positions: Arc<Mutex<BTreeMap<usize, Position>>>,
    pub(crate) progress: Arc<Progress>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    /// In the catalog.
    next_block: usize,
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
        let position = after.unwrap_or(Position { next_block: partition, tallies: BTreeMap::new() });
        if position.tallies.keys().any(|&input| input >= self.catalog.inputs.len()) {
            return Err("the checkpoint has read more inputs than the job has".into());
        }
        let done =
            self.catalog.blocks.iter().take(position.next_block).skip(partition).step_by(self.partitions);
        done.for_each(|block| self.progress.add(block.place.length));
        self.positions().insert(partition, position.clone());
        Ok(PartitionReader {
            source: self.clone(),
            partition,
            position,
            blocks: BlockReader::default(),
            decoder: BlockDecoder {
                extractor: Extractor::new(self.meaning.clone()),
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
        let BlockSource { catalog, partitions, progress, .. } = &self.source;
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
    sheet: Sheet,
    /// Each one's time, kind, deadline and text. They wait here until the sheet is whole and can be shared.
    events: Vec<(EventTime, Kind, EventTime, Entry)>,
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
        self.extractor.for_each_record(&input.layout, bytes, |record| {
            if counts {
                tally.count(record.findings);
            }
            let mut entry = None;
            for finding in &record.findings.list {
                match *finding {
                    Finding::Event { time, .. } if !block.gives(time) => {}
                    Finding::Rejected { .. } if !counts => {}
                    Finding::Event { kind, time, deadline } => {
                        let entry = entry.get_or_insert_with(|| record.add_to(&mut self.sheet));
                        self.events.push((time, kind, deadline, entry.clone()));
                    }
                    Finding::Rejected { ref reason, time } => {
                        line += memchr_iter(newline, &bytes[counted_to..record.offset]).count() as u64;
                        counted_to = record.offset;
                        let position = outcome::Position::Line { file: Arc::clone(&input.origin.name), line };
                        let rejection = record.rejection(reason, time, position);
                        out.emit(EventTime::MIN, Reading::Rejected(Box::new(rejection)));
                    }
                    Finding::AfterUntil | Finding::Skipped { .. } => {}
                }
            }
        });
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
        for (time, kind, deadline, entry) in self.events.drain(..) {
            let text = RecordText::on(&sheet, entry);
            let text = if few_linger && time >= soon { text.detached() } else { text };
            out.emit(time, Reading::Event(Event::new(kind, time, deadline, text)));
        }
    }
}
