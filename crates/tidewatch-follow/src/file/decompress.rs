//! Reads a compressed file at any offset, in bounded steps so that a long seek doesn't block the worker.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tidewatch_formats::Compression;

use crate::decode::FINGERPRINT_BYTES;

/// How much a seek decompresses in one step, which is some milliseconds of work.
const STEP_BYTES: u64 = 4 << 20;
const CHUNK_BYTES: u64 = 64 << 10;

/// Reads a shared file from an offset of its own.
pub(crate) struct ReadAt(pub(crate) Arc<File>, pub(crate) u64);

impl Read for ReadAt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&read| self.1 += read as u64)
    }
}

/// Decompresses a file forwards only. To go back, the caller makes a new one.
pub(crate) struct Decompressor {
    decoder: Box<dyn Read + Send>,
    /// The latest bytes, kept because a read for a fingerprint overlaps the read before it.
    recent: Vec<u8>,
    /// How many bytes it has decompressed.
    pub(super) end: u64,
    has_ended: bool,
}

impl Decompressor {
    pub(crate) fn new(file: Arc<File>, compression: Compression) -> io::Result<Self> {
        let decoder = compression.decoder(ReadAt(file, 0))?;
        Ok(Self { decoder, recent: Vec::new(), end: 0, has_ended: false })
    }

    /// The earliest offset that it can still read at.
    pub(crate) fn start(&self) -> u64 {
        self.end - self.recent.len() as u64
    }

    /// Reads up to `length` bytes. Returns `None` if it has used up its step before reaching `offset`.
    pub(crate) fn read_at(&mut self, offset: u64, length: usize) -> io::Result<Option<&[u8]>> {
        let (wanted_end, step_end) = (offset.saturating_add(length as u64), self.end + STEP_BYTES);
        while self.end < wanted_end && !self.has_ended {
            if (step_end..offset).contains(&self.end) {
                return Ok(None);
            }
            let unwanted =
                offset.min(self.end).saturating_sub(FINGERPRINT_BYTES as u64).saturating_sub(self.start());
            self.recent.drain(..unwanted as usize);
            let chunk = CHUNK_BYTES.min(wanted_end - self.end);
            let read = self.decoder.by_ref().take(chunk).read_to_end(&mut self.recent)? as u64;
            self.end += read;
            self.has_ended = read < chunk;
        }
        let index = |offset: u64| (offset.min(self.end) - self.start()) as usize;
        Ok(Some(&self.recent[index(offset)..index(wanted_end)]))
    }
}
