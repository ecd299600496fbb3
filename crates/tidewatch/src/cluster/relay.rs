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

/// The leader is given twice this, since it waits for the followers' answers.
const QUERY_TIMEOUT: Duration = Duration::from_millis(1500);

/// Sends an observer's queries to the other processes of one session.
pub(super) struct QueryRelay {
    pub(super) peers: Peers,
    pub(super) session: String,
}

impl RemoteProcesses for QueryRelay {
    fn session(&self) -> &str {
        &self.session
    }

    fn ask(&self, process: usize, query: &Query) -> Option<Reply> {
        let timeout = if process == 0 { 2 * QUERY_TIMEOUT } else { QUERY_TIMEOUT };
        let (connection, mut read_half) =
            self.peers.dial(process, Purpose::Query { session: self.session.clone() }, timeout).ok()?;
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
