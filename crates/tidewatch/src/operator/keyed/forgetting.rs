//! Forgets keys early when their index outgrows the memory budget, for a function that sets `FORGETS_EARLY`.
//!
//! A sample of the keys gives a threshold in the function's `forgetting_order`, below which lie about a quarter of
//! them. A pass over all the keys then forgets those, in steps between the operator's other work.

use super::{KeyedOperator, Progress};
use crate::api::function::{CallbackTime, KeyedProcessFunction};
use crate::error::{Error, Result, guarded};
use crate::key::KeyHash;
use crate::state::store::{KeyScan, read_entry};
use crate::time::EventTime;
use crate::util::tuning::{INDEX_LIMIT_TENTHS, MAX_INDEX_BYTES_PER_KEY};

/// A pass visits this many keys for each callback that a step may make, so that it outpaces the arrival of new keys.
const VISITS_PER_CALLBACK: usize = 16;
/// A pass that would free less than this share of the keys is not worth reading them all.
const MIN_FORGOTTEN_SHARE: f64 = 1.0 / 32.0;

/// A key's place in the order of forgetting: the function's class and time, with the hash to break ties.
type Rank = ((u8, EventTime), KeyHash);

pub(super) struct Forgetting<K> {
    /// The pass that is under way, and the highest rank that it forgets.
    pass: Option<(KeyScan<K>, Rank)>,
    /// The number of keys when they were last sampled.
    sampled_keys: usize,
    /// The share of the sampled keys that had to be kept.
    kept_share: f64,
    /// Whether a pass is due, and waits until the job has repeated the lines that it wrote before a crash.
    is_refused: bool,
}

impl<K> Forgetting<K> {
    pub(super) const NONE: Self = Self { pass: None, sampled_keys: 0, kept_share: 1.0, is_refused: false };
}

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    /// The memory that neither spilling nor forgetting can free. When this fills the budget, the job stops.
    pub(super) fn needed_index_bytes(&self) -> usize {
        let (of_keys, in_all) = (self.keys.store.index_bytes(), self.keys.index_bytes());
        if !F::FORGETS_EARLY {
            return in_all;
        }
        // The index keeps its capacity when keys are forgotten, and new keys reuse it, so count only the part in use.
        let in_use = of_keys.min(self.keys.store.key_count() * MAX_INDEX_BYTES_PER_KEY);
        in_all - of_keys + (in_use as f64 * self.forgetting.kept_share) as usize
    }

    /// Does one step of a pass, if one is due. Returns whether there is more to do.
    pub(super) fn forget_keys(&mut self) -> Result<bool, Error> {
        if !F::FORGETS_EARLY || self.progress == Progress::Finished {
            return Ok(false);
        }
        if self.forgetting.pass.is_none() {
            self.plan_pass()?;
        }
        let Some((mut scan, threshold)) = self.forgetting.pass.take() else { return Ok(false) };
        for _ in 0..self.storage.tuning.callbacks_per_step * VISITS_PER_CALLBACK {
            let Some(slot) = scan.next(&mut self.keys.store)? else {
                self.forgetting.sampled_keys = 0;
                return Ok(true);
            };
            let key = self.keys.store.peek(slot);
            match self.rank(key.hash, key.value.as_ref())?.filter(|&rank| rank <= threshold) {
                Some(_) => self.forget(slot)?,
                None => self.keys.store.release(slot)?,
            }
        }
        self.forgetting.pass = Some((scan, threshold));
        Ok(true)
    }

    /// Samples the keys again if their number has changed by much, and begins a pass if they are at the limit.
    fn plan_pass(&mut self) -> Result<(), Error> {
        let limit = self.storage.memory_bytes / 10 * INDEX_LIMIT_TENTHS / MAX_INDEX_BYTES_PER_KEY;
        let (keys, sampled_keys) = (self.keys.store.key_count(), self.forgetting.sampled_keys);
        let has_changed = keys.abs_diff(sampled_keys) > limit / 32 || keys >= limit && sampled_keys < limit;
        let may_retry = self.forgetting.is_refused && !self.env.repeatability.is_awaiting();
        if keys <= limit / 2 || !has_changed && !may_retry {
            return Ok(());
        }
        self.forgetting.is_refused = false;
        let ranks = self.sample_ranks()?;
        let forgettable: f64 = ranks.iter().map(|(_, weight)| weight).sum();
        self.forgetting.sampled_keys = keys;
        self.forgetting.kept_share = (1.0 - forgettable / keys as f64).max(0.0);
        let least = keys as f64 * MIN_FORGOTTEN_SHARE;
        if keys >= limit && forgettable >= least {
            if !self.env.repeatability.try_give_up() {
                // No key may be forgotten yet, so all count against the budget.
                (self.forgetting.kept_share, self.forgetting.is_refused) = (1.0, true);
                return Ok(());
            }
            // The next class is touched only if the lower ones don't bring the keys well below the limit.
            let (wanted, enough) = ((keys - limit / 4 * 3) as f64, (keys - limit) as f64 + 2.0 * least);
            let (mut freed, mut threshold) = (0.0, None::<Rank>);
            for (rank @ ((class, _), _), weight) in ranks {
                let is_next_class = threshold.is_some_and(|((last, _), _)| last < class);
                if freed >= wanted || freed >= enough && is_next_class {
                    break;
                }
                (freed, threshold) = (freed + weight, Some(rank));
            }
            self.forgetting.pass =
                threshold.map(|rank| (KeyScan::new(&self.keys.store, self.keys.groups.clone()), rank));
        }
        Ok(())
    }

    /// The ranks of the sampled keys that may be forgotten, lowest first, each with how many keys it stands for.
    fn sample_ranks(&self) -> Result<Vec<(Rank, f64)>, Error> {
        let mut ranks = Vec::new();
        for sample in self.keys.store.samples()? {
            let weight = sample.of_keys as f64 / sample.entries.len() as f64;
            for (hash, entry) in &sample.entries {
                for key in read_entry::<F::Key, F::State>(*hash, entry)? {
                    ranks.extend(self.rank(*hash, key.value.as_ref())?.map(|rank| (rank, weight)));
                }
            }
        }
        ranks.sort_unstable_by_key(|&(rank, _)| rank);
        Ok(ranks)
    }

    fn rank(&self, hash: KeyHash, state: Option<&F::State>) -> Result<Option<Rank>, Error> {
        let order = |state| self.function.forgetting_order(state, self.keys.processed_to);
        guarded(|| Ok::<_, Error>(state.and_then(order).map(|order| (order, hash))))
    }

    fn forget(&mut self, slot: usize) -> Result<(), Error> {
        self.env.counts.forgotten_keys += 1;
        self.call(slot, CallbackTime::just_after(self.keys.processed_to), |function, state, cx| {
            state.take().map_or(Ok(()), |state| function.on_forgotten(state, cx))?;
            for timer in cx.timers() {
                match timer.name {
                    Some(name) => cx.cancel_timer(name),
                    None => cx.delete_timer(timer.time),
                }
            }
            Ok(())
        })
    }
}
