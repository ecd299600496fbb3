//! The catalog's blocks as a source, with exact watermarks.

use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};

use memchr::memchr_iter;
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, Result};

use crate::error::Error;
use crate::event::Event;
use crate::extract::{Extractor, Finding, Meaning};
use crate::input::BlockReader;
use crate::outcome::Rejection;
use crate::progress::Progress;
use crate::summary::Tally;
use crate::survey::{Block, Catalog};

/// A rejected line shows at most this much of its record.
const LONGEST_RAW: usize = 64 << 10;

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
    /// One for each input.
    pub(crate) tallies: Arc<Mutex<Vec<Tally>>>,
    pub(crate) progress: Arc<Progress>,
}

impl Source for BlockSource {
    type Record = Reading;
    /// The next block's place in the catalog.
    type Position = usize;
    type Reader = PartitionReader;

    fn partitions(&self) -> Result<usize> {
        Ok(self.partitions)
    }

    fn open(&self, partition: usize, after: Option<usize>) -> Result<PartitionReader> {
        Ok(PartitionReader {
            source: self.clone(),
            next_block: after.unwrap_or(partition),
            blocks: BlockReader::default(),
            extractor: Extractor::new(self.meaning.clone()),
        })
    }
}

pub(crate) struct PartitionReader {
    source: BlockSource,
    next_block: usize,
    blocks: BlockReader,
    extractor: Extractor,
}

impl SourceReader for PartitionReader {
    type Record = Reading;
    type Position = usize;

    fn read(&mut self, out: &mut SourceOutput<Reading>) -> Result<ReadStatus> {
        let BlockSource { catalog, partitions, tallies, progress, .. } = &self.source;
        if let Some(block) = catalog.blocks.get(self.next_block) {
            let tally =
                emit_block(catalog, block, catalog.read(block, &mut self.blocks)?, &mut self.extractor, out)?;
            tallies.lock().unwrap_or_else(PoisonError::into_inner)[block.input].merge(&tally);
            progress.add(block.place.length);
            self.next_block += partitions;
        }
        // The rules know where the clock stops, so at the end every timer may fire.
        let next = catalog.blocks.get(self.next_block);
        out.advance_watermark(next.map_or(EventTime::MAX, |block| block.earliest.just_before()));
        Ok(if next.is_some() { ReadStatus::More } else { ReadStatus::Ended })
    }

    fn position(&self) -> usize {
        self.next_block
    }
}

fn emit_block(
    catalog: &Catalog,
    block: &Block,
    bytes: &[u8],
    extractor: &mut Extractor,
    out: &mut SourceOutput<Reading>,
) -> Result<Tally, Error> {
    let (input, mut tally) = (&catalog.inputs[block.input], Tally::default());
    let (framing, syntax) = (input.layout.framing, &input.layout.syntax);
    // Lines are counted only as far as a reject needs them.
    let (mut counted_to, mut line) = (0, block.first_line);
    for frame in framing.records(bytes) {
        let text = extractor.read(syntax, bytes, &frame);
        tally.count(extractor.findings());
        for index in 0..extractor.findings().list.len() {
            match extractor.findings().list[index] {
                Finding::Event { time, .. } if time < block.earliest => {
                    return Err(Error::input(
                        &input.origin.name,
                        "the first pass misread a time: please report this",
                    ));
                }
                Finding::Event { kind, time, deadline } => {
                    let key = extractor.key().unwrap_or_default().into();
                    let text = extractor.record_text(syntax, text);
                    out.emit(time, Reading::Event(Event { key, kind, deadline, text }));
                }
                Finding::Rejected { ref reason, time } => {
                    line +=
                        memchr_iter(framing.newline(), &bytes[counted_to..frame.record.start]).count() as u64;
                    counted_to = frame.record.start;
                    let rejection = Rejection {
                        key: extractor.key().map(str::to_owned),
                        time,
                        reason: reason.clone(),
                        file: Arc::clone(&input.origin.name),
                        line,
                        raw: shown_raw(&bytes[frame.record.clone()]),
                    };
                    out.emit(EventTime::MIN, Reading::Rejected(Box::new(rejection)));
                }
                Finding::AfterUntil | Finding::Skipped { .. } => {}
            }
        }
    }
    Ok(tally)
}

fn shown_raw(record: &[u8]) -> String {
    let mut shown = String::new();
    for chunk in record[..record.len().min(LONGEST_RAW)].utf8_chunks() {
        // Writing to a string can't fail.
        _ = write!(shown, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    }
    if record.len() > LONGEST_RAW { shown + "…" } else { shown }
}
