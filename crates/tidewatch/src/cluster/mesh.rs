//! A session's data connections, which carry records: one between each two processes. The lower index dials.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::member::ClusterMember;
use super::messages::{EventSender, PeerEvent};
use super::net::{Connection, PEER_TIMEOUT, Purpose, ReadHalf};
use crate::coordinator::ControlEvent::Peer;
use crate::error::{Error, Result};
use crate::util::threads::lock;
use crate::worker::DataConnection;

/// A lost data connection is reported late, since the leader may be about to give the reason, or to end the job.
const REPORT_AFTER: Duration = Duration::from_millis(300);

struct MeshConnection {
    process: usize,
    connection: Connection,
    read_half: Mutex<ReadHalf>,
    sender: EventSender,
}

impl DataConnection for MeshConnection {
    fn send(&self, bytes: &[u8]) {
        _ = self.connection.write(bytes);
    }

    fn receive(&self, length: u64, into: &mut Vec<u8>) -> io::Result<()> {
        lock(&self.read_half).append(length, into).inspect_err(|error| {
            let (sender, lost) = (self.sender.clone(), PeerEvent::DataLost(self.process, error.to_string()));
            std::thread::spawn(move || {
                std::thread::sleep(REPORT_AFTER);
                _ = sender.send(Ok(Peer(lost)));
            });
        })
    }

    fn close(&self) {
        self.connection.close();
    }
}

impl ClusterMember {
    /// Returns the connections by process index, with `None` at this process's own.
    pub(super) fn connect_mesh(
        &self,
        session: &str,
        sender: &EventSender,
    ) -> Result<Vec<Option<Arc<dyn DataConnection>>>, Error> {
        let (index, mut mesh) = (self.peers.index(), vec![None; self.peers.count()]);
        let wrap = |process, connection, read_half| -> Option<Arc<dyn DataConnection>> {
            let (read_half, sender) = (Mutex::new(read_half), sender.clone());
            Some(Arc::new(MeshConnection { process, connection, read_half, sender }))
        };
        for (process, slot) in mesh.iter_mut().enumerate().skip(index + 1) {
            let lost = |error: io::Error| self.peers.lost(process, &error.to_string());
            let purpose = Purpose::Data { session: session.to_owned() };
            let (connection, read_half) = self.peers.dial(process, purpose, PEER_TIMEOUT).map_err(lost)?;
            connection.keep_alive().map_err(lost)?;
            *slot = wrap(process, connection, read_half);
        }
        let until = Instant::now() + PEER_TIMEOUT;
        while let Some(missing) = mesh[..index].iter().position(Option::is_none) {
            let accepted = self.accepted.recv_timeout(until.saturating_duration_since(Instant::now()));
            let (their_session, process, connection, read_half) =
                accepted.map_err(|_| self.peers.lost(missing, "it has not connected"))?;
            if their_session == session && process < index {
                mesh[process] = wrap(process, connection, read_half);
            }
        }
        Ok(mesh)
    }
}
