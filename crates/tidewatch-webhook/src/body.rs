//! Adds an id to a JSON body.

/// The text between the braces of a JSON object. `None` if the body is no object.
pub(crate) fn members(body: &[u8]) -> Option<&[u8]> {
    Some(body.trim_ascii().strip_prefix(b"{")?.strip_suffix(b"}")?.trim_ascii())
}

pub(crate) fn with_id(body: &[u8], id: &str) -> Option<Vec<u8>> {
    let members = members(body)?;
    let comma = if members.is_empty() { "" } else { "," };
    Some([b"{", members, format!(r#"{comma}"id":"{id}"}}"#).as_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_is_the_last_member_of_an_object() {
        assert_eq!(with_id(b" {\"a\":{}}\n", "j-0").unwrap(), br#"{"a":{},"id":"j-0"}"#);
        assert_eq!(with_id(b"{ }", "j-0").unwrap(), br#"{"id":"j-0"}"#);
        assert!(["", "{", "[{}]", "1"].iter().all(|body| with_id(body.as_bytes(), "j-0").is_none()));
    }
}
