//! The local file system as a [`Disk`].

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::{Disk, Lock};
use crate::util::threads::lock;

/// A length may come from a damaged file, so one above this is checked against the file's size before allocating.
const TRUSTED_BYTES: usize = 1 << 20;

pub(crate) struct LocalDisk {
    /// A cache of open files. Cold keys are read from hundreds of files, and opening one costs more than the read.
    readers: Mutex<HashMap<OsString, Arc<File>>>,
    max_readers: usize,
}

impl Default for LocalDisk {
    fn default() -> Self {
        // Take at most half of the process's file descriptors, and leave the rest to the host program.
        Self::with_share(2)
    }
}

impl LocalDisk {
    /// Keeps open at most one in so many of the files that the process may have open.
    pub(crate) fn with_share(one_in: u64) -> Self {
        let allowed = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        Self::with_max_open((allowed.unwrap_or(u64::MAX) / one_in).clamp(1, 4096) as usize)
    }

    pub(crate) fn with_max_open(max_readers: usize) -> Self {
        Self { readers: Mutex::default(), max_readers }
    }

    fn reader(&self, path: &Path) -> io::Result<Arc<File>> {
        if let Some(file) = lock(&self.readers).get(path.as_os_str()) {
            return Ok(Arc::clone(file));
        }
        let (file, mut readers) = (Arc::new(File::open(path)?), lock(&self.readers));
        if readers.len() >= self.max_readers {
            // The map's order is random, so this closes a random quarter.
            let mut quarters = (0..4).cycle();
            readers.retain(|_, _| quarters.next() != Some(0));
        }
        readers.insert(path.into(), Arc::clone(&file));
        Ok(file)
    }
}

fn writer(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).open(path)
}

impl Disk for LocalDisk {
    fn write_at(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()> {
        writer(path)?.write_all_at(bytes, offset)
    }

    fn truncate(&self, path: &Path, length: u64) -> io::Result<()> {
        OpenOptions::new().write(true).open(path)?.set_len(length)
    }

    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let file = self.reader(path)?;
        let length = match length {
            ..=TRUSTED_BYTES => length,
            _ => length.min(file.metadata()?.len().saturating_sub(offset) as usize),
        };
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let at = offset + bytes.len() as u64;
            // Reading into spare capacity saves zeroing the buffer first.
            match rustix::io::pread(&*file, rustix::buffer::spare_capacity(&mut bytes), at) {
                Ok(0) => break,
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        bytes.truncate(length);
        Ok(bytes)
    }

    fn cached_file(&self, path: &Path) -> Option<Arc<File>> {
        self.reader(path).ok()
    }

    #[cfg(target_os = "linux")]
    fn will_read(&self, path: &Path, offset: u64, length: usize) {
        // Only a hint: the read itself reports any failure.
        if let Ok(file) = self.reader(path) {
            let length = std::num::NonZero::new(length as u64);
            _ = rustix::fs::fadvise(&*file, offset, length, rustix::fs::Advice::WillNeed);
        }
    }

    fn size(&self, path: &Path) -> io::Result<Option<u64>> {
        match path.metadata() {
            Ok(metadata) => Ok(Some(metadata.len())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn sync(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        // Close the file first, since an open file keeps its disk space.
        lock(&self.readers).remove(path.as_os_str());
        fs::remove_file(path)
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let next = path.with_extension("next");
        fs::write(&next, bytes)?;
        fs::rename(next, path)
    }

    fn read_current(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn drop_cached(&self, is_needed: &dyn Fn(&Path, bool) -> bool) {
        lock(&self.readers).retain(|path, _| is_needed(Path::new(path), true));
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create_folder(&self, folder: &Path) -> io::Result<()> {
        // State holds the users' records, so only its owner may read it.
        std::os::unix::fs::DirBuilderExt::mode(fs::DirBuilder::new().recursive(true), 0o700).create(folder)
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let file = writer(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(fs::TryLockError::WouldBlock) => Ok(None),
            Err(fs::TryLockError::Error(error)) => Err(error),
        }
    }
}
