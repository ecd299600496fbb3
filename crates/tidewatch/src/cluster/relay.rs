//! Carries an observer's queries between a cluster's processes.
//!
//! Each query has a connection of its own, so that none waits behind a checkpoint. Replies are JSON, which stored values
//! have been turned into.

use std::io;
use std::time::Duration;

use super::net::{Connection, Purpose, ReadHalf};
use crate::observe::{Observer, RemoteProcesses, Reply};
use crate::peers::Peers;
use crate::worker::Query;

/// Process 0 is given twice this, since it waits for the others.
const PATIENCE: Duration = Duration::from_millis(1500);

/// One run of a cluster's dataflow.
pub(super) struct Session {
    pub(super) peers: Peers,
    /// Random.
    pub(super) name: String,
}

impl RemoteProcesses for Session {
    fn session(&self) -> &str {
        &self.name
    }

    fn ask(&self, process: usize, query: &Query) -> Option<Reply> {
        let patience = if process == 0 { 2 * PATIENCE } else { PATIENCE };
        let (connection, mut read_half) =
            self.peers.dial(process, Purpose::Ask { session: self.name.clone() }, patience).ok()?;
        connection.send(query).ok()?;
        serde_json::from_slice(&read_half.receive_bytes().ok()?).ok()
    }
}

/// Answers the query on a connection that another process has made.
pub(super) fn answer(
    observer: &Observer,
    session: &str,
    connection: &Connection,
    mut read_half: ReadHalf,
) -> io::Result<()> {
    let Some(reply) = observer.answer_peer(session, &read_half.receive()?) else { return Ok(()) };
    connection.send_bytes(&serde_json::to_vec(&reply)?)
}
