//! What an exactly-once sink is told of its job.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::Refusal;
use crate::error::Result;
use crate::notice::{Notice, Notifier};
use crate::time::Clock;
use crate::util::threads::lock;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The write that is under way, for an observer: when it began, and what the sink last said during it.
#[derive(Default)]
pub(crate) struct Writing(Mutex<Option<(Instant, Option<String>)>>);

impl Writing {
    pub(crate) fn during<T>(&self, write: impl FnOnce() -> T) -> T {
        *lock(&self.0) = Some((Instant::now(), None));
        let written = write();
        *lock(&self.0) = None;
        written
    }

    pub(crate) fn so_far(&self) -> (Duration, Option<String>) {
        lock(&self.0).clone().map_or((Duration::ZERO, None), |(began, notice)| (began.elapsed(), notice))
    }
}

/// The job, as a [`TwoStepSink`](super::TwoStepSink) sees it. A publisher may keep a clone.
#[derive(Clone)]
pub struct SinkContext {
    pub(crate) output_id: String,
    pub(crate) mark_name: String,
    pub(crate) run: String,
    pub(crate) notify: Notifier,
    pub(crate) writing: Arc<Writing>,
    pub(crate) is_stopping: Arc<dyn Fn() -> bool + Send + Sync>,
    /// Of the call under way: the refused records, and the mark up to which it has got.
    pub(crate) feedback: Arc<Mutex<(Vec<Refusal>, u64)>>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) has_checkpoints: bool,
    /// This process's index in its cluster.
    pub(crate) process: usize,
    /// Its workers.
    pub(crate) threads: usize,
}

impl SinkContext {
    /// Random, this sink's own, and the same in every run from one state. It is new after a savepoint, and in each run with no checkpoints.
    /// With a position, it makes a record's id.
    pub fn output_id(&self) -> &str {
        &self.output_id
    }

    /// The name to keep the mark under, in a target that other jobs and sinks may share. A savepoint keeps it, so that a
    /// target which has gone further is noticed.
    pub fn mark_name(&self) -> &str {
        &self.mark_name
    }

    /// Random for each [`Job::run`](crate::Job::run). See [`Publisher::last_run`](super::Publisher::last_run).
    pub fn run(&self) -> &str {
        &self.run
    }

    /// Whether the job has a state, in which output that a stop leaves unsent waits for the next run.
    pub fn has_checkpoints(&self) -> bool {
        self.has_checkpoints
    }

    /// Tells the user something, through the job's [notices](crate::Job::with_notices).
    pub fn notify(&self, notice: impl Into<Notice>) {
        let notice = notice.into();
        lock(&self.writing.0).iter_mut().for_each(|write| write.1 = Some(notice.text.clone()));
        self.notify.send(notice);
    }

    /// Reports a record of the call under way that the target has refused. The publisher then goes on as if it had been taken.
    ///
    /// The job tells the user and keeps the record in its state, from where it [can be sent again](crate::checkpoint::RefusedRecords).
    /// If the target seems to refuse everything, the job ends with an error. So does a job with no checkpoints, at its end.
    pub fn set_aside(&self, refusal: Refusal) {
        lock(&self.feedback).0.push(refusal);
    }

    /// For a target with no mark: says that the call under way has dealt with every record before this position. If a stop
    /// then cuts the call short, the next run goes on from there.
    pub fn note_delivered(&self, position: u64) {
        lock(&self.feedback).1 = position;
    }

    pub(crate) fn take_feedback(&self) -> (Vec<Refusal>, u64) {
        std::mem::take(&mut lock(&self.feedback))
    }

    /// Waits, such as between two tries.
    ///
    /// # Errors
    /// As soon as the job is stopping. Pass the error on; the next run publishes what is left.
    pub fn pause(&self, length: Duration) -> Result<()> {
        let began = Instant::now();
        while !(self.is_stopping)() {
            match length.checked_sub(began.elapsed()) {
                Some(left) if !left.is_zero() => std::thread::sleep(left.min(POLL_INTERVAL)),
                _ => return Ok(()),
            }
        }
        Err("the job was stopped before its target had taken all the output".into())
    }
}
