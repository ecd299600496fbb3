//! Reads an input once, from start to end, and cuts it into blocks of whole records.

use std::io::{self, Read};

use encoding_rs_rw::MalformedError;
use memchr::{memchr_iter, memchr3};

use super::decode::TextStream;
use crate::format::{Framing, SHEET_ROW_END};
use crate::limits::{LONGEST_SKIPPED_RECORD, MAX_RECORD_BYTES, too_long};

/// Small enough to stay in a core's cache while it is parsed, and to be held until its time comes.
///
/// Checkpoints count in blocks, so this is part of their format.
const BLOCK_BYTES: usize = 128 << 10;

pub struct BlockSplitter {
    text: TextStream,
    /// Read, but in no block yet.
    pending: Vec<u8>,
    ended: bool,
    /// Of the first pending byte.
    offset: u64,
    line: u64,
    blocks: u64,
}

pub struct BlockInfo {
    /// Where the block is in its file, if it can be read again from there.
    pub file_offset: Option<u64>,
    pub number: u64,
    pub first_line: u64,
}

impl BlockSplitter {
    pub fn new(text: TextStream) -> Self {
        Self { text, pending: Vec::new(), ended: false, offset: 0, line: 1, blocks: 0 }
    }

    /// The start of the input, with at least its whole first line.
    pub fn head(&mut self) -> Result<&[u8], String> {
        let mut head = Vec::new();
        self.read_more(&mut head)?;
        while !self.ended
            && head.len() < MAX_RECORD_BYTES
            && memchr3(b'\n', b'\r', SHEET_ROW_END, &head).is_none()
        {
            self.read_more(&mut head)?;
        }
        self.pending = head;
        Ok(&self.pending)
    }

    /// Leaves the first bytes of the head out of every block.
    pub fn skip(&mut self, length: usize, framing: Framing) {
        let skipped: Vec<_> = self.pending.drain(..length).collect();
        self.advance(&skipped, framing);
    }

    /// Puts the next block in `block`. `None` at the input's end.
    pub fn next(&mut self, framing: Framing, block: &mut Vec<u8>) -> Result<Option<BlockInfo>, String> {
        if self.ended && self.pending.is_empty() {
            return Ok(None);
        }
        block.clear();
        block.append(&mut self.pending);
        if block.len() < BLOCK_BYTES / 2 {
            self.read_more(block)?;
        }
        let length = loop {
            let length = framing.whole_records(block, self.ended).map_err(|broken| {
                let line = self.line + count_lines(&block[..broken.offset], framing);
                format!(
                    "the JSON is broken on line {line}, so the records after it can't be found: {}",
                    broken.cause
                )
            })?;
            if length > 0 || self.ended {
                break length;
            }
            // Twice the limit, because a stray quote is only given up on after that many bytes.
            if block.len() > LONGEST_SKIPPED_RECORD {
                return Err(too_long(&format!("the record on line {} is", self.line)));
            }
            self.read_more(block)?;
        };
        self.pending.extend(block.drain(length..));
        let cut = BlockInfo {
            file_offset: self.text.file_offset.map(|start| start + self.offset),
            number: self.blocks,
            first_line: self.line,
        };
        self.blocks += 1;
        self.advance(block, framing);
        Ok((length > 0).then_some(cut))
    }

    fn advance(&mut self, past: &[u8], framing: Framing) {
        self.offset += past.len() as u64;
        self.line += count_lines(past, framing);
    }

    /// Reads a block's worth, or doubles a buffer that is larger, so that a long record is not scanned over and over.
    fn read_more(&mut self, buffer: &mut Vec<u8>) -> Result<(), String> {
        if !self.ended {
            let wanted = BLOCK_BYTES.max(buffer.len().min(MAX_RECORD_BYTES / 4));
            buffer.reserve(wanted);
            let read = self.text.bytes.by_ref().take(wanted as u64).read_to_end(buffer);
            self.ended = read.map_err(|error| self.explain(&error, buffer))? < wanted;
        }
        Ok(())
    }

    fn explain(&self, error: &io::Error, read: &[u8]) -> String {
        let line = self.line + memchr_iter(b'\n', read).count() as u64;
        match MalformedError::wrapped_in(error) {
            Some(_) => {
                format!("line {line} is not valid {} text: check --encoding", self.text.encoding.name())
            }
            None if error.kind() == io::ErrorKind::UnexpectedEof => format!("it is cut short: {error}"),
            None => error.to_string(),
        }
    }
}

fn count_lines(bytes: &[u8], framing: Framing) -> u64 {
    memchr_iter(framing.newline(), bytes).count() as u64
}
