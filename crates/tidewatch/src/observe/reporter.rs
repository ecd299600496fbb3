//! The thread that renews a job's status, since any of the job's own may be stuck.

use std::time::Duration;

use super::{Observer, Phase, bulletin};
use crate::error::Result;
use crate::plumbing::threads::{Background, Shift};
use crate::task::Question;

const EVERY: Duration = Duration::from_secs(1);
/// Until the job runs, so that it isn't taken for stopped for long.
const AT_FIRST: Duration = Duration::from_millis(50);

/// It reports once more, and ends, when the result is dropped. `posts` is for the one process that writes to the folder.
pub(crate) fn start_reporting(observer: Observer, posts: bool) -> Result<Background> {
    Ok(Background::start("tidewatch-status", move |shift| report(&observer, posts, &shift))?)
}

fn report(observer: &Observer, posts: bool, shift: &Shift) {
    let (mut is_posting, mut waited) = (false, Duration::ZERO);
    loop {
        let pause = if waited < EVERY && !is_posting { AT_FIRST } else { EVERY };
        let is_last = !shift.goes_on_after(pause);
        waited += pause;
        // Only an answer about keys can fail.
        _ = observer.ask(&Question::Readings);
        let status = observer.status();
        // A job that is refused at once leaves the folder as it was.
        is_posting |= status.checkpoints > 0 || status.phase == Phase::Running || waited > EVERY;
        if let Some(folder) = observer.folder().filter(|_| posts && is_posting) {
            // If the disk fails, the next checkpoint says so.
            _ = bulletin::post(&folder, status);
        }
        if is_last {
            return;
        }
    }
}
