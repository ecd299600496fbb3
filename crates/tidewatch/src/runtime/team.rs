//! One process's worker threads, for one attempt.

use std::any::Any;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::Thread;

use timely::CommunicationConfig;
use timely::communication::allocator::ProcessBuilder;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::{AllocatorBuilder, Hooks, WorkerGuards, initialize_from};

use super::news::News;
use super::pipe::Pipe;
use super::worker;
use crate::error::{Error, Result, guarded};
use crate::net::Line;
use crate::task::{Command, Launch, Plan};

/// It must be [joined](Self::join).
pub(super) struct Team {
    /// A worker ends when its channel closes.
    commanders: Vec<Sender<Command>>,
    threads: Vec<Thread>,
    lines: Vec<Arc<Line>>,
    guards: WorkerGuards<()>,
}

impl Team {
    /// In a cluster, `pipes` has one for each other process, in its place.
    pub(super) fn start(
        launch: &Arc<Launch>,
        pipes: Vec<Option<Pipe>>,
        tell: Sender<News>,
    ) -> Result<Self, Error> {
        let lines = pipes.iter().flatten().map(|pipe| Arc::clone(&pipe.line)).collect();
        let (allocators, network) = connect(&launch.plan, pipes)?;
        let (commanders, commands): (Vec<_>, Vec<_>) =
            allocators.iter().map(|_| channel()).map(|(to, from)| (to, Mutex::new(from))).unzip();
        let launch = Arc::clone(launch);
        let work = move |allocator| {
            guarded(|| worker::work(&launch, allocator, &commands, &tell))
                .unwrap_or_else(|error| _ = tell.send(Err(error)));
        };
        let guards = initialize_from(allocators, network, work)
            .map_err(|error| Error::new(format!("the workers could not be started: {error}")))?;
        let threads = guards.guards().iter().map(|guard| guard.thread().clone()).collect();
        Ok(Self { commanders, threads, lines, guards })
    }

    pub(super) fn command(&self, command: Command) {
        for (commander, thread) in self.commanders.iter().zip(&self.threads) {
            // A worker that has gone has said why.
            _ = commander.send(command);
            thread.unpark();
        }
    }

    pub(super) fn dismiss(&mut self) {
        self.commanders.clear();
        self.threads.iter().for_each(Thread::unpark);
    }

    pub(super) fn join(mut self) -> Result<(), Error> {
        self.dismiss();
        self.lines.iter().for_each(|line| line.hang_up());
        // Timely passes a network thread's panic on to whoever joins the workers.
        guarded(|| self.guards.join().into_iter().try_for_each(|ended| ended.map_err(Error::new)))
    }
}

fn connect(plan: &Plan, pipes: Vec<Option<Pipe>>) -> Result<(Vec<AllocatorBuilder>, Box<dyn Any + Send>)> {
    let (layout, hooks) = (plan.layout, Hooks::default());
    if layout.processes == 1 {
        let config = if plan.encode_exchanges {
            CommunicationConfig::ProcessBinary
        } else {
            CommunicationConfig::Process
        };
        return Ok(config(layout.threads).try_build()?);
    }
    let local = ProcessBuilder::new_typed_vector(layout.threads, hooks.refill.clone(), None);
    let (builders, network) =
        initialize_networking_from_sockets(local, pipes, layout.process, layout.threads, hooks)?;
    Ok((builders.into_iter().map(AllocatorBuilder::Tcp).collect(), Box::new(network)))
}
