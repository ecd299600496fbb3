//! Asks process 0 for a place in its next session.

use std::io;
use std::sync::mpsc::{Receiver, Sender};

use super::join_request::JoinRequest;
use super::member::{ClusterMember, listen};
use super::messages::{LeaderMessage, PeerEvent, Received, SessionSpec};
use super::net::{Connection, Purpose, SILENCE};
use crate::coordinator::{ControlEvent::Peer, POLL, Run};
use crate::error::{Error, Result};

impl ClusterMember {
    /// Returns the line to process 0 when that opens a session, or `None` at a stop.
    pub(super) fn join(
        &mut self,
        run: &Run,
        sender: &Sender<Received>,
        events: &Receiver<Received>,
    ) -> Result<Option<(Connection, SessionSpec)>, Error> {
        let (connection, read_half) =
            self.peers.dial(0, Purpose::Join, SILENCE).map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => self.refusal(&error.to_string()),
                _ => self.peers.lost(0, &error.to_string()),
            })?;
        _ = connection.send(&JoinRequest::of(run, &self.peers));
        listen(0, (&connection, read_half), sender.clone(), PeerEvent::LeaderMessage)?;
        while !run.settings.stop.is_requested() {
            match events.recv_timeout(POLL).ok().transpose()? {
                Some(Peer(PeerEvent::LeaderMessage(LeaderMessage::Open(opening)))) => {
                    self.has_been_admitted = true;
                    return Ok(Some((connection, *opening)));
                }
                Some(Peer(PeerEvent::LeaderMessage(LeaderMessage::Refused(why)))) => {
                    return Err(self.refusal(&why));
                }
                Some(Peer(PeerEvent::LeaderMessage(LeaderMessage::Occupied))) => {
                    let why = format!(
                        "{} has another process with the index {}",
                        self.peers.name(0),
                        self.peers.index()
                    );
                    return Err(Error::session_lost(why));
                }
                Some(Peer(PeerEvent::Lost(_, why))) => return Err(self.peers.lost(0, &why)),
                _ => {}
            }
        }
        Ok(None)
    }

    /// A process that has been part of the job is right, and waits for whatever now has process 0's address to go.
    fn refusal(&self, why: &str) -> Error {
        let why = format!("{} can't be joined: {why}", self.peers.name(0));
        if self.has_been_admitted { Error::session_lost(why) } else { Error::mismatch(why) }
    }
}
