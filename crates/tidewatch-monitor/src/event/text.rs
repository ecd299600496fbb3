//! The text that an event carries.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{RecordJson, SharedText};

/// The JSON that lines show for an event's record, and the record's own text if that differs and may be kept.
pub(crate) struct RecordText {
    pub(crate) json: RecordJson,
    /// It serves only to break ties.
    pub(crate) raw: Option<SharedText>,
}

impl RecordText {
    /// Starts loading what is on the heap, which is about to be kept or freed.
    #[inline(always)]
    pub(crate) fn prefetch(&self) {
        self.json.prefetch();
        self.raw.as_ref().inspect(|raw| raw.prefetch_count());
    }

    /// What orders two records that are otherwise tied.
    pub(super) fn rank(&self) -> (&[u8], &[u8]) {
        let json = self.json.as_bytes();
        (self.raw.as_ref().map_or(json, SharedText::bytes), json)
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
        let raw = simdutf8::basic::from_utf8(self.raw.as_ref().map_or(&[], SharedText::bytes));
        ("", raw.map_err(serde::ser::Error::custom)?, &self.json).serialize(serializer)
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
            (raw, json) => Self { json: json.into(), raw: Some(raw.as_bytes().into()) },
        })
    }
}
