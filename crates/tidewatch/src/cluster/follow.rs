//! One attempt of a process other than a cluster's first, whose workers do what that one says.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use super::follower::Follower;
use super::member::ClusterMember;
use super::messages::{FollowerMessage, LeaderMessage, PeerEvent, Received, SessionSpec};
use super::net::Connection;
use crate::commit::PublisherThreads;
use crate::coordinator::{ControlEvent, ControlEvent::Peer, POLL, Run};
use crate::error::{Error, Result, guarded};
use crate::notice::Notice;
use crate::observe::Phase;
use crate::peers::Peers;
use crate::report::Report;
use crate::time::SystemClock;
use crate::worker::{Plan, WorkerCommand, WorkerPool, WorkerSignal};

struct Follow<'a> {
    follower: Follower,
    pool: WorkerPool,
    publishers: PublisherThreads<ControlEvent<PeerEvent>>,
    events: &'a Receiver<Received>,
    /// A failure to send shows as its loss.
    first: &'a Connection,
    peers: &'a Peers,
}

pub(super) fn attempt(run: &mut Run, member: &mut ClusterMember) -> Result<Report, Error> {
    let (sender, events) = channel();
    let Some((first, opening)) = member.join(run, &sender, &events)? else { return Ok(run.stopped_report()) };
    take_part(run, member, &first, opening, sender, &events).map_err(|error| {
        // What a process meets once the others have gone on without it, such as a file that was removed, is no fault.
        let is_stale = run.settings.checkpoints.as_ref().is_some_and(|it| it.folder.check_claim().is_err());
        _ = first.send(&FollowerMessage::Failed(Notice::of_error(&error)));
        if is_stale { Error::session_lost(Notice::of_error(error.cause()).to_error()) } else { error }
    })
}

pub(super) fn finish_alone(run: &mut Run, plan: &Arc<Plan>) -> Result<Report, Error> {
    let manifest = run.settings.latest().cloned().unwrap_or_default();
    let (follower, _) = Follower::new(plan, &run.settings, Arc::new(SystemClock), manifest)?;
    PublisherThreads::publish_rest(
        follower.committer.clone(),
        || run.settings.stop.is_requested(),
        &mut run.blocked_publishers,
    )?;
    follower.close()
}

fn take_part(
    run: &mut Run,
    member: &ClusterMember,
    first: &Connection,
    opening: SessionSpec,
    sender: Sender<Received>,
    events: &Receiver<Received>,
) -> Result<Report, Error> {
    let session = member.session(&opening);
    let (pipes, plan) = (member.connect(&session, &sender)?, member.lay_out(&run.plan, &opening)?);
    let (follower, reassignments) =
        Follower::new(&plan, &run.settings, Arc::new(SystemClock), opening.manifest)?;
    _ = first.send(&FollowerMessage::Ready(reassignments));
    run.observer.note_attempt(&follower.job, Some(Arc::new(session)), &follower.manifest.counts);
    let pool = WorkerPool::start(&follower.job, pipes, sender.clone())?;
    let publishers = PublisherThreads::new(follower.committer.clone(), sender);
    let mut follow = Follow { follower, pool, publishers, events, first, peers: &member.peers };
    let obeyed = guarded(|| follow.obey(run));
    follow.pool.dismiss();
    let obeyed = obeyed.and_then(|()| follow.wind_down(run));
    follow.publishers.stop(&mut run.blocked_publishers);
    obeyed.and(follow.pool.join())?;
    follow.follower.close()
}

impl Follow<'_> {
    /// Until the last checkpoint.
    fn obey(&mut self, run: &Run) -> Result<(), Error> {
        let (mut has_asked_to_stop, mut has_pressed) = (false, false);
        loop {
            match self.events.recv_timeout(POLL).ok().transpose()? {
                Some(ControlEvent::WorkerSignal(signal)) => {
                    if let WorkerSignal::EpochEnded(cuts) = &signal {
                        self.follower.secure(cuts)?;
                        self.say(FollowerMessage::Published(self.follower.published()));
                    }
                    self.say(FollowerMessage::WorkerSignal(signal));
                }
                Some(Peer(PeerEvent::LeaderMessage(LeaderMessage::WorkerCommand(command)))) => {
                    if command == WorkerCommand::Start {
                        run.observer.note_phase(Phase::Running);
                    }
                    self.pool.command(command);
                }
                Some(Peer(PeerEvent::LeaderMessage(LeaderMessage::Committed { manifest, is_last }))) => {
                    self.follower.on_commit(*manifest)?;
                    self.publishers.nudge()?;
                    if is_last {
                        return Ok(());
                    }
                    has_pressed = false;
                }
                Some(Peer(PeerEvent::LeaderMessage(LeaderMessage::Dissolved(why)))) => {
                    return Err(Error::session_lost(why.prefixed("process 0 reports: ").to_error()));
                }
                Some(Peer(PeerEvent::Lost(process, why) | PeerEvent::Severed(process, why))) => {
                    return Err(self.peers.lost(process, &why));
                }
                _ => {}
            }
            if run.settings.stop.is_requested() && !std::mem::replace(&mut has_asked_to_stop, true) {
                self.say(FollowerMessage::Stop);
            }
            if self.follower.job.has_staged_much() && !std::mem::replace(&mut has_pressed, true) {
                self.say(FollowerMessage::Pressed);
            }
        }
    }

    fn wind_down(&self, run: &Run) -> Result<(), Error> {
        self.publishers.wait(
            self.events,
            || !self.follower.manifest.finished || run.settings.stop.is_requested(),
            drop,
        )?;
        self.say(FollowerMessage::Published(self.follower.published()));
        self.say(FollowerMessage::Done);
        Ok(())
    }

    fn say(&self, word: FollowerMessage) {
        _ = self.first.send(&word);
    }
}
