//! [`StdinSource`], which reads standard input or another stream that can't be replayed.
//!
//! Reading a pipe blocks, so a thread does it and queues the chunks. The latest bytes are retained, so that a job which
//! restarts within its process can go back to its checkpoint. A checkpoint from an earlier process belongs to another
//! stream, and resuming from it counts as an outage.
//!
//! May import: `decode`.

mod pipe;

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};
use tidewatch::Result;
use tidewatch::connector::{ReadStatus, Source, SourceOutput, SourceReader};

use self::pipe::{Input, Pipe, PipeStatus};
use crate::decode::{Decoder, Format, HEAD_BYTES, RECORDS_PER_READ, RecordReader, TextPosition};
use crate::lock;

const NAME: &str = "standard input";
/// The time within which written bytes are assumed to reach the reading thread.
const DELIVERY_DELAY: Duration = Duration::from_millis(100);

type OnEnd = Box<dyn FnOnce() -> bool + Send>;

/// A live source with one partition: the records on standard input.
///
/// It can't be replayed, so a job that resumes goes on with whatever comes next, after the grace period. A job that
/// [restarts](tidewatch::Restarts) within its process loses nothing, unless 32 MiB have come since its last checkpoint.
pub struct StdinSource<F> {
    format: F,
    encoding: &'static Encoding,
    shared: Arc<Mutex<StreamState>>,
}

/// The stream's state, which outlives a reader so that the job can restart.
#[derive(Default)]
struct StreamState {
    /// A random id that distinguishes positions in this stream from those in an earlier process's.
    stream: u64,
    input: Option<Input>,
    pipe: Option<Pipe>,
    /// The bytes from which the layout was detected, and whether they were the whole stream.
    head: Option<(Vec<u8>, bool)>,
    /// The furthest position that any reader has reached. A restart skips to it if its checkpoint's bytes are gone.
    reached: Option<TextPosition>,
    on_end: Option<OnEnd>,
    ended_at: Option<Instant>,
    holds_time: bool,
}

/// How far a [`StdinSource`] has read.
#[derive(Clone, Serialize, Deserialize)]
pub struct StdinPosition {
    stream: u64,
    next: Option<TextPosition>,
}

impl<F: Format> StdinSource<F> {
    /// Reads standard input, plain or compressed, and ends when it does.
    pub fn new(format: F) -> Self {
        Self::reading(io::stdin(), format)
    }

    /// Like [`new`](Self::new) for another stream, such as a named pipe or a child's output.
    pub fn reading(input: impl Read + Send + 'static, format: F) -> Self {
        let (stream, input) = (RandomState::new().hash_one(()), Some(Box::new(input) as Input));
        let shared = StreamState { stream, input, ..StreamState::default() };
        Self { format, encoding: UTF_8, shared: Arc::new(Mutex::new(shared)) }
    }

    /// Sets the encoding of input with no byte-order mark. The default is UTF-8.
    #[must_use]
    pub fn with_encoding(self, encoding: &'static Encoding) -> Self {
        Self { encoding, ..self }
    }

    /// Calls `on_end` once, 100 ms after the input has ended and all of it is emitted, to ask whether to stay open.
    ///
    /// A source that ends advances its watermark to the end of time, which fires all event-time timers. If `on_end`
    /// returns true, the source holds its watermark instead, so that the job can be [stopped](tidewatch::Stop) with its
    /// timers pending. The delay lets a Ctrl-C that ended the writer reach this process too.
    #[must_use]
    pub fn holding_at_end_if(self, on_end: impl FnOnce() -> bool + Send + 'static) -> Self {
        lock(&self.shared).on_end = Some(Box::new(on_end));
        self
    }
}

impl<F: Format> Source for StdinSource<F> {
    type Record = F::Record;
    type Position = StdinPosition;
    type Reader = StdinReader<F>;

    fn partitions(&self) -> Result<usize> {
        Ok(1)
    }

    fn display_name(&self, _: usize) -> Option<String> {
        Some("standard input".to_owned())
    }

    fn is_live(&self) -> bool {
        true
    }

    fn open(&self, _: usize, after: Option<StdinPosition>) -> Result<StdinReader<F>> {
        let mut shared = lock(&self.shared);
        if let Some(input) = shared.input.take() {
            shared.pipe = Some(Pipe::start(input)?);
        }
        let is_same_stream = after.as_ref().is_none_or(|after| after.stream == shared.stream);
        Ok(StdinReader {
            shared: Arc::clone(&self.shared),
            decoder: Decoder::new(self.format.clone(), self.encoding),
            records: None,
            next: after.filter(|_| is_same_stream).and_then(|after| after.next),
            reconnects: !is_same_stream,
            head_tried: 0,
        })
    }
}

/// The reader of a [`StdinSource`].
pub struct StdinReader<F: Format> {
    shared: Arc<Mutex<StreamState>>,
    decoder: Decoder<F>,
    records: Option<RecordReader<F>>,
    next: Option<TextPosition>,
    /// Whether to report an outage, because the writer was cut off or lines were lost, and records may be sent again.
    reconnects: bool,
    /// The number of bytes with which detecting the layout was last tried.
    head_tried: u64,
}

impl<F: Format> StdinReader<F> {
    fn detect_layout(&mut self, shared: &mut StreamState, pipe: &mut Pipe) -> Result<PipeStatus> {
        let mut status = PipeStatus::Received;
        let (head, is_complete) = match shared.head.take() {
            Some(head) => head,
            None => {
                status = pipe.receive_to((HEAD_BYTES as u64).max(self.head_tried * 5 / 4))?;
                let has_grown = std::mem::replace(&mut self.head_tried, pipe.end) != pipe.end;
                if !has_grown && status != PipeStatus::Ended {
                    return Ok(status);
                }
                (pipe.bytes_at(0, usize::MAX), status == PipeStatus::Ended)
            }
        };
        self.records = RecordReader::open(NAME.into(), (0, &head, 0), is_complete, &mut self.decoder)?;
        shared.head = self.records.is_some().then_some((head, is_complete));
        Ok(status)
    }

    fn emit(
        &mut self,
        shared: &mut StreamState,
        pipe: &mut Pipe,
        out: &mut SourceOutput<F::Record>,
    ) -> Result<PipeStatus> {
        if self.records.is_none() {
            let status = self.detect_layout(shared, pipe)?;
            let Some(RecordReader { text, .. }) = &mut self.records else { return Ok(status) };
            let wanted = self.next.unwrap_or(text.position());
            let next = if pipe.retains(wanted.offset) { wanted } else { shared.reached.unwrap_or(wanted) };
            *text = text.moved_to(next, Vec::new());
            if next.offset > wanted.offset {
                let (first, last) = (wanted.line, next.line - 1);
                out.notify(format!("lines {first} to {last} of {NAME} were lost in the restart"));
                (self.next, self.reconnects) = (Some(next), true);
                return Ok(PipeStatus::InFlight);
            }
        }
        let Some(records) = &mut self.records else { return Ok(PipeStatus::InFlight) };
        for _ in 0..RECORDS_PER_READ {
            if let Some(length) = records.decode_next(&mut self.decoder)? {
                records.advance(length);
                self.decoder.emit(out.now(), out);
                self.next = Some(records.text.position());
                shared.reached =
                    self.next.into_iter().chain(shared.reached).max_by_key(|position| position.offset);
                continue;
            }
            let (offset, wanted) = (records.text.end().0, HEAD_BYTES.max(records.text.buffered_bytes() / 2));
            match pipe.receive_to(offset + wanted as u64)? {
                _ if offset < pipe.end => records.text.push(&pipe.bytes_at(offset, wanted)),
                PipeStatus::Ended if !records.text.is_complete() => records.text.complete(),
                PipeStatus::Ended if records.text.has_leftover() => {
                    return Err(format!("{NAME} ends in the middle of a record").into());
                }
                status => return Ok(status),
            }
        }
        Ok(PipeStatus::Received)
    }
}

impl<F: Format> SourceReader for StdinReader<F> {
    type Record = F::Record;
    type Position = StdinPosition;

    fn read(&mut self, out: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        if std::mem::take(&mut self.reconnects) {
            return Ok(ReadStatus::Unreachable);
        }
        let shared = Arc::clone(&self.shared);
        let mut shared = lock(&shared);
        let mut pipe = shared.pipe.take().ok_or("standard input is no longer being read")?;
        self.decoder.set_clocks(out);
        let status = self.emit(&mut shared, &mut pipe, out);
        shared.pipe = Some(pipe);
        Ok(match status? {
            PipeStatus::Received => ReadStatus::More,
            PipeStatus::InFlight => ReadStatus::Behind,
            PipeStatus::Empty => {
                out.confirmed_at(out.now() - DELIVERY_DELAY);
                ReadStatus::CaughtUp
            }
            PipeStatus::Ended => shared.end(),
        })
    }

    fn position(&self) -> StdinPosition {
        StdinPosition { stream: lock(&self.shared).stream, next: self.next }
    }
}

impl StreamState {
    fn end(&mut self) -> ReadStatus {
        let has_waited = self.ended_at.get_or_insert_with(Instant::now).elapsed() >= DELIVERY_DELAY;
        self.holds_time |= self.on_end.take_if(|_| has_waited).is_some_and(|on_end| on_end());
        if self.holds_time || self.on_end.is_some() { ReadStatus::Behind } else { ReadStatus::Ended }
    }
}
