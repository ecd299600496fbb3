//! One attempt of a job's only process, or of a cluster's first: from the last checkpoint to the end or the first error.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Instant;

use super::epochs::Coordinator;
use super::run::{POLL, Run};
use crate::commit::PublisherThreads;
use crate::error::{Error, Result, guarded};
use crate::observe::Phase;
use crate::report::Report;
use crate::time::SystemClock;
use crate::worker::{DataConnection, Plan, WorkerCommand, WorkerPool, WorkerSignal};

/// What reaches the thread that called `Job::run`. `P` is what a cluster's connections deliver.
pub(crate) enum ControlEvent<P> {
    /// From one of this process's workers.
    WorkerSignal(WorkerSignal),
    Peer(P),
}

impl<P> From<WorkerSignal> for ControlEvent<P> {
    fn from(signal: WorkerSignal) -> Self {
        Self::WorkerSignal(signal)
    }
}

/// A failed worker or publishing thread sends its error on the same channel.
type Received<F> = Result<ControlEvent<<F as Followers>::Event>, Error>;

/// A cluster's other processes, as the coordinator sees them. The defaults are for a job of one process.
pub(crate) trait Followers: Sized {
    type Event: Send + 'static;

    /// Returns a remote worker's signal, if the event is one.
    fn on_event(&self, _: Self::Event, _: &mut Coordinator) -> Result<Option<WorkerSignal>, Error> {
        Ok(None)
    }

    /// Takes an event that comes after the last checkpoint.
    fn on_late_event(&mut self, _: Self::Event, _: &Coordinator) {}

    fn send_command(&self, _: WorkerCommand, _: &Coordinator) {}

    fn send_checkpoint(&self, _: &Coordinator) {}

    fn send_failure(&self, _: &Error) {}

    /// Waits until all have published their output or, once the job `is_stopping`, for a little while.
    fn wait(
        &mut self,
        _: &Receiver<Received<Self>>,
        _is_stopping: impl Fn() -> bool,
        _: &Coordinator,
    ) -> Result<(), Error> {
        Ok(())
    }
}

impl Followers for () {
    type Event = Infallible;
}

struct Lead<F: Followers> {
    coordinator: Coordinator,
    pool: WorkerPool,
    followers: F,
    publishers: PublisherThreads<ControlEvent<F::Event>>,
    events: Receiver<Received<F>>,
}

/// One attempt of a job that has only this process.
pub(crate) fn attempt_alone(run: &mut Run) -> Result<Report, Error> {
    let coordinator = Coordinator::new(&run.plan, &run.settings, Arc::new(SystemClock))?;
    run.observer.note_attempt(&coordinator.job, None, &coordinator.earlier_counts);
    lead(run, coordinator, (), Vec::new(), channel())
}

/// Starts this process's workers, and coordinates all workers until the job ends or fails.
pub(crate) fn lead<F: Followers>(
    run: &mut Run,
    coordinator: Coordinator,
    followers: F,
    connections: Vec<Option<Arc<dyn DataConnection>>>,
    (sender, events): (Sender<Received<F>>, Receiver<Received<F>>),
) -> Result<Report, Error> {
    let pool = WorkerPool::start(&coordinator.job, connections, sender.clone())?;
    let mut lead = Lead {
        publishers: PublisherThreads::new(coordinator.committer.clone(), sender),
        coordinator,
        pool,
        followers,
        events,
    };
    let supervised = guarded(|| lead.supervise(run));
    lead.pool.dismiss();
    let supervised = supervised.and_then(|()| lead.wind_down(run));
    let Lead { coordinator, pool, followers, publishers, events } = lead;
    supervised.as_ref().err().inspect(|error| followers.send_failure(error));
    drop(followers);
    publishers.stop(&mut run.blocked_publishers);
    supervised.and(pool.join())?;
    events.try_iter().try_for_each(|events| events.map(drop))?;
    coordinator.close()
}

pub(crate) fn finish_alone(run: &mut Run, plan: &Arc<Plan>) -> Result<Report, Error> {
    let mut coordinator = Coordinator::new(plan, &run.settings, Arc::new(SystemClock))?;
    coordinator.skip_to_end()?;
    PublisherThreads::publish_rest(
        coordinator.committer.clone(),
        || run.settings.stop.is_requested(),
        &mut run.blocked_publishers,
    )?;
    coordinator.close()
}

impl<F: Followers> Lead<F> {
    fn supervise(&mut self, run: &Run) -> Result<(), Error> {
        let Self { coordinator, pool, followers, publishers, events } = self;
        let (began, mut epoch_ending_since) = (Instant::now(), None::<Instant>);
        while !coordinator.is_over() {
            let signal = match events.recv_timeout(POLL.min(run.settings.epoch_length)).ok().transpose()? {
                Some(ControlEvent::WorkerSignal(signal)) => Some(signal),
                Some(ControlEvent::Peer(event)) => followers.on_event(event, coordinator)?,
                None => None,
            };
            let number = coordinator.checkpoint_number();
            let mut reply =
                signal.map(|signal| coordinator.on_signal(signal, began.elapsed())).transpose()?.flatten();
            let checkpoint = coordinator.checkpoint_number();
            if checkpoint > number {
                followers.send_checkpoint(coordinator);
                if let Some(took) = epoch_ending_since.take().map(|since| since.elapsed()) {
                    tracing::debug!(target: "tidewatch", checkpoint, seconds = took.as_secs_f64(), "took a checkpoint");
                    run.observer.note_checkpoint(&coordinator.manifest, took);
                }
            } else if epoch_ending_since.take_if(|_| !coordinator.is_ending_epoch()).is_some() {
                run.observer.note_checkpoint_is_current();
            }
            if checkpoint > number || reply.is_some() {
                publishers.nudge()?;
            }
            let workers = coordinator.job.plan.workers;
            while let Some(command) = reply.take().or_else(|| coordinator.tick(began.elapsed())) {
                match command {
                    WorkerCommand::Start => {
                        tracing::debug!(target: "tidewatch", workers, checkpoint, "the workers have started");
                        run.observer.note_phase(Phase::Running);
                    }
                    WorkerCommand::Begin { .. } => epoch_ending_since = Some(Instant::now()),
                    WorkerCommand::Unalign => {
                        tracing::debug!(target: "tidewatch", "an epoch is slow to end, and is hurried")
                    }
                }
                pool.command(command);
                followers.send_command(command, coordinator);
            }
        }
        Ok(())
    }

    /// Waits for this process's output, and then for the others to say how far they have got with theirs.
    fn wind_down(&mut self, run: &Run) -> Result<(), Error> {
        let Self { coordinator, followers, publishers, events, .. } = self;
        let is_stopped_by_peer = coordinator.is_asked_to_stop && !coordinator.manifest.finished;
        let is_stopping = || is_stopped_by_peer || run.settings.stop.is_requested();
        publishers.wait(events, is_stopping, |event| {
            if let ControlEvent::Peer(event) = event {
                followers.on_late_event(event, coordinator);
            }
        })?;
        followers.wait(events, is_stopping, coordinator)
    }
}
