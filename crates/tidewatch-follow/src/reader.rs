//! One partition's view of the follower that all share.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tidewatch::connector::{ReadStatus, SourceOutput, SourceReader};
use tidewatch::{ProcessingTime, Result};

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
    /// Its partition's steady clock and the follower's, at its last read.
    last_read: Option<(ProcessingTime, ProcessingTime)>,
}

impl<F: Format> FollowReader<F> {
    pub(crate) fn new(shared: Shared<F>, partition: usize) -> Self {
        lock(&shared).opened += 1;
        Self { shared, partition, last_read: None }
    }
}

impl<F: Format> SourceReader for FollowReader<F> {
    type Record = F::Record;
    type Position = FollowPosition;

    fn read(&mut self, out: &mut SourceOutput<F::Record>) -> Result<ReadStatus> {
        let mut follower = lock(&self.shared);
        // A partition knows only of the wall clock's steps since it was opened, so it gives the time that has passed.
        let own = self.last_read.map(|(own, shared)| shared + out.steady_now().since(own));
        let now = follower.now.max(own).unwrap_or(out.now());
        (follower.now, self.last_read) = (Some(now), Some((out.steady_now(), now)));
        follower.read(self.partition, now, out)
    }

    /// Empty, since the source's shared position has all the files.
    fn position(&self) -> FollowPosition {
        FollowPosition::default()
    }
}
