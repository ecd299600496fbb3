//! One file's bytes, unpacked, whether or not it is open at the moment.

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

use super::unpack::{ReadAt, Unpacker};
use crate::decode::WINDOW;

/// A file that isn't read is known by this much of its start.
const START_BYTES: usize = 16 << 10;

/// Why a file can't be read on just now.
pub(crate) enum ReadError {
    /// A step of a long piece of work is done. Asking again goes on with it.
    Busy,
    /// A file is no longer what it was at the last look.
    Stale,
    /// A compressed file is cut short or damaged.
    HalfWritten,
    Unreadable(io::Error),
    /// Ends the job.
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

/// What the file system says of a file.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct FileStat {
    pub(crate) id: FileId,
    pub(crate) size: u64,
    pub(crate) modified_nanos: i64,
}

impl FileStat {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        let modified_nanos =
            metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self {
            id: (metadata.dev(), metadata.ino(), created.unwrap_or_default().as_nanos() as u64),
            size: metadata.len(),
            modified_nanos,
        }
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

/// An offset, and the hash of the window before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Fingerprint(pub(crate) u64, u64);

impl Fingerprint {
    pub(crate) fn of((end, window): (u64, &[u8])) -> Self {
        Self(end, xxh3_64(window))
    }
}

pub(crate) struct Content {
    pub(crate) path: PathBuf,
    stat: FileStat,
    file: Option<Arc<File>>,
    /// `None` until its start has been read.
    packing: Option<Option<Compression>>,
    unpacker: Option<Unpacker>,
    unpacked_length: Option<u64>,
    start_hash: Option<u64>,
    /// Kept so that a comparison that takes many steps gets further with each.
    marks: HashMap<u64, Fingerprint>,
}

impl Content {
    pub(crate) fn new(path: PathBuf, stat: FileStat) -> Self {
        let marks = HashMap::new();
        Self {
            path,
            stat,
            file: None,
            packing: None,
            unpacker: None,
            unpacked_length: None,
            start_hash: None,
            marks,
        }
    }

    pub(crate) fn stat(&self) -> FileStat {
        self.stat
    }

    /// Forgets all that was learnt of the file, because it has changed.
    pub(crate) fn set_stat(&mut self, stat: FileStat) {
        *self = Self { file: self.file.take(), ..Self::new(std::mem::take(&mut self.path), stat) };
    }

    pub(crate) fn is_open(&self) -> bool {
        self.file.is_some()
    }

    pub(crate) fn is_unpacking(&self) -> bool {
        self.unpacker.is_some()
    }

    pub(crate) fn close(&mut self) {
        (self.file, self.unpacker) = (None, None);
    }

    /// Gives back the memory that reading took.
    pub(crate) fn rest(&mut self) {
        (self.unpacker, self.marks) = (None, HashMap::new());
    }

    /// An open file can be asked about even when it has no name any more.
    pub(crate) fn metadata_if_open(&self) -> Option<Metadata> {
        self.file.as_ref()?.metadata().ok()
    }

    pub(crate) fn is_packed(&mut self) -> ReadResult<bool> {
        Ok(self.packing()?.is_some())
    }

    /// As of the last look. A compressed file is checked to its end for this.
    pub(crate) fn length(&mut self) -> ReadResult<u64> {
        if self.is_packed()? && self.unpacked_length.is_none() {
            self.read_at(u64::MAX, 0)?;
            self.unpacked_length = self.unpacker.as_ref().map(Unpacker::end);
            self.mark_at(self.known_length())?;
        }
        Ok(self.known_length())
    }

    /// The length as far as it is known without reading.
    pub(crate) fn known_length(&self) -> u64 {
        self.unpacked_length.unwrap_or(self.stat.size)
    }

    /// Fewer bytes at the end of the file.
    pub(crate) fn read_at(&mut self, offset: u64, length: usize) -> ReadResult<Vec<u8>> {
        let Some(packing) = self.packing()? else { return self.read_stored_at(offset, length) };
        let mut unpacker = match self.unpacker.take().filter(|unpacker| unpacker.start() <= offset) {
            Some(unpacker) => unpacker,
            None => Unpacker::new(self.file()?, packing)?,
        };
        let bytes = unpacker.read_at(offset, length)?.map(<[u8]>::to_vec);
        check_expansion(self.stat.size, unpacker.end())
            .map_err(|error| ReadError::Fatal(format!("{}: {error}", self.path.display()).into()))?;
        self.unpacker = Some(unpacker);
        bytes.ok_or(ReadError::Busy)
    }

    pub(crate) fn window_before(&mut self, end: u64) -> ReadResult<Vec<u8>> {
        let start = end.saturating_sub(WINDOW as u64);
        self.read_at(start, (end - start) as usize)
    }

    pub(crate) fn mark_at(&mut self, end: u64) -> ReadResult<Fingerprint> {
        if let Some(&mark) = self.marks.get(&end) {
            return Ok(mark);
        }
        let mark = Fingerprint::of((end, &self.window_before(end)?));
        self.marks.insert(end, mark);
        Ok(mark)
    }

    pub(crate) fn start_hash(&mut self) -> ReadResult<u64> {
        let hash = match self.start_hash {
            Some(hash) => hash,
            None => xxh3_64(&self.read_at(0, START_BYTES)?),
        };
        Ok(*self.start_hash.insert(hash))
    }

    /// Whether the file has these bytes at this very moment.
    pub(crate) fn still_has(&mut self, mark: Fingerprint) -> ReadResult<bool> {
        Ok(Fingerprint::of((mark.0, &self.window_before(mark.0)?)) == mark)
    }

    fn packing(&mut self) -> ReadResult<Option<Compression>> {
        if self.packing.is_none() {
            self.packing = Some(Compression::of(&self.read_stored_at(0, 4)?));
        }
        Ok(self.packing.flatten())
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
