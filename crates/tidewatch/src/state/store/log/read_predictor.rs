//! Predicts from a log's past reads how large the next entry is, and whether it will miss the page cache.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// The most that is read before an entry's size is known.
const MAX_GUESS_BYTES: usize = 4096;
/// A read that takes longer than this did not find its bytes in the page cache.
const SLOW_READ: Duration = Duration::from_micros(40);
/// A read-ahead hint costs about as much as a cached read, so hints pay if over one read in this many is slow.
const HINTS_PER_SLOW_READ: u32 = 32;
/// Hints hide the slow reads that justify them. So they stop after this many, until slow reads start them again.
const HINTS_AT_A_TIME: u32 = 100_000;
const SLOW_READS_TO_START: u32 = 16;
/// While no read is slow, only one in this many is timed.
const TIMED_EVERY: u32 = 16;

pub(super) struct ReadPredictor {
    /// Rises with each slow read, and falls with each quick one.
    slowness: Cell<u32>,
    reads: Cell<u32>,
    hints_left: Cell<u32>,
    likely_bytes: Cell<usize>,
}

impl ReadPredictor {
    pub(super) fn new() -> Self {
        Self {
            slowness: Cell::new(0),
            reads: Cell::new(0),
            hints_left: Cell::new(HINTS_AT_A_TIME),
            likely_bytes: Cell::new(512),
        }
    }

    /// A read size that covers most entries, so that they take one read.
    #[inline]
    pub(super) fn likely_bytes(&self) -> usize {
        self.likely_bytes.get()
    }

    /// Whether reads seem to miss the page cache, so that read-ahead hints pay.
    #[inline]
    pub(super) fn wants_hints(&self) -> bool {
        self.hints_left.get() > 0
    }

    #[inline]
    pub(super) fn note_hint(&self) {
        self.hints_left.update(|left| left.saturating_sub(1));
    }

    #[inline]
    pub(super) fn note_size(&self, bytes: usize) {
        let with_room = (bytes + bytes / 16 + 16).min(MAX_GUESS_BYTES);
        self.likely_bytes.update(|likely| with_room.max(likely - 1));
    }

    #[inline]
    pub(super) fn timed<T>(&self, read: impl FnOnce() -> T) -> T {
        self.reads.update(|reads| (reads + 1) % TIMED_EVERY);
        let began = (self.reads.get() == 0 || self.slowness.get() > 0).then(Instant::now);
        let result = read();
        began.inspect(|began| self.note_duration(began.elapsed()));
        result
    }

    fn note_duration(&self, took: Duration) {
        self.slowness.update(|slowness| {
            if took > SLOW_READ { slowness + HINTS_PER_SLOW_READ } else { slowness.saturating_sub(1) }
        });
        if self.slowness.get() > SLOW_READS_TO_START * HINTS_PER_SLOW_READ {
            self.slowness.set(0);
            self.hints_left.set(HINTS_AT_A_TIME);
        }
    }
}
