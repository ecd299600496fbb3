//! The function that waits for other systems.

use std::time::Duration;

use crate::codec::Data;
use crate::error::{Cause, Result, Transient};
use crate::util::retry::Backoff;

/// Maps each record to results through a slow call on tokio, such as a request to a server: Flink's async I/O.
///
/// All workers and calls share the one function, so it can hold a client and, behind a lock, a cache. A call that was
/// under way at a checkpoint is made again if the job resumes from there, so it must be safe to repeat. Its results
/// still come out once.
#[allow(unused_variables)]
pub trait AsyncFunction: Sized + Send + Sync + 'static {
    /// The type of the input records.
    type In: Data + Clone + Sync;
    /// The results, which get their record's timestamp.
    type Out: Send + 'static;

    /// Makes one attempt, and returns any number of results. Write it as an `async fn`.
    ///
    /// It must not block, or it can't be timed out: give a blocking client to `tokio::task::spawn_blocking`.
    fn invoke(&self, record: &Self::In) -> impl Future<Output = Result<Vec<Self::Out>>> + Send;

    /// Whether to make another attempt, if the [`Calls`] allow one. By default, after any error.
    fn should_retry(&self, attempt: &Result<Vec<Self::Out>>) -> bool {
        attempt.is_err()
    }

    /// Gives the results for a record whose last attempt has failed. By default the error ends the job or, if it is
    /// [`Transient`], restarts it.
    fn give_up(&self, record: &Self::In, error: Cause) -> Result<Vec<Self::Out>> {
        Err(error)
    }

    /// Gives the results for a record whose call was cancelled by its timeout. The default is a [`Transient`] error.
    fn timeout(&self, record: &Self::In) -> Result<Vec<Self::Out>> {
        Err(Transient::new("a call timed out; `AsyncFunction::timeout` can give a result in its place")
            .into())
    }
}

/// The order, timeout, capacity and retries of an [`AsyncFunction`]'s calls. No result crosses a watermark.
#[derive(Clone, Copy, Debug)]
pub struct Calls {
    pub(crate) ordered: bool,
    pub(crate) timeout: Duration,
    pub(crate) capacity: usize,
    pub(crate) retries: u32,
    first_delay: Duration,
    longest_delay: Duration,
}

impl Calls {
    /// Results come out in the order of their records. The timeout is for all of a record's attempts together.
    pub fn ordered(timeout: Duration) -> Self {
        let (first_delay, longest_delay) = (Duration::ZERO, Duration::ZERO);
        Self { ordered: true, timeout, capacity: 100, retries: 0, first_delay, longest_delay }
    }

    /// Between two watermarks, results come out as soon as they are there. The built-in strategies may put a watermark
    /// after every record, so use [`Watermarks::only_at_intervals`](crate::Watermarks::only_at_intervals) with this.
    pub fn unordered(timeout: Duration) -> Self {
        Self { ordered: false, ..Self::ordered(timeout) }
    }

    /// Limits how many records each worker has in flight, from a call's start to its output. The default is 100.
    #[must_use]
    pub fn with_capacity(self, capacity: usize) -> Self {
        Self { capacity, ..self }
    }

    /// Allows up to `retries` further attempts for a record, each after `delay`. The default is none.
    #[must_use]
    pub fn with_retries(self, retries: u32, delay: Duration) -> Self {
        Self { retries, first_delay: delay, ..self }
    }

    /// Doubles the delay with each retry, up to `longest_delay`.
    #[must_use]
    pub fn with_back_off(self, longest_delay: Duration) -> Self {
        Self { longest_delay, ..self }
    }

    pub(crate) fn delay_after(&self, retries: u32) -> Duration {
        Backoff::new(self.first_delay, self.longest_delay.max(self.first_delay)).delay(retries as usize)
    }
}
