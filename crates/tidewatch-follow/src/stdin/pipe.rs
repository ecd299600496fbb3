//! The bytes of a stream that can be read only once. They outlive a reader, so that a job can restart.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::thread;

use tidewatch_formats::Compression;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AHEAD: usize = 16;
/// How much is kept for a restart to read again.
const RETAINED_BYTES: usize = 32 << 20;

pub(super) type Input = Box<dyn Read + Send>;

/// What came of asking for more bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PipeStatus {
    Received,
    /// The thread is passing some on, or hasn't begun.
    InFlight,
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
    /// The thread is never joined: it may be blocked for ever, and must not keep the process from exiting.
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

    pub(super) fn receive(&mut self) -> io::Result<PipeStatus> {
        // First, so that a chunk sent in between is found in the queue.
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

    /// Whether the bytes from this offset on are still kept.
    pub(super) fn retains(&self, offset: u64) -> bool {
        (self.end - self.retained.len() as u64..=self.end).contains(&offset)
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    /// Up to `limit` bytes from an offset that is kept.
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
            // A send fails only when the source is gone, and then nobody wants the rest.
            Ok(length) if sender.send(Ok(buffer[..length].to_vec())).is_err() => return Ok(()),
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
}
