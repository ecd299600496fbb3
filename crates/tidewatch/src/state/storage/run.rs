//! Sorted runs: items in order of time and key hash, cut into chunks. Each chunk ends with the time and hash of the
//! next one's first item, so a reader keeps only a small cursor in memory until that time comes.

use serde::{Deserialize, Serialize};

use super::{FileRef, Files, frame};
use crate::error::Result;
use crate::key::KeyHash;

/// A chunk's trailer: a byte that says whether another chunk follows, then that one's first time and hash.
const TRAILER_BYTES: usize = 17;

/// Points to the next unread chunk of a run: its first item's time and hash, and its offset in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RunCursor {
    pub(crate) at_ms: i64,
    pub(crate) hash: KeyHash,
    offset: u64,
}

impl RunCursor {
    /// The cursor of a run whose buffer was appended to a file that already had `bytes`.
    pub(crate) fn after(self, bytes: u64) -> Self {
        Self { offset: bytes + self.offset, ..self }
    }
}

pub(crate) struct RunWriter {
    chunk_bytes: usize,
    chunk: Vec<u8>,
    first: Option<RunCursor>,
}

impl RunWriter {
    pub(crate) fn new(chunk_bytes: usize) -> Self {
        Self { chunk_bytes, chunk: Vec::new(), first: None }
    }

    /// The buffer to append the next item to. Until `finish`, nothing else may be appended to `file`.
    #[inline]
    pub(crate) fn item(&mut self, file: &mut Vec<u8>, at_ms: i64, hash: KeyHash) -> Result<&mut Vec<u8>> {
        self.first.get_or_insert(RunCursor { at_ms, hash, offset: file.len() as u64 });
        if self.chunk.len() >= self.chunk_bytes {
            self.close_chunk(file, Some((at_ms, hash)))?;
        }
        Ok(&mut self.chunk)
    }

    /// Ends the run, and returns its first cursor, or `None` if it is empty. The writer can then begin another.
    pub(crate) fn finish(&mut self, file: &mut Vec<u8>) -> Result<Option<RunCursor>> {
        if self.first.is_some() {
            self.close_chunk(file, None)?;
        }
        Ok(self.first.take())
    }

    fn close_chunk(&mut self, file: &mut Vec<u8>, next: Option<(i64, KeyHash)>) -> Result<()> {
        let (at_ms, hash) = next.unwrap_or((0, KeyHash(0)));
        frame::append(file, |out| {
            out.append(&mut self.chunk);
            out.push(u8::from(next.is_some()));
            out.extend([at_ms.to_le_bytes(), hash.0.to_le_bytes()].as_flattened());
            Ok(())
        })
    }
}

/// Reads the chunk at `cursor`. Returns its items, and the cursor of the next chunk.
pub(crate) fn read_chunk(
    files: &Files,
    file: &FileRef,
    cursor: RunCursor,
    chunk_bytes: usize,
) -> Result<(Vec<u8>, Option<RunCursor>)> {
    let mut items = files.read_frame(file, cursor.offset, chunk_bytes + chunk_bytes / 8)?;
    let offset = cursor.offset + (frame::OVERHEAD + items.len()) as u64;
    let too_short = || files.damaged(&file.name, "a chunk is too short");
    let &[follows, ref head @ ..] = items.last_chunk::<TRAILER_BYTES>().ok_or_else(too_short)?;
    let head = u128::from_le_bytes(*head);
    items.truncate(items.len() - TRAILER_BYTES);
    let next = RunCursor { at_ms: head as i64, hash: KeyHash((head >> 64) as u64), offset };
    Ok((items, (follows == 1).then_some(next)))
}
