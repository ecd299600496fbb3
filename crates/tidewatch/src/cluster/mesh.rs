//! A session's connections for records, one between each two processes. The one with the lower index dials.

use std::io;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::member::ClusterMember;
use super::messages::{PeerEvent, Received};
use super::net::{Connection, Purpose, ReadHalf, SILENCE};
use super::relay::Session;
use crate::coordinator::ControlEvent::Peer;
use crate::error::{Error, Result};
use crate::util::threads::lock;
use crate::worker::DataConnection;

/// Process 0 may be about to say why a peer has gone, or that the job is over.
const REPORT_AFTER: Duration = Duration::from_millis(300);

struct MeshConnection {
    process: usize,
    connection: Connection,
    read_half: Mutex<ReadHalf>,
    sender: Sender<Received>,
}

impl DataConnection for MeshConnection {
    fn send(&self, bytes: &[u8]) {
        _ = self.connection.write(bytes);
    }

    fn receive(&self, length: u64, into: &mut Vec<u8>) -> io::Result<()> {
        lock(&self.read_half).append(length, into).inspect_err(|error| {
            let (sender, severed) =
                (self.sender.clone(), PeerEvent::Severed(self.process, error.to_string()));
            std::thread::spawn(move || {
                std::thread::sleep(REPORT_AFTER);
                _ = sender.send(Ok(Peer(severed)));
            });
        })
    }

    fn close(&self) {
        self.connection.hang_up();
    }
}

impl ClusterMember {
    /// Returns them by process, with none in this one's place.
    pub(super) fn connect(
        &self,
        session: &Session,
        sender: &Sender<Received>,
    ) -> Result<Vec<Option<Arc<dyn DataConnection>>>, Error> {
        let (index, mut pipes) = (self.peers.index(), vec![None; self.peers.count()]);
        let mesh_connection = |process, connection, read_half| -> Option<Arc<dyn DataConnection>> {
            Some(Arc::new(MeshConnection {
                process,
                connection,
                read_half: Mutex::new(read_half),
                sender: sender.clone(),
            }))
        };
        for (process, pipe) in pipes.iter_mut().enumerate().skip(index + 1) {
            let dialled = self.peers.dial(process, Purpose::Data { session: session.name.clone() }, SILENCE);
            let (connection, read_half) = dialled
                .and_then(|(connection, read_half)| connection.keep_alive().map(|()| (connection, read_half)))
                .map_err(|error| self.peers.lost(process, &error.to_string()))?;
            *pipe = mesh_connection(process, connection, read_half);
        }
        let until = Instant::now() + SILENCE;
        while let Some(missing) = pipes[..index].iter().position(Option::is_none) {
            let arrival = self.arrivals.recv_timeout(until.saturating_duration_since(Instant::now()));
            let (name, process, connection, read_half) =
                arrival.map_err(|_| self.peers.lost(missing, "it has not connected"))?;
            if name == session.name && process < index {
                pipes[process] = mesh_connection(process, connection, read_half);
            }
        }
        Ok(pipes)
    }
}
