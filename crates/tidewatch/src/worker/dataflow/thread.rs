//! One worker thread's loop.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use timely::WorkerConfig;
use timely::communication::Allocator;
use timely::scheduling::Activator;
use timely::worker::Worker;

use super::graph::{self, WorkerState};
use super::wire::ControlMessage;
use crate::error::{Error, Result};
use crate::time::ProcessingTime;
use crate::util::threads::lock;
use crate::worker::context::JobContext;
use crate::worker::messages::{WorkerCommand, WorkerSignal};
use crate::worker::runner::Wake;
use crate::worker::scheduler::WorkerScheduler;

/// Bounds how long a worker takes to notice a step of the wall clock.
const LONGEST_PARK: Duration = Duration::from_millis(100);

/// Runs one worker until its channel of commands is closed.
pub(super) fn work(
    job: &Arc<JobContext>,
    allocator: Allocator,
    commands: &[Mutex<Receiver<WorkerCommand>>],
    send_signal: &dyn Fn(WorkerSignal),
) -> Result<(), Error> {
    let mut worker = Worker::new(WorkerConfig::default(), allocator, Some(Instant::now()));
    let layout = job.plan.layout;
    let commands = lock(&commands[worker.index() % layout.threads]);
    let shared = Rc::new(RefCell::new(WorkerState {
        scheduler: WorkerScheduler::open(Arc::clone(job), layout.worker_on(worker.index()))?,
        wakes: vec![Wake::Now; job.plan.nodes.len()],
        failure: None,
    }));
    let (activators, (mut to_workers, mut from_workers)) = worker.dataflow(|scope| {
        let messages =
            scope.worker().allocate::<ControlMessage>(scope.worker().new_identifier(), scope.addr());
        (graph::build(scope, &job.plan, &shared), messages)
    });

    loop {
        let park = {
            let WorkerState { scheduler, wakes, failure } = &mut *shared.borrow_mut();
            failure.take().map_or(Ok(()), Err)?;
            scheduler.signals.drain(..).for_each(send_signal);
            loop {
                match commands.try_recv() {
                    Ok(command) => scheduler.on_command(command),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => {
                        scheduler.publish_metrics();
                        return Ok(());
                    }
                }
                activators.iter().for_each(Activator::activate);
            }
            for (to, control) in scheduler.messages.drain(..) {
                let receiver = &mut to_workers[layout.thread_of(to)];
                receiver.send(ControlMessage(Some(control)));
                receiver.done();
            }
            while let Some(ControlMessage(control)) = from_workers.recv() {
                let control = control.ok_or_else(|| Error::new("a control message could not be decoded"))?;
                scheduler.on_message(control, |node| activators[node].activate());
            }
            scheduler.answer_queries();
            scheduler.answer_key_queries();
            scheduler.woken().for_each(|node| activators[node].activate());
            wake_due_nodes(wakes, &activators, job.clock.now())
        };
        worker.step_or_park(Some(park));
    }
}

/// Wakes the nodes whose time has come, and returns how long to park.
fn wake_due_nodes(wakes: &[Wake], activators: &[Activator], now: ProcessingTime) -> Duration {
    let mut park = LONGEST_PARK;
    for (wake, activator) in wakes.iter().zip(activators) {
        match *wake {
            Wake::At(at) if at > now => park = park.min(at.since(now)),
            Wake::Now | Wake::At(_) => activator.activate(),
            Wake::OnMessage => {}
        }
    }
    park
}
