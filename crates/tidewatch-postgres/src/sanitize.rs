//! Rewrites the parts of a text or a JSON text that PostgreSQL would reject, and leaves the rest as it was written.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// JSON of this length fits `jsonb`, whatever it holds.
const MAX_VALUE_BYTES: usize = 16 << 20;
/// The server's JSON parser recurses. This depth fits the smallest `max_stack_depth`.
const MAX_DEPTH: usize = 100;
/// `numeric` has room for 16,383 digits after the point, and more before it.
const MAX_DIGITS: u64 = 16_000;

/// Replaces NUL with U+FFFD, and truncates to [`MAX_VALUE_BYTES`].
pub(crate) fn sanitize_text(text: &str) -> Cow<'_, str> {
    let text = &text[..text.floor_char_boundary(MAX_VALUE_BYTES)];
    if text.contains('\0') { text.replace('\0', "\u{FFFD}").into() } else { text.into() }
}

pub(crate) fn sanitize_json(json: &str) -> Cow<'_, str> {
    // `IgnoredAny` checks only the grammar, and doesn't recurse.
    if json.len() > MAX_VALUE_BYTES || serde_json::from_str::<IgnoredAny>(json).is_err() {
        return as_string(json).into();
    }
    let (mut clean, mut copied) = (String::new(), 0);
    let (mut at, mut depth, mut too_deep_from) = (0, 0, 0);
    while let Some(&byte) = json.as_bytes().get(at) {
        let mut from = at;
        at += token_length(&json.as_bytes()[at..]);
        let replacement = match byte {
            b'[' | b'{' => {
                depth += 1;
                if depth == MAX_DEPTH + 1 {
                    too_deep_from = from;
                }
                None
            }
            b']' | b'}' => {
                depth -= 1;
                (depth == MAX_DEPTH).then(|| {
                    from = too_deep_from;
                    as_string(&json[from..at])
                })
            }
            _ if depth > MAX_DEPTH => None,
            b'"' => sanitize_string(&json[from..at]),
            b'-' | b'0'..=b'9' => is_too_long(&json[from..at]).then(|| as_string(&json[from..at])),
            _ => None,
        };
        if let Some(replacement) = replacement {
            clean.extend([&json[copied..from], &replacement]);
            copied = at;
        }
    }
    if copied == 0 { json.into() } else { (clean + &json[copied..]).into() }
}

/// The length of the string or number that valid JSON starts with. Any other token counts as one byte.
fn token_length(json: &[u8]) -> usize {
    match json[0] {
        b'"' => {
            let mut at = 1;
            while let Some(&byte) = json.get(at).filter(|&&byte| byte != b'"') {
                at += if byte == b'\\' { 2 } else { 1 };
            }
            at + 1
        }
        b'-' | b'0'..=b'9' => json.iter().take_while(|byte| b"0123456789+-.eE".contains(byte)).count(),
        _ => 1,
    }
}

/// Writes out each `\u` escape as its character, which also suits a database whose encoding is `SQL_ASCII`.
fn sanitize_string(string: &str) -> Option<String> {
    if !string.contains("\\u") {
        return None;
    }
    let (mut units, mut chars) = (Vec::new(), string[1..string.len() - 1].chars());
    while let Some(char) = chars.next() {
        let char = match char {
            '\\' => match chars.next()? {
                'u' => {
                    units.push(u16::from_str_radix(&chars.by_ref().take(4).collect::<String>(), 16).ok()?);
                    continue;
                }
                'b' => '\u{8}',
                'f' => '\u{c}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                itself => itself,
            },
            plain => plain,
        };
        units.extend_from_slice(char.encode_utf16(&mut [0; 2]));
    }
    Some(as_string(&String::from_utf16_lossy(&units)))
}

fn is_too_long(number: &str) -> bool {
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let shift = exponent.parse().map_or(u64::MAX, i64::unsigned_abs);
    shift.saturating_add(digits.len() as u64) > MAX_DIGITS
}

fn as_string(text: &str) -> String {
    serde_json::Value::from(sanitize_text(text)).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;

    #[test]
    fn sound_json_is_left_alone() {
        let json = r#" {"é\"": [1.50, -1e400, true, null, "]\\", 12345678901234567890123]} "#;
        assert!(matches!(sanitize_json(json), Cow::Borrowed(same) if same == json));
    }

    #[test]
    fn what_jsonb_refuses_is_mended() {
        for (json, clean) in [
            (r#"{"\u0000":"a\ud800\nb\udc00"}"#, "{\"\u{FFFD}\":\"a\u{FFFD}\\nb\u{FFFD}\"}"),
            (r#"["\ud83d\ude00\u0001", "\\u0000"]"#, r#"["😀\u0001", "\\u0000"]"#),
            (
                "[1e200000,-1E-20000,0e99999999999999999999,2]",
                r#"["1e200000","-1E-20000","0e99999999999999999999",2]"#,
            ),
            ("{\"a\0", "\"{\\\"a\u{FFFD}\""),
            ("", "\"\""),
        ] {
            assert_eq!(sanitize_json(json), clean);
        }
    }

    #[test]
    fn what_is_too_deep_becomes_a_string() {
        let nest = |depth, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
        assert_eq!(sanitize_json(&nest(MAX_DEPTH, "1")), nest(MAX_DEPTH, "1"));
        let deep = nest(100_000, r#""\u0000]""#);
        assert_eq!(
            sanitize_json(&nest(MAX_DEPTH, &format!("{deep},1"))),
            nest(MAX_DEPTH, &format!("{},1", as_string(&deep)))
        );
    }

    proptest! {
        #[test]
        fn anything_becomes_json_and_sound_json_keeps_its_meaning(
            json in r#"\[?"(\\u(00[0-4][0-2]|d83d|de00)|\\[bfnrt/"\\]|[éu\]"]){0,6}"(,-?[0-9](e[0-9])?)?\]?"#,
        ) {
            let clean: Value = serde_json::from_str(&sanitize_json(&json)).unwrap();
            if let Ok(sound) = serde_json::from_str::<Value>(&json) && !json.contains("\\u0000") {
                prop_assert_eq!(clean, sound);
            }
        }
    }
}
