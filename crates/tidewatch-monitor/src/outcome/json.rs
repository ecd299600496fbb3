//! A line's JSON form.

use std::io::Write;
use std::time::Duration;

use tidewatch_formats::text::json_string;
use tidewatch_formats::time::UtcText;

use super::{Decision, Details, Line, Outcome, Rejection};

const OPENING_BYTES: usize = 48;

/// For each outcome, a line's text up to its key, padded so that a copy has a fixed size; and that text's length.
const OPENINGS: [([u8; OPENING_BYTES], usize); Outcome::ALL.len()] = {
    let (mut openings, mut index) = ([([0; OPENING_BYTES], 0); Outcome::ALL.len()], 0);
    while index < Outcome::ALL.len() {
        let pieces = [r#"{"outcome":""#, Outcome::ALL[index].name(), r#"","key":"#];
        let ((text, length), mut piece) = (&mut openings[Outcome::ALL[index] as usize], 0);
        while piece < pieces.len() {
            let bytes = pieces[piece].as_bytes();
            text.split_at_mut(*length).1.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
            (*length, piece) = (*length + bytes.len(), piece + 1);
        }
        index += 1;
    }
    openings
};

impl Line {
    /// Appends the line as a JSON object, with no line break.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        let ((opening, length), start) = (&OPENINGS[self.outcome() as usize], out.len());
        out.extend_from_slice(opening);
        out.truncate(start + length);
        match self {
            Self::Decision(decision) => decision.write_members(out),
            Self::Rejection(rejection) => rejection.write_members(out),
        }
        if let Some(rule) = self.rule() {
            out.extend_from_slice(br#","rule":"#);
            push_string(out, rule);
        }
        out.push(b'}');
    }
}

impl Decision {
    /// From the key's value to the event.
    #[inline(always)]
    fn write_members(&self, out: &mut Vec<u8>) {
        push_string(out, &self.key);
        let time = UtcText::of(self.time);
        let text = |other| if other == self.time { time } else { UtcText::near(other, time) };
        push_time(out, br#","time":""#, Some(time));
        push_time(out, br#","start":""#, self.start().map(|start| UtcText::near(start, time)));
        push_time(out, br#","deadline":""#, self.deadline().map(text));
        push_time(out, br#","end":""#, self.end().map(|_| time));
        push_time(out, br#","last_seen":""#, self.last_seen().map(|seen| UtcText::near(seen, time)));
        if self.is_final | self.quiet | self.late | self.in_time | self.after_cancel | self.details.is_some()
        {
            self.write_rare_members(out);
        }
        out.extend_from_slice(br#","event":"#);
        out.extend_from_slice(self.event.as_bytes());
    }

    #[inline(never)]
    fn write_rare_members(&self, out: &mut Vec<u8>) {
        let Details { left, amount, received, paused, never_seen, .. } = self.details();
        for (name, duration) in [
            (r#","elapsed_seconds":"#, self.elapsed().filter(|_| self.is_final)),
            (r#","left_seconds":"#, left),
        ] {
            if let Some(duration) = duration {
                out.extend_from_slice(name.as_bytes());
                Self::write_seconds(duration, out);
            }
        }
        if let Some((amount, received)) = amount.zip(received) {
            // Writing to memory can't fail.
            _ = write!(out, r#","amount":{amount},"received":{received}"#);
        }
        let flags = [
            (self.quiet, r#","quiet":true"#),
            (self.late, r#","late":true"#),
            (self.in_time, r#","in_time":true"#),
            (self.after_cancel, r#","after_cancel":true"#),
            (paused, r#","paused":true"#),
            (never_seen, r#","never_seen":true"#),
        ];
        flags.iter().filter(|flag| flag.0).for_each(|flag| out.extend_from_slice(flag.1.as_bytes()));
    }

    /// Appends a duration as a number of seconds, with no needless zeros.
    pub fn write_seconds(duration: Duration, out: &mut Vec<u8>) {
        out.extend_from_slice(itoa::Buffer::new().format(duration.as_secs()).as_bytes());
        if let millis @ 1.. = duration.subsec_millis() {
            let [first, second, third] =
                [millis / 100, millis / 10 % 10, millis % 10].map(|it| b'0' + it as u8);
            out.extend_from_slice(&[b'.', first, second, third]);
            out.truncate(out.len() - usize::from(millis % 10 == 0) - usize::from(millis % 100 == 0));
        }
    }
}

impl Rejection {
    /// From the key's value to the raw text.
    #[inline(never)]
    fn write_members(&self, out: &mut Vec<u8>) {
        let Self { key, time, reason, position, raw, .. } = self;
        let time = time.map(|time| UtcText::of(time).to_string());
        let position = serde_json::to_string(position).unwrap_or_default();
        let texts = [key.as_deref(), time.as_deref(), Some(reason), raw.as_deref()];
        let [key, time, reason, raw] = texts.map(serde_json::Value::from);
        // Writing to memory can't fail.
        _ = write!(out, r#"{key},"time":{time},"reason":{reason},"position":{position},"raw":{raw}"#);
    }
}

#[inline(always)]
fn push_string(out: &mut Vec<u8>, text: &str) {
    json_string(text, |piece| out.extend_from_slice(piece.as_bytes()));
}

/// `member` has the comma, the name and the opening quote. They are appended with the time, in one copy of a fixed size.
#[inline(always)]
fn push_time<const N: usize>(out: &mut Vec<u8>, member: &[u8; N], time: Option<UtcText>) {
    if let Some(time) = time {
        let mut text = [b'"'; 40];
        text[..N].copy_from_slice(member);
        text[N..N + 24].copy_from_slice(&time.bytes());
        out.extend_from_slice(&text[..N + 25]);
    }
}

#[cfg(test)]
mod tests {
    use tidewatch::EventTime;

    use super::*;

    #[test]
    fn every_outcome_has_its_name_and_elapsed_seconds_are_written_as_a_float_would_be() {
        let at = EventTime::from_unix_millis;
        for (&outcome, millis) in Outcome::ALL.iter().cycle().zip((0..30_000).chain([315_569_519_999_999])) {
            let line = Decision::new(outcome, &"k".into(), at(millis), "{}".into());
            let (line, mut json) =
                (Decision { since: Some(at(0)).into(), is_final: true, ..line }, Vec::new());
            let elapsed =
                line.elapsed().map(|_| format!(r#","elapsed_seconds":{},"#, millis as f64 / 1000.0));
            Line::Decision(line).write_json(&mut json);
            let json = String::from_utf8(json).unwrap();
            assert!(
                json.starts_with(&format!(r#"{{"outcome":"{}","key":"k","time""#, outcome.name())),
                "{json}"
            );
            assert!(elapsed.is_none_or(|elapsed| json.contains(&elapsed)), "{json}");
        }
    }

    #[test]
    fn a_key_is_escaped_wherever_it_needs_it() {
        for (before, after) in (0..36).flat_map(|before| (0..36).map(move |after| (before, after))) {
            for odd in ["", "\"", "\\", "\x1f", "é"] {
                let (key, mut json) = ("k".repeat(before) + odd + &"k".repeat(after), Vec::new());
                push_string(&mut json, &key);
                assert_eq!(json, serde_json::to_vec(&key).unwrap());
            }
        }
    }

    #[test]
    fn a_line_about_the_input_names_the_partition_and_has_no_event() {
        let [last_seen, time] = [0, 20_000].map(EventTime::from_unix_millis);
        let mut json = Vec::new();
        Line::Decision(Decision::about_input(Outcome::InputStalled, "payments[0]", time, last_seen))
            .write_json(&mut json);
        assert_eq!(
            str::from_utf8(&json).unwrap(),
            r#"{"outcome":"input_stalled","key":"payments[0]","time":"1970-01-01T00:00:20.000Z","last_seen":"1970-01-01T00:00:00.000Z","event":null}"#
        );
    }
}
