//! The text that an event carries.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use prefetch_index::prefetch_index;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::RecordJson;

/// The JSON that lines show for an event's record, and the record's own text if that differs and may be kept.
pub(crate) struct RecordText {
    pub(crate) json: RecordJson,
    pub(crate) raw: Option<RawText>,
}

/// A record's own text, which serves only to break ties. It is a range of text that records from about the same time
/// share, so it costs no allocation and is seldom touched.
pub(crate) struct RawText {
    pub(crate) shared: Arc<str>,
    pub(crate) range: Range<u32>,
}

impl RawText {
    fn as_str(&self) -> &str {
        &self.shared[self.range.start as usize..self.range.end as usize]
    }
}

impl From<&str> for RawText {
    fn from(text: &str) -> Self {
        Self { shared: text.into(), range: 0..text.len() as u32 }
    }
}

impl RecordText {
    /// Starts loading what is on the heap, which is about to be kept or freed.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        self.json.prefetch();
        self.raw.as_ref().inspect(|raw| prefetch_index(raw.shared.as_bytes(), 0));
    }

    /// What orders two records that are otherwise tied.
    pub(super) fn rank(&self) -> (&[u8], &[u8]) {
        let json = self.json.as_bytes();
        (self.raw.as_ref().map_or(json, |raw| raw.as_str().as_bytes()), json)
    }
}

impl From<&str> for RecordText {
    fn from(json: &str) -> Self {
        Self { json: json.into(), raw: None }
    }
}

/// The stored form is a key, which is not used, the record and the JSON. Either of those two is empty if the other serves.
impl Serialize for RecordText {
    #[inline]
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ("", self.raw.as_ref().map_or("", RawText::as_str), &self.json).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RecordText {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

        let (Text(_), Text(raw), Text(json)) = Deserialize::deserialize(deserializer)?;
        Ok(match (&*raw, &*json) {
            (only, "") | ("", only) => only.into(),
            (raw, json) => Self { json: json.into(), raw: Some(raw.into()) },
        })
    }
}
