//! Connections between a cluster's processes: each proves the secret, is encrypted, and fails within seconds of its peer.

mod acceptor;
mod authentication;
mod connection;
mod dial;

pub(super) use self::acceptor::start_acceptor;
pub(super) use self::connection::{Connection, Hello, PEER_TIMEOUT, Purpose, ReadHalf};
