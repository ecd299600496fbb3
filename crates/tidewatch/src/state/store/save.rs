//! The part of [`KeyStore`] that appends changed keys to the log.

use std::time::Duration;

use super::hot::Saved;
use super::segment::SegmentWriter;
use super::{KeyStore, entry};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::time::timer::TimerKind;
use crate::util::tuning::WRITE_BATCH;

/// Roughly what saving a key costs. Each of its bytes on the heap costs about another nanosecond.
const NANOS_PER_KEY: usize = 250;
const USUAL_ENTRY_BYTES: usize = 128;

impl<K: Key, S: Data> KeyStore<K, S> {
    /// Saves a slice of the changed keys if the next snapshot, `time_left` from now, would otherwise pause for long.
    /// Returns whether it did.
    ///
    /// It starts as late as it can, since a key that is gone by then is never written.
    pub(crate) fn save_ahead(&mut self, time_left: Duration) -> Result<bool> {
        let changed = self.hot.changed.len();
        let work =
            Duration::from_nanos(changed.saturating_mul(NANOS_PER_KEY + self.sizes.average_bytes) as u64);
        if work <= self.context.tuning.snapshot_pause + time_left / 2 || self.saves_ahead_left == Some(0) {
            return Ok(false);
        }
        self.save(self.log.slice_bytes())?;
        // Keys that keep changing must not be saved again and again while a checkpoint is late.
        let allowed = self.saves_ahead_left.unwrap_or(2 * changed);
        self.saves_ahead_left = Some(allowed.saturating_sub(changed - self.hot.changed.len()));
        Ok(true)
    }

    pub(super) fn save_changed(&mut self) -> Result<()> {
        self.save(usize::MAX)
    }

    fn save(&mut self, enough_bytes: usize) -> Result<()> {
        let file_bytes = self.context.tuning.file_bytes;
        let likely_bytes =
            self.hot.changed.len().saturating_mul(USUAL_ENTRY_BYTES + self.sizes.average_bytes);
        let mut writer = SegmentWriter::for_entries_of(likely_bytes.min(enough_bytes).min(file_bytes));
        let (mut slots, mut heaps) = (Vec::new(), Vec::new());
        while self.hot.changed.len() > 0 && writer.entry_bytes() < enough_bytes {
            self.hot.changed.take_some(&mut self.sweep, WRITE_BATCH, &mut slots);
            slots.iter().for_each(|&slot| self.hot.slots.prefetch(slot));
            for &slot in &slots {
                heaps.push(self.observe(slot)?);
            }
            for (slot, heap_bytes) in slots.drain(..).zip(heaps.drain(..)) {
                self.add_entry(&mut writer, slot, heap_bytes)?;
                if writer.is_full(file_bytes) {
                    self.log.append(&mut writer)?;
                }
            }
        }
        self.log.append(&mut writer)
    }

    /// Shows a key to the type samplers, and returns an estimate of its heap memory.
    #[inline]
    fn observe(&mut self, slot: usize) -> Result<u32> {
        let state = &self.hot.slots[slot];
        let heap_bytes = self.samples.observe(state.hash, &state.key, state.value.as_ref());
        let heap_bytes = heap_bytes.map_err(|cause| format!("key {:?}: {cause}", state.key))?;
        Ok(u32::try_from(heap_bytes + state.extra_heap_bytes()).unwrap_or(u32::MAX))
    }

    #[inline]
    fn add_entry(&mut self, writer: &mut SegmentWriter, slot: usize, heap_bytes: u32) -> Result<()> {
        // Another key with the same hash was saved, and this one with it.
        if self.hot.slots[slot].saved.is_some() {
            return Ok(());
        }
        let (colliding, alone) = (self.colliding(slot), [slot]);
        let slots = colliding.as_deref().unwrap_or(&alone);
        let (states, hash) = (slots.iter().map(|&slot| &self.hot.slots[slot]), self.hot.slots[slot].hash);
        let earliest_ms = TimerKind::ALL
            .map(|kind| states.clone().filter_map(|state| state.timers.earliest_ms(kind)).min());
        let (pos, size) =
            writer.add(self.log.next_number()?, hash, earliest_ms, |out| entry::write(out, states))?;
        for &sharing in slots {
            let heap_bytes = if sharing == slot { heap_bytes } else { self.observe(sharing)? };
            self.saved_heap_bytes += heap_bytes as usize;
            self.hot.slots[sharing].saved = Some(Saved { pos, entry_bytes: size.try_into()?, heap_bytes });
            self.hot.changed.remove(sharing);
        }
        Ok(())
    }
}
