//! The result of the scan: the inputs, and their blocks in the order in which they are to be read.

use tidewatch::EventTime;
use tidewatch_formats::Layout;
use xxhash_rust::xxh3::xxh3_64;

use super::due_days::DueTimes;
use crate::decode::{Extractor, Record};
use crate::error::{Error, Result};
use crate::input::{BlockLocation, BlockReader, InputFile, Spool};
use crate::selection::{ExtractConfig, MAX_CLOCK_SKEW};

/// One scanned file or pipe.
pub(crate) struct Input {
    pub(crate) origin: InputFile,
    pub(crate) layout: Layout,
    pub(crate) lines_above_header: usize,
    pub(crate) guessed_header: bool,
    /// Sentences for the summary on how it was read.
    pub(crate) notes: Vec<String>,
}

/// A run of whole records of one input, and the range of their times.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub(crate) input: usize,
    pub(crate) place: BlockLocation,
    /// Its index among its input's blocks.
    pub(crate) number: u64,
    pub(crate) first_line: u64,
    /// No time in the block is outside `earliest..=latest`. With no time at all, they are the maximum and the minimum.
    pub(crate) earliest: EventTime,
    pub(crate) latest: EventTime,
    pub(crate) part: Part,
    /// Whether an end or a cancel in it may have no readable time.
    may_have_untimed_end: bool,
}

/// Which of a block's events one entry of the catalog stands for. A block with a few records far older than the rest is
/// listed twice. Otherwise it would be read as early as those few, and the rest would wait in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Whole,
    /// Only the events before this time, at which the `Rest` begins.
    Stragglers(EventTime),
    Rest,
}

/// The range of the times in a block.
pub(super) struct TimeSpan {
    pub(super) earliest: EventTime,
    pub(super) latest: EventTime,
    /// The earliest time apart from stragglers.
    pub(super) bulk_from: EventTime,
    pub(super) may_have_untimed_end: bool,
}

impl Block {
    /// Whether an event of this time belongs to this entry of the block.
    #[inline]
    pub(crate) fn covers(&self, time: EventTime) -> bool {
        match self.part {
            Part::Whole => true,
            Part::Stragglers(bulk_from) => time < bulk_from,
            Part::Rest => time >= self.earliest,
        }
    }

    pub(super) fn listings(
        input: usize,
        place: BlockLocation,
        number: u64,
        first_line: u64,
        span: TimeSpan,
    ) -> impl Iterator<Item = Self> {
        let TimeSpan { earliest, latest, bulk_from, may_have_untimed_end } = span;
        let whole = Self {
            input,
            place,
            number,
            first_line,
            earliest,
            latest,
            part: Part::Whole,
            may_have_untimed_end,
        };
        let rest = (earliest < bulk_from).then_some(Self { earliest: bulk_from, part: Part::Rest, ..whole });
        let first = rest.map_or(whole, |_| Self { part: Part::Stragglers(bulk_from), ..whole });
        [first].into_iter().chain(rest)
    }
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
        for Block { input, place, number, earliest, .. } in &self.blocks {
            let facts = [fingerprints[*input], place.checksum, *number, earliest.unix_millis() as u64];
            fingerprints[*input] = xxh3_64(facts.map(u64::to_le_bytes).as_flattened());
        }
        fingerprints
    }

    /// The indexes of the blocks in which an end or a cancel may be rejected for its time. Such a record can't be put
    /// in time order, so these blocks are read once more, before all others.
    pub(crate) fn blocks_with_untimed_ends(&self, config: &ExtractConfig) -> Vec<usize> {
        let has_ends = config.selection().closing_events().next().is_some();
        let is_suspect =
            |block: &Block| block.may_have_untimed_end || block.latest > config.wall_clock + MAX_CLOCK_SKEW;
        let blocks = self.blocks.iter().enumerate();
        blocks
            .filter(|(_, block)| has_ends && block.part != Part::Rest && is_suspect(block))
            .map(|it| it.0)
            .collect()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.place.length as u64).sum()
    }

    /// Parses records, on this thread, until the end of a block in which `visit` has returned true.
    pub(super) fn parse_until(
        &self,
        config: &ExtractConfig,
        mut visit: impl FnMut(&Record) -> bool,
    ) -> Result<()> {
        let (mut reader, mut extractor) = (BlockReader::default(), Extractor::new(config.clone()));
        for block in self.blocks.iter().filter(|block| block.part != Part::Rest) {
            let (layout, mut is_done) = (&self.inputs[block.input].layout, false);
            extractor
                .for_each_record(layout, self.read(block, &mut reader)?, |record| is_done |= visit(&record));
            if is_done {
                break;
            }
        }
        Ok(())
    }

    pub(crate) fn read<'a>(&self, block: &Block, reader: &'a mut BlockReader) -> Result<&'a [u8]> {
        let InputFile { name, path, .. } = &self.inputs[block.input].origin;
        reader.read(block.place, path.as_deref(), &self.spool).map_err(|error| Error::input(name, error))
    }
}
