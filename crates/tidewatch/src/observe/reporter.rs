//! The thread that renews a job's status, since any of the job's own may be stuck.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Observer, Phase, bulletin};
use crate::error::Result;
use crate::task::Question;

const EVERY: Duration = Duration::from_secs(1);
/// Until the job runs, so that it isn't taken for stopped for long.
const AT_FIRST: Duration = Duration::from_millis(50);

/// Reports once more, and ends, when it is dropped.
pub(crate) struct Reporter(Option<(Sender<()>, JoinHandle<()>)>);

impl Reporter {
    pub(crate) fn start(observer: Observer) -> Result<Self> {
        let (end, ended) = channel();
        let thread = thread::Builder::new().name("tidewatch-status".to_owned());
        Ok(Self(Some((end, thread.spawn(move || report(&observer, &ended))?))))
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        if let Some((end, thread)) = self.0.take() {
            drop(end);
            _ = thread.join();
        }
    }
}

fn report(observer: &Observer, ended: &Receiver<()>) {
    let (mut is_posting, mut waited) = (false, Duration::ZERO);
    loop {
        let pause = if waited < EVERY && !is_posting { AT_FIRST } else { EVERY };
        let is_last = ended.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
        waited += pause;
        // Only an answer about keys can fail.
        _ = observer.ask(&Question::Readings);
        let status = observer.status();
        // A job that is refused at once leaves the folder as it was.
        is_posting |= status.checkpoints > 0 || status.phase == Phase::Running || waited > EVERY;
        if let Some(folder) = observer.folder().filter(|_| is_posting) {
            // If the disk fails, the next checkpoint says so.
            _ = bulletin::post(&folder, status);
        }
        if is_last {
            return;
        }
    }
}
