//! Shows other processes that a folder is in use. Trying its real lock could make a job that is starting fail.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde::Deserialize;

use super::StateFolder;
use crate::error::Result;
use crate::time::{Clock, ProcessingTime, SystemClock};

const NAME: &str = "status.lock";
/// A job whose last checkpoint is older than this is taken not to be running.
const RECENT: Duration = Duration::from_secs(5);
/// A little longer than the usual time between two checkpoints.
const SHORTEST_WATCH: Duration = Duration::from_millis(1600);
const POLL_EVERY: Duration = Duration::from_millis(400);
/// An idle job with its state in S3 takes hardly any checkpoints. Its sign of life is its status, posted this often.
pub(crate) const IDLE_STATUS_EVERY: Duration = Duration::from_secs(20);

/// The part of a posted status that says by when an idle job posts the next.
#[derive(Deserialize)]
struct PostedStatus {
    next_by: Option<ProcessingTime>,
}

fn next_by(status: &[u8]) -> Option<ProcessingTime> {
    serde_json::from_slice::<PostedStatus>(status).ok()?.next_by
}

/// It lasts as long as the result.
pub(super) fn lock_status(folder: &Path) -> io::Result<File> {
    // Where locks don't hold, a frozen process may still have the last one.
    _ = std::fs::remove_file(folder.join(NAME));
    let file = File::create(folder.join(NAME))?;
    file.set_modified(SystemTime::now())?;
    file.lock().map(|()| file)
}

/// For a folder with no locks. Taking it from a running job would be safe, but would stop that job.
///
/// A cluster's first process may replace one that is cut off and only waits. A job that runs alone may not.
pub(super) fn is_being_written(folder: &StateFolder, is_alone: bool) -> Result<bool> {
    let Some(latest) = folder.peek_latest()?.filter(|latest| !latest.finished) else { return Ok(false) };
    let is_recent = latest.taken.is_some_and(|taken| SystemClock.now().since(taken) < RECENT);
    // A process that only waits posts too, but never as an idle one.
    let status = || folder.status().filter(|status| is_alone || next_by(status).is_some());
    let (before, began) = (status(), Instant::now());
    let next_due = before.as_deref().and_then(next_by).map(|by| by.since(SystemClock.now()));
    let watch = next_due.unwrap_or_default().clamp(SHORTEST_WATCH, 2 * IDLE_STATUS_EVERY);
    while (is_recent || before.is_some()) && began.elapsed() < watch {
        std::thread::sleep(POLL_EVERY);
        if folder.checkpoints()?.last() > Some(&latest.number)
            || status().is_some_and(|now| Some(now) != before)
        {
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
