//! The inputs and their blocks.

use tidewatch::EventTime;

use crate::error::{Error, Result};
use crate::format::Layout;
use crate::input::{BlockReader, Origin, Place, Spool};

pub(crate) struct Input {
    pub(crate) origin: Origin,
    pub(crate) layout: Layout,
    pub(crate) lines_above_header: usize,
}

pub(crate) struct Block {
    pub(crate) input: usize,
    pub(crate) place: Place,
    pub(crate) first_line: u64,
    /// No time in the block is outside these two. With no time at all, they are the maximum and the minimum.
    pub(crate) earliest: EventTime,
    pub(crate) latest: EventTime,
}

pub(crate) struct Catalog {
    pub(crate) inputs: Vec<Input>,
    /// Earliest first, across all inputs. Read in this order, a file that is sorted either way streams through.
    pub(crate) blocks: Vec<Block>,
    pub(super) spool: Spool,
}

impl Catalog {
    pub(crate) fn bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.place.length as u64).sum()
    }

    pub(crate) fn read<'a>(&self, block: &Block, reader: &'a mut BlockReader) -> Result<&'a [u8]> {
        let Origin { name, path, .. } = &self.inputs[block.input].origin;
        reader.read(block.place, path.as_deref(), &self.spool).map_err(|error| Error::input(name, error))
    }
}
