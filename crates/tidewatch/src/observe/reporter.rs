//! The thread that refreshes a job's status each second. It is a thread of its own, since any of the job's may be
//! stuck.

use std::time::{Duration, Instant};

use super::{Observer, Phase, Status, status_file};
use crate::checkpoint::IDLE_STATUS_EVERY;
use crate::error::Result;
use crate::state::disk;
use crate::util::threads::{BackgroundThread, StopSignal};
use crate::worker::Query;

const EVERY: Duration = Duration::from_secs(1);
/// The interval until the job runs, so that a job which has just started doesn't look stopped for a second.
const AT_FIRST: Duration = Duration::from_millis(50);

/// Starts the thread, which reports once more and ends when the result is dropped. Only one process `writes_file`.
pub(crate) fn start_reporting(observer: Observer, writes_file: bool) -> Result<BackgroundThread> {
    Ok(BackgroundThread::start("tidewatch-status", move |stop| report(&observer, writes_file, &stop))?)
}

fn report(observer: &Observer, writes_file: bool, stop: &StopSignal) {
    let (mut is_posting, mut waited) = (false, Duration::ZERO);
    let (mut last_activity, mut posted_idle) = (None, None::<Instant>);
    loop {
        let pause = if waited < EVERY && !is_posting { AT_FIRST } else { EVERY };
        let is_last = !stop.sleep(pause);
        waited += pause;
        // Only a query about keys can fail.
        _ = observer.ask(&Query::Metrics);
        let status = observer.status();
        // A job that is refused at its start must leave the folder as it was.
        is_posting |= status.checkpoints > 0 || status.phase == Phase::Running || waited > EVERY;
        if let Some(folder) = observer.folder().filter(|_| writes_file && is_posting) {
            let activity = disk::is_remote(&folder.path).then(|| activity(&status)).flatten();
            let is_idle = activity.is_some() && activity == last_activity;
            last_activity = activity;
            if !is_idle || posted_idle.is_none_or(|at| at.elapsed() >= IDLE_STATUS_EVERY) {
                let next_by = is_idle.then(|| status.at + IDLE_STATUS_EVERY + 3 * EVERY);
                // If the disk fails, the next checkpoint reports that.
                let is_posted = status_file::post(&folder, status, next_by).is_ok();
                posted_idle = (is_idle && is_posted).then(Instant::now);
            }
        }
        if is_last {
            return;
        }
    }
}

/// The figures that stay the same while a job is idle. `None` if it is not running, or a worker is stuck.
fn activity(status: &Status) -> Option<impl PartialEq + use<>> {
    let is_well =
        status.phase == Phase::Running && status.workers.iter().all(|worker| worker.stuck.is_none());
    let operators = status.operators.iter().map(|it| {
        let (fired, waiting) = (it.totals.timers_fired, it.target.as_ref().map(|it| it.waiting_bytes));
        (it.totals.records_in, fired.event + fired.processing, waiting)
    });
    is_well.then(|| (Vec::from_iter(operators), status.notices.first().map(|notice| notice.at)))
}
