//! Cuts one input's text into records, and hands them to the job.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;

use encoding_rs::Encoding;
use tidewatch::connector::{RecordTime, SourceOutput};
use tidewatch::{Cause, EventTime, ProcessingTime, Result};
use tidewatch_formats::LineDecoder;
use tidewatch_formats::limits::{self, MAX_RECORD_BYTES};

use super::format::{Format, Piece};
use super::text::{Place, Text};

pub(crate) const HEAD_BYTES: usize = 128 << 10;
pub(crate) const RECORDS_A_READ: usize = 2048;
/// A format may give up on a stray quote only after the longest record, so it gets to see a little more.
const MOST_HELD: usize = MAX_RECORD_BYTES + (1 << 20);

/// The format, and what it is called with.
pub(crate) struct Decoder<F: Format> {
    format: F,
    encoding: &'static Encoding,
    now: ProcessingTime,
    arrival: EventTime,
    clock: Option<EventTime>,
    /// Of the record that was decoded last.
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

/// A record that has been looked at, but not emitted.
struct Upcoming {
    length: usize,
    lines: u64,
    time: Option<EventTime>,
}

pub(crate) struct Records<F: Format> {
    pub(crate) name: Arc<str>,
    pub(crate) text: Text,
    layout: F::Layout,
    upcoming: VecDeque<Upcoming>,
}

impl<F: Format> Records<F> {
    /// Learns the layout from the bytes at `head[start..]`, and stands at the first record with nothing pushed. `head`
    /// is at `offset` in the input. `None` if more of it is needed.
    pub(crate) fn open(
        name: Arc<str>,
        (offset, head, start): (u64, &[u8], usize),
        is_complete: bool,
        decoder: &mut Decoder<F>,
    ) -> Result<Option<Self>> {
        let (line_decoder, bom_bytes) = LineDecoder::detect(&head[start..], decoder.encoding);
        let (before, lines) = head.split_at(start + bom_bytes);
        let mut text = Text::new(line_decoder, Place::first(offset + before.len() as u64), before.to_vec());
        text.push(lines);
        if is_complete {
            text.complete();
        }
        if text.unread().trim_ascii().is_empty() {
            return if lines.len() > MOST_HELD { Err(too_long(&name, 1)) } else { Ok(None) };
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
        text.forget_unread();
        Ok(Some(Self { name, text, layout, upcoming: VecDeque::new() }))
    }

    /// Decodes the next record, and returns its length. `None` if it isn't whole yet.
    pub(crate) fn decode_next(&mut self, decoder: &mut Decoder<F>) -> Result<Option<usize>> {
        let line = self.text.place().line;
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

    /// Looks at up to `count` records, and returns how many there are.
    pub(crate) fn look_ahead(&mut self, count: usize, decoder: &mut Decoder<F>) -> Result<usize> {
        while self.upcoming.len() < count {
            let from = self.upcoming.iter().map(|record| record.length).sum();
            let line = self.text.place().line + self.upcoming.iter().map(|record| record.lines).sum::<u64>();
            let Some(length) = self.length_at(from, line, decoder)? else { break };
            // An error is raised when the record's turn comes.
            let time = self.decode(from, length, line, decoder).ok().and_then(|()| decoder.least_time());
            let lines = memchr::memchr_iter(b'\n', &self.text.unread()[from..][..length]).count() as u64;
            self.upcoming.push_back(Upcoming { length, lines, time });
        }
        Ok(self.upcoming.len())
    }

    /// Of the records that have been looked at. Those with no time need not wait for any other.
    pub(crate) fn least_time(&self) -> EventTime {
        self.upcoming.iter().filter_map(|record| record.time).min().unwrap_or(EventTime::MIN)
    }

    pub(crate) fn forget_unread(&mut self) {
        self.upcoming.clear();
        self.text.forget_unread();
    }

    fn length_at(&self, from: usize, line: u64, decoder: &Decoder<F>) -> Result<Option<usize>> {
        let bytes = &self.text.unread()[from..];
        let length = match bytes {
            [] => Ok(None),
            _ => decoder.format.record_length(&self.layout, bytes, self.text.is_complete()),
        };
        match length.map_err(|cause| at_line(&self.name, line, cause))? {
            Some(length) if length > MAX_RECORD_BYTES => Err(too_long(&self.name, line)),
            None if self.text.held().saturating_sub(from) > MOST_HELD => Err(too_long(&self.name, line)),
            length => Ok(length.map(|length| length.clamp(1, bytes.len()))),
        }
    }

    fn decode(&self, from: usize, length: usize, line: u64, decoder: &mut Decoder<F>) -> Result<()> {
        let bytes = &self.text.unread()[from..][..length];
        let piece = Piece {
            bytes,
            file: &self.name,
            line,
            now: decoder.now,
            arrival: decoder.arrival,
            clock: decoder.clock,
        };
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
