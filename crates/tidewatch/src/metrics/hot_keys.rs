//! Finds the keys with the most records, by the Space-Saving algorithm over a sample of the records.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::key::KeyHash;
use crate::time::ProcessingTime;

/// A key with more than one record in this many is always found.
const COUNTERS: usize = 64;
/// After this many samples, half as many records are sampled.
const SAMPLES_PER_STRIDE: u32 = 1024;
const LONGEST_STRIDE: u32 = 1024;
const HALF_LIFE: Duration = Duration::from_secs(10);
const MOST_SHOWN: usize = 5;
const LEAST_SHARE: f64 = 0.01;

/// A key that has many of a keyed function's records.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HotKey {
    /// The key, as `explain` takes it.
    pub key: String,
    /// Its share of the function's records in the last half minute or so, from 0 to 1. It is estimated from a sample.
    pub share: f64,
}

/// One worker's hottest keys with their numbers of records, and its number of all records.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct KeyCounts {
    keys: Vec<(String, u64)>,
    total: u64,
}

impl KeyCounts {
    /// The hottest keys of all workers, hottest first.
    pub(crate) fn hottest<'a>(workers: impl Iterator<Item = &'a Self> + Clone) -> Vec<HotKey> {
        let total = workers.clone().map(|counts| counts.total).sum::<u64>().max(1) as f64;
        let hot = |(key, count): &(String, u64)| HotKey { key: key.clone(), share: *count as f64 / total };
        let mut keys =
            Vec::from_iter(workers.flat_map(|it| &it.keys).map(hot).filter(|it| it.share >= LEAST_SHARE));
        keys.sort_by(|a, b| b.share.total_cmp(&a.share).then_with(|| a.key.cmp(&b.key)));
        keys.truncate(MOST_SHOWN);
        keys
    }
}

struct Counter {
    hash: KeyHash,
    /// The count that it took over from the key that it replaced.
    inherited: u64,
    own: u64,
    /// Set at the key's second sample, since most keys have only one.
    key: Option<String>,
}

pub(crate) struct HotKeySampler {
    until_sample: u32,
    /// About one record in this many is sampled.
    stride: u32,
    samples: u32,
    counters: Vec<Counter>,
    total: u64,
    halved_at: Option<ProcessingTime>,
}

impl Default for HotKeySampler {
    fn default() -> Self {
        Self { until_sample: 1, stride: 1, samples: 0, counters: Vec::new(), total: 0, halved_at: None }
    }
}

impl HotKeySampler {
    /// Counts a record. If it returns true, call `sample` with it.
    #[inline(always)]
    pub(crate) fn is_due(&mut self) -> bool {
        self.until_sample -= 1;
        self.until_sample == 0
    }

    #[cold]
    pub(crate) fn sample(&mut self, hash: KeyHash, key: &dyn Fn() -> String) {
        let weight = u64::from(self.stride);
        let new = |inherited| Counter { hash, inherited, own: weight, key: None };
        if let Some(counter) = self.counters.iter_mut().find(|counter| counter.hash == hash) {
            counter.own += weight;
            counter.key.get_or_insert_with(key);
        } else if self.counters.len() < COUNTERS {
            self.counters.push(new(0));
        } else if let Some(least) = self.counters.iter_mut().min_by_key(|it| it.inherited + it.own) {
            *least = new(least.inherited + least.own);
        }
        (self.total, self.samples) = (self.total + weight, self.samples.wrapping_add(1));
        if self.samples.is_multiple_of(SAMPLES_PER_STRIDE) {
            self.stride = LONGEST_STRIDE.min(2 * self.stride);
        }
        // The gaps vary, or keys that take turns could always fall between two samples.
        self.until_sample = 1 + xxh3_64(&self.samples.to_le_bytes()) as u32 % (2 * self.stride - 1);
    }

    /// The counts so far. Older records count for less and less.
    pub(crate) fn counts(&mut self, now: ProcessingTime) -> KeyCounts {
        if now.since(*self.halved_at.get_or_insert(now)) >= HALF_LIFE {
            self.counters.iter_mut().for_each(|it| (it.inherited, it.own) = (it.inherited / 2, it.own / 2));
            (self.total, self.stride, self.halved_at) = (self.total / 2, self.stride.div_ceil(2), Some(now));
            self.until_sample = self.until_sample.min(self.stride);
        }
        let keys =
            self.counters.iter().filter(|it| it.own > 0).filter_map(|it| Some((it.key.clone()?, it.own)));
        KeyCounts { keys: keys.collect(), total: self.total }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn feed(sampler: &mut HotKeySampler, keys: impl Iterator<Item = u64>) {
        for key in keys {
            if sampler.is_due() {
                sampler.sample(KeyHash(key), &|| key.to_string());
            }
        }
    }

    fn percentages(sampler: &mut HotKeySampler, second: i64) -> Vec<(String, f64)> {
        let counts = sampler.counts(ProcessingTime::from_unix_millis(1000 * second));
        KeyCounts::hottest([counts].iter())
            .into_iter()
            .map(|it| (it.key, (it.share * 20.0).round() * 5.0))
            .collect()
    }

    #[test]
    fn keys_that_take_turns_with_many_others_are_found_and_later_forgotten() {
        let mut sampler = HotKeySampler::default();
        feed(
            &mut sampler,
            (8..4_000_000).map(|it| {
                if it % 2 == 0 {
                    0
                } else if it % 4 == 1 {
                    1
                } else {
                    it
                }
            }),
        );
        assert_eq!(percentages(&mut sampler, 0), [("0".to_owned(), 50.0), ("1".to_owned(), 25.0)]);
        for second in 1..10 {
            feed(&mut sampler, second << 32..(second << 32) + 4_000_000);
            percentages(&mut sampler, 10 * second as i64);
        }
        assert_eq!(percentages(&mut sampler, 100), []);
    }
}
