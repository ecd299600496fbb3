//! Connections between a cluster's processes: each proves the secret, is encrypted, and fails within seconds of its peer.

mod acceptor;
mod cipher;
mod connection;
mod handshake;

pub(crate) use self::acceptor::start_acceptor;
pub(crate) use self::connection::{Connection, Hello, Purpose, ReadHalf, SILENCE};
