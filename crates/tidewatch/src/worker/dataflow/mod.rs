//! Runs the workers on threads and timely dataflow. No other module imports timely.
//!
//! Timely carries batches between workers. Its timestamp is the epoch, so its progress tracking says when all of an
//! epoch's batches have arrived.

mod graph;
mod network;
mod pool;
mod thread;
mod wire;

pub(crate) use network::DataConnection;
pub(crate) use pool::WorkerPool;
