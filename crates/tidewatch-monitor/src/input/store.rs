//! Reads blocks again after the prescan: from their own file where possible, and otherwise from a temporary spool.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tidewatch_formats::in_temporary_folder;
use xxhash_rust::xxh3::xxh3_64;

/// Where a block's bytes are: in its input file, or in the [`Spool`].
#[derive(Clone, Copy)]
pub(crate) struct BlockLocation {
    offset: u64,
    pub(crate) length: usize,
    /// Catches a file that is rewritten between two passes, or between two runs.
    pub(crate) checksum: u64,
    /// The block's compressed length in the spool. `None` if it is in its input file.
    spooled_length: Option<usize>,
}

impl BlockLocation {
    pub(crate) fn in_input(offset: u64, block: &[u8]) -> Self {
        Self { length: block.len(), offset, checksum: xxh3_64(block), spooled_length: None }
    }
}

/// Holds the blocks of pipes and of compressed or transcoded files, each lightly compressed by itself.
///
/// The file has no name, so it is gone however the process ends.
#[derive(Default)]
pub(crate) struct Spool(Mutex<Option<File>>);

impl Spool {
    pub(crate) fn keep(&self, block: &[u8]) -> io::Result<BlockLocation> {
        let compressed = zstd::bulk::compress(block, -1)?;
        let offset = self.with_file(|file| {
            let offset = file.seek(SeekFrom::End(0))?;
            file.write_all(&compressed).map(|()| offset)
        })?;
        Ok(BlockLocation { spooled_length: Some(compressed.len()), ..BlockLocation::in_input(offset, block) })
    }

    fn with_file<T>(&self, act: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut file = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let result = match &mut *file {
            Some(file) => act(file),
            None => tempfile::tempfile().and_then(|created| act(file.insert(created))),
        };
        result.map_err(in_temporary_folder)
    }
}

/// Reads blocks for one thread, reusing its buffers and keeping the last input file open.
#[derive(Default)]
pub(crate) struct BlockReader {
    open: Option<(PathBuf, File)>,
    block: Vec<u8>,
    compressed: Vec<u8>,
}

impl BlockReader {
    pub(crate) fn read(
        &mut self,
        location: BlockLocation,
        path: Option<&Path>,
        spool: &Spool,
    ) -> io::Result<&[u8]> {
        match location.spooled_length {
            Some(length) => {
                spool.with_file(|file| read_at(file, location.offset, length, &mut self.compressed))?;
                self.block.resize(location.length, 0);
                zstd::bulk::decompress_to_buffer(&self.compressed, &mut self.block)?;
            }
            None => {
                let path = path.ok_or(io::ErrorKind::NotFound)?;
                self.open.take_if(|(open, _)| open != path);
                let (_, file) = match &mut self.open {
                    Some(open) => open,
                    None => self.open.insert((path.to_owned(), File::open(path)?)),
                };
                match read_at(file, location.offset, location.length, &mut self.block) {
                    Ok(()) if xxh3_64(&self.block) == location.checksum => {}
                    Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
                    _ => return Err(io::Error::other("it was changed while it was being read")),
                }
            }
        }
        Ok(&self.block)
    }
}

fn read_at(file: &mut File, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.resize(length, 0);
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(buffer)
}
