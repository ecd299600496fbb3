//! Learns from a log's reads how large the next entry will be, and whether it will come from the disk itself.

use std::cell::Cell;
use std::time::Duration;

/// No more than this is read on the chance that an entry is as large as the last ones.
const LARGEST_GUESS_BYTES: usize = 4096;
/// A read that takes longer than this did not find its bytes in the page cache.
const SLOW_READ: Duration = Duration::from_micros(40);
/// Announcing a read costs about as much as a quick one, so it pays if over one in this many would be slow.
const HINTS_A_SLOW_READ: u32 = 32;
/// Reads that were announced are quick too, so hints stop now and then, and a few slow reads start them again.
const HINTS_AT_A_TIME: u32 = 100_000;
const SLOW_READS_TO_START: u32 = 16;

pub(super) struct ReadGuess {
    /// Rises with each slow read, and falls with each quick one.
    slowness: Cell<u32>,
    hints_left: Cell<u32>,
    likely_bytes: Cell<usize>,
}

impl ReadGuess {
    pub(super) fn new() -> Self {
        Self { slowness: Cell::new(0), hints_left: Cell::new(HINTS_AT_A_TIME), likely_bytes: Cell::new(512) }
    }

    /// Most entries are smaller, and take one read.
    #[inline]
    pub(super) fn likely_bytes(&self) -> usize {
        self.likely_bytes.get()
    }

    #[inline]
    pub(super) fn wants_hints(&self) -> bool {
        self.hints_left.get() > 0
    }

    #[inline]
    pub(super) fn note_hint(&self) {
        self.hints_left.update(|left| left.saturating_sub(1));
    }

    #[inline]
    pub(super) fn note_read(&self, bytes: usize, took: Duration) {
        let with_room = (bytes + bytes / 16 + 16).min(LARGEST_GUESS_BYTES);
        self.likely_bytes.update(|likely| with_room.max(likely - 1));
        self.slowness.update(|slowness| {
            if took > SLOW_READ { slowness + HINTS_A_SLOW_READ } else { slowness.saturating_sub(1) }
        });
        if self.slowness.get() > SLOW_READS_TO_START * HINTS_A_SLOW_READ {
            self.slowness.set(0);
            self.hints_left.set(HINTS_AT_A_TIME);
        }
    }
}
