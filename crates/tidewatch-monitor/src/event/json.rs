//! The JSON that lines show for a record.

use std::fmt;

use prefetch_index::prefetch_index;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::SharedText;

/// With its length, this fills five words.
pub(crate) const INLINE_BYTES: usize = 39;

/// A record's kept fields as a JSON object. A short one needs no allocation.
#[derive(Clone)]
pub struct RecordJson(Storage);

/// The tag is a whole word, so that a value is copied in whole words. Otherwise each move would stall the processor.
#[derive(Clone)]
#[repr(u64)]
enum Storage {
    /// The text, and in the last byte its length.
    Inline([u8; INLINE_BYTES + 1]),
    Heap(Box<[u8]>),
    Shared(SharedText),
}

impl RecordJson {
    /// The first `length` bytes of `buffer`, which are UTF-8. It is quickest if the buffer goes on beyond a short text,
    /// since a copy of a fixed size needs no call.
    #[inline(always)]
    pub(crate) fn from_prefix(buffer: &[u8], length: usize) -> Self {
        let text = &buffer[..length];
        if length > INLINE_BYTES {
            return Self(Storage::Heap(text.into()));
        }
        let mut bytes = buffer.first_chunk().copied().unwrap_or_else(|| {
            let mut bytes = [0; INLINE_BYTES + 1];
            bytes[..length].copy_from_slice(text);
            bytes
        });
        // A whole word is written, since the compiler would otherwise copy the other bytes in odd pieces.
        if let Some(last) = bytes.last_chunk_mut() {
            *last = (u64::from_le_bytes(*last) << 8 >> 8 | (length as u64) << 56).to_le_bytes();
        }
        Self(Storage::Inline(bytes))
    }

    #[inline(always)]
    pub(crate) fn shared(text: SharedText) -> Self {
        Self(Storage::Shared(text))
    }

    /// Gives it a text of its own, for one that is kept for long.
    #[inline(always)]
    pub(crate) fn unshare(&mut self) {
        if let Storage::Shared(text) = &self.0 {
            self.0 = Storage::Heap(text.bytes().into());
        }
    }

    /// Moves the text out, and leaves none.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Self {
        std::mem::replace(self, Self(Storage::Inline([0; _])))
    }

    /// The text, as UTF-8.
    #[inline(always)]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Storage::Inline(bytes) => &bytes[..INLINE_BYTES.min(bytes[INLINE_BYTES].into())],
            Storage::Heap(bytes) => bytes,
            Storage::Shared(text) => text.bytes(),
        }
    }

    /// The text. This checks its encoding, which [`as_bytes`](Self::as_bytes) doesn't have to.
    #[inline]
    pub fn as_str(&self) -> &str {
        simdutf8::basic::from_utf8(self.as_bytes()).expect("it is made only from text")
    }

    /// Starts loading a long text into the cache. It was written thousands of records ago, perhaps by another core.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        let bytes = match &self.0 {
            Storage::Inline(_) => return,
            Storage::Heap(bytes) => bytes,
            Storage::Shared(text) => {
                text.prefetch_count();
                text.bytes()
            }
        };
        for at in [0, bytes.len() / 2, bytes.len().saturating_sub(1)] {
            prefetch_index(bytes, at);
        }
    }
}

impl From<&str> for RecordJson {
    #[inline]
    fn from(text: &str) -> Self {
        Self::from_prefix(text.as_bytes(), text.len())
    }
}

impl fmt::Display for RecordJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for RecordJson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl Serialize for RecordJson {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for RecordJson {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl serde::de::Visitor<'_> for Text {
            type Value = RecordJson;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E>(self, text: &str) -> Result<RecordJson, E> {
                Ok(text.into())
            }
        }

        deserializer.deserialize_str(Text)
    }
}
