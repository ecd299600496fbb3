//! Values as people read them.

use std::time::Duration;

use tidewatch::EventTime;
use tidewatch_monitor::UtcText;

/// `2026-03-01 10:30:00`, with milliseconds only if it has some.
pub fn time(time: EventTime) -> String {
    let text = UtcText::of(time).to_string().replace('T', " ");
    text.trim_end_matches('Z').trim_end_matches(".000").to_owned()
}

/// The two largest units, such as `1h 30m`.
pub fn duration(duration: Duration) -> String {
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

/// `1 record`, `1,200 records`.
pub fn count(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// The user's text, with whatever could steer a terminal or reorder a line spelled out as JSON
/// would, so that a line of JSON stays one.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_show_their_two_largest_units() {
        let shown =
            [0, 250, 1_800_000, 5_401_000, 86_460_000].map(|millis| duration(Duration::from_millis(millis)));
        assert_eq!(shown, ["0s", "250ms", "30m", "1h 30m", "1d"]);
    }
}
