//! The leader's side of a session: it waits for every follower to join, and then coordinates the workers of all.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::member::{ClusterMember, forward_messages};
use super::messages::PeerEvent::{self, ControlLost, DataLost, FromFollower, FromLeader, JoinRequested};
use super::messages::{FollowerMessage, LeaderMessage, SessionSpec};
use super::net::{Connection, PEER_TIMEOUT};
use super::relay::QueryRelay;
use crate::coordinator::ControlEvent::Peer;
use crate::coordinator::{Coordinator, EventQueue, Followers, JobRun, POLL, coordinate, random_id};
use crate::error::{Error, Result, guarded};
use crate::notice::Notice;
use crate::peers::Peers;
use crate::report::Report;
use crate::time::SystemClock;
use crate::util::retry::Reminder;
use crate::util::threads::lock;
use crate::worker::{Plan, WorkerCommand, WorkerSignal};

const FIRST_NOTICE_AFTER: Duration = Duration::from_secs(2);
const CHECK_CLAIM_EVERY: Duration = Duration::from_secs(2);

struct FollowerConnections<'a> {
    peers: &'a Peers,
    /// By process index: the control connection, and how many workers the follower can run.
    connections: BTreeMap<usize, (Connection, usize)>,
    /// The followers from which nothing more is expected after the last checkpoint.
    done: BTreeSet<usize>,
}

pub(super) fn attempt(run: &mut JobRun, member: &ClusterMember) -> Result<Report, Error> {
    let (events, peers) = (EventQueue::new(), &member.peers);
    *lock(&member.join_sender) = Some(events.sender.clone());
    let mut followers = FollowerConnections { peers, connections: BTreeMap::new(), done: BTreeSet::new() };
    let Some(spec) = followers.await_joins(run, &events)? else { return Ok(run.stopped_report()) };
    let plan = member.session_plan(&run.plan, &spec)?;
    let coordinator = Coordinator::new(&plan, &run.settings, Arc::new(SystemClock))?;
    let relay = QueryRelay { peers: peers.clone(), session: spec.id.clone() };
    followers.broadcast(&LeaderMessage::OpenSession(Box::new(spec)));
    let mesh = member.connect_mesh(&relay.session, &events.sender)?;
    run.observer.note_attempt(&coordinator.job, Some(Arc::new(relay)), &coordinator.earlier_counts);
    coordinate(run, events, followers, coordinator, mesh)
}

impl FollowerConnections<'_> {
    /// Waits until every follower has joined. Returns `None` if the job is stopped first.
    fn await_joins(
        &mut self,
        run: &JobRun,
        events: &EventQueue<PeerEvent>,
    ) -> Result<Option<SessionSpec>, Error> {
        let (mut reminder, mut checked) = (Reminder::after(FIRST_NOTICE_AFTER), Instant::now());
        while self.connections.len() + 1 < self.peers.count() {
            // The followers may have joined another leader, which has taken over the state.
            if checked.elapsed() > CHECK_CLAIM_EVERY {
                run.settings.checkpoints.iter().try_for_each(|it| it.folder.check_claim())?;
                checked = Instant::now();
            }
            match events.poll(POLL)? {
                _ if run.settings.stop.is_requested() => return Ok(None),
                Some(Peer(JoinRequested { process, threads, connection, read_half })) => {
                    if process == 0 || self.connections.contains_key(&process) {
                        _ = connection.send(&LeaderMessage::IndexTaken);
                        continue;
                    }
                    let as_event = move |message| FromFollower(process, message);
                    forward_messages(process, &connection, *read_half, events.sender.clone(), as_event)?;
                    self.connections.insert(process, (connection, threads));
                }
                Some(Peer(ControlLost(process, _))) => _ = self.connections.remove(&process),
                _ if reminder.is_due() => {
                    let missing =
                        (1..self.peers.count()).filter(|index| !self.connections.contains_key(index));
                    let names = Vec::from_iter(missing.map(|index| self.peers.name(index)));
                    run.settings.notify.send(format!("waiting for {}", names.join(", ")));
                }
                _ => {}
            }
        }
        let threads = self.connections.values().map(|(_, threads)| *threads);
        Ok(Some(SessionSpec {
            id: random_id(),
            threads: threads.fold(run.settings.threads, usize::min),
            partitions: partitions_of(&run.plan)?,
            manifest: run.settings.latest().cloned().unwrap_or_default(),
        }))
    }

    /// A failure to send closes that connection, and so comes back as [`ControlLost`].
    fn broadcast(&self, message: &LeaderMessage) {
        self.connections.values().for_each(|(connection, _)| _ = connection.send(message));
    }
}

impl Followers for FollowerConnections<'_> {
    type Event = PeerEvent;

    fn on_event(
        &self,
        event: PeerEvent,
        coordinator: &mut Coordinator,
    ) -> Result<Option<WorkerSignal>, Error> {
        match event {
            FromFollower(process, message) => match message {
                FollowerMessage::Signal(signal) => return Ok(Some(signal)),
                FollowerMessage::Ready(files) => coordinator.pending.add_peer(process, files)?,
                FollowerMessage::Committed(outputs) => coordinator.pending.note_committed(process, outputs),
                FollowerMessage::RequestCheckpoint => coordinator.is_checkpoint_requested = true,
                FollowerMessage::RequestStop => coordinator.is_stop_requested = true,
                FollowerMessage::Failed(error) => {
                    let report = error.prefixed(format!("{} reports: ", self.peers.name(process)));
                    return Err(Error::session_lost(report.to_error()));
                }
                FollowerMessage::Done => {}
            },
            ControlLost(process, why) | DataLost(process, why) => return Err(self.peers.lost(process, &why)),
            JoinRequested { connection, .. } => _ = connection.send(&LeaderMessage::IndexTaken),
            FromLeader(_) => {}
        }
        Ok(None)
    }

    /// After the last checkpoint, losing a follower is no error: it commits the rest of its output in its next run.
    fn on_late_event(&mut self, event: PeerEvent, coordinator: &Coordinator) {
        match event {
            FromFollower(process, FollowerMessage::Committed(outputs)) => {
                coordinator.pending.note_committed(process, outputs)
            }
            FromFollower(process, FollowerMessage::Done | FollowerMessage::Failed(_))
            | ControlLost(process, _) => _ = self.done.insert(process),
            _ => {}
        }
    }

    fn send_command(&self, command: WorkerCommand, Coordinator { job, .. }: &Coordinator) {
        if command == WorkerCommand::Start && !self.connections.is_empty() {
            let (processes, workers) = (self.connections.len() + 1, job.plan.workers);
            job.notify
                .send(format!("all {processes} processes are running, with {workers} worker(s) in all"));
        }
        self.broadcast(&LeaderMessage::Command(command));
    }

    fn send_checkpoint(&self, coordinator: &Coordinator) {
        let manifest = Box::new(coordinator.manifest.clone());
        self.broadcast(&LeaderMessage::Completed { manifest, is_last: coordinator.is_over() });
    }

    fn send_failure(&self, error: &Error) {
        self.broadcast(&LeaderMessage::SessionFailed(Notice::of_error(error)));
    }

    fn should_wait(&self, waited: Duration, is_stopping: bool) -> bool {
        self.done.len() < self.connections.len() && !(is_stopping && waited > PEER_TIMEOUT)
    }
}

fn partitions_of(plan: &Plan) -> Result<BTreeMap<String, Vec<String>>, Error> {
    let labels = plan.sources().map(|(id, source)| (id, guarded(|| source.labels())));
    labels.map(|(id, labels)| Ok((id.to_owned(), labels.map_err(|error| error.in_operator(id))?))).collect()
}
