//! Searches a reorder buffer's files for the records of some keys.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::key::KeyHash;
use crate::metrics::MAX_SHOWN;
use crate::metrics::view::{HeldView, read_runs};
use crate::state::storage::Files;
use crate::state::storage::snapshot::RunRef;

/// The files have no index by key, and there may be gigabytes of them.
const SEARCH_FOR: Duration = Duration::from_millis(400);

/// A search with one time limit for all the files that it is given.
pub(super) struct Search<'a> {
    files: &'a Files,
    hashes: &'a [KeyHash],
    until: Instant,
}

impl<'a> Search<'a> {
    pub(super) fn new(files: &'a Files, hashes: &'a [KeyHash]) -> Self {
        Self { files, hashes, until: Instant::now() + SEARCH_FOR }
    }

    /// Adds the earliest matches to `held`, and returns whether there was time to search all the runs.
    pub(super) fn add(&self, runs: &[RunRef], held: &mut Vec<HeldView>) -> Result<bool> {
        let searched = read_runs(self.files, runs, Some(self.hashes), |found| {
            held.extend(found);
            held.sort_by_key(|record| record.time);
            held.truncate(MAX_SHOWN);
            Ok(if Instant::now() < self.until { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        Ok(searched.is_continue())
    }
}
