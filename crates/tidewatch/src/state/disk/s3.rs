//! A folder in S3 as a [`Disk`]. A file is written to a local cache, and syncing it uploads it.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use super::bucket::Bucket;
use super::{Disk, LocalDisk, Lock, TemporaryFolder};
use crate::error::Result;
use crate::util::threads::lock;

/// A restore reads only each file's index, by range. A file that is read more often than this is downloaded whole.
const READS_BEFORE_FETCHING: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum CacheState {
    LocalOnly,
    Both,
    RemoteOnly { reads: u32 },
}

pub(super) struct S3Disk {
    folder: PathBuf,
    bucket: Bucket,
    local: LocalDisk,
    cache: TemporaryFolder,
    files: Mutex<HashMap<String, CacheState>>,
}

impl S3Disk {
    pub(super) fn new(folder: &Path, local: LocalDisk) -> Result<Self> {
        let bucket = Bucket::new(&folder.to_string_lossy())?;
        let cache = TemporaryFolder::create()
            .map_err(|error| format!("no folder could be made for the cache (TMPDIR moves it): {error}"))?;
        Ok(Self { folder: folder.to_owned(), bucket, local, cache, files: Mutex::default() })
    }

    fn files(&self) -> MutexGuard<'_, HashMap<String, CacheState>> {
        lock(&self.files)
    }

    fn cached(&self, name: &str) -> PathBuf {
        self.cache.path().join(name)
    }

    fn is_local_only(&self, name: &str) -> bool {
        self.files().get(name) == Some(&CacheState::LocalOnly)
    }

    /// Removes a file from the cache, and returns whether the bucket may have it.
    fn evict(&self, name: &str) -> bool {
        let known = self.files().remove(name);
        _ = self.local.remove(&self.cached(name));
        known != Some(CacheState::LocalOnly)
    }

    fn add_to_cache(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        // Write and rename, since other threads may be fetching or reading the same file.
        let mut copy = tempfile::NamedTempFile::new_in(self.cache.path())?;
        io::Write::write_all(&mut copy, bytes)?;
        copy.persist(self.cached(name))?;
        self.files().insert(name.to_owned(), CacheState::Both);
        Ok(())
    }
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn names_where(paths: &[PathBuf], is_wanted: impl Fn(&str) -> bool) -> Vec<&str> {
    paths.iter().map(|path| name_of(path)).filter(|name| is_wanted(name)).collect()
}

impl Disk for S3Disk {
    fn write_at(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.files().insert(name_of(path).to_owned(), CacheState::LocalOnly);
        self.local.write_at(&self.cached(name_of(path)), offset, bytes)
    }

    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let name = name_of(path);
        let known = self.files().get(name).copied();
        let reads = match known {
            _ if length == 0 => return Ok(Vec::new()),
            None => 0,
            Some(CacheState::RemoteOnly { reads }) => reads,
            Some(_) => match self.local.read_at(&self.cached(name), offset, length) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
                read => return read,
            },
        };
        // Only data files, which have an extension, are cached. A manifest's name may be reused for other content.
        if path.extension().is_some() {
            if reads >= READS_BEFORE_FETCHING {
                let bytes = self.bucket.get(name, None)?;
                self.add_to_cache(name, &bytes)?;
                let rest = bytes.get(offset as usize..).unwrap_or_default();
                return Ok(rest[..length.min(rest.len())].to_vec());
            }
            self.files().insert(name.to_owned(), CacheState::RemoteOnly { reads: reads + 1 });
        }
        self.bucket.get(name, Some(offset..offset.saturating_add(length as u64)))
    }

    fn cached_file(&self, path: &Path) -> Option<std::sync::Arc<std::fs::File>> {
        let state = self.files().get(name_of(path)).copied();
        let is_cached = matches!(state, Some(CacheState::LocalOnly | CacheState::Both));
        is_cached.then(|| self.local.cached_file(&self.cached(name_of(path))))?
    }

    fn will_read(&self, path: &Path, offset: u64, length: usize) {
        self.local.will_read(&self.cached(name_of(path)), offset, length);
    }

    fn fetch_all(&self, paths: &[PathBuf]) -> io::Result<()> {
        let is_cached = |state: &CacheState| matches!(state, CacheState::LocalOnly | CacheState::Both);
        let names = names_where(paths, |name| !self.files().get(name).is_some_and(is_cached));
        let contents = self.bucket.get_all(&names)?;
        names.iter().zip(contents).try_for_each(|(name, bytes)| self.add_to_cache(name, &bytes))
    }

    fn size(&self, path: &Path) -> io::Result<Option<u64>> {
        match name_of(path) {
            _ if path == self.folder => Ok(Some(0)),
            name if self.is_local_only(name) => self.local.size(&self.cached(name)),
            name => self.bucket.size(name),
        }
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        // A `.new` file is about to be linked, which uploads it under its final name.
        let is_draft = path.extension().is_some_and(|kind| kind == "new");
        if is_draft { Ok(()) } else { self.sync_all(&[path.to_owned()]) }
    }

    fn sync_all(&self, paths: &[PathBuf]) -> io::Result<()> {
        let names = names_where(paths, |name| self.is_local_only(name));
        self.bucket.upload(names.iter().map(|&name| (name, self.cached(name))).collect())?;
        self.files().extend(names.into_iter().map(|name| (name.to_owned(), CacheState::Both)));
        Ok(())
    }

    /// A retried request may find its own first attempt. It is recognised by content, which must be unique to the
    /// writer.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let bytes = std::fs::read(self.cached(name_of(from)))?;
        match self.bucket.create(name_of(to), bytes.clone()) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                if self.bucket.get(name_of(to), None)? == bytes { Ok(()) } else { Err(error) }
            }
            created => created,
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.remove_all(&[path.to_owned()])
    }

    fn remove_all(&self, paths: &[PathBuf]) -> io::Result<()> {
        self.bucket.delete(&names_where(paths, |name| self.evict(name)))
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.bucket.put_best_effort(name_of(path), bytes.to_vec())
    }

    fn read_current(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.bucket.get(name_of(path), None)
    }

    fn drop_cached(&self, is_needed: &dyn Fn(&Path, bool) -> bool) {
        let known = self.files().clone();
        for (name, state) in known {
            if !is_needed(Path::new(&name), state != CacheState::LocalOnly) {
                self.evict(&name);
            }
        }
    }

    fn take_outage(&self) -> bool {
        self.bucket.take_outage()
    }

    fn list(&self, _: &Path) -> io::Result<Vec<String>> {
        self.bucket.list()
    }

    fn create_folder(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    /// S3 has no locks. Only conditional writes keep two writers apart, so this tests that the server honours them.
    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        for _ in 0..2 {
            match self.bucket.create(name_of(path), b"\n".to_vec()) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(Some(Box::new(()))),
                created => created?,
            }
        }
        let why = "the server ignores If-None-Match, so two processes could both commit a checkpoint";
        Err(io::Error::other(why))
    }
}
