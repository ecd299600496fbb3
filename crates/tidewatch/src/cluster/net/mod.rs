//! Connections between a cluster's processes. Each is authenticated and encrypted, and notices a dead peer in seconds.

mod acceptor;
mod authentication;
mod connection;
mod dial;

pub(super) use self::acceptor::start_acceptor;
pub(super) use self::connection::{Connection, Hello, PEER_TIMEOUT, Purpose, ReadHalf};
