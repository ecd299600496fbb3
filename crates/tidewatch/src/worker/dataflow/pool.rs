//! Starts and stops one process's worker threads.

use std::any::Any;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::Thread;

use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Config, Hooks, WorkerGuards, initialize_from};

use super::network::{DataConnection, Pipe};
use super::thread;
use crate::error::{Error, Result, guarded};
use crate::worker::context::JobContext;
use crate::worker::messages::{WorkerCommand, WorkerSignal};
use crate::worker::plan::Plan;

/// The worker threads of one attempt. The pool must be [joined](Self::join).
pub(crate) struct WorkerPool {
    /// One for each worker, which ends when its channel closes.
    command_senders: Vec<Sender<WorkerCommand>>,
    threads: Vec<Thread>,
    connections: Vec<Arc<dyn DataConnection>>,
    guards: WorkerGuards<()>,
}

impl WorkerPool {
    /// Workers send their signals and errors to `sender`. In a cluster, `connections` is indexed by process, with
    /// `None` for this one.
    pub(crate) fn start<E: From<WorkerSignal> + Send + 'static>(
        job: &Arc<JobContext>,
        connections: Vec<Option<Arc<dyn DataConnection>>>,
        sender: Sender<Result<E, Error>>,
    ) -> Result<Self, Error> {
        let pipes = connections.iter().map(|connection| connection.clone().map(Pipe::new)).collect();
        let connections = connections.into_iter().flatten().collect();
        let (allocators, network) = connect(&job.plan, pipes)?;
        let (command_senders, commands): (Vec<_>, Vec<_>) =
            allocators.iter().map(|_| channel()).map(|(to, from)| (to, Mutex::new(from))).unzip();
        let job = Arc::clone(job);
        let work = move |allocator| {
            // A failed send can be ignored: the coordinator stops listening only when it closes the commands too.
            let send_signal = |signal: WorkerSignal| _ = sender.send(Ok(signal.into()));
            let ended = guarded(|| thread::work(&job, allocator, &commands, &send_signal));
            ended.unwrap_or_else(|error| _ = sender.send(Err(error)));
        };
        let guards = initialize_from(allocators, network, work)
            .map_err(|error| Error::new(format!("the workers could not be started: {error}")))?;
        let threads = guards.guards().iter().map(|guard| guard.thread().clone()).collect();
        Ok(Self { command_senders, threads, connections, guards })
    }

    pub(crate) fn command(&self, command: WorkerCommand) {
        for (sender, thread) in self.command_senders.iter().zip(&self.threads) {
            // A worker that has ended has already sent its error.
            _ = sender.send(command);
            thread.unpark();
        }
    }

    pub(crate) fn dismiss(&mut self) {
        self.command_senders.clear();
        self.threads.iter().for_each(Thread::unpark);
    }

    pub(crate) fn join(mut self) -> Result<(), Error> {
        self.dismiss();
        self.connections.iter().for_each(|connection| connection.close());
        // Timely passes a network thread's panic on to whoever joins the workers.
        guarded(|| self.guards.join().into_iter().try_for_each(|ended| ended.map_err(Error::new)))
    }
}

fn connect(plan: &Plan, pipes: Vec<Option<Pipe>>) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>)> {
    let (layout, hooks) = (plan.layout, Hooks::default());
    if layout.processes == 1 {
        let config = if plan.encode_exchanges { Config::ProcessBinary } else { Config::Process };
        return Ok(config(layout.threads).try_build()?);
    }
    let local = ProcessBuilder::new_typed_vector(layout.threads, hooks.refill.clone(), None);
    let (builders, network) =
        initialize_networking_from_sockets(local, pipes, layout.process, layout.threads, hooks)?;
    Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(network)))
}
