//! Process 0's lines to the others, for one session.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use super::member::{ClusterMember, listen};
use super::messages::{FollowerMessage, LeaderMessage, PeerEvent, Received, SessionSpec};
use super::net::{Connection, SILENCE};
use crate::coordinator::{self, ControlEvent::Peer, Coordinator, Followers, POLL, Run, random_id};
use crate::error::{Error, Result, guarded};
use crate::notice::Notice;
use crate::peers::Peers;
use crate::report::Report;
use crate::time::SystemClock;
use crate::util::retry::Reminder;
use crate::util::threads::lock;
use crate::worker::{Plan, WorkerCommand, WorkerSignal};
use std::sync::Arc;

const TELL_AFTER: Duration = Duration::from_secs(2);

struct FollowerConnections {
    peers: Peers,
    /// By process, with its threads.
    connections: BTreeMap<usize, (Connection, usize)>,
    /// Those that have nothing more to say after the last checkpoint.
    done: BTreeSet<usize>,
}

/// One attempt of process 0: waits for the others, opens a session with them, and coordinates all their workers.
pub(super) fn attempt(run: &mut Run, member: &ClusterMember) -> Result<Report, Error> {
    let (sender, events) = channel();
    let mut followers = FollowerConnections {
        peers: member.peers.clone(),
        connections: BTreeMap::new(),
        done: BTreeSet::new(),
    };
    let Some(opening) = followers.gather(run, member, &sender, &events)? else {
        return Ok(run.stopped_report());
    };
    let coordinator =
        Coordinator::new(&member.lay_out(&run.plan, &opening)?, &run.settings, Arc::new(SystemClock))?;
    let session = member.session(&opening);
    followers.sender(&LeaderMessage::Open(Box::new(opening)));
    let connections = member.connect(&session, &sender)?;
    run.observer.note_attempt(&coordinator.job, Some(Arc::new(session)), &coordinator.earlier_counts);
    coordinator::lead(run, coordinator, followers, connections, (sender, events))
}

impl FollowerConnections {
    /// Waits until every process has joined, or for a stop.
    fn gather(
        &mut self,
        run: &Run,
        member: &ClusterMember,
        sender: &Sender<Received>,
        events: &Receiver<Received>,
    ) -> Result<Option<SessionSpec>, Error> {
        let (peers, mut reminder) = (&self.peers, Reminder::after(TELL_AFTER));
        *lock(&member.desk) = Some(sender.clone());
        let mut checked = Instant::now();
        while self.connections.len() + 1 < peers.count() {
            // The others may have joined a process that has taken this one's place.
            if checked.elapsed() > TELL_AFTER {
                run.settings.checkpoints.iter().try_for_each(|it| it.folder.check_claim())?;
                checked = Instant::now();
            }
            match events.recv_timeout(POLL).ok().transpose()? {
                _ if run.settings.stop.is_requested() => return Ok(None),
                Some(Peer(PeerEvent::Applied { process, connection, .. }))
                    if process == 0 || self.connections.contains_key(&process) =>
                {
                    _ = connection.send(&LeaderMessage::Occupied)
                }
                Some(Peer(PeerEvent::Applied { process, threads, connection, read_half })) => {
                    listen(process, (&connection, *read_half), sender.clone(), move |word| {
                        PeerEvent::FollowerMessage(process, word)
                    })?;
                    self.connections.insert(process, (connection, threads));
                }
                Some(Peer(PeerEvent::Lost(process, _))) => _ = self.connections.remove(&process),
                _ if reminder.is_due() => {
                    let missing = (1..peers.count())
                        .filter(|it| !self.connections.contains_key(it))
                        .map(|it| peers.name(it));
                    run.settings.notify.send(format!("waiting for {}", Vec::from_iter(missing).join(", ")));
                }
                _ => {}
            }
        }
        Ok(Some(SessionSpec {
            session: random_id(),
            // Timely needs as many in each process.
            threads: self
                .connections
                .values()
                .map(|(_, threads)| *threads)
                .fold(run.settings.threads, usize::min),
            partitions: partitions_of(&run.plan)?,
            manifest: run.settings.latest().cloned().unwrap_or_default(),
        }))
    }

    /// A failure shows as that process's loss.
    fn sender(&self, order: &LeaderMessage) {
        self.connections.values().for_each(|(connection, _)| _ = connection.send(order));
    }
}

impl Followers for FollowerConnections {
    type Event = PeerEvent;

    fn send_checkpoint(&self, coordinator: &Coordinator) {
        if !self.connections.is_empty() {
            self.sender(&LeaderMessage::Committed {
                manifest: Box::new(coordinator.manifest.clone()),
                is_last: coordinator.is_over(),
            });
        }
    }

    fn send_command(&self, command: WorkerCommand, coordinator: &Coordinator) {
        if command == WorkerCommand::Start && !self.connections.is_empty() {
            let (processes, workers) = (self.connections.len() + 1, coordinator.job.plan.workers);
            coordinator
                .job
                .notify
                .send(format!("all {processes} processes are running, with {workers} worker(s) in all"));
        }
        self.sender(&LeaderMessage::WorkerCommand(command));
    }

    fn send_failure(&self, error: &Error) {
        self.sender(&LeaderMessage::Dissolved(Notice::of_error(error)));
    }

    fn on_event(
        &self,
        event: PeerEvent,
        coordinator: &mut Coordinator,
    ) -> Result<Option<WorkerSignal>, Error> {
        let peers = &self.peers;
        match event {
            PeerEvent::FollowerMessage(_, FollowerMessage::WorkerSignal(signal)) => return Ok(Some(signal)),
            PeerEvent::FollowerMessage(process, FollowerMessage::Ready(reassignments)) => {
                coordinator.add_peer(process, reassignments)?
            }
            PeerEvent::FollowerMessage(process, FollowerMessage::Published(outputs)) => {
                coordinator.note_published(process, outputs)
            }
            PeerEvent::FollowerMessage(_, FollowerMessage::Pressed) => coordinator.is_pressed = true,
            PeerEvent::FollowerMessage(_, FollowerMessage::Stop) => coordinator.is_asked_to_stop = true,
            PeerEvent::FollowerMessage(process, FollowerMessage::Failed(error)) => {
                let report = error.prefixed(format!("{} reports: ", peers.name(process)));
                return Err(Error::session_lost(report.to_error()));
            }
            PeerEvent::Lost(process, why) | PeerEvent::Severed(process, why) => {
                return Err(peers.lost(process, &why));
            }
            PeerEvent::Applied { connection, .. } => _ = connection.send(&LeaderMessage::Occupied),
            PeerEvent::FollowerMessage(_, FollowerMessage::Done) | PeerEvent::LeaderMessage(_) => {}
        }
        Ok(None)
    }

    /// After the last checkpoint, a process that is lost only leaves output for its next run.
    fn on_late_event(&mut self, event: PeerEvent, coordinator: &Coordinator) {
        match event {
            PeerEvent::FollowerMessage(process, FollowerMessage::Published(outputs)) => {
                coordinator.note_published(process, outputs)
            }
            PeerEvent::FollowerMessage(process, FollowerMessage::Done | FollowerMessage::Failed(_))
            | PeerEvent::Lost(process, _) => _ = self.done.insert(process),
            _ => {}
        }
    }

    fn wait(
        &mut self,
        events: &Receiver<Received>,
        is_stopping: impl Fn() -> bool,
        coordinator: &Coordinator,
    ) -> Result<(), Error> {
        let began = Instant::now();
        while self.done.len() < self.connections.len() && !(is_stopping() && began.elapsed() > SILENCE) {
            if let Some(Peer(event)) = events.recv_timeout(POLL).ok().transpose()? {
                self.on_late_event(event, coordinator);
            }
        }
        Ok(())
    }
}

fn partitions_of(plan: &Plan) -> Result<BTreeMap<String, Vec<String>>, Error> {
    let labels = plan.sources().map(|(id, source)| (id, guarded(|| source.labels())));
    labels.map(|(id, labels)| Ok((id.to_owned(), labels.map_err(|error| error.in_operator(id))?))).collect()
}
