//! How a follower asks for a place in the leader's next session, and how the leader checks that it has the same job.

use std::io;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::member::{ClusterMember, forward_messages};
use super::messages::PeerEvent::{self, ControlLost, FromLeader};
use super::messages::{LeaderMessage, SessionSpec};
use super::net::{Connection, PEER_TIMEOUT, Purpose};
use crate::coordinator::{ControlEvent::Peer, EventQueue, JobRun, POLL};
use crate::error::{Error, Result};
use crate::peers::Peers;
use crate::worker::{Node, Role};

impl ClusterMember {
    /// Returns the control connection once the leader opens a session, or `None` if the job is stopped first.
    pub(super) fn join(
        &mut self,
        run: &JobRun,
        events: &EventQueue<PeerEvent>,
    ) -> Result<Option<(Connection, SessionSpec)>, Error> {
        let (connection, read_half) =
            self.peers.dial(0, Purpose::Join, PEER_TIMEOUT).map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => self.refusal(&error.to_string()),
                _ => self.peers.lost(0, &error.to_string()),
            })?;
        _ = connection.send(&JoinRequest::of(run, &self.peers));
        forward_messages(0, &connection, read_half, events.sender.clone(), FromLeader)?;
        while !run.settings.stop.is_requested() {
            let Some(Peer(event)) = events.poll(POLL)? else { continue };
            match event {
                FromLeader(LeaderMessage::OpenSession(spec)) => {
                    self.has_joined = true;
                    return Ok(Some((connection, *spec)));
                }
                FromLeader(LeaderMessage::Refused(why)) => return Err(self.refusal(&why)),
                FromLeader(LeaderMessage::IndexTaken) => {
                    let (leader, index) = (self.peers.name(0), self.peers.index());
                    let why = format!("{leader} has another process with the index {index}");
                    return Err(Error::session_lost(why));
                }
                ControlLost(_, why) => return Err(self.peers.lost(0, &why)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// A refusal is final only at the first join. Later it means that a stranger has the leader's address, and may go.
    fn refusal(&self, why: &str) -> Error {
        let why = format!("{} can't be joined: {why}", self.peers.name(0));
        if self.has_joined { Error::session_lost(why) } else { Error::mismatch(why) }
    }
}

/// A process's description of its job.
#[derive(Serialize, Deserialize)]
pub(super) struct JoinRequest {
    pub(super) threads: usize,
    /// Names and values that must equal the leader's. Only the first difference is reported, so the clearest come first.
    properties: Vec<(String, String)>,
}

impl JoinRequest {
    pub(super) fn of(run: &JobRun, peers: &Peers) -> Self {
        let lineage = run.settings.latest().map(|latest| latest.lineage.clone()).unwrap_or_default();
        let attachment = run.settings.checkpoints.as_ref().map_or(0, |it| xxh3_64(&it.attachment));
        let mut properties = vec![
            ("the id of the job's state".to_owned(), lineage),
            ("the number of peers".to_owned(), peers.count().to_string()),
        ];
        properties.extend(peers.settings.clone());
        let nodes = run.plan.nodes.iter().zip(1..);
        properties.extend(nodes.map(|(node, number)| (format!("operator {number}"), describe(node))));
        properties.push(("the checksum of the job's options".to_owned(), format!("{attachment:016x}")));
        Self { threads: run.settings.threads, properties }
    }

    /// In the leader: the first property in which the request of `process` differs from its own.
    pub(super) fn difference(&self, theirs: &Self, process: usize) -> Option<String> {
        let mut names = self.properties.iter().chain(&theirs.properties).map(|(name, _)| name);
        let name = names.find(|name| self.value(name) != theirs.value(name))?;
        let (ours, theirs) = (self.value(name), theirs.value(name));
        Some(format!("{name} is {theirs} in process {process}, and {ours} in process 0"))
    }

    fn value(&self, name: &str) -> &str {
        self.properties.iter().find(|(known, _)| known == name).map_or("not given", |(_, value)| value)
    }
}

fn describe(node: &Node) -> String {
    let kind = match (node.role, &node.open_publisher) {
        (Role::Source { partitions }, _) if node.source.as_ref().is_some_and(|it| !it.is_live()) => {
            format!("a source of {partitions} partition(s)")
        }
        (Role::Source { .. }, _) => "a live source".to_owned(),
        (_, Some(factory)) if factory.file.is_some() => "a file".to_owned(),
        _ => {
            format!("fed by {:?}", Vec::from_iter(node.inputs.iter().map(|port| (port.node + 1, port.index))))
        }
    };
    format!("`{}` ({kind})", node.id)
}
