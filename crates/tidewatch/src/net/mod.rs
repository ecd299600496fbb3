//! Connections between a cluster's processes: each proves the secret, is encrypted, and fails within seconds of its peer.

mod cipher;
mod door;
mod line;
mod peers;

pub(crate) use door::open_door;
pub(crate) use line::{Ear, Greeting, Line, Purpose, SILENCE};
pub use peers::Peers;
