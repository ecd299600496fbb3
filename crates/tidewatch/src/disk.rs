//! The disk, behind a trait so that the simulator can tear its writes and fail its syncs.

use std::any::Any;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Nothing that is written, linked or removed is sure to survive a power cut until it is synced: a file's bytes by
/// syncing the file, and its name by syncing its folder.
pub(crate) trait Disk: Send + Sync {
    /// Writes into a file, which is created if it is missing.
    fn write_at(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Fewer bytes come back only at the file's end.
    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>>;

    /// Starts fetching what will be read soon, so that many reads can be under way at once.
    fn will_read(&self, _path: &Path, _offset: u64, _length: usize) {}

    /// `None` if there is no such file.
    fn size(&self, path: &Path) -> io::Result<Option<u64>>;

    fn sync(&self, path: &Path) -> io::Result<()>;

    /// Gives a file a second name, unless that name is taken.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    fn create_folder(&self, folder: &Path) -> io::Result<()>;

    /// Locks a file, which is created if it is missing, for as long as the result lives. `None` if it is locked.
    fn lock(&self, path: &Path) -> io::Result<Option<Lock>>;
}

pub(crate) type Lock = Box<dyn Any + Send + Sync>;

/// The folder that holds `path`'s name.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) struct LocalDisk {
    /// Cold keys are read from hundreds of files in turn, and opening one costs more than the read.
    readers: Mutex<HashMap<OsString, Arc<File>>>,
    most_readers: usize,
}

impl Default for LocalDisk {
    fn default() -> Self {
        // The rest of the process's allowance is the host program's.
        let allowed = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        Self::keeping_open((allowed.unwrap_or(u64::MAX) / 2).clamp(1, 4096) as usize)
    }
}

impl LocalDisk {
    pub(crate) fn keeping_open(most_readers: usize) -> Self {
        Self { readers: Mutex::default(), most_readers }
    }

    fn readers(&self) -> MutexGuard<'_, HashMap<OsString, Arc<File>>> {
        self.readers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn reader(&self, path: &Path) -> io::Result<Arc<File>> {
        if let Some(file) = self.readers().get(path.as_os_str()) {
            return Ok(Arc::clone(file));
        }
        let (file, mut readers) = (Arc::new(File::open(path)?), self.readers());
        if readers.len() >= self.most_readers {
            // The map's order is random, so this closes a random quarter.
            let mut turns = (0..4).cycle();
            readers.retain(|_, _| turns.next() != Some(0));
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

    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let (file, mut bytes, mut filled) = (self.reader(path)?, vec![0; length], 0);
        while filled < length {
            match file.read_at(&mut bytes[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(read) => filled += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    #[cfg(target_os = "linux")]
    fn will_read(&self, path: &Path, offset: u64, length: usize) {
        // Only a hint: the read itself reports any failure.
        if let Ok(file) = self.reader(path) {
            _ = rustix::fs::fadvise(
                &*file,
                offset,
                std::num::NonZero::new(length as u64),
                rustix::fs::Advice::WillNeed,
            );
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
        // An open file keeps its space.
        self.readers().remove(path.as_os_str());
        fs::remove_file(path)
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
