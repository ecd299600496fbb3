//! Commits the output of exactly-once sinks, by two-phase commit.
//!
//! A worker first *stages* its output in files (`staging`), which the next checkpoint names. Once that checkpoint is
//! complete, the files join the sink's [`CommitQueue`], and the sink's own thread (`threads`) *commits* them by handing
//! them to its `Publisher` (`publish`). The target stores a *mark* with the output: the count of staged bytes that it
//! has. After a crash, `restore` compares that mark with the checkpoint's, so nothing is written twice or left out. A
//! target that can't store a mark, such as a webhook, may get some output again. The other files deal with targets that
//! are down, lose or refuse output, are rotated, or move between processes.
//!
//! A job whose lines are a fixed set needs no staging for a file: see `unstaged`.
//!
//! May import: `checkpoint`, `api`, `state`, `time`, `util`.

mod acknowledged;
mod awaited;
mod backlog;
mod committer;
mod dead_letters;
mod pending;
mod publish;
mod queue;
mod reassignment;
mod recent;
mod refusals;
mod restore;
mod retention;
mod retrying_publisher;
mod rotation;
mod staging;
mod threads;
mod unstaged;
mod unstaged_restore;

pub(crate) use committer::SinkCommitter;
pub(crate) use pending::PendingCommits;
pub(crate) use queue::{CommitQueue, CommitQueues};
pub(crate) use reassignment::{OutputReassignment, OutputReassignments, reassign_file};
pub(crate) use restore::RestoreMode;
pub(crate) use retrying_publisher::{PublisherFactory, RetryingPublisher};
pub(crate) use staging::StagingBuffer;
pub(crate) use threads::{BlockedThreads, CommitThreads};
