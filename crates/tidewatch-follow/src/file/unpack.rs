//! Reads a compressed file at any offset, a step at a time.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use tidewatch_formats::Compression;

use crate::decode::WINDOW;

/// How much is passed over in one step: some milliseconds of work.
const STEP_BYTES: u64 = 4 << 20;
const PIECE_BYTES: u64 = 64 << 10;

/// Reads a shared file from an offset of its own.
pub(crate) struct ReadAt(pub(crate) Arc<File>, pub(crate) u64);

impl Read for ReadAt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&read| self.1 += read as u64)
    }
}

pub(crate) struct Unpacker {
    unpacked: Box<dyn Read + Send>,
    /// The latest bytes, since one read overlaps the one before.
    recent: Vec<u8>,
    end: u64,
    has_ended: bool,
}

impl Unpacker {
    pub(crate) fn new(file: Arc<File>, packing: Compression) -> io::Result<Self> {
        Ok(Self { unpacked: packing.decoder(ReadAt(file, 0))?, recent: Vec::new(), end: 0, has_ended: false })
    }

    /// The earliest offset that it can still read at.
    pub(crate) fn start(&self) -> u64 {
        self.end - self.recent.len() as u64
    }

    /// How far it has unpacked.
    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    /// Fewer bytes at the end of the file. `None` if it has only come a step nearer.
    pub(crate) fn read_at(&mut self, offset: u64, length: usize) -> io::Result<Option<&[u8]>> {
        let (wanted_end, step_end) = (offset.saturating_add(length as u64), self.end + STEP_BYTES);
        while self.end < wanted_end && !self.has_ended {
            if (step_end..offset).contains(&self.end) {
                return Ok(None);
            }
            let unwanted = offset.min(self.end).saturating_sub(WINDOW as u64).saturating_sub(self.start());
            self.recent.drain(..unwanted as usize);
            let piece = PIECE_BYTES.min(wanted_end - self.end);
            let read = self.unpacked.by_ref().take(piece).read_to_end(&mut self.recent)? as u64;
            self.end += read;
            self.has_ended = read < piece;
        }
        let index = |offset: u64| (offset.min(self.end) - self.start()) as usize;
        Ok(Some(&self.recent[index(offset)..index(wanted_end)]))
    }
}
