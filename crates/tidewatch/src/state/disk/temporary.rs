//! The folder that a job with no checkpoints spills to, or that caches an object store.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::TempDir;

const PREFIX: &str = "tidewatch-spill-";
/// The name of a file that stays locked for as long as the folder is in use.
const IN_USE: &str = "in-use";

/// A folder that is removed when dropped. One that a killed process left is removed by the next job that spills.
pub(crate) struct TemporaryFolder {
    folder: TempDir,
    _in_use: File,
}

impl TemporaryFolder {
    pub(crate) fn create() -> io::Result<Self> {
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?;
        // The lock file gets its name only once it is locked, so that no other job takes the folder for abandoned.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        let in_use = lock.persist(folder.path().join(IN_USE))?;
        for entry in fs::read_dir(std::env::temp_dir())?.flatten() {
            let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX);
            if is_ours && File::open(entry.path().join(IN_USE)).is_ok_and(|file| file.try_lock().is_ok()) {
                // This may fail: the folder may belong to another user, or another job may be removing it too.
                _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(Self { folder, _in_use: in_use })
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }
}
