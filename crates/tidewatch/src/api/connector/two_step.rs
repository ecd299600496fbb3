//! The traits of a sink that is exactly-once.

use std::any::Any;
use std::path::Path;
use std::time::Duration;

use super::SinkContext;
use crate::error::Result;
use crate::time::EventTime;

/// A destination that gets each record exactly once, whatever crashes on the way.
///
/// First, workers *stage* records as bytes, which are stored with the next checkpoint. Second, once that checkpoint is
/// durable, one [`Publisher`] hands them to the target. No transaction has to outlive a crash.
///
/// In a job with no checkpoints, the bytes are published as they are staged.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an exactly-once sink of `{T}`",
    note = "give an at-least-once sink, such as a `Collector` or a `LineSink`, to `sink`, and not to `sink_exactly_once`"
)]
pub trait TwoStepSink<T>: Send + Sync + 'static {
    /// Appends a record to `staged`, in any form that the publisher can split into records again.
    ///
    /// Fail here for any record that the target would refuse: staged bytes are retried at every restart.
    fn stage(&self, time: EventTime, record: T, staged: &mut Vec<u8>) -> Result<()>;

    /// Connects to the target, and fences any earlier writer. Called at each start and restart, before anything is
    /// staged, and after a publisher has failed.
    ///
    /// The lock on the state folder already keeps two runs apart; a target that can fence writers should do so too.
    fn open(&self, context: &SinkContext) -> Result<Box<dyn Publisher>>;

    /// Called in place of `open` in a cluster's processes that stage but don't publish. It must fence nobody. Use it if
    /// `stage` needs to know something about the target, such as its limits.
    fn prepare_to_stage(&self) -> Result<()> {
        Ok(())
    }

    /// The local file that the publisher appends the staged bytes to, if that is what it does. Each process of a
    /// cluster then writes its own file. Any other target is written by process 0 alone.
    fn local_file(&self) -> Option<&Path> {
        None
    }
}

/// Writes staged bytes to a target.
///
/// All that a job ever stages for a sink is one sequence of bytes, and a *mark* is a position in it. The target must
/// record its mark in the same atomic step as the data: in the same transaction, or as a file's length. A mark belongs
/// to one sink's target, which nothing else may move.
///
/// If `publish` or the sink's `open` fails with a [`Transient`](crate::Transient) error, the job notifies the user,
/// backs off, opens a new publisher and reads its mark, for as long as it takes. So a publisher need not know whether a
/// failed call took effect. Such an error from anywhere else [restarts](crate::Restarts) the job.
///
/// ```
/// use std::sync::{Arc, Mutex};
/// use tidewatch::{Result, connector::Publisher};
///
/// /// Rows of eight bytes, and the mark, behind one lock as if in one transaction.
/// struct Table(Arc<Mutex<(Vec<u64>, u64)>>);
///
/// impl Publisher for Table {
///     fn mark(&mut self) -> Result<Option<u64>> {
///         Ok(Some(self.0.lock().unwrap().1))
///     }
///
///     fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
///         let (rows, mark) = &mut *self.0.lock().unwrap();
///         rows.extend(staged.as_chunks().0.iter().map(|row| u64::from_le_bytes(*row)));
///         *mark = from + staged.len() as u64;
///         Ok(())
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait Publisher: Any + Send {
    /// The target's mark: 0 for a new target. A new job's bytes are numbered from it.
    ///
    /// `None` means that the target can't store a mark. After a crash it may then get some bytes again, at the same
    /// positions, so a position makes a stable id for deduplication.
    fn mark(&mut self) -> Result<Option<u64>>;

    /// The [run](SinkContext::run) that moved the mark last, for a target that stores that with the mark. A job stops when
    /// it finds that another instance has written since it started.
    fn last_run(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Adds `staged` to the target, and moves its mark from `from` to `from + staged.len()`.
    ///
    /// A target that takes each call whole or not at all gets whole records, about 4 MB of them at most, and each key's
    /// in order. It may block.
    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()>;

    /// Makes what was published durable, if `publish` doesn't.
    fn sync(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether the target has these bytes at `from`; by default, true. The job asks so as to detect a replaced target.
    ///
    /// If the bytes were not `synced`, also return true for a loss that [`secure`](Self::secure) repairs.
    fn holds(&mut self, from: u64, staged: &[u8], synced: bool) -> Result<bool> {
        Ok(true)
    }

    /// Called before `mark` when the job is about to append to content that it did not write. A target that can end in
    /// half a record, as a file can, should terminate that record.
    fn adopt(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called at a start, once the mark is known to fit the checkpoint. Record this [run](Self::last_run) in the target
    /// here, and not in `open`, where a job started from a stale copy of the state would stop a healthy one.
    fn take_over(&mut self) -> Result<()> {
        Ok(())
    }

    /// Called with bytes that are below the target's mark, but which an earlier run did not see synced. A target whose
    /// `publish` is not durable by itself should write them again. A call of `sync` follows.
    fn secure(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        Ok(())
    }

    /// For how long the job keeps output that it has published, up to 256 MiB of it; by default, not at all.
    ///
    /// This is for a target that can lose its last writes together with their mark, as a database does that fails over to a
    /// replica. When the mark has gone back, the job publishes again from there. Return zero if the mark can go back alone.
    fn retention(&self) -> Duration {
        Duration::ZERO
    }

    /// Called every few seconds while output is [retained](Self::retention) and there is none to publish. Fail with a
    /// [`Transient`](crate::Transient) error unless the target's mark is where this publisher left it.
    fn confirm(&mut self) -> Result<()> {
        Ok(())
    }

    /// Sends records that were [set aside](SinkContext::set_aside) again, each with its position. The mark doesn't
    /// move. Set aside any that the target refuses again.
    fn resend(&mut self, records: &[(u64, &[u8])]) -> Result<()> {
        Err("this kind of target can't be sent refused records again".into())
    }

    /// For an outbox, whose `publish` returns before its records are dealt with.
    #[doc(hidden)]
    fn acknowledged(&mut self) -> Result<Option<Acknowledged>> {
        Ok(None)
    }
}

/// How far the consumers of an outbox have come. It is not exported, so only the engine's publishers can give one.
pub struct Acknowledged {
    /// Every record before this position is acknowledged.
    pub(crate) to: u64,
    pub(crate) wants_more: bool,
}
