//! The part of [`KeyStore`] that appends changed keys to the log.

use std::time::Duration;

use super::hot::Saved;
use super::log::SLICE_ENTRIES;
use super::{EntryListing, KeyStore, entry};
use crate::codec::{self, Data};
use crate::error::{Cause, Result};
use crate::key::Key;
use crate::time::WallClock;
use crate::util::tuning::WRITE_BATCH;

/// Roughly what saving a key costs at least. Each of its bytes on the heap costs about another nanosecond.
const NANOS_PER_KEY: usize = 150;
/// Roughly what an entry takes apart from its key's and value's heap.
const ENTRY_BYTES: usize = 48;
/// Changed keys are taken up to this many at a time.
const MAX_BATCH: usize = 512;
/// A key's slot is prefetched twice this many keys ahead, and its texts this many.
const AHEAD: usize = 6;

/// After a slice that is saved ahead, up to this many steps go without one, so that batches keep moving.
const STEPS_BETWEEN_SLICES: usize = 8;

/// The pace at which keys are saved ahead of a snapshot.
#[derive(Default)]
pub(super) struct SavePace {
    /// How many more keys may be saved ahead of the next snapshot; `None` until that has begun.
    pub(super) keys_left: Option<usize>,
    steps_to_wait: usize,
    /// What a key has lately cost. It is several times the usual when the system is slow to give out memory.
    nanos_per_key: usize,
}

impl<K: Key, S: Data> KeyStore<K, S> {
    /// Saves a slice of the changed keys if the next snapshot, `time_left` from now, would otherwise pause for long.
    /// Returns whether there may be more to save.
    ///
    /// It starts as late as it can, since a key that is gone by then is never written.
    pub(crate) fn save_ahead(&mut self, time_left: Duration, clock: &dyn WallClock) -> Result<bool> {
        let (changed, time_to_save) = (self.hot.changed.len(), self.time_to_save());
        if time_to_save <= self.context.tuning.snapshot_pause + time_left / 2
            || self.pace.keys_left == Some(0)
        {
            return Ok(false);
        }
        if let Some(steps) = self.pace.steps_to_wait.checked_sub(1) {
            self.pace.steps_to_wait = steps;
            return Ok(true);
        }
        let began = clock.monotonic();
        self.save_slice()?;
        let (saved, took) = (changed - self.hot.changed.len(), clock.monotonic().saturating_sub(began));
        let nanos_per_key = (3 * self.pace.nanos_per_key + took.as_nanos() as usize / saved.max(1)) / 4;
        // Keys that keep changing must not be saved again and again while a checkpoint is late.
        let keys_left = Some(self.pace.keys_left.unwrap_or(2 * changed).saturating_sub(saved));
        // Those steps must change fewer keys than the slice has saved.
        let steps_to_wait = (saved / self.context.tuning.callbacks_per_step / 2).min(STEPS_BETWEEN_SLICES);
        self.pace = SavePace { keys_left, steps_to_wait, nanos_per_key };
        Ok(true)
    }

    pub(super) fn time_to_save(&self) -> Duration {
        let nanos_per_key = self.pace.nanos_per_key.max(NANOS_PER_KEY + self.sizes.average_bytes);
        Duration::from_nanos(self.hot.changed.len().saturating_mul(nanos_per_key) as u64)
    }

    pub(super) fn slices_to_save(&self) -> usize {
        self.hot.changed.len().div_ceil(self.keys_in(self.log.slice_bytes()).clamp(1, SLICE_ENTRIES))
    }

    /// About how many keys' entries take this many bytes.
    fn keys_in(&self, bytes: usize) -> usize {
        bytes / (ENTRY_BYTES + self.sizes.average_bytes)
    }

    pub(super) fn save_slice(&mut self) -> Result<()> {
        self.save(self.log.slice_bytes(), SLICE_ENTRIES)
    }

    pub(super) fn save_changed(&mut self) -> Result<()> {
        self.save(usize::MAX, usize::MAX)
    }

    fn save(&mut self, enough_bytes: usize, mut keys_left: usize) -> Result<()> {
        let batch = self.keys_in(enough_bytes / 8).clamp(WRITE_BATCH, MAX_BATCH);
        let (mut slots, mut with_distant_text, mut bytes) = (Vec::new(), usize::MAX, 0);
        while self.hot.changed.len() > 0 && bytes < enough_bytes && keys_left > 0 {
            // Looking for texts to prefetch is a second walk, which pays only if many of the last keys had some.
            let prefetches_texts = std::mem::take(&mut with_distant_text) > slots.len() / 4;
            slots.clear();
            self.hot.changed.take_some(&mut self.sweep, batch.min(keys_left), &mut slots);
            keys_left -= slots.len();
            slots.iter().take(2 * AHEAD).for_each(|&slot| self.hot.slots.prefetch(slot));
            let mut segment = self.log.next_number()?;
            for (index, &slot) in slots.iter().enumerate() {
                slots.get(index + 2 * AHEAD).inspect(|&&far| self.hot.slots.prefetch(far));
                if prefetches_texts && let Some(&near) = slots.get(index + AHEAD) {
                    codec::prefetch_texts(&(&self.hot.slots[near].key, &self.hot.slots[near].value));
                }
                let added = match self.colliding(slot) {
                    None => self.add_entry(segment, &[slot])?,
                    Some(slots) => self.add_shared_entry(segment, &slots)?,
                };
                bytes += added.bytes;
                with_distant_text += usize::from(added.has_distant_text);
                if self.log.writer.is_full() {
                    self.log.close_segment()?;
                    segment = self.log.next_number()?;
                }
            }
        }
        self.log.close_segment()
    }

    /// Saves the keys with one hash, unless that was done when the first of them had its turn.
    #[inline(never)]
    fn add_shared_entry(&mut self, segment: usize, slots: &[usize]) -> Result<Added> {
        if self.hot.slots[slots[0]].saved.is_some() {
            return Ok(Added::default());
        }
        slots.iter().for_each(|&slot| self.hot.changed.remove(slot));
        self.add_entry(segment, slots)
    }

    /// Saves the keys in `slots`, which are all those with one hash. `segment` is the number of the open segment.
    #[inline(always)]
    fn add_entry(&mut self, segment: usize, slots: &[usize]) -> Result<Added> {
        let (writer, hash) = (&mut self.log.writer, self.hot.slots[slots[0]].hash);
        let (start, mut heap_bytes, mut has_distant_text) = (writer.begin_entry(), 0, false);
        entry::begin(writer.buffer(), slots.len());
        for &slot in slots {
            let state = &self.hot.slots[slot];
            let shapes = entry::append_key(writer.buffer(), state, Some(&mut self.samples));
            let [key, value] = shapes.map_err(|cause| with_key(&state.key, cause))?;
            heap_bytes += key.heap_bytes + value.heap_bytes + state.extra_heap_bytes();
            has_distant_text |= key.has_distant_text | value.has_distant_text;
            state.timers.iter().for_each(|timer| writer.add_timer(hash, timer));
        }
        if let Some(lister) = self.lister {
            writer.add_listing(&match *slots {
                [only] => EntryListing::Known(self.hot.slots[only].value.as_ref().and_then(lister)),
                _ => EntryListing::Unknown,
            });
        }
        let (pos, entry_bytes) = writer.end_entry(start, segment, hash)?;
        // Keys that share an entry change together, so only the sum of their heaps matters.
        let heap_bytes = u32::try_from(heap_bytes / slots.len()).unwrap_or(u32::MAX);
        for &slot in slots {
            self.saved_heap_bytes += heap_bytes as usize;
            self.hot.slots[slot].saved = Some(Saved { pos, entry_bytes, heap_bytes });
        }
        Ok(Added { bytes: entry_bytes.get() as usize, has_distant_text })
    }
}

/// What `save` learns from one entry.
#[derive(Default)]
struct Added {
    bytes: usize,
    has_distant_text: bool,
}

#[cold]
fn with_key(key: &impl Key, cause: Cause) -> Cause {
    format!("key {key:?}: {cause}").into()
}
