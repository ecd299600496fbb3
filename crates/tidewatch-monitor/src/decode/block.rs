//! A finite input's unit of work: a block of whole records, with the range of times that the prescan found in it.

use tidewatch::EventTime;
use tidewatch_formats::Layout;

use crate::input::BlockLocation;

/// A run of whole records of one input, and the range of their times.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub(crate) input: usize,
    pub(crate) location: BlockLocation,
    /// Orders its input's blocks: its index among them or, in Parquet, that of its first row.
    pub(crate) number: u64,
    pub(crate) first_line: u64,
    /// No time in the block is outside `earliest..=latest`. With no time at all, they are the maximum and the minimum.
    pub(crate) earliest: EventTime,
    pub(crate) latest: EventTime,
    pub(crate) part: Part,
    /// Whether an end or a cancel in it may have no readable time.
    pub(crate) may_have_untimed_end: bool,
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
}

/// Finds the line numbers of a block's records, counting only as far as it is asked to.
pub(crate) struct LineCounter<'a> {
    block: &'a [u8],
    newline: u8,
    offset: usize,
    line: u64,
}

impl<'a> LineCounter<'a> {
    pub(crate) fn new(layout: &Layout, block: &'a [u8], first_line: u64) -> Self {
        Self { block, newline: layout.framing.newline(), offset: 0, line: first_line }
    }

    /// `offset` must not be less than in the call before.
    pub(crate) fn line_at(&mut self, offset: usize) -> u64 {
        self.line += memchr::memchr_iter(self.newline, &self.block[self.offset..offset]).count() as u64;
        self.offset = offset;
        self.line
    }
}
