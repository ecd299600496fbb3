//! One partition's view of the follower that all share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tidewatch::Result;
use tidewatch::connector::{ReadStatus, SourceOutput, SourceReader};

use crate::follower::Follower;
use crate::format::Format;
use crate::position::FollowPosition;

/// What a source's readers share, from one start of the job to its end.
pub(crate) type Shared<F> = Arc<Mutex<Follower<F>>>;

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads one partition of a [`FollowSource`](crate::FollowSource).
pub struct FollowReader<F: Format> {
    shared: Shared<F>,
    partition: usize,
}

impl<F: Format> FollowReader<F> {
    pub(crate) fn new(shared: Shared<F>, partition: usize) -> Self {
        lock(&shared).opened += 1;
        Self { shared, partition }
    }
}

impl<F: Format> SourceReader for FollowReader<F> {
    type Record = F::Record;
    type Position = FollowPosition;

    fn read(&mut self, out: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        lock(&self.shared).read(self.partition, out.steady_now(), out)
    }

    /// Empty, since the source's shared position has all the files.
    fn position(&self) -> FollowPosition {
        FollowPosition::default()
    }
}
