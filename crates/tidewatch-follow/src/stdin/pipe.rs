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
type Chunk = io::Result<Vec<u8>>;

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
    chunks: Receiver<Chunk>,
    is_waiting: Arc<AtomicBool>,
    retained: VecDeque<u8>,
    /// How many bytes have been received.
    pub(super) end: u64,
}

impl Pipe {
    /// Starts the reading thread. It may block for ever, so it is never joined, or the process couldn't exit.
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
        while self.end < end {
            // Load the flag before polling, so that a chunk sent in between is found and the stream doesn't seem idle.
            let is_waiting = self.is_waiting.load(Ordering::SeqCst);
            let chunk = match self.chunks.try_recv() {
                Ok(chunk) => chunk?,
                Err(TryRecvError::Empty) if is_waiting => return Ok(PipeStatus::Empty),
                Err(TryRecvError::Empty) => return Ok(PipeStatus::InFlight),
                Err(TryRecvError::Disconnected) => return Ok(PipeStatus::Ended),
            };
            self.retained.drain(..(self.retained.len() + chunk.len()).saturating_sub(RETAINED_BYTES));
            self.retained.extend(&chunk);
            self.end += chunk.len() as u64;
        }
        Ok(PipeStatus::Received)
    }

    /// Whether the bytes from this offset on are still retained.
    pub(super) fn retains(&self, offset: u64) -> bool {
        (self.end - self.retained.len() as u64..=self.end).contains(&offset)
    }

    /// Up to `limit` bytes from an offset that is retained.
    pub(super) fn bytes_at(&self, offset: u64, limit: usize) -> Vec<u8> {
        let from = self.retained.len().saturating_sub(self.end.saturating_sub(offset) as usize);
        self.retained.range(from..).take(limit).copied().collect()
    }
}

fn copy_chunks(input: Input, sender: &SyncSender<Chunk>, is_waiting: &AtomicBool) -> io::Result<()> {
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
