//! Finds the hashes that a key could have, from the text that a user types for it.

use rmpv::Value;

use crate::key::{KeyHash, KeyHasher};

/// Limits the combinations for a key whose JSON has many parts.
const MAX_INTERPRETATIONS: usize = 64;

/// The hashes of all the keys that `text` could stand for: a string, or the JSON of a number, a tuple or a struct.
pub(crate) fn hashes_for(text: &str) -> Vec<KeyHash> {
    let spellings =
        [Value::from(text), Value::from(text.trim())].into_iter().chain(serde_json::from_str(text).ok());
    let mut hasher = KeyHasher::default();
    let keys = spellings.flat_map(|value| interpretations(&value));
    let mut hashes: Vec<_> = keys.filter_map(|key| hasher.hash(&key).ok()).collect();
    hashes.sort_unstable();
    hashes.dedup();
    hashes
}

/// The values that are shown as this JSON. An object may be a struct, which is hashed without its field names, or a map
/// or a variant, which is hashed with them. A string may be bytes in hex.
fn interpretations(value: &Value) -> Vec<Value> {
    match value {
        Value::String(text) => {
            let digits = text.as_str().map(|text| text.strip_prefix("0x").unwrap_or(text).replace('-', ""));
            let bytes = digits.and_then(|digits| hex::decode(digits).ok()).map(Value::Binary);
            [value.clone()].into_iter().chain(bytes).collect()
        }
        Value::Array(items) => combinations(items.iter()).into_iter().map(Value::Array).collect(),
        Value::Map(entries) => {
            let as_map =
                |values: &[Value]| entries.iter().map(|entry| entry.0.clone()).zip(values.to_vec()).collect();
            let both = |values: Vec<Value>| [Value::Map(as_map(&values)), Value::Array(values)];
            combinations(entries.iter().map(|entry| &entry.1)).into_iter().flat_map(both).collect()
        }
        plain => vec![plain.clone()],
    }
}

fn combinations<'a>(parts: impl Iterator<Item = &'a Value>) -> Vec<Vec<Value>> {
    parts.fold(vec![Vec::new()], |heads, part| {
        let last = interpretations(part);
        let extended =
            heads.iter().flat_map(|head| last.iter().map(|tail| [head, std::slice::from_ref(tail)].concat()));
        extended.take(MAX_INTERPRETATIONS).collect()
    })
}

#[cfg(test)]
mod tests {
    use serde::Serialize;

    use super::*;
    use crate::codec::Json;

    fn is_found_by_its_text(key: impl Serialize) -> bool {
        hashes_for(&Json::of_typed(&key).unwrap().to_text())
            .contains(&KeyHasher::default().hash(&key).unwrap())
    }

    #[test]
    fn a_key_of_any_type_is_found_by_the_text_that_shows_it() {
        #[derive(Serialize)]
        enum Owner {
            Nobody,
            User { shop: &'static str, id: u64 },
        }
        #[derive(Serialize)]
        struct Cart {
            owner: Owner,
            id: serde_bytes::ByteBuf,
        }
        assert!(is_found_by_its_text("007") && is_found_by_its_text("7") && is_found_by_its_text(" a"));
        assert!(is_found_by_its_text(-7) && is_found_by_its_text(u64::MAX) && is_found_by_its_text(()));
        assert!(is_found_by_its_text(('a', true)) && is_found_by_its_text(Owner::Nobody));
        assert!(is_found_by_its_text(Cart {
            owner: Owner::User { shop: "ab", id: 3 },
            id: vec![1; 16].into()
        }));
    }
}
