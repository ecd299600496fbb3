//! MongoDB's Extended JSON, which wraps a value in an object that names its type: `{"$oid":"…"}` or `{"$date":…}`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tidewatch::EventTime;

use crate::time::UtcText;

/// The text of the value that a JSON object stands for, if it is such a wrapper.
pub(crate) fn unwrap(json: &str) -> Option<String> {
    if !json.strip_prefix('{')?.trim_ascii_start().starts_with("\"$") {
        return None;
    }
    let Value::Object(wrapper) = serde_json::from_str(json).ok()? else { return None };
    // The older form has `$type` beside `$binary`.
    if let (Some(Value::String(base64)), Some(subtype)) = (wrapper.get("$binary"), wrapper.get("$type")) {
        return binary(base64, subtype.as_str()?);
    }
    let (name, value) = wrapper.iter().next().filter(|_| wrapper.len() == 1)?;
    match (name.as_str(), value) {
        (
            "$oid" | "$date" | "$uuid" | "$symbol" | "$numberInt" | "$numberLong" | "$numberDouble"
            | "$numberDecimal",
            Value::String(text),
        ) => Some(text.clone()),
        // This number is always milliseconds, so it must not go through the guess by its count of digits.
        ("$date", Value::Number(millis)) => millis.as_i64().map(instant),
        ("$date", long) => long.get("$numberLong")?.as_str()?.parse().ok().map(instant),
        ("$timestamp", parts) => parts.get("t")?.as_i64()?.checked_mul(1000).map(instant),
        ("$binary", parts) => binary(parts.get("base64")?.as_str()?, parts.get("subType")?.as_str()?),
        ("$undefined", _) => Some(String::new()),
        _ => None,
    }
}

fn instant(unix_millis: i64) -> String {
    UtcText::of(EventTime::from_unix_millis(unix_millis)).to_string()
}

/// Formats a UUID in its usual form and other bytes in hexadecimal, as for Parquet.
fn binary(base64: &str, subtype: &str) -> Option<String> {
    let bytes = BASE64_STANDARD.decode(base64).ok()?;
    Some(match uuid::Uuid::from_slice(&bytes) {
        Ok(uuid) if matches!(subtype, "4" | "04") => uuid.to_string(),
        _ => format!("0x{}", hex::encode(bytes)),
    })
}
