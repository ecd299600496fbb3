//! Shows other processes that a folder is in use. Trying its real lock could make a job that is starting fail.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::SystemTime;

use crate::time::ProcessingTime;

const NAME: &str = "status.lock";

/// It lasts as long as the result.
pub(super) fn show(folder: &Path) -> io::Result<File> {
    let file = File::create(folder.join(NAME))?;
    file.set_modified(SystemTime::now())?;
    file.lock().map(|()| file)
}

pub(crate) fn in_use_since(folder: &Path) -> Option<ProcessingTime> {
    let file = File::open(folder.join(NAME)).ok().filter(|file| file.try_lock_shared().is_err())?;
    let since =
        file.metadata().and_then(|it| it.modified()).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(ProcessingTime::from_unix_millis(0) + since)
}
