//! A job on a thread of its own.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures_channel::oneshot;

use super::endpoint::Endpoints;
use super::state_reader::{QueriedJob, StateReader};
use crate::codec::Data;
use crate::coordinator::{Settings, Stop};
use crate::error::{Error, Result, guarded};
use crate::key::Key;
use crate::observe::{Observer, Phase};
use crate::report::Report;
use crate::worker::Plan;

const START_POLL: Duration = Duration::from_millis(1);

/// A job that runs beside the program. [`Job::spawn`](crate::Job::spawn) makes one.
///
/// Dropping it stops the job, and blocks until that has let go of its state.
#[must_use = "the job stops when this is dropped"]
pub struct Running {
    job: Arc<QueriedJob>,
    observer: Observer,
    stop: Stop,
    ended: oneshot::Receiver<Result<Report, Error>>,
    thread: Option<JoinHandle<()>>,
}

impl Running {
    /// Calls `run` on a new thread, and returns once the job's workers run or it has ended.
    pub(crate) fn start(
        (plan, settings, endpoints): (Plan, Settings, Endpoints),
        observer: Observer,
        run: impl FnOnce(Plan, Settings, Endpoints) -> Result<Report, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        let (job, stop) = (Arc::new(QueriedJob::of(&plan, &settings, &endpoints)), settings.stop.clone());
        let (end, mut ended) = oneshot::channel();
        let run = move || _ = end.send(guarded(|| run(plan, settings, endpoints)));
        let thread =
            thread::Builder::new().name("tidewatch-job".to_owned()).spawn(run).map_err(Error::new)?;
        while !observer.has_started() {
            match ended.try_recv().map_err(Error::new)? {
                Some(Err(error)) if !observer.has_started() => return Err(error),
                Some(result) => {
                    let end;
                    (end, ended) = oneshot::channel();
                    _ = end.send(result);
                    break;
                }
                None => thread::sleep(START_POLL),
            }
        }
        Ok(Self { job, observer, stop, ended, thread: Some(thread) })
    }

    /// A reader for the state of the keyed function `id`, whose keys are `K` and whose `State` is `S`.
    ///
    /// # Errors
    /// If the job has no such function, if its types are others, or in a cluster.
    pub fn state<K: Key, S: Data>(&self, id: &str) -> Result<StateReader<K, S>, Error> {
        StateReader::new(&self.job, id)
    }

    /// The job's figures, and `explain`.
    pub fn observer(&self) -> &Observer {
        &self.observer
    }

    /// Waits until the job has ended. If the future is dropped, as by `select!`, the job runs on.
    ///
    /// # Errors
    /// As for [`Job::run`](crate::Job::run), or with [`JobEnded`](crate::ErrorKind::JobEnded) if an earlier call has
    /// returned already.
    pub async fn wait(&mut self) -> Result<Report, Error> {
        (&mut self.ended).await.map_err(|_| self.job.ended())?
    }

    /// Stops the job at a last checkpoint, and waits for that. An outbox has three seconds more to hand out its records.
    ///
    /// # Errors
    /// With the job's error, if it had failed.
    pub async fn stop(mut self) -> Result<Report, Error> {
        self.stop.request();
        self.wait().await
    }

    /// [`wait`](Self::wait) for a thread that is not async.
    ///
    /// # Errors
    /// As for `wait`.
    pub fn wait_blocking(mut self) -> Result<Report, Error> {
        pollster::block_on(self.wait())
    }

    /// [`stop`](Self::stop) for a thread that is not async.
    ///
    /// # Errors
    /// As for `stop`.
    pub fn stop_blocking(self) -> Result<Report, Error> {
        pollster::block_on(self.stop())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            // The stop may be the program's own, and shared with other jobs.
            if !matches!(
                self.observer.status().phase,
                Phase::Stopped | Phase::Finished | Phase::Failed { .. }
            ) {
                self.stop.request();
            }
            _ = thread.join();
        }
    }
}
