//! Buffers an input as whole lines of UTF-8, and maps positions in that text back to offsets in the input.

use memchr::{memchr_iter, memrchr};
use serde::{Deserialize, Serialize};
use tidewatch_formats::LineDecoder;

/// How many bytes before an offset are hashed for its fingerprint.
pub(crate) const FINGERPRINT_BYTES: usize = 1024;

/// Where the next record begins. Checkpoints store it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct TextPosition {
    /// The offset of its line in the decompressed input. Transcoding can resume there in any encoding.
    pub(crate) offset: u64,
    /// How many bytes of UTF-8 precede it on that line, as for the second item of a JSON array.
    pub(crate) column: usize,
    pub(crate) line: u64,
}

impl TextPosition {
    pub(crate) fn first(offset: u64) -> Self {
        Self { offset, column: 0, line: 1 }
    }
}

/// The bytes that have been read from a position on, both raw and as whole lines of UTF-8.
#[derive(Clone)]
pub(crate) struct LineBuffer {
    decoder: LineDecoder,
    position: TextPosition,
    /// Keeps up to [`FINGERPRINT_BYTES`] before the position's line, for fingerprints.
    raw: Vec<u8>,
    raw_line_start: usize,
    raw_decoded: usize,
    utf8: Vec<u8>,
    utf8_line_start: usize,
    is_complete: bool,
}

impl LineBuffer {
    /// `before` is the fingerprint's window: the bytes that end at the position's offset.
    pub(crate) fn new(decoder: LineDecoder, position: TextPosition, before: Vec<u8>) -> Self {
        Self {
            decoder,
            position,
            raw_line_start: before.len(),
            raw_decoded: before.len(),
            raw: before,
            utf8: Vec::new(),
            utf8_line_start: 0,
            is_complete: false,
        }
    }

    /// An empty buffer for the same input at another position.
    pub(crate) fn moved_to(&self, position: TextPosition, before: Vec<u8>) -> Self {
        Self::new(self.decoder, position, before)
    }

    /// Frees the bytes after the position. The caller must push them again to read on.
    pub(crate) fn discard_unread(&mut self) {
        *self = self.moved_to(self.position, self.window_before(self.raw_line_start).to_vec());
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.drop_consumed();
        self.raw.extend_from_slice(bytes);
        let whole_lines = self.decoder.line_ends(&self.raw[self.raw_decoded..]).next_back();
        self.decode_to(self.raw_decoded + whole_lines.unwrap_or(0));
    }

    /// Marks the end of the input, so that a last line with no ending is decoded too.
    pub(crate) fn complete(&mut self) {
        self.decode_to(self.raw.len());
        self.is_complete = true;
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.is_complete
    }

    pub(crate) fn shrink(&mut self) {
        self.drop_consumed();
        self.raw.shrink_to_fit();
        self.utf8.shrink_to_fit();
    }

    pub(crate) fn position(&self) -> TextPosition {
        self.position
    }

    pub(crate) fn unread(&self) -> &[u8] {
        self.utf8.get(self.utf8_line_start.saturating_add(self.position.column)..).unwrap_or_default()
    }

    /// How many raw bytes are buffered from the position's line on.
    pub(crate) fn buffered_bytes(&self) -> usize {
        self.raw.len() - self.raw_line_start
    }

    /// Whether what is left could be part of a record, unlike white space or the bracket that ends an array.
    pub(crate) fn has_leftover(&self) -> bool {
        let mut left = self.unread().iter().chain(&self.raw[self.raw_decoded..]);
        left.any(|&byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
    }

    pub(crate) fn advance(&mut self, length: usize) {
        let passed = &self.unread()[..length];
        let Some(last_newline) = memrchr(self.decoder.newline(), passed) else {
            return self.position.column += length;
        };
        let lines = memchr_iter(self.decoder.newline(), passed).count();
        let raw = &self.raw[self.raw_line_start..];
        let raw_length = self.decoder.line_ends(raw).nth(lines - 1).unwrap_or(raw.len());
        self.raw_line_start += raw_length;
        self.utf8_line_start += self.position.column + last_newline + 1;
        self.position = TextPosition {
            offset: self.position.offset + raw_length as u64,
            column: length - last_newline - 1,
            line: self.position.line + lines as u64,
        };
    }

    /// The offset after the last byte pushed, and the fingerprint's window before it.
    pub(crate) fn end(&self) -> (u64, &[u8]) {
        (self.position.offset + self.buffered_bytes() as u64, self.window_before(self.raw.len()))
    }

    /// An offset up to which every byte has been consumed, and the fingerprint's window before it.
    pub(crate) fn consumed(&self) -> (u64, &[u8]) {
        // No encoding makes more than three bytes of UTF-8 from one.
        let on_line = if self.decoder.is_utf8() { self.position.column } else { self.position.column / 3 };
        let on_line = on_line.min(self.buffered_bytes());
        (self.position.offset + on_line as u64, self.window_before(self.raw_line_start + on_line))
    }

    fn window_before(&self, end: usize) -> &[u8] {
        &self.raw[end.saturating_sub(FINGERPRINT_BYTES)..end]
    }

    fn decode_to(&mut self, end: usize) {
        self.decoder.decode(&self.raw[self.raw_decoded..end], &mut self.utf8);
        self.raw_decoded = end;
    }

    fn drop_consumed(&mut self) {
        let dropped = self.raw_line_start.saturating_sub(FINGERPRINT_BYTES);
        self.raw.drain(..dropped);
        self.raw_line_start -= dropped;
        self.raw_decoded -= dropped;
        self.utf8.drain(..std::mem::take(&mut self.utf8_line_start));
    }
}
