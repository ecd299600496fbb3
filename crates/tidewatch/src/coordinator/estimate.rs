//! Estimates the memory and the disk that a job's state will take.

use serde::Serialize;

use super::budget::{default_memory_bytes, state_share};
use crate::codec::{self, Data, Shape};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::state::store::KeyStore;
use crate::time::element::Keyed;
use crate::util::tuning::INDEX_LIMIT_TENTHS;

/// What a process takes with no state: the program, its threads and the batches in flight.
const BASE_BYTES: f64 = 60e6;
/// A cold key's place in the index, with the table's spare room.
const INDEX_BYTES: f64 = 22.0;
/// An entry's frame, its place in the segment's index, a listing, its timer ref, and a timer with a short name.
const ENTRY_BYTES: f64 = 8.0 + 12.0 + 9.0 + 20.0 + 24.0;
/// A held record's time, number and hash.
const HELD_BYTES: f64 = 24.0;

/// What a job's state will take, worked out from examples of it. Lists and maps of state handles are not covered.
///
/// ```
/// let mut estimate = tidewatch::Estimate::default();
/// estimate.add_keys(9e6, &17_u64, &"x".repeat(200))?;
/// assert_eq!(estimate.disk_bytes() / 100_000_000, 24);
/// # Ok::<(), tidewatch::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Estimate {
    keys: f64,
    /// What the state would take if all of it were in memory.
    hot_bytes: f64,
    stored_bytes: f64,
}

impl Estimate {
    /// Adds this many keys like this one, each with a timer.
    ///
    /// # Errors
    /// If the example can't be encoded.
    pub fn add_keys<K: Key, S: Data>(&mut self, count: f64, key: &K, state: &S) -> Result<(), Error> {
        self.keys += count;
        Ok(self.add(count, &(key, state), KeyStore::<K, S>::TABLE_BYTES_PER_KEY, ENTRY_BYTES)?)
    }

    /// Adds this many records like this one, which wait for the watermark in time order.
    ///
    /// # Errors
    /// If the example can't be encoded.
    pub fn add_held_records<K: Key, T: Data>(
        &mut self,
        count: f64,
        key: &K,
        record: &T,
    ) -> Result<(), Error> {
        Ok(self.add(count, &(key, record), (size_of::<Keyed<K, T>>() + 32) * 3 / 2, HELD_BYTES)?)
    }

    /// `in_memory` and `on_disk` are the bytes that each value takes besides its own.
    fn add(&mut self, count: f64, value: &impl Serialize, in_memory: usize, on_disk: f64) -> Result<()> {
        self.hot_bytes += count * (Shape::of(value, None)?.heap_bytes + in_memory) as f64;
        self.stored_bytes += count * (codec::encode(value)?.len() as f64 + on_disk);
        Ok(())
    }

    /// The process's memory under a [budget](crate::Job::with_memory); `None` for this machine's default one.
    ///
    /// If the keys don't [fit](Self::fits), it is the budget, since the job never holds them all.
    pub fn memory_bytes(&self, budget_bytes: Option<usize>) -> u64 {
        if !self.fits(budget_bytes) {
            return budget_bytes.unwrap_or_else(default_memory_bytes) as u64;
        }
        // The index grows a table at a time, and the allocator keeps some of what it outgrows.
        let at_most = Self::share(budget_bytes) + self.keys * INDEX_BYTES / 2.0;
        (BASE_BYTES + self.hot_bytes.min(at_most)) as u64
    }

    /// Whether some of the state leaves memory under that budget.
    pub fn spills(&self, budget_bytes: Option<usize>) -> bool {
        self.hot_bytes > Self::share(budget_bytes)
    }

    /// The size of a checkpoint. While keys come and go, dead entries add half as much again, and up to
    /// 256 MB for each worker.
    pub fn disk_bytes(&self) -> u64 {
        self.stored_bytes as u64
    }

    /// The least budget that can index the keys. With less, the job stops when it reaches its limit.
    pub fn least_budget_bytes(&self) -> u64 {
        let usable = state_share(1000) as f64 / 1000.0 * INDEX_LIMIT_TENTHS as f64 / 10.0;
        (self.keys * (INDEX_BYTES + 2.0) / usable) as u64
    }

    /// Whether a budget is at least [the least](Self::least_budget_bytes).
    pub fn fits(&self, budget_bytes: Option<usize>) -> bool {
        self.least_budget_bytes() <= budget_bytes.unwrap_or_else(default_memory_bytes) as u64
    }

    fn share(budget_bytes: Option<usize>) -> f64 {
        state_share(budget_bytes.unwrap_or_else(default_memory_bytes)) as f64
    }
}
