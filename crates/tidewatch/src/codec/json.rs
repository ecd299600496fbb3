//! Shows stored values as JSON, for tools that don't have the job's types.

use std::fmt;

use rmpv::Value;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::error::Result;

/// The limit on map keys nested in map keys. Each becomes a JSON string, and each level doubles the backslashes.
const MAX_KEY_DEPTH: usize = 4;

/// A stored value, shown as JSON with its fields in their order. Bytes are a string of `0x` and hexadecimal digits.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Box<RawValue>);

impl Json {
    pub(crate) fn of(value: &Value) -> Self {
        Self::within_keys(value, 0)
    }

    fn within_keys(value: &Value, key_depth: usize) -> Self {
        Self(serde_json::value::to_raw_value(&AsJson { value, key_depth }).unwrap_or_default())
    }

    pub(crate) fn of_typed(value: &impl Serialize) -> Result<Self> {
        let mut bytes = Vec::new();
        super::append(&mut bytes, value)?;
        Ok(Self::of(&super::decode(&bytes)?))
    }

    /// Shows the bytes of a user's own codec: as text if they are printable UTF-8, and otherwise in hexadecimal.
    pub(crate) fn of_opaque(bytes: &[u8]) -> Self {
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control));
        Self::of(&text.map_or_else(|| bytes.into(), Value::from))
    }

    pub(crate) fn pair(first: &Self, second: &Self) -> Self {
        Self(serde_json::value::to_raw_value(&(first, second)).unwrap_or_default())
    }

    /// Deserializes the JSON as `T`, or returns `None` if it doesn't fit.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.0.get()).ok()
    }

    /// The form in which `explain` takes a key: a string without its quotes, and anything else as JSON.
    pub fn to_text(&self) -> String {
        self.parse().unwrap_or_else(|| self.to_string())
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.get())
    }
}

struct AsJson<'a> {
    value: &'a Value,
    /// How many map keys the value is nested in.
    key_depth: usize,
}

impl Serialize for AsJson<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (key_depth, part) = (self.key_depth, |value| Self { value, ..*self });
        match self.value {
            _ if key_depth > MAX_KEY_DEPTH => serializer.serialize_str("…"),
            Value::Binary(bytes) | Value::Ext(_, bytes) => {
                serializer.serialize_str(&format!("0x{}", hex::encode(bytes)))
            }
            Value::F32(number) if !number.is_finite() => serializer.collect_str(number),
            Value::F64(number) if !number.is_finite() => serializer.collect_str(number),
            Value::Array(items) => serializer.collect_seq(items.iter().map(part)),
            Value::Map(entries) => {
                let as_text = |key| Json::within_keys(key, key_depth + 1).to_text();
                let name = |key| Value::as_str(key).map_or_else(|| as_text(key), str::to_owned);
                serializer.collect_map(entries.iter().map(|(key, value)| (name(key), part(value))))
            }
            plain => plain.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn what_json_lacks_is_spelled_as_text() {
        #[derive(Serialize)]
        struct Odd {
            z: BTreeMap<(u8, u8), f64>,
            a: serde_bytes::ByteBuf,
            large: u64,
        }
        let odd = Odd { z: [((1, 2), f64::NAN)].into(), a: vec![0, 255].into(), large: u64::MAX };
        let expected = r#"{"z":{"[1,2]":"NaN"},"a":"0x00ff","large":18446744073709551615}"#;
        assert_eq!(Json::of_typed(&odd).unwrap().to_string(), expected);
    }
}
