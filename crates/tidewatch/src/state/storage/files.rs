//! A job's folder of immutable files.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::frame;
use crate::codec::{self, Shape};
use crate::error::{Cause, Result};
use crate::state::disk::{Disk, LocalDisk, TemporaryFolder};

/// The version of everything that the library stores.
const FORMAT_VERSION: u32 = 1;
/// A file's serial number has the index of the writing process above these bits.
const SERIAL_BITS: u32 = 40;
const MAGIC: &[u8; 4] = b"TDWT";

/// The name and size of a completely written file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct FileRef {
    pub(crate) name: String,
    pub(crate) bytes: u64,
}

/// Remembers an open file between reads. It is weak, so the disk still limits how many files are open.
#[derive(Default)]
pub(crate) struct FileHandle(RefCell<Weak<File>>);

/// An I/O error. Unlike a failed checksum, it doesn't mean that the file is damaged.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct DiskFailure(String);

/// A frame's payload, left in its read buffer, since shifting megabytes by a few bytes costs as much as reading them.
pub(crate) struct Payload {
    bytes: Vec<u8>,
    from: usize,
}

impl std::ops::Deref for Payload {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.from..]
    }
}

/// Names, writes and reads the files in a state folder. A name is `GENERATION-SERIAL.KIND`, such as `3-17.keys`.
pub(crate) struct Files {
    pub(crate) disk: Arc<dyn Disk>,
    /// The folder, or `None` for the `temporary` one. That is made on the first spill, which most jobs never reach.
    folder: Option<PathBuf>,
    temporary: OnceLock<io::Result<TemporaryFolder>>,
    /// Counts the job's starts. It is part of every new name, so that no two runs write the same file.
    generation: AtomicU64,
    written: AtomicU64,
}

impl Files {
    pub(crate) const HEADER_BYTES: usize = 8;

    pub(crate) fn in_folder(disk: Arc<dyn Disk>, folder: PathBuf) -> Self {
        Self { folder: Some(folder), ..Self::temporary_on(disk) }
    }

    pub(crate) fn temporary() -> Self {
        Self::temporary_on(Arc::new(LocalDisk::default()))
    }

    pub(crate) fn temporary_on(disk: Arc<dyn Disk>) -> Self {
        Self { disk, folder: None, temporary: OnceLock::new(), generation: 0.into(), written: 0.into() }
    }

    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub(crate) fn set_generation(&self, generation: u64) {
        self.generation.store(generation, Relaxed);
    }

    /// Gives this process its own range of serial numbers, so that a cluster's file names never clash.
    pub(crate) fn set_process(&self, process: usize) {
        self.written.store((process as u64) << SERIAL_BITS, Relaxed);
    }

    /// Whether this process wrote the file in this generation.
    fn is_own(&self, name: &str) -> bool {
        Self::parse_name(name).is_some_and(|(generation, serial)| {
            generation == self.generation() && (serial ^ self.written.load(Relaxed)) >> SERIAL_BITS == 0
        })
    }

    /// Syncs those of the named files that this process wrote in this generation. Other processes sync their own.
    pub(crate) fn sync_own<'a>(&self, names: impl Iterator<Item = &'a String>) -> Result<()> {
        let own = names.filter(|name| self.is_own(name));
        self.with_path("", |disk, folder| disk.sync_all(&paths_in(folder, own)))
    }

    /// Removes files, and skips those that are missing.
    pub(crate) fn remove_all<'a>(&self, names: impl Iterator<Item = &'a String>) -> Result<()> {
        self.with_path("", |disk, folder| disk.remove_all(&paths_in(folder, names)))
    }

    /// Drops the handles and cached copies of all other files, except our own that are not yet uploaded.
    pub(crate) fn drop_cached_except(&self, names: &BTreeSet<String>) {
        self.disk.drop_cached(&|path, is_safe| {
            let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
            names.contains(name) || !is_safe && self.is_own(name)
        });
    }

    pub(crate) fn folder(&self) -> Result<&Path> {
        if let Some(folder) = &self.folder {
            return Ok(folder);
        }
        let failed = |error| format!("no temporary folder could be made (TMPDIR moves it): {error}");
        Ok(self.temporary.get_or_init(TemporaryFolder::create).as_ref().map_err(failed)?.path())
    }

    /// Runs a disk operation on the named file, and puts the file's path in any error.
    pub(crate) fn with_path<T>(
        &self,
        name: &str,
        operation: impl FnOnce(&dyn Disk, &Path) -> io::Result<T>,
    ) -> Result<T> {
        let path = self.folder()?.join(name);
        operation(&*self.disk, &path)
            .map_err(|error| DiskFailure(format!("{}: {error}", path.display())).into())
    }

    /// The bytes that every file starts with.
    pub(crate) fn header() -> Vec<u8> {
        [*MAGIC, FORMAT_VERSION.to_le_bytes()].concat()
    }

    /// The bytes of a file that holds one value in one frame.
    pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
        let mut bytes = Self::header();
        frame::append(&mut bytes, |out| codec::append(out, value))?;
        Ok(bytes)
    }

    /// Writes `bytes`, which start with the header, under a new name. The file is synced only if a checkpoint names it.
    pub(crate) fn put(&self, kind: &str, bytes: &[u8]) -> Result<FileRef> {
        let mut file = self.begin(kind);
        self.append(&mut file, bytes).map(|()| file)
    }

    /// Names a new file, for one that is written in parts with `append`.
    pub(crate) fn begin(&self, kind: &str) -> FileRef {
        FileRef {
            name: format!("{}-{}.{kind}", self.generation(), self.written.fetch_add(1, Relaxed)),
            bytes: 0,
        }
    }

    pub(crate) fn append(&self, file: &mut FileRef, bytes: &[u8]) -> Result<()> {
        self.with_path(&file.name, |disk, path| disk.write_at(path, file.bytes, bytes))?;
        file.bytes += bytes.len() as u64;
        Ok(())
    }

    /// Like `put`, but first removes a file of that name, which a run that died before its first claim may have left.
    pub(crate) fn put_replacing(&self, kind: &str, bytes: &[u8]) -> Result<FileRef> {
        if self.generation() == 0 {
            self.remove_all([&format!("0-{}.{kind}", self.written.load(Relaxed))].into_iter())?;
        }
        self.put(kind, bytes)
    }

    /// Writes records that an operator has not handled yet. No sampler has seen them, so their shape is checked here.
    pub(crate) fn put_input(&self, records: &impl Serialize) -> Result<FileRef> {
        let mut bytes = Self::header();
        frame::append(&mut bytes, |out| Shape::of_appended(out, records, None).map(drop))?;
        self.put("input", &bytes)
    }

    /// The generation and serial number in a file's name, or `None` if `put` didn't make the name.
    pub(crate) fn parse_name(name: &str) -> Option<(u64, u64)> {
        let (generation, rest) = name.split_once('-')?;
        let (number, kind) = rest.split_once('.')?;
        let is_ours =
            ["keys", "kills", "held", "input", "position", "output", "refused", "new"].contains(&kind);
        generation.parse().ok().zip(number.parse().ok()).filter(|_| is_ours)
    }

    /// Reads a whole file, and verifies every frame's checksum.
    pub(crate) fn read_verified(&self, file: &FileRef) -> Result<Vec<u8>> {
        let bytes = self.with_path(&file.name, |disk, path| disk.read_at(path, 0, file.bytes as usize))?;
        let mut rest = bytes.strip_prefix(&Self::header()[..]).filter(|_| bytes.len() as u64 == file.bytes);
        while let Some(frames @ [_, ..]) = rest {
            rest = frame::payload(frames).map(|payload| &frames[frame::OVERHEAD + payload.len()..]);
        }
        rest.ok_or_else(|| self.damaged(&file.name, "its checksum is wrong"))?;
        Ok(bytes)
    }

    /// The payload of the frame at `offset`. One read is enough if the frame is no larger than `likely_bytes`.
    pub(crate) fn read_frame(&self, file: &FileRef, offset: u64, likely_bytes: usize) -> Result<Vec<u8>> {
        let left = file.bytes.saturating_sub(offset) as usize;
        let read = |length: usize| {
            self.with_path(&file.name, |disk, path| disk.read_at(path, offset, length.min(left)))
        };
        let mut bytes = read(likely_bytes.max(frame::OVERHEAD))?;
        if let Some(size) = frame::size(&bytes).filter(|&size| size > bytes.len()) {
            bytes = read(size)?;
        }
        let Payload { mut bytes, from } = self.payload(file, bytes, 0)?;
        bytes.drain(..from);
        Ok(bytes)
    }

    /// Reads from `offset` with no allocation, and returns what it got, which may be less than the file has there.
    #[inline]
    pub(crate) fn read_into<'a>(
        &self,
        file: &FileRef,
        handle: &FileHandle,
        offset: u64,
        buffer: &'a mut [u8],
    ) -> Result<&'a [u8]> {
        let open = handle.0.borrow().upgrade();
        let open = open.or_else(|| self.open(file, handle));
        match open.map(|open| rustix::io::pread(&*open, &mut *buffer, offset)) {
            Some(Ok(length)) => Ok(&buffer[..length]),
            // Reading by path works on every disk, and reports any error.
            _ => {
                let length = buffer.len().min(file.bytes.saturating_sub(offset) as usize);
                let bytes = self.with_path(&file.name, |disk, path| disk.read_at(path, offset, length))?;
                buffer[..bytes.len()].copy_from_slice(&bytes);
                Ok(&buffer[..bytes.len()])
            }
        }
    }

    fn open(&self, file: &FileRef, handle: &FileHandle) -> Option<Arc<File>> {
        let open = self.disk.cached_file(&self.folder().ok()?.join(&file.name))?;
        handle.0.replace(Arc::downgrade(&open));
        Some(open)
    }

    fn payload(&self, file: &FileRef, mut bytes: Vec<u8>, frame_at: usize) -> Result<Payload> {
        let payload = frame::payload(&bytes[frame_at..]);
        let length = payload.ok_or_else(|| self.damaged(&file.name, "its checksum is wrong"))?.len();
        bytes.truncate(frame_at + frame::OVERHEAD + length);
        Ok(Payload { bytes, from: frame_at + frame::OVERHEAD })
    }

    /// Downloads the files into the local cache, if the disk is remote.
    pub(crate) fn fetch_all<'a>(&self, names: impl Iterator<Item = &'a String>) -> Result<()> {
        self.with_path("", |disk, folder| disk.fetch_all(&paths_in(folder, names)))
    }

    /// The payload of a file that has one frame.
    pub(crate) fn read_whole(&self, file: &FileRef) -> Result<Payload> {
        let bytes = self.with_path(&file.name, |disk, path| disk.read_at(path, 0, file.bytes as usize))?;
        match bytes.strip_prefix(MAGIC).and_then(|rest| rest.first_chunk()).map(|it| u32::from_le_bytes(*it)) {
            Some(FORMAT_VERSION) => {
                let payload = self.payload(file, bytes, Self::HEADER_BYTES)?;
                match payload.bytes.len() as u64 == file.bytes {
                    true => Ok(payload),
                    false => Err(self.damaged(&file.name, "its size is wrong")),
                }
            }
            Some(version @ 1..) => Err(format!(
                "{} has format {version}, from a newer version of Tidewatch; this one reads format {FORMAT_VERSION}",
                self.folder()?.join(&file.name).display()
            )
            .into()),
            _ => Err(self.damaged(&file.name, "its header is wrong")),
        }
    }

    pub(crate) fn decode<T: DeserializeOwned>(&self, file: &FileRef) -> Result<T> {
        codec::decode(&self.read_whole(file)?)
    }

    pub(crate) fn will_read(&self, file: &FileRef, offset: u64, length: usize) {
        if let Ok(folder) = self.folder() {
            self.disk.will_read(&folder.join(&file.name), offset, length);
        }
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        self.with_path(name, |disk, path| disk.remove(path))
    }

    #[cold]
    pub(crate) fn damaged(&self, name: &str, how: &str) -> Cause {
        format!("{} is damaged: {how}", self.folder().unwrap_or(Path::new("")).join(name).display()).into()
    }
}

fn paths_in<'a>(folder: &Path, names: impl Iterator<Item = &'a String>) -> Vec<PathBuf> {
    names.map(|name| folder.join(name)).collect()
}
