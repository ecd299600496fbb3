//! How a cluster's processes find each other.
//!
//! Each other process joins process 0. When all have, that one opens a session: they connect in pairs, and each builds its
//! share of the dataflow. Any failure ends the session for all, and they join again.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{Receiver, SendError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::de::DeserializeOwned;

use super::bootstrap::bootstrap;
use super::join_request::JoinRequest;
use super::messages::{LeaderMessage, PeerEvent, Received, SessionSpec};
use super::net::{Connection, Hello, Purpose, ReadHalf, SILENCE, start_acceptor};
use super::relay::{self, Session};
use crate::coordinator::{ControlEvent::Peer, POLL, Run};
use crate::error::{Error, Result, guarded};
use crate::peers::Peers;
use crate::util::threads::{Background, lock};
use crate::worker::Plan;

/// This process as a part of its cluster, through all sessions.
pub(super) struct ClusterMember {
    pub(super) peers: Peers,
    /// In process 0: where applications go. An attempt that has ended takes none.
    pub(super) desk: Arc<Mutex<Option<Sender<Received>>>>,
    /// The connections for records that other processes have made, each with its session and its process.
    pub(super) arrivals: Receiver<(String, usize, Connection, ReadHalf)>,
    pub(super) has_been_admitted: bool,
    _door: Background,
}

impl ClusterMember {
    pub(super) fn start(run: &mut Run, peers: Peers) -> Result<Self, Error> {
        // First, so that a second process of this index on this machine changes nothing.
        let listener = peers.bind()?;
        if let Some(settings) = Arc::get_mut(&mut run.settings).filter(|_| peers.index() == 0) {
            bootstrap(&run.plan, settings)?;
        }
        let (ours, observer) = (JoinRequest::of(run, &peers), run.observer.clone());
        let ((arrive, arrivals), desk) = (channel(), Arc::new(Mutex::new(None::<Sender<Received>>)));
        let applications = Arc::clone(&desk);
        let admit =
            move |Hello { from, purpose }, connection: Connection, mut read_half: ReadHalf| match purpose {
                Purpose::Knock => Ok(()),
                Purpose::Ask { session } => relay::answer(&observer, &session, &connection, read_half),
                Purpose::Data { session } => {
                    connection.keep_alive().map(|()| _ = arrive.send((session, from, connection, read_half)))
                }
                Purpose::Join => {
                    let theirs: JoinRequest = read_half.receive()?;
                    if let Some(why) = ours.difference(&theirs, from) {
                        connection.send(&LeaderMessage::Refused(why.clone()))?;
                        return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
                    }
                    let applied = PeerEvent::Applied {
                        process: from,
                        threads: theirs.threads,
                        connection,
                        read_half: Box::new(read_half),
                    };
                    hand_in(&applications, Ok(Peer(applied)));
                    Ok(())
                }
            };
        let door = start_acceptor(listener, peers.clone(), run.settings.notify.clone(), admit)?;
        Ok(Self { peers, desk, arrivals, has_been_admitted: false, _door: door })
    }

    pub(super) fn session(&self, opening: &SessionSpec) -> Session {
        Session { peers: self.peers.clone(), name: opening.session.clone() }
    }

    /// Processes that found a source's partitions at different times may have numbered them differently.
    pub(super) fn lay_out(&self, plan: &Plan, opening: &SessionSpec) -> Result<Arc<Plan>, Error> {
        let mut rosters = BTreeMap::new();
        for (id, source) in plan.sources() {
            let numbers = guarded(|| source.numbers()).map_err(|error| error.in_operator(id))?;
            let number = |label| {
                let unknown = || {
                    Error::session_lost(format!(
                        "process {} doesn't know the partition {label} of `{id}`",
                        self.peers.index()
                    ))
                };
                numbers.get(label).copied().ok_or_else(unknown)
            };
            let roster =
                opening.partitions.get(id).into_iter().flatten().map(number).collect::<Result<_, _>>()?;
            rosters.insert(id.to_owned(), roster);
        }
        Ok(Arc::new(plan.spread(self.peers.layout(opening.threads), rosters)))
    }
}

/// Waits a little for the next attempt, if the last has ended.
fn hand_in(desk: &Mutex<Option<Sender<Received>>>, mut application: Received) {
    let until = Instant::now() + SILENCE / 2;
    while Instant::now() < until {
        if let Some(desk) = &*lock(desk) {
            let Err(SendError(returned)) = desk.send(application) else { return };
            application = returned;
        }
        std::thread::sleep(POLL);
    }
}

/// Passes on what another process says, and then its loss.
pub(super) fn listen<T: DeserializeOwned>(
    process: usize,
    (connection, mut read_half): (&Connection, ReadHalf),
    sender: Sender<Received>,
    as_event: impl Fn(T) -> PeerEvent + Send + 'static,
) -> Result<()> {
    connection.keep_alive()?;
    let pass_on = move || {
        let error = loop {
            match read_half.receive() {
                Ok(message) => _ = sender.send(Ok(Peer(as_event(message)))),
                Err(error) => break error,
            }
        };
        _ = sender.send(Ok(Peer(PeerEvent::Lost(process, error.to_string()))));
    };
    std::thread::Builder::new().name("tidewatch-listen".to_owned()).spawn(pass_on)?;
    Ok(())
}
