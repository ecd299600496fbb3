//! Tells whether a job is running in a folder, without trying the folder's lock: that could make a starting job fail.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde::Deserialize;

use super::StateFolder;
use crate::error::Result;
use crate::time::{ProcessingTime, SystemClock, WallClock};

const STATUS_LOCK: &str = "status.lock";
/// A job whose last checkpoint is older than this is taken not to be running.
const RECENT: Duration = Duration::from_secs(5);
/// A little longer than the usual time between two checkpoints.
const SHORTEST_WATCH: Duration = Duration::from_millis(1600);
const POLL_EVERY: Duration = Duration::from_millis(400);
/// An idle job with its state in S3 skips most checkpoints. Its heartbeat is its status, posted this often.
pub(crate) const IDLE_STATUS_EVERY: Duration = Duration::from_secs(20);

/// The one field of the status file that is needed here: by when an idle job will post the next.
#[derive(Deserialize)]
struct PostedStatus {
    next_by: Option<ProcessingTime>,
}

fn next_by(status: &[u8]) -> Option<ProcessingTime> {
    serde_json::from_slice::<PostedStatus>(status).ok()?.next_by
}

/// Shows that the folder is in use, until the returned file is dropped.
pub(super) fn lock_status(folder: &Path) -> io::Result<File> {
    // Where the folder's lock doesn't hold, a frozen process may still have the old file locked.
    _ = std::fs::remove_file(folder.join(STATUS_LOCK));
    let file = File::create(folder.join(STATUS_LOCK))?;
    file.set_modified(SystemTime::now())?;
    file.lock().map(|()| file)
}

/// Watches a folder in S3, which has no locks, for a new checkpoint or status. Taking the folder from a running job
/// would be safe, but would stop that job. A cluster's leader may replace one that is cut off and only waits for its
/// followers. A job that `is_alone` may not.
pub(super) fn is_being_written(folder: &StateFolder, is_alone: bool) -> Result<bool> {
    let Some(latest) = folder.peek_latest()?.filter(|latest| !latest.finished) else { return Ok(false) };
    let is_recent = latest.taken.is_some_and(|taken| SystemClock.now().since(taken) < RECENT);
    // A leader that only waits posts its status too, but never with `next_by`.
    let status = || folder.status().filter(|status| is_alone || next_by(status).is_some());
    let (before, began) = (status(), Instant::now());
    let next_due = before.as_deref().and_then(next_by).map(|by| by.since(SystemClock.now()));
    let watch = next_due.unwrap_or_default().clamp(SHORTEST_WATCH, 2 * IDLE_STATUS_EVERY);
    while (is_recent || before.is_some()) && began.elapsed() < watch {
        std::thread::sleep(POLL_EVERY);
        let has_checkpointed = folder.checkpoints()?.last() > Some(&latest.number);
        if has_checkpointed || status().is_some_and(|now| Some(now) != before) {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn in_use_since(folder: &Path) -> Option<ProcessingTime> {
    let file = File::open(folder.join(STATUS_LOCK)).ok().filter(|file| file.try_lock_shared().is_err())?;
    let since =
        file.metadata().and_then(|it| it.modified()).ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
    Some(ProcessingTime::from_unix_millis(0) + since)
}
