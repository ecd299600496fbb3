//! Reads a blocking stream on its own thread, decompresses it, and retains its latest bytes for a restart.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::thread;

use tidewatch_formats::Compression;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AHEAD: usize = 16;
/// How many of the latest bytes are retained for a restart to read again.
const RETAINED_BYTES: usize = 32 << 20;

pub(super) type Input = Box<dyn Read + Send>;

/// The result of polling for more bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PipeStatus {
    Received,
    /// The thread is queueing a chunk, or hasn't started, so the stream can't be taken to be idle.
    InFlight,
    /// The thread is blocked in a read, so everything written so far has been received.
    Empty,
    Ended,
}

pub(super) struct Pipe {
    chunks: Receiver<io::Result<Vec<u8>>>,
    is_waiting: Arc<AtomicBool>,
    retained: VecDeque<u8>,
    end: u64,
}

impl Pipe {
    /// Starts the reading thread. It is never joined: it may block for ever, and must not keep the process from
    /// exiting.
    pub(super) fn start(input: Input) -> io::Result<Self> {
        let ((sender, chunks), is_waiting) = (sync_channel(CHUNKS_AHEAD), Arc::<AtomicBool>::default());
        let flag = Arc::clone(&is_waiting);
        thread::Builder::new().name("tidewatch-stdin".to_owned()).spawn(move || {
            if let Err(error) = copy_chunks(input, &sender, &flag) {
                _ = sender.send(Err(error));
            }
        })?;
        Ok(Self { chunks, is_waiting, retained: VecDeque::new(), end: 0 })
    }

    /// Receives chunks until the stream has come to offset `end`, or none is queued.
    pub(super) fn receive_to(&mut self, end: u64) -> io::Result<PipeStatus> {
        let mut status = PipeStatus::Received;
        while status == PipeStatus::Received && self.end < end {
            status = self.receive()?;
        }
        Ok(status)
    }

    fn receive(&mut self) -> io::Result<PipeStatus> {
        // Load the flag before polling, so that a chunk sent in between is found and the stream isn't taken to be idle.
        let is_waiting = self.is_waiting.load(Ordering::SeqCst);
        match self.chunks.try_recv() {
            Ok(chunk) => {
                let chunk = chunk?;
                self.retained.drain(..(self.retained.len() + chunk.len()).saturating_sub(RETAINED_BYTES));
                self.retained.extend(&chunk);
                self.end += chunk.len() as u64;
                Ok(PipeStatus::Received)
            }
            Err(TryRecvError::Empty) => Ok(if is_waiting { PipeStatus::Empty } else { PipeStatus::InFlight }),
            Err(TryRecvError::Disconnected) => Ok(PipeStatus::Ended),
        }
    }

    /// Whether the bytes from this offset on are still retained.
    pub(super) fn retains(&self, offset: u64) -> bool {
        (self.end - self.retained.len() as u64..=self.end).contains(&offset)
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    /// Up to `limit` bytes from an offset that is retained.
    pub(super) fn bytes_at(&self, offset: u64, limit: usize) -> Vec<u8> {
        let from = self.retained.len().saturating_sub(self.end.saturating_sub(offset) as usize);
        self.retained.range(from..).take(limit).copied().collect()
    }
}

fn copy_chunks(
    input: Input,
    sender: &SyncSender<io::Result<Vec<u8>>>,
    is_waiting: &AtomicBool,
) -> io::Result<()> {
    is_waiting.store(true, Ordering::SeqCst);
    let mut input = BufReader::with_capacity(CHUNK_BYTES, input);
    let mut input = match input.fill_buf().map(Compression::of) {
        Ok(Some(compression)) => compression.decoder(input)?,
        Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
        _ => Box::new(input),
    };
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        is_waiting.store(true, Ordering::SeqCst);
        let read = input.read(&mut buffer);
        is_waiting.store(false, Ordering::SeqCst);
        match read {
            Ok(0) => return Ok(()),
            // A send fails only when the source has been dropped, so stop reading.
            Ok(length) if sender.send(Ok(buffer[..length].to_vec())).is_err() => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}
