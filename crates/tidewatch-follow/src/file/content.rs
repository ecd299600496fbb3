//! Random access to one file's decompressed bytes. The file is opened on demand, and may be closed between reads.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use tidewatch::{Cause, ProcessingTime};
use tidewatch_formats::{Compression, check_expansion};
use xxhash_rust::xxh3::xxh3_64;

use super::decompress::{Decompressor, ReadAt};
use crate::decode::FINGERPRINT_BYTES;

/// A file that is not being read is identified by a hash of this much of its start.
const START_BYTES: usize = 16 << 10;

/// Why a read of a file can't finish now.
pub(crate) enum ReadError {
    /// A bounded step of decompression is done. Calling again continues from there.
    Busy,
    /// The file was deleted or replaced since the last scan.
    Stale,
    /// A compressed file is truncated or damaged, perhaps because it is still being written.
    HalfWritten,
    Unreadable(io::Error),
    /// An error that fails the job.
    Fatal(Cause),
}

pub(crate) type ReadResult<T> = Result<T, ReadError>;

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::NotFound => Self::Stale,
            _ if error.raw_os_error().is_none() => Self::HalfWritten,
            _ => Self::Unreadable(error),
        }
    }
}

impl From<Cause> for ReadError {
    fn from(cause: Cause) -> Self {
        Self::Fatal(cause)
    }
}

/// The device, the inode and, since inodes are reused, the time of creation in nanoseconds if the file system has it.
pub(crate) type FileId = (u64, u64, u64);

/// A file's identity, size and modification time, by which a scan notices a change.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FileStat {
    pub(crate) id: FileId,
    pub(crate) size: u64,
    pub(crate) modified_nanos: i64,
}

impl FileStat {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let id = (metadata.dev(), metadata.ino(), created.unwrap_or_default().as_nanos() as u64);
        let nanos = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        Self { id, size: metadata.len(), modified_nanos: nanos }
    }

    /// `None` if the file system doesn't record it.
    pub(crate) fn created(self) -> Option<ProcessingTime> {
        (self.id.2 > 0).then(|| ProcessingTime::from_unix_millis((self.id.2 / 1_000_000).cast_signed()))
    }

    pub(crate) fn modified(self) -> ProcessingTime {
        ProcessingTime::from_unix_millis(self.modified_nanos / 1_000_000)
    }
}

/// The metadata of a path that is known to be a file or a folder, as it is now.
///
/// NFS answers `stat` from a cache that may be a minute old, and asks its server only when the path is opened.
pub(crate) fn current_metadata(path: &Path) -> io::Result<Metadata> {
    match File::open(path) {
        // Such a file is reported when it is read.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => path.metadata(),
        file => file?.metadata(),
    }
}

/// An offset, and the hash of the bytes just before it. A file that has the same one very likely has the same content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Fingerprint(pub(crate) u64, u64);

impl Fingerprint {
    pub(crate) fn of((end, window): (u64, &[u8])) -> Self {
        Self(end, xxh3_64(window))
    }
}

/// One file's decompressed bytes, with a cache of what has been computed from them.
#[derive(Default)]
pub(crate) struct Content {
    pub(crate) path: PathBuf,
    stat: FileStat,
    file: Option<Arc<File>>,
    /// `None` until the file's start has been read.
    compression: Option<Option<Compression>>,
    decompressor: Option<Decompressor>,
    decompressed_length: Option<u64>,
    start_hash: Option<u64>,
    /// Cached by offset, so that a comparison that [`ReadError::Busy`] interrupts makes progress each time.
    fingerprints: HashMap<u64, Fingerprint>,
}

impl Content {
    pub(crate) fn new(path: PathBuf, stat: FileStat) -> Self {
        Self { path, stat, ..Self::default() }
    }

    pub(crate) fn stat(&self) -> FileStat {
        self.stat
    }

    /// Records that the file has changed, and clears the cache.
    pub(crate) fn set_stat(&mut self, stat: FileStat) {
        *self = Self { file: self.file.take(), ..Self::new(std::mem::take(&mut self.path), stat) };
    }

    pub(crate) fn is_open(&self) -> bool {
        self.file.is_some()
    }

    pub(crate) fn is_decompressing(&self) -> bool {
        self.decompressor.is_some()
    }

    pub(crate) fn close(&mut self) {
        (self.file, self.decompressor) = (None, None);
    }

    /// Frees the decompressor and the cached fingerprints.
    pub(crate) fn free_memory(&mut self) {
        (self.decompressor, self.fingerprints) = (None, HashMap::new());
    }

    /// Works even if the open file has been deleted.
    pub(crate) fn metadata_if_open(&self) -> Option<Metadata> {
        self.file.as_ref()?.metadata().ok()
    }

    pub(crate) fn is_compressed(&mut self) -> ReadResult<bool> {
        Ok(self.compression()?.is_some())
    }

    /// The decompressed length as of the last scan. A compressed file is read to its end for this.
    pub(crate) fn length(&mut self) -> ReadResult<u64> {
        if self.is_compressed()? && self.decompressed_length.is_none() {
            self.read_at(u64::MAX, 0)?;
            self.decompressed_length = self.decompressor.as_ref().map(|decompressor| decompressor.end);
            self.fingerprint_at(self.known_length())?;
        }
        Ok(self.known_length())
    }

    /// The length as far as it is known without reading.
    pub(crate) fn known_length(&self) -> u64 {
        self.decompressed_length.unwrap_or(self.stat.size)
    }

    /// Reads up to `length` decompressed bytes, and fewer at the end of the file.
    pub(crate) fn read_at(&mut self, offset: u64, length: usize) -> ReadResult<Vec<u8>> {
        let Some(compression) = self.compression()? else { return self.read_stored_at(offset, length) };
        let mut decompressor = match self.decompressor.take() {
            Some(decompressor) if decompressor.start() <= offset => decompressor,
            _ => Decompressor::new(self.file()?, compression)?,
        };
        let bytes = decompressor.read_at(offset, length)?.map(<[u8]>::to_vec);
        check_expansion(self.stat.size, decompressor.end)
            .map_err(|error| ReadError::Fatal(format!("{}: {error}", self.path.display()).into()))?;
        self.decompressor = Some(decompressor);
        bytes.ok_or(ReadError::Busy)
    }

    pub(crate) fn window_before(&mut self, end: u64) -> ReadResult<Vec<u8>> {
        let start = end.saturating_sub(FINGERPRINT_BYTES as u64);
        self.read_at(start, (end - start) as usize)
    }

    pub(crate) fn fingerprint_at(&mut self, end: u64) -> ReadResult<Fingerprint> {
        if let Some(&fingerprint) = self.fingerprints.get(&end) {
            return Ok(fingerprint);
        }
        let fingerprint = Fingerprint::of((end, &self.window_before(end)?));
        self.fingerprints.insert(end, fingerprint);
        Ok(fingerprint)
    }

    pub(crate) fn start_hash(&mut self) -> ReadResult<u64> {
        let hash = match self.start_hash {
            Some(hash) => hash,
            None => xxh3_64(&self.read_at(0, START_BYTES)?),
        };
        Ok(*self.start_hash.insert(hash))
    }

    /// Whether the file matches the fingerprint now, bypassing the cache.
    pub(crate) fn verify(&mut self, fingerprint: Fingerprint) -> ReadResult<bool> {
        Ok(Fingerprint::of((fingerprint.0, &self.window_before(fingerprint.0)?)) == fingerprint)
    }

    fn compression(&mut self) -> ReadResult<Option<Compression>> {
        if self.compression.is_none() {
            self.compression = Some(Compression::of(&self.read_stored_at(0, 4)?));
        }
        Ok(self.compression.flatten())
    }

    fn read_stored_at(&mut self, offset: u64, length: usize) -> ReadResult<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        ReadAt(self.file()?, offset).take(length as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn file(&mut self) -> ReadResult<Arc<File>> {
        if let Some(file) = &self.file {
            return Ok(Arc::clone(file));
        }
        let file = File::open(&self.path)?;
        if FileStat::of(&file.metadata()?).id != self.stat.id {
            return Err(ReadError::Stale);
        }
        Ok(Arc::clone(self.file.insert(Arc::new(file))))
    }
}
