//! Reads blocks again after the prescan: from their own file where possible, and otherwise from a temporary spool.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tidewatch_formats::in_temporary_folder;
use xxhash_rust::xxh3::xxh3_64;

/// Compressing a block costs more than parsing it, so a job's spools hold this many bytes in all as they are.
const MAX_UNCOMPRESSED_BYTES: u64 = 512 << 20;
/// Those bytes may take at most this share of the free space, which on a memory file system is memory.
const UNCOMPRESSED_SHARE: u64 = 16;

/// Where a block's bytes are: in its input file, or in the [`Spool`].
#[derive(Clone, Copy)]
pub(crate) struct BlockLocation {
    offset: u64,
    pub(crate) length: usize,
    /// Catches a file that is rewritten between two passes, or between two runs.
    pub(crate) checksum: u64,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    Input,
    Spool,
    /// In the spool, where it takes this many bytes.
    Compressed(usize),
}

impl BlockLocation {
    pub(crate) fn in_input(offset: u64, block: &[u8]) -> Self {
        Self { length: block.len(), offset, checksum: xxh3_64(block), place: Place::Input }
    }
}

/// Holds the blocks of pipes and of Parquet, compressed or transcoded files. Beyond its first part, each block is
/// lightly compressed by itself.
///
/// The file has no name, so it is gone however the process ends.
pub(crate) struct Spool {
    /// The file, and the length up to which its blocks are not compressed.
    file: OnceLock<(File, u64)>,
    length: AtomicU64,
    /// How many spools the job may have.
    shared_by: u64,
}

impl Spool {
    /// One of `count` spools, which share the room for blocks that are not compressed.
    pub(crate) fn one_of(count: usize) -> Self {
        Self { file: OnceLock::new(), length: 0.into(), shared_by: count as u64 }
    }

    pub(crate) fn keep(&self, block: &[u8]) -> io::Result<BlockLocation> {
        let (file, uncompressed_bytes) = self.file().map_err(in_temporary_folder)?;
        let is_compressed = self.length.load(Relaxed) >= *uncompressed_bytes;
        let compressed = is_compressed.then(|| zstd::bulk::compress(block, -1)).transpose()?;
        let stored = compressed.as_deref().unwrap_or(block);
        let offset = self.length.fetch_add(stored.len() as u64, Relaxed);
        file.write_all_at(stored, offset).map_err(in_temporary_folder)?;
        let place = if is_compressed { Place::Compressed(stored.len()) } else { Place::Spool };
        Ok(BlockLocation { place, ..BlockLocation::in_input(offset, block) })
    }

    fn file(&self) -> io::Result<&(File, u64)> {
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let file = tempfile::tempfile()?;
        let free =
            rustix::fs::fstatvfs(&file).map_or(0, |space| space.f_bavail.saturating_mul(space.f_frsize));
        Ok(self
            .file
            .get_or_init(|| (file, MAX_UNCOMPRESSED_BYTES.min(free / UNCOMPRESSED_SHARE) / self.shared_by)))
    }

    fn read(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        self.file().and_then(|(file, _)| read_at(file, offset, length, buffer)).map_err(in_temporary_folder)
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
        match location.place {
            Place::Spool => spool.read(location.offset, location.length, &mut self.block)?,
            Place::Compressed(length) => {
                spool.read(location.offset, length, &mut self.compressed)?;
                self.block.resize(location.length, 0);
                zstd::bulk::decompress_to_buffer(&self.compressed, &mut self.block)?;
            }
            Place::Input => {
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

fn read_at(file: &File, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
    buffer.resize(length, 0);
    file.read_exact_at(buffer, offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_spool_compresses_only_the_blocks_beyond_its_first_part() {
        let spool = Spool { file: (tempfile::tempfile().unwrap(), 1_500).into(), ..Spool::one_of(1) };
        let blocks = [1, 2, 3, 4].map(|byte| [byte; 1_000]);
        let locations = blocks.map(|block| spool.keep(&block).unwrap());
        assert!((2_000..2_100).contains(&spool.length.load(Relaxed)));
        let mut reader = BlockReader::default();
        for (location, block) in locations.into_iter().zip(blocks).rev() {
            assert_eq!(reader.read(location, None, &spool).unwrap(), block);
        }
    }
}
