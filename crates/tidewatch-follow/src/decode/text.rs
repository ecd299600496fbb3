//! From a file's bytes to whole lines of UTF-8, without losing track of where in the file they are.

use memchr::{memchr_iter, memrchr};
use serde::{Deserialize, Serialize};
use tidewatch_formats::LineDecoder;

/// How many bytes before a place stand for all that came before it.
pub(crate) const WINDOW: usize = 1024;

/// Where the next record begins.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Place {
    /// Of the start of its line, in the unpacked bytes. Decoding can begin there in any encoding.
    pub(crate) offset: u64,
    /// Bytes of UTF-8 before it on that line.
    pub(crate) column: usize,
    pub(crate) line: u64,
}

impl Place {
    pub(crate) fn first(offset: u64) -> Self {
        Self { offset, column: 0, line: 1 }
    }
}

/// The bytes that have been read from a place on, and their whole lines as UTF-8.
#[derive(Clone)]
pub(crate) struct Text {
    decoder: LineDecoder,
    place: Place,
    /// Begins a window or more before the place, if the file does.
    raw: Vec<u8>,
    raw_line_start: usize,
    raw_decoded: usize,
    utf8: Vec<u8>,
    utf8_line_start: usize,
    is_complete: bool,
}

impl Text {
    /// `before` is the window that ends at the place's offset.
    pub(crate) fn new(decoder: LineDecoder, place: Place, before: Vec<u8>) -> Self {
        let (raw_line_start, raw_decoded) = (before.len(), before.len());
        let (raw, utf8) = (before, Vec::new());
        Self {
            decoder,
            place,
            raw,
            raw_line_start,
            raw_decoded,
            utf8,
            utf8_line_start: 0,
            is_complete: false,
        }
    }

    /// The same text at another place.
    pub(crate) fn moved_to(&self, place: Place, before: Vec<u8>) -> Self {
        Self::new(self.decoder, place, before)
    }

    /// Gives back the memory of all that is after the place. It must be pushed again.
    pub(crate) fn forget_unread(&mut self) {
        *self = self.moved_to(self.place, self.window_before(self.raw_line_start).to_vec());
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        self.drop_consumed();
        self.raw.extend_from_slice(bytes);
        let whole_lines = self.decoder.line_ends(&self.raw[self.raw_decoded..]).next_back();
        self.decode_to(self.raw_decoded + whole_lines.unwrap_or(0));
    }

    /// Takes the last line as it is, because no more will come.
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

    pub(crate) fn place(&self) -> Place {
        self.place
    }

    pub(crate) fn unread(&self) -> &[u8] {
        self.utf8.get(self.utf8_line_start.saturating_add(self.place.column)..).unwrap_or_default()
    }

    /// How many bytes are held from the place's line on.
    pub(crate) fn held(&self) -> usize {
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
            return self.place.column += length;
        };
        let lines = memchr_iter(self.decoder.newline(), passed).count();
        let raw = &self.raw[self.raw_line_start..];
        let raw_length = self.decoder.line_ends(raw).nth(lines - 1).unwrap_or(raw.len());
        self.raw_line_start += raw_length;
        self.utf8_line_start += self.place.column + last_newline + 1;
        self.place = Place {
            offset: self.place.offset + raw_length as u64,
            column: length - last_newline - 1,
            line: self.place.line + lines as u64,
        };
    }

    /// The offset after the last byte pushed, and the window before it.
    pub(crate) fn end(&self) -> (u64, &[u8]) {
        (self.place.offset + self.held() as u64, self.window_before(self.raw.len()))
    }

    /// An offset up to which all has been consumed, and the window before it.
    pub(crate) fn consumed(&self) -> (u64, &[u8]) {
        // No encoding makes more than three bytes of UTF-8 from one.
        let on_line = if self.decoder.is_utf8() { self.place.column } else { self.place.column / 3 };
        let on_line = on_line.min(self.held());
        (self.place.offset + on_line as u64, self.window_before(self.raw_line_start + on_line))
    }

    fn window_before(&self, end: usize) -> &[u8] {
        &self.raw[end.saturating_sub(WINDOW)..end]
    }

    fn decode_to(&mut self, end: usize) {
        self.decoder.decode(&self.raw[self.raw_decoded..end], &mut self.utf8);
        self.raw_decoded = end;
    }

    fn drop_consumed(&mut self) {
        let dropped = self.raw_line_start.saturating_sub(WINDOW);
        self.raw.drain(..dropped);
        self.raw_line_start -= dropped;
        self.raw_decoded -= dropped;
        self.utf8.drain(..std::mem::take(&mut self.utf8_line_start));
    }
}
