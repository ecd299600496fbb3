//! The [`Disk`] trait, with the local file system and S3 behind it. The simulator adds one that injects faults.

#[cfg(feature = "s3")]
mod bucket;
mod local;
#[cfg(feature = "s3")]
mod s3;
mod temporary;

use std::any::Any;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use local::LocalDisk;
pub(crate) use temporary::TemporaryFolder;

use crate::error::Result;

/// The file operations that state needs. Nothing that is written, linked or removed is sure to survive a power cut
/// until it is synced: a file's bytes by syncing the file, and its name by syncing its folder.
pub(crate) trait Disk: Send + Sync {
    /// Writes into a file, which is created if it is missing.
    fn write_at(&self, path: &Path, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Cuts a file down to `length` bytes.
    fn truncate(&self, _path: &Path, _length: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Reads `length` bytes, or fewer only at the file's end.
    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>>;

    /// The open file, if the disk keeps a cache of them. Many small reads are quicker through it than by path.
    fn cached_file(&self, _path: &Path) -> Option<Arc<File>> {
        None
    }

    /// Hints at a coming read, so that many reads can be under way at once.
    fn will_read(&self, _path: &Path, _offset: u64, _length: usize) {}

    /// Downloads whole files into the local cache, in parallel, if the disk is remote.
    fn fetch_all(&self, _paths: &[PathBuf]) -> io::Result<()> {
        Ok(())
    }

    /// The file's size, or `None` if there is no such file.
    fn size(&self, path: &Path) -> io::Result<Option<u64>>;

    fn sync(&self, path: &Path) -> io::Result<()>;

    fn sync_all(&self, paths: &[PathBuf]) -> io::Result<()> {
        paths.iter().try_for_each(|path| self.sync(path))
    }

    /// Gives a file a second name, and fails if that is taken. This is the atomic step that commits a checkpoint.
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Removes files, and skips those that are missing.
    fn remove_all(&self, paths: &[PathBuf]) -> io::Result<()> {
        paths.iter().try_for_each(|path| self.size(path)?.map_or(Ok(()), |_| self.remove(path)))
    }

    /// Replaces a small file's content atomically, but not durably.
    fn replace(&self, _path: &Path, _bytes: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Reads a file that `replace` may have changed, bypassing any cache.
    fn read_current(&self, _path: &Path) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Drops open handles and cached copies, so that files which another process removes free their space. `is_needed`
    /// gets each path and whether the folder has the file too, so that it could be fetched again.
    fn drop_cached(&self, _is_needed: &dyn Fn(&Path, bool) -> bool) {}

    /// Whether the server has failed since the last call. A flag, since the error may be rewrapped before it is judged.
    fn take_outage(&self) -> bool {
        false
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;

    fn create_folder(&self, folder: &Path) -> io::Result<()>;

    /// Locks a file, which is created if it is missing, for as long as the result lives. `None` if it is locked.
    fn lock(&self, path: &Path) -> io::Result<Option<Lock>>;
}

pub(crate) type Lock = Box<dyn Any + Send + Sync>;

/// Whether `folder` is in an object store, which has no locks and where each request is slow.
pub(crate) fn is_remote(folder: &Path) -> bool {
    folder.to_str().is_some_and(|address| address.contains("://"))
}

/// Picks the disk for a folder's path or address. `local` serves a local path, or the cache of a remote one.
pub(crate) fn for_folder(folder: &Path, local: LocalDisk) -> Result<Arc<dyn Disk>> {
    match folder.to_str().and_then(|address| address.split_once("://")) {
        None if folder.to_string_lossy().starts_with("s3:") => {
            Err("an address in S3 has two slashes: s3://BUCKET/FOLDER".into())
        }
        None => Ok(Arc::new(local)),
        #[cfg(feature = "s3")]
        Some(("s3", _)) => Ok(Arc::new(s3::S3Disk::new(folder, local)?)),
        #[cfg(not(feature = "s3"))]
        Some(("s3", _)) => Err("state in S3 needs the feature `s3` of the crate `tidewatch`".into()),
        Some((scheme, _)) => {
            Err(format!("state is kept in a folder or at s3://BUCKET/FOLDER, not at {scheme}://").into())
        }
    }
}

/// The folder to sync to make `path`'s name durable.
pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
