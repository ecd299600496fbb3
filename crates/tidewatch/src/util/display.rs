//! Formats durations, instants, counts and untrusted text for messages.

use std::fmt;
use std::time::Duration;

/// The two largest units of a duration, such as `1h 30m`.
pub fn duration_in_words(duration: Duration) -> String {
    let millis = duration.as_millis();
    let parts = [
        (millis / 86_400_000, "d"),
        (millis / 3_600_000 % 24, "h"),
        (millis / 60_000 % 60, "m"),
        (millis / 1000 % 60, "s"),
        (millis % 1000, "ms"),
    ];
    let largest = parts.into_iter().skip_while(|part| part.0 == 0).take(2).filter(|part| part.0 > 0);
    let shown: Vec<_> = largest.map(|(count, unit)| format!("{count}{unit}")).collect();
    if shown.is_empty() { "0s".to_owned() } else { shown.join(" ") }
}

/// Writes an instant as `2026-03-01 10:30:00 UTC`, with milliseconds only if it has some.
pub(crate) fn write_instant(f: &mut fmt::Formatter<'_>, unix_millis: i64) -> fmt::Result {
    match jiff::Timestamp::from_millisecond(unix_millis) {
        Ok(time) if unix_millis % 1000 == 0 => write!(f, "{}", time.strftime("%F %T UTC")),
        Ok(time) => write!(f, "{}", time.strftime("%F %T%.3f UTC")),
        Err(_) => write!(f, "Unix millisecond {unix_millis}"),
    }
}

/// A count with its noun, such as `1 record` or `1,200 records`.
pub fn count_in_words(count: u64, noun: &str) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    format!("{} {noun}{}", groups.join(","), if count == 1 { "" } else { "s" })
}

/// Escapes control characters, so that a record quoted in a message can't pass for a log line of its own.
pub(crate) fn on_one_line(text: String) -> String {
    let spelled = |ch: char| if ch.is_control() { ch.escape_default().to_string() } else { ch.to_string() };
    if text.contains(char::is_control) { text.chars().map(spelled).collect() } else { text }
}

/// Cuts `text` to this many characters, and marks a cut with `…`.
pub(crate) fn shortened(mut text: String, characters: usize) -> String {
    if let Some((cut, _)) = text.char_indices().nth(characters) {
        text.replace_range(cut.., "…");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_show_their_two_largest_units() {
        let shown =
            [0, 250, 1_800_000, 5_401_000, 86_460_000].map(Duration::from_millis).map(duration_in_words);
        assert_eq!(shown, ["0s", "250ms", "30m", "1h 30m", "1d"]);
    }

    #[test]
    fn counts_have_their_thousands_marked() {
        assert_eq!(
            [1, 999, 1_200_000].map(|count| count_in_words(count, "key")),
            ["1 key", "999 keys", "1,200,000 keys"]
        );
    }
}
