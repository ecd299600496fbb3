//! Lets an observer see which callback a worker is in. A stuck callback can't answer, so each records its key first.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use serde::Serialize;

use crate::codec::{self, Json};

/// The room for an encoded key. A longer key is shown by its beginning.
const KEY_BYTES: usize = 96;

/// Records which callback a worker is running, so that `explain` can name a stuck one. The alignment keeps two workers'
/// probes out of one cache line.
#[repr(align(128))]
pub(crate) struct CallbackProbe {
    yield_requested: AtomicBool,
    /// Counts entries to callbacks and exits from them, so it is odd during one.
    transitions: AtomicU64,
    key: [AtomicU64; KEY_BYTES / 2],
}

impl Default for CallbackProbe {
    fn default() -> Self {
        Self { yield_requested: false.into(), transitions: 0.into(), key: [0; _].map(AtomicU64::new) }
    }
}

/// Encodes a key straight into the atomics. Copying from a buffer would read fresh writes, which stalls the processor.
///
/// A word holds up to seven bytes above their count, so that each piece of the encoding can start a new word.
struct KeyWriter<'a>(std::slice::Iter<'a, AtomicU64>);

impl io::Write for KeyWriter<'_> {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = bytes;
        while let Some(&eight) = rest.first_chunk() {
            let Some(atomic) = self.0.next() else { return Ok(bytes.len()) };
            atomic.store(u64::from_le_bytes(eight) << 8 | 7, Relaxed);
            rest = &rest[7..];
        }
        let word = match bytes.last_chunk() {
            Some(&last) => u64::from_le_bytes(last).unbounded_shr(8 * (8 - rest.len() as u32)),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        self.0.next().inspect(|atomic| atomic.store(word << 8 | rest.len() as u64, Relaxed));
        Ok(bytes.len())
    }

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write(bytes).map(drop)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl CallbackProbe {
    #[inline(always)]
    pub(crate) fn enter(&self, key: &impl Serialize) {
        _ = key.serialize(&mut rmp_serde::Serializer::new(KeyWriter(self.key.iter())).with_struct_map());
        self.count_transition();
    }

    #[inline]
    pub(crate) fn leave(&self) {
        self.count_transition();
    }

    #[inline]
    fn count_transition(&self) {
        self.transitions.store(self.transitions.load(Relaxed) + 1, Release);
    }

    /// An id of the running callback; `None` between callbacks.
    pub(crate) fn callback(&self) -> Option<u64> {
        Some(self.transitions.load(Acquire)).filter(|transitions| transitions % 2 == 1)
    }

    /// The key of the callback with this id, if it is still running.
    pub(crate) fn key_of(&self, callback: u64) -> Option<String> {
        let words = self.key.iter().map(|word| word.load(Acquire).to_le_bytes());
        let pieces = words.flat_map(|[count, bytes @ ..]| bytes.into_iter().take(count.into()));
        let mut bytes = Vec::from_iter(pieces);
        // A key of many small parts may fill the words with less. This byte starts no value, so it shows as cut short.
        bytes.resize(KEY_BYTES, 0xc1);
        let bytes = Some(&bytes[..]).filter(|_| self.callback() == Some(callback))?;
        Some(match codec::decode(bytes) {
            Ok(key) => Json::of(&key).to_text(),
            // The key was cut short. Show it as a string, less MessagePack's marker and length.
            Err(_) => format!("{}…", String::from_utf8_lossy(&bytes[if bytes[0] == 0xda { 3 } else { 2 }..])),
        })
    }

    /// Whether an observer's query is waiting, so that the worker should end its step at the next callback.
    #[inline]
    pub(crate) fn should_yield(&self) -> bool {
        self.yield_requested.load(Relaxed)
    }

    pub(crate) fn request_yield(&self, wanted: bool) {
        self.yield_requested.store(wanted, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_known_during_its_callback_and_a_long_one_by_its_beginning() {
        let (probe, long) = (CallbackProbe::default(), "k".repeat(200));
        for (key, shown) in [(&*long, format!("{}…", &long[..94])), ("A17", "A17".to_owned())] {
            probe.enter(&key);
            let callback = probe.callback().unwrap();
            assert_eq!(probe.key_of(callback), Some(shown));
            probe.leave();
            assert_eq!((probe.callback(), probe.key_of(callback)), (None, None));
        }
    }
}
