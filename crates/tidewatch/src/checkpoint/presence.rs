//! Shows other processes that a folder is in use. Trying its real lock could make a job that is starting fail.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{Manifest, StateFolder};
use crate::clock::{Clock, SystemClock};
use crate::error::Result;
use crate::time::ProcessingTime;

const NAME: &str = "status.lock";
/// A job whose last checkpoint is older than this is taken not to be running.
const RECENT: Duration = Duration::from_secs(5);
/// A little longer than the usual time between two checkpoints.
const LOOKS: [Duration; 4] = [Duration::from_millis(400); 4];

/// It lasts as long as the result.
pub(super) fn show(folder: &Path) -> io::Result<File> {
    // Where locks don't hold, a frozen process may still have the last one.
    _ = std::fs::remove_file(folder.join(NAME));
    let file = File::create(folder.join(NAME))?;
    file.set_modified(SystemTime::now())?;
    file.lock().map(|()| file)
}

/// For a folder with no locks. Taking it from a running job would be safe, but would stop that job.
pub(super) fn is_being_written(folder: &StateFolder) -> Result<bool> {
    let is_recent =
        |latest: &Manifest| latest.taken.is_some_and(|taken| SystemClock.now().since(taken) < RECENT);
    let Some(before) = folder.glimpse()?.filter(|latest| !latest.finished && is_recent(latest)) else {
        return Ok(false);
    };
    for pause in LOOKS {
        std::thread::sleep(pause);
        if folder.checkpoints()?.last() > Some(&before.number) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn in_use_since(folder: &Path) -> Option<ProcessingTime> {
    let file = File::open(folder.join(NAME)).ok().filter(|file| file.try_lock_shared().is_err())?;
    let since =
        file.metadata().and_then(|it| it.modified()).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(ProcessingTime::from_unix_millis(0) + since)
}
