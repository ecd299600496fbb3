//! Which callback a worker is in. A callback that hangs can't be asked, so each says so before it begins.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use serde::Serialize;

use crate::codec::{self, Json};

/// A longer key is shown by its beginning.
const KEY_WORDS: usize = 12;

/// One worker's. It is aligned so that no two share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Pulse {
    wanted: AtomicBool,
    /// Counts entries and exits, so it is odd during a callback.
    beats: AtomicU64,
    key: [AtomicU64; KEY_WORDS],
}

impl Pulse {
    #[inline]
    pub(crate) fn enter(&self, key: &impl Serialize) {
        let mut bytes = [[0; 8]; KEY_WORDS];
        let mut room = bytes.as_flattened_mut();
        _ = rmp_serde::encode::write_named(&mut room, key);
        let words = KEY_WORDS - room.len() / 8;
        for (word, bytes) in self.key.iter().zip(&bytes).take(words) {
            word.store(u64::from_ne_bytes(*bytes), Relaxed);
        }
        self.beat();
    }

    #[inline]
    pub(crate) fn leave(&self) {
        self.beat();
    }

    #[inline]
    fn beat(&self) {
        self.beats.store(self.beats.load(Relaxed) + 1, Release);
    }

    /// A number that is the same for as long as one callback runs; `None` between callbacks.
    pub(crate) fn callback(&self) -> Option<u64> {
        Some(self.beats.load(Acquire)).filter(|beats| beats % 2 == 1)
    }

    /// The key of that callback, if it is still running.
    pub(crate) fn key_of(&self, callback: u64) -> Option<String> {
        let bytes = self.key.each_ref().map(|word| word.load(Acquire).to_ne_bytes());
        let bytes = Some(bytes.as_flattened()).filter(|_| self.callback() == Some(callback))?;
        Some(match codec::decode(bytes) {
            Ok(key) => Json::of(&key).to_text(),
            // A long string has a marker and its length before it.
            Err(_) => format!("{}…", String::from_utf8_lossy(&bytes[if bytes[0] == 0xda { 3 } else { 2 }..])),
        })
    }

    /// Whether a question waits, so that the worker should end its turn at the next callback.
    #[inline]
    pub(crate) fn is_wanted(&self) -> bool {
        self.wanted.load(Relaxed)
    }

    pub(crate) fn set_wanted(&self, wanted: bool) {
        self.wanted.store(wanted, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_during_its_callback_and_a_long_one_by_its_beginning() {
        let (pulse, long) = (Pulse::default(), "k".repeat(200));
        for (key, shown) in [(&*long, format!("{}…", &long[..94])), ("A17", "A17".to_owned())] {
            pulse.enter(&key);
            let callback = pulse.callback().unwrap();
            assert_eq!(pulse.key_of(callback), Some(shown));
            pulse.leave();
            assert_eq!((pulse.callback(), pulse.key_of(callback)), (None, None));
        }
    }
}
