//! The result of the scan: the inputs, and their blocks in the order in which they are to be read.

use std::cell::Cell;

use tidewatch::EventTime;
use tidewatch_formats::Layout;
use tidewatch_formats::time::is_placeholder;
use xxhash_rust::xxh3::xxh3_64;

use crate::decode::{Block, Extractor, Part, Record};
use crate::error::{Error, Result};
use crate::infer::DueTimes;
use crate::input::{BlockReader, InputFile, Spool};
use crate::watch::ExtractConfig;

/// One scanned file or pipe.
pub(crate) struct Input {
    pub(crate) file: InputFile,
    pub(crate) layout: Layout,
    pub(crate) lines_above_header: usize,
    pub(crate) guessed_header: bool,
    /// Sentences for the summary on how it was read.
    pub(crate) notes: Vec<String>,
}

pub(crate) struct Catalog {
    pub(crate) inputs: Vec<Input>,
    /// Sorted by earliest time, across all inputs. Read in this order, a file that is sorted either way streams
    /// through.
    pub(crate) blocks: Vec<Block>,
    pub(super) spool: Spool,
    /// The `--due` times of all the records, whether or not they are starts.
    pub(super) dues: DueTimes,
}

impl Catalog {
    /// For each input, a hash of its text and of how it was cut and ordered, since a stored position depends on all
    /// three.
    pub(crate) fn fingerprints(&self) -> Vec<u64> {
        let mut fingerprints = vec![0; self.inputs.len()];
        for Block { input, location, number, earliest, .. } in &self.blocks {
            let facts = [fingerprints[*input], location.checksum, *number, earliest.unix_millis() as u64];
            fingerprints[*input] = xxh3_64(facts.map(u64::to_le_bytes).as_flattened());
        }
        fingerprints
    }

    /// The indexes of the blocks in which an end or a cancel may be rejected for its time. Such a record can't be put
    /// in time order, so these blocks are read once more, before all others.
    pub(crate) fn blocks_with_untimed_ends(&self, config: &ExtractConfig) -> Vec<usize> {
        let has_ends = config.selection().closing_events().next().is_some();
        let is_suspect = |block: &Block| block.may_have_untimed_end || config.is_in_the_future(block.latest);
        let is_searched = |block: &Block| has_ends && block.part != Part::Rest && is_suspect(block);
        (0..self.blocks.len()).filter(|&index| is_searched(&self.blocks[index])).collect()
    }

    /// The earliest time of a record that is used or skipped. A block's own range covers its rejected records too.
    pub(crate) fn earliest_time(&self, config: &ExtractConfig) -> Result<Option<EventTime>> {
        let earliest = Cell::new(EventTime::MAX);
        let blocks = self.blocks.iter().take_while(|block| block.earliest < earliest.get());
        self.parse(config, blocks, |record| {
            earliest.set(
                record.times().filter(|&time| !is_placeholder(time, None)).fold(earliest.get(), Ord::min),
            );
        })?;
        Ok(Some(earliest.get()).filter(|&time| time < EventTime::MAX))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.location.length as u64).sum()
    }

    /// Shows `visit` each record of `blocks`, on this thread.
    pub(super) fn parse<'a>(
        &self,
        config: &ExtractConfig,
        blocks: impl Iterator<Item = &'a Block>,
        mut visit: impl FnMut(&Record),
    ) -> Result<()> {
        let (mut reader, mut extractor) = (BlockReader::default(), Extractor::new(config.clone()));
        for block in blocks {
            let bytes = self.read(block, &mut reader)?;
            extractor.for_each_record(&self.inputs[block.input].layout, bytes, |record| visit(&record));
        }
        Ok(())
    }

    /// Shows `visit` each record once, up to the end of the first block in which it returns true.
    pub(super) fn parse_until(
        &self,
        config: &ExtractConfig,
        mut visit: impl FnMut(&Record) -> bool,
    ) -> Result<()> {
        let is_done = Cell::new(false);
        let blocks =
            self.blocks.iter().filter(|block| block.part != Part::Rest).take_while(|_| !is_done.get());
        self.parse(config, blocks, |record| is_done.set(visit(record) | is_done.get()))
    }

    pub(crate) fn read<'a>(&self, block: &Block, reader: &'a mut BlockReader) -> Result<&'a [u8]> {
        let InputFile { name, path, .. } = &self.inputs[block.input].file;
        reader.read(block.location, path.as_deref(), &self.spool).map_err(|error| Error::input(name, error))
    }
}
