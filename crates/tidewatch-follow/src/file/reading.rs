//! Reads a followed file's records, up to the length that it had at the last scan.

use tidewatch::{EventTime, ProcessingTime};

use super::{FileState, Fingerprint, FollowedFile, ReadError, ReadProgress, ReadResult, Unfinished};
use crate::decode::{Decoder, FINGERPRINT_BYTES, Format, HEAD_BYTES, RecordReader, TextPosition};

/// The merge orders a file by the earliest of this many records, so that a stray future timestamp can't delay it.
const RECORDS_AHEAD: usize = 4;
const BOM_BYTES: u64 = "\u{feff}".len() as u64;
const PADDING_PER_STEP: usize = 4 << 20;

/// What all of a source's files are read with.
pub(crate) struct ReadContext<F: Format> {
    pub(crate) decoder: Decoder<F>,
    /// How many bytes of a file are read at a time.
    pub(crate) chunk: usize,
    /// The time of the last scan, from which all that is known of the files dates.
    pub(crate) now: ProcessingTime,
}

impl<F: Format> FollowedFile<F> {
    /// The time by which the merge orders this file. `None` if it has no whole record left.
    pub(crate) fn next_time(&mut self, cx: &mut ReadContext<F>) -> ReadResult<Option<EventTime>> {
        loop {
            let Some(records) = self.records(cx)? else { return Ok(None) };
            let (count, time) = (records.look_ahead(RECORDS_AHEAD, &mut cx.decoder)?, records.least_time());
            if count == RECORDS_AHEAD || !self.read_more(cx)? {
                return Ok((count > 0).then_some(time));
            }
        }
    }

    /// Decodes the next whole record, if there is one, into the decoder without consuming it. Returns its length.
    pub(crate) fn decode_next(&mut self, cx: &mut ReadContext<F>) -> ReadResult<Option<usize>> {
        loop {
            let Some(records) = self.records(cx)? else { return Ok(None) };
            let length = records.decode_next(&mut cx.decoder)?;
            if length.is_some() || !self.read_more(cx)? {
                return Ok(length);
            }
        }
    }

    /// The fingerprint after the record just decoded, which has this length, if copies are matched by that record: if
    /// it is the first, or the first with a timestamp.
    pub(crate) fn start_fingerprint(&self, length: usize, decoder: &Decoder<F>) -> Option<Fingerprint> {
        let is_first = match &self.progress {
            None => !decoder.is_empty(),
            Some(progress) => progress.first_timed.is_none() && decoder.least_time().is_some(),
        };
        let mut text = self.records.as_ref().filter(|_| is_first)?.text.clone();
        text.advance(length);
        Some(Fingerprint::of(text.consumed()))
    }

    /// Consumes the record that was just decoded, and updates the progress.
    pub(crate) fn advance(&mut self, length: usize, decoder: &Decoder<F>) {
        let Some(records) = &mut self.records else { return };
        records.advance(length);
        if self.progress.is_some() || !decoder.is_empty() {
            let (position, fingerprint) = (records.text.position(), Fingerprint::of(records.text.consumed()));
            let progress = self.progress.get_or_insert_with(|| ReadProgress::new(position, fingerprint));
            progress.advance(position, fingerprint, decoder.least_time().is_some());
        }
    }

    /// Puts the file in a state in which it isn't read, notes any unfinished record, and frees its buffers.
    pub(crate) fn park(&mut self, state: FileState, now: ProcessingTime) {
        let is_unfinished = match (state, &mut self.records) {
            (FileState::Drained, Some(records)) => {
                records.text.shrink();
                records.text.has_leftover()
            }
            (FileState::Drained, None) => self.content.known_length() > self.padding + BOM_BYTES,
            _ => matches!(state, FileState::HalfWritten | FileState::Rewriting),
        };
        self.unfinished = is_unfinished.then(|| self.unfinished_at(now));
        self.unread_to =
            (is_unfinished && state != FileState::Rewriting).then(|| self.content.known_length());
        self.records.take_if(|_| state != FileState::Drained);
        self.content.free_memory();
        self.state = state;
    }

    fn unfinished_at(&self, now: ProcessingTime) -> Unfinished {
        let (offset, written_at) = (self.offset(), self.stat().modified().min(now));
        let lines_length = self.records.as_ref().map_or(0, |records| records.text.unread().len());
        match self.unfinished.filter(|unfinished| unfinished.offset == offset) {
            Some(unfinished) if lines_length > unfinished.lines_length => {
                Unfinished { lines_length, grew_at: Some(now), ..unfinished }
            }
            Some(unfinished) => unfinished,
            None => Unfinished { offset, seen_at: now, written_at, lines_length, grew_at: None },
        }
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.records.as_ref().is_some_and(|records| records.text.is_complete())
    }

    /// Whether the file still holds what has been read of it, going by the fingerprints.
    pub(super) fn is_intact(&mut self) -> ReadResult<bool> {
        let read_to = self.records.as_ref().map(|records| Fingerprint::of(records.text.end()));
        let emitted =
            self.progress.iter().flat_map(|progress| progress.first_timed.into_iter().chain([progress.last]));
        let fingerprints: Vec<_> = emitted.chain(read_to).collect();
        if !fingerprints.is_empty() && !self.content.is_compressed()? {
            for fingerprint in fingerprints {
                if !self.content.verify(fingerprint)? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    fn has_ended(&mut self, now: ProcessingTime) -> ReadResult<bool> {
        Ok(self.is_rotated && self.is_quiet(now) || self.content.is_compressed()?)
    }

    /// The file's record reader, moved up to its progress. `None` until enough has been written to detect the layout.
    fn records(&mut self, cx: &mut ReadContext<F>) -> ReadResult<Option<&mut RecordReader<F>>> {
        if self.records.is_none() && self.stat().size > 0 {
            self.records = self.read_head(cx)?;
        }
        let (Some(records), Some(progress)) = (&mut self.records, &self.progress) else {
            return Ok(self.records.as_mut());
        };
        let order = |position: TextPosition| (position.offset, position.column);
        if order(records.text.position()) < order(progress.next) {
            let before = self.content.window_before(progress.next.offset)?;
            records.text = records.text.moved_to(progress.next, before);
            self.check()?;
        }
        Ok(self.records.as_mut())
    }

    fn read_head(&mut self, cx: &mut ReadContext<F>) -> ReadResult<Option<RecordReader<F>>> {
        let (length, has_ended) = (self.content.length()?, self.has_ended(cx.now)?);
        self.skip_padding(length)?;
        let offset = self.padding.saturating_sub(FINGERPRINT_BYTES as u64);
        let (start, mut wanted) = ((self.padding - offset) as usize, HEAD_BYTES as u64);
        loop {
            let end = length.min(self.padding + wanted);
            let head = self.content.read_at(offset, (end - offset) as usize)?;
            if (head.len() as u64) < end - offset {
                return Err(ReadError::Stale);
            }
            let name = self.content.path.to_string_lossy().into();
            let is_complete = has_ended && end == length;
            let records = RecordReader::open(name, (offset, &head, start), is_complete, &mut cx.decoder)?;
            if records.is_some() || end == length {
                return Ok(records);
            }
            wanted *= 2;
        }
    }

    /// Skips leading zeros. A writer without `O_APPEND` keeps its offset after a truncation, which leaves a hole.
    fn skip_padding(&mut self, length: u64) -> ReadResult<()> {
        if self.padding == 0 && self.content.read_at(0, 4)? != [0; 4] {
            return Ok(());
        }
        let wanted = (length - self.padding).min(PADDING_PER_STEP as u64) as usize;
        let zeros = self.content.read_at(self.padding, wanted)?.iter().take_while(|&&byte| byte == 0).count();
        self.padding += zeros as u64;
        if zeros == PADDING_PER_STEP { Err(ReadError::Busy) } else { Ok(()) }
    }

    /// Reads another chunk, or marks the text complete if the file has ended. Returns whether it did either.
    fn read_more(&mut self, cx: &ReadContext<F>) -> ReadResult<bool> {
        let (length, has_ended) = (self.content.length()?, self.has_ended(cx.now)?);
        let Some(RecordReader { text, .. }) = &mut self.records else { return Ok(false) };
        let (end, window) = text.end();
        if end >= length {
            let completes = has_ended && !text.is_complete();
            if completes {
                text.complete();
            }
            return Ok(completes);
        }
        // Read more at once for a long record, so that framing doesn't rescan it over and over.
        let wanted = (length - end).min(cx.chunk.max(text.buffered_bytes() / 2) as u64) as usize;
        let bytes = self.content.read_at(end - window.len() as u64, window.len() + wanted)?;
        match bytes.strip_prefix(window) {
            Some(new) if new.len() == wanted => text.push(new),
            _ => {
                self.needs_check = true;
                return Err(ReadError::Stale);
            }
        }
        Ok(true)
    }
}
