//! Splits text into blocks that end at record boundaries.

use std::io::{self, Read};

use encoding_rs_rw::MalformedError;
use memchr::{memchr_iter, memchr3};

use super::stream::TextStream;
use super::wrapped::{Wrapper, whole_items};
use crate::binary::RowGroup;
use crate::error::{Error, ErrorKind, Result};
use crate::framing::{Framing, SHEET_ROW_END};
use crate::limits::{BLOCK_BYTES, MAX_RECORD_BYTES, MAX_SKIPPED_BYTES, too_long};

/// Reads a finite input once, as blocks of whole records in UTF-8.
pub struct BlockSplitter {
    text: TextStream,
    /// Bytes that have been read, and are in no block yet.
    pending: Vec<u8>,
    ended: bool,
    /// The offset and line number of the first pending byte.
    offset: u64,
    line: u64,
    blocks: u64,
    /// The object around the records, if they are in an array inside one.
    pub(super) wrapper: Option<Wrapper>,
}

/// Where a block is in its input.
pub struct BlockInfo {
    /// The block's offset in its file, if the file holds it unchanged and so it can be read again from there.
    pub file_offset: Option<u64>,
    /// The block's index in its input, from 0.
    pub number: u64,
    /// The number of its first line, from 1.
    pub first_line: u64,
}

impl BlockSplitter {
    pub(super) fn new(text: TextStream) -> Self {
        Self { text, pending: Vec::new(), ended: false, offset: 0, line: 1, blocks: 0, wrapper: None }
    }

    pub(super) fn pending(&self) -> &[u8] {
        &self.pending
    }

    pub(super) fn take_pending(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pending)
    }

    /// Whether the input's last byte has been read.
    pub(super) fn has_ended(&self) -> bool {
        self.ended
    }

    pub(super) fn extend_pending(&mut self) -> Result<()> {
        let mut pending = self.take_pending();
        self.read_more(&mut pending).map(|()| self.pending = pending)
    }

    /// The start of the input, with at least its whole first line.
    pub(super) fn head(&mut self) -> Result<&[u8]> {
        let mut head = self.take_pending();
        if head.is_empty() {
            self.read_more(&mut head)?;
        }
        let has_line = |head: &[u8]| memchr3(b'\n', b'\r', SHEET_ROW_END, head).is_some();
        while !self.ended && head.len() < MAX_RECORD_BYTES && !has_line(&head) {
            self.read_more(&mut head)?;
        }
        self.pending = head;
        Ok(&self.pending)
    }

    /// Drops the first `length` bytes of the head, such as a header.
    pub(super) fn skip(&mut self, length: usize, framing: Framing) {
        let skipped: Vec<_> = self.pending.drain(..length).collect();
        self.advance(&skipped, framing);
    }

    /// The next row group, if the input is Parquet that is read by columns. Such an input has no other blocks.
    pub fn next_row_group(&mut self) -> Option<RowGroup> {
        self.text.row_groups.as_mut()?.groups.next()
    }

    /// Replaces the contents of `block` with the next block. Returns `None` at the input's end.
    pub fn next(&mut self, framing: Framing, block: &mut Vec<u8>) -> Result<Option<BlockInfo>> {
        if self.ended && self.pending.is_empty() {
            return Ok(None);
        }
        block.clear();
        block.append(&mut self.pending);
        if block.len() < BLOCK_BYTES / 2 {
            self.read_more(block)?;
        }
        let (length, closes_array) = loop {
            let whole = match self.wrapper {
                Some(_) => whole_items(block, self.ended),
                None => framing.whole_records(block, self.ended).map(|length| (length, false)),
            };
            let (length, closes_array) = whole.map_err(|broken| {
                let line = self.line + count_lines(&block[..broken.offset], framing);
                ErrorKind::Malformed.error(format!(
                    "the JSON is broken on line {line}, so the records after it can't be found: {}",
                    broken.cause
                ))
            })?;
            if length > 0 || closes_array || self.ended {
                break (length, closes_array);
            }
            // Allow twice the record limit: framing decides that a quote is stray only after a whole record's worth.
            if block.len() > MAX_SKIPPED_BYTES {
                let message = too_long(&format!("the record on line {} is", self.line));
                return Err(ErrorKind::LimitExceeded.error(message));
            }
            self.read_more(block)?;
        };
        self.pending.extend(block.drain(length..));
        let file_offset = self.text.file_offset.map(|start| start + self.offset);
        let info = BlockInfo { file_offset, number: self.blocks, first_line: self.line };
        self.blocks += 1;
        self.advance(block, framing);
        if let Some(wrapper) = self.wrapper.take_if(|_| closes_array) {
            self.finish_wrapper(wrapper)?;
        }
        Ok((length > 0).then_some(info))
    }

    fn advance(&mut self, past: &[u8], framing: Framing) {
        self.offset += past.len() as u64;
        self.line += count_lines(past, framing);
    }

    /// Reads a block's worth, or doubles a buffer that is larger, so that a long record is not scanned over and over.
    fn read_more(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        if !self.ended {
            let wanted = BLOCK_BYTES.max(buffer.len().min(MAX_RECORD_BYTES / 4));
            // `read_to_end` would take a block in several small reads.
            let mut filled = buffer.len();
            buffer.resize(filled + wanted, 0);
            while filled < buffer.len() && !self.ended {
                match self.text.bytes.read(&mut buffer[filled..]) {
                    Ok(read) => (filled, self.ended) = (filled + read, read == 0),
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    Err(error) => return Err(self.explain(error, &buffer[..filled])),
                }
            }
            buffer.truncate(filled);
        }
        Ok(())
    }

    fn explain(&self, error: io::Error, read: &[u8]) -> Error {
        let (line, encoding) =
            (self.line + memchr_iter(b'\n', read).count() as u64, self.text.encoding.name());
        ErrorKind::Malformed.error(match error.kind() {
            _ if MalformedError::wrapped_in(&error).is_some() => {
                format!("line {line} is not valid {encoding} text: check --encoding")
            }
            io::ErrorKind::UnexpectedEof => format!("it is cut short: {error}"),
            io::ErrorKind::InvalidInput => error.to_string(),
            _ => return error.into(),
        })
    }
}

fn count_lines(bytes: &[u8], framing: Framing) -> u64 {
    memchr_iter(framing.newline(), bytes).count() as u64
}
