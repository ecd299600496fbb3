//! The traits of a sink that is exactly-once.

use crate::error::Result;
use crate::time::EventTime;

/// A destination that gets each record exactly once, whatever crashes on the way.
///
/// First, workers *stage* records as bytes, which are stored with the next checkpoint. Second, once that checkpoint is
/// durable, one [`Publisher`] hands them to the target. No transaction has to outlive a crash.
///
/// In a job with no checkpoints, the bytes are published as they are staged.
pub trait TwoStepSink<T>: Send + Sync + 'static {
    /// Appends a record to `staged`, in any form that the publisher can take apart again.
    ///
    /// Refuse here whatever the target would refuse: what has been staged is tried again at every restart.
    fn stage(&self, time: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()>;

    /// Connects to the target, and shuts out any earlier writer. `job` is the same in every run from one state.
    fn open(&self, job: &str) -> Result<Box<dyn Publisher>>;
}

/// Writes staged bytes to a target.
///
/// All that a job ever stages for a sink is one sequence of bytes, and a *mark* is a position in it. The target must
/// record its mark in the same atomic step as the data: in the same transaction, or as a file's length.
pub trait Publisher: Send {
    /// The target's mark: 0 for a new target. A new job's bytes are numbered from it.
    ///
    /// `None` says that the target can't keep one. After a crash it may then get some bytes again, at the same
    /// positions, so a position makes a stable id.
    fn mark(&mut self) -> Result<Option<u64>>;

    /// Adds `staged` to the target, and moves its mark from `from` to `from + staged.len()`.
    ///
    /// It is whole records, unless the target's own mark was inside one. It may block.
    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()>;

    /// Makes what was published durable, if `publish` doesn't.
    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether the target has these bytes at `from`, if it can tell. This catches a target that was replaced.
    fn holds(&mut self, from: u64, staged: &[u8]) -> Result<bool> {
        let _ = (from, staged);
        Ok(true)
    }

    /// Gets bytes that the target holds, but which an earlier run did not see synced. `sync` follows.
    fn secure(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        let _ = (from, staged);
        Ok(())
    }
}
