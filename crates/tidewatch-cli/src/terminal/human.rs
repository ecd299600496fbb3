//! Times, sizes and text, formatted for people.

use tidewatch::EventTime;
pub use tidewatch::observe::{count_in_words as count, duration_in_words as duration};

/// Formats a time as `2026-03-01 10:30:00`, with milliseconds only if it has some.
pub fn time(time: EventTime) -> String {
    time.to_string().trim_end_matches(" UTC").to_owned()
}

pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

/// Escapes the characters that could steer a terminal or reorder a line. The escapes are JSON's, so a line of JSON
/// stays valid.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown += &format!("\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}
