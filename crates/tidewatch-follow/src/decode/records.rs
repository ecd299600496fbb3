//! Frames and decodes one input's text with the user's [`Format`].

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use encoding_rs::Encoding;
use tidewatch::connector::{RecordTime, SourceOutput};
use tidewatch::{Cause, EventTime, ProcessingTime, Result};
use tidewatch_formats::LineDecoder;
use tidewatch_formats::limits::{self, MAX_RECORD_BYTES};

use super::format::{Format, Piece};
use super::text::{LineBuffer, TextPosition};

pub(crate) const HEAD_BYTES: usize = 128 << 10;
pub(crate) const RECORDS_PER_READ: usize = 2048;
/// A format may decide that a quote is stray only after a whole record's worth of bytes, so it gets to see more.
const MAX_BUFFERED_BYTES: usize = MAX_RECORD_BYTES + (1 << 20);

/// One reader's copy of the format, with the clocks that it is given. All of that reader's inputs share it.
pub(crate) struct Decoder<F: Format> {
    format: F,
    encoding: &'static Encoding,
    now: ProcessingTime,
    arrival: EventTime,
    clock: Option<EventTime>,
    /// What the last record decoded to, until it is emitted.
    items: Vec<(RecordTime, F::Record)>,
}

impl<F: Format> Decoder<F> {
    pub(crate) fn new(format: F, encoding: &'static Encoding) -> Self {
        Self {
            format,
            encoding,
            now: ProcessingTime::MIN,
            arrival: EventTime::MIN,
            clock: None,
            items: Vec::new(),
        }
    }

    pub(crate) fn set_clocks(&mut self, out: &SourceOutput<F::Record>) {
        (self.now, self.arrival, self.clock) = (out.now(), out.arrival_time(), out.clock());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub(crate) fn least_time(&self) -> Option<EventTime> {
        self.items.iter().filter_map(|item| item.0.timestamp()).min()
    }

    pub(crate) fn emit(&mut self, written: ProcessingTime, out: &mut SourceOutput<F::Record>) {
        out.emit_all(Some(written), self.items.drain(..));
        self.set_clocks(out);
    }
}

/// A record that was decoded ahead for its event time, and has not been emitted.
struct Upcoming {
    length: usize,
    lines: u64,
    time: Option<EventTime>,
}

/// Reads one input's records in order. It can look ahead, so that several inputs can be merged by event time.
pub(crate) struct RecordReader<F: Format> {
    pub(crate) name: Arc<str>,
    pub(crate) text: LineBuffer,
    layout: F::Layout,
    upcoming: VecDeque<Upcoming>,
}

impl<F: Format> RecordReader<F> {
    /// Detects the layout from `head[start..]`, where `head` is at `offset` in the input. The reader starts at the
    /// first record, with an empty buffer. Returns `None` if detection needs more bytes.
    pub(crate) fn open(
        name: Arc<str>,
        (offset, head, start): (u64, &[u8], usize),
        is_complete: bool,
        decoder: &mut Decoder<F>,
    ) -> Result<Option<Self>> {
        let (line_decoder, bom_bytes) = LineDecoder::detect(&head[start..], decoder.encoding);
        let (before, lines) = head.split_at(start + bom_bytes);
        let mut text =
            LineBuffer::new(line_decoder, TextPosition::first(offset + before.len() as u64), before.to_vec());
        text.push(lines);
        if is_complete {
            text.complete();
        }
        if text.unread().trim_ascii().is_empty() {
            return if lines.len() > MAX_BUFFERED_BYTES { Err(too_long(&name, 1)) } else { Ok(None) };
        }
        let layout = decoder.format.layout(&name, text.unread());
        let Some((layout, records_from)) = layout.map_err(|cause| format!("{name}: {cause}"))? else {
            let is_all_there_is = is_complete || text.unread().len() >= HEAD_BYTES;
            return if is_all_there_is {
                Err(format!("{name}: its start doesn't tell its format").into())
            } else {
                Ok(None)
            };
        };
        text.advance(records_from.min(text.unread().len()));
        text.discard_unread();
        Ok(Some(Self { name, text, layout, upcoming: VecDeque::new() }))
    }

    /// Decodes the next record, and returns its length. `None` if it is unfinished.
    pub(crate) fn decode_next(&mut self, decoder: &mut Decoder<F>) -> Result<Option<usize>> {
        let line = self.text.position().line;
        let length = match self.upcoming.front() {
            Some(next) => Some(next.length),
            None => self.length_at(0, line, decoder)?,
        };
        if let Some(length) = length {
            self.decode(0, length, line, decoder)?;
        }
        Ok(length)
    }

    /// Moves past the record that was just decoded.
    pub(crate) fn advance(&mut self, length: usize) {
        self.upcoming.pop_front();
        self.text.advance(length);
    }

    /// Decodes ahead up to `count` records for their event times, and returns how many there are.
    pub(crate) fn look_ahead(&mut self, count: usize, decoder: &mut Decoder<F>) -> Result<usize> {
        while self.upcoming.len() < count {
            let from = self.upcoming.iter().map(|record| record.length).sum();
            let line =
                self.text.position().line + self.upcoming.iter().map(|record| record.lines).sum::<u64>();
            let Some(length) = self.length_at(from, line, decoder)? else { break };
            // A decoding error is raised later, when the record is due to be emitted.
            let time = self.decode(from, length, line, decoder).ok().and_then(|()| decoder.least_time());
            let lines = memchr::memchr_iter(b'\n', &self.text.unread()[from..][..length]).count() as u64;
            self.upcoming.push_back(Upcoming { length, lines, time });
        }
        Ok(self.upcoming.len())
    }

    /// The earliest event time among the records ahead. If none has a time it is the minimum, so they wait for no
    /// other.
    pub(crate) fn least_time(&self) -> EventTime {
        self.upcoming.iter().filter_map(|record| record.time).min().unwrap_or(EventTime::MIN)
    }

    pub(crate) fn discard_unread(&mut self) {
        self.upcoming.clear();
        self.text.discard_unread();
    }

    fn length_at(&self, from: usize, line: u64, decoder: &Decoder<F>) -> Result<Option<usize>> {
        let bytes = &self.text.unread()[from..];
        let length = match bytes {
            [] => Ok(None),
            _ => decoder.format.record_length(&self.layout, bytes, self.text.is_complete()),
        };
        match length.map_err(|cause| at_line(&self.name, line, cause))? {
            Some(length) if length > MAX_RECORD_BYTES => Err(too_long(&self.name, line)),
            None if self.text.buffered_bytes().saturating_sub(from) > MAX_BUFFERED_BYTES => {
                Err(too_long(&self.name, line))
            }
            length => Ok(length.map(|length| length.clamp(1, bytes.len()))),
        }
    }

    fn decode(&self, from: usize, length: usize, line: u64, decoder: &mut Decoder<F>) -> Result<()> {
        let bytes = &self.text.unread()[from..][..length];
        let Decoder { now, arrival, clock, .. } = *decoder;
        let piece = Piece { bytes, file: &self.name, line, now, arrival, clock };
        decoder.items.clear();
        let decoded = decoder.format.decode(&self.layout, &piece, &mut decoder.items);
        decoded.map_err(|cause| at_line(&self.name, line, cause))
    }
}

fn too_long(name: &str, line: u64) -> Cause {
    at_line(name, line, limits::too_long("the record is"))
}

fn at_line(name: &str, line: u64, cause: impl Display) -> Cause {
    format!("{name}, line {line}: {cause}").into()
}
