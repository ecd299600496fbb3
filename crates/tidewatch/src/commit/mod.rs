//! Publishing output.

mod backlog;
mod committer;
mod dead_letters;
mod pending;
mod publish;
mod publisher;
mod queue;
mod reassignment;
mod refusals;
mod restore;
mod retention;
mod rotation;
mod staging;
mod threads;

pub(crate) use committer::SinkCommitter;
pub(crate) use pending::PendingCommits;
pub(crate) use publisher::{PublisherFactory, RetryingPublisher};
pub(crate) use queue::{CommitQueue, CommitQueues};
pub(crate) use reassignment::{OutputReassignment, OutputReassignments, reassign_file};
pub(crate) use restore::RestoreMode;
pub(crate) use staging::StagingBuffer;
pub(crate) use threads::{BlockedThreads, CommitThreads};
