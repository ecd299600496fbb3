//! What a process keeps from one session to the next: its listener, and the routing of the connections that it accepts.

use std::collections::BTreeMap;
use std::io;
use std::sync::mpsc::{Receiver, SendError, channel};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::de::DeserializeOwned;

use super::bootstrap::bootstrap;
use super::join::JoinRequest;
use super::messages::{EventSender, LeaderMessage, PeerEvent, SessionSpec};
use super::net::{Connection, Hello, PEER_TIMEOUT, Purpose, ReadHalf, start_acceptor};
use super::relay;
use crate::coordinator::{ControlEvent::Peer, JobRun, POLL};
use crate::error::{Error, Result, guarded};
use crate::peers::Peers;
use crate::util::threads::{BackgroundThread, lock};
use crate::worker::Plan;

pub(super) struct ClusterMember {
    pub(super) peers: Peers,
    /// In the leader: the event queue of its latest attempt, to which join requests go.
    pub(super) join_sender: Arc<Mutex<Option<EventSender>>>,
    /// The data connections that other processes have made, each with its session's id and the process's index.
    pub(super) accepted: Receiver<(String, usize, Connection, ReadHalf)>,
    /// In a follower: whether it has ever been in a session.
    pub(super) has_joined: bool,
    _acceptor: BackgroundThread,
}

impl ClusterMember {
    pub(super) fn start(run: &mut JobRun, peers: Peers) -> Result<Self, Error> {
        // Bind first, so that a second process with this index on this machine fails before it changes the state.
        let listener = peers.bind()?;
        if let Some(settings) = Arc::get_mut(&mut run.settings).filter(|_| peers.index() == 0) {
            bootstrap(&run.plan, settings)?;
        }
        let (ours, observer) = (JoinRequest::of(run, &peers), run.observer.clone());
        let ((accept, accepted), join_sender) = (channel(), Arc::new(Mutex::new(None)));
        let joins = Arc::clone(&join_sender);
        let route = move |hello: Hello, connection: Connection, mut read_half: ReadHalf| match hello.purpose {
            Purpose::Probe => Ok(()),
            Purpose::Query { session } => relay::answer(&observer, &session, &connection, read_half),
            Purpose::Data { session } => connection
                .keep_alive()
                .map(|()| _ = accept.send((session, hello.from, connection, read_half))),
            Purpose::Join => {
                let theirs: JoinRequest = read_half.receive()?;
                if let Some(why) = ours.difference(&theirs, hello.from) {
                    connection.send(&LeaderMessage::Refused(why.clone()))?;
                    return Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
                }
                let (process, threads, read_half) = (hello.from, theirs.threads, Box::new(read_half));
                send_to_attempt(&joins, PeerEvent::JoinRequested { process, threads, connection, read_half });
                Ok(())
            }
        };
        let _acceptor = start_acceptor(listener, peers.clone(), run.settings.notify.clone(), route)?;
        Ok(Self { peers, join_sender, accepted, has_joined: false, _acceptor })
    }

    /// The plan for one session, with each source's partitions in the leader's order. Processes that discovered the
    /// partitions at different times may have numbered them differently.
    pub(super) fn session_plan(&self, plan: &Plan, spec: &SessionSpec) -> Result<Arc<Plan>, Error> {
        let (index, mut partitions) = (self.peers.index(), BTreeMap::new());
        for (id, source) in plan.sources() {
            let numbers = guarded(|| source.numbers()).map_err(|error| error.in_operator(id))?;
            let number = |label| {
                let unknown = || format!("process {index} doesn't know the partition {label} of `{id}`");
                numbers.get(label).copied().ok_or_else(|| Error::session_lost(unknown()))
            };
            let labels = spec.partitions.get(id).into_iter().flatten();
            partitions.insert(id.to_owned(), labels.map(number).collect::<Result<_, _>>()?);
        }
        Ok(Arc::new(plan.spread(self.peers.layout(spec.threads), partitions)))
    }
}

/// Sends an event to the leader's current attempt. Between two attempts, it waits a little for the next.
fn send_to_attempt(sender: &Mutex<Option<EventSender>>, event: PeerEvent) {
    let (until, mut event) = (Instant::now() + PEER_TIMEOUT / 2, Ok(Peer(event)));
    while Instant::now() < until {
        if let Some(sender) = &*lock(sender) {
            let Err(SendError(returned)) = sender.send(event) else { return };
            event = returned;
        }
        std::thread::sleep(POLL);
    }
}

/// Starts a thread that passes a control connection's messages to the event loop, and at last its failure.
pub(super) fn forward_messages<T: DeserializeOwned>(
    process: usize,
    connection: &Connection,
    mut read_half: ReadHalf,
    sender: EventSender,
    as_event: impl Fn(T) -> PeerEvent + Send + 'static,
) -> Result<()> {
    connection.keep_alive()?;
    let forward = move || {
        let error = loop {
            match read_half.receive() {
                Ok(message) => _ = sender.send(Ok(Peer(as_event(message)))),
                Err(error) => break error,
            }
        };
        _ = sender.send(Ok(Peer(PeerEvent::ControlLost(process, error.to_string()))));
    };
    std::thread::Builder::new().name("tidewatch-listen".to_owned()).spawn(forward)?;
    Ok(())
}
