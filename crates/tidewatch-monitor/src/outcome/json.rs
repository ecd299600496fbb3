//! A line's JSON form.

use std::io::Write;

use tidewatch::EventTime;
use tidewatch_formats::text::json_string;
use tidewatch_formats::time::UtcText;

use super::{Line, Rejection};

impl Line {
    /// Appends the line as a JSON object, with no line break.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(br#"{"outcome":""#);
        out.extend_from_slice(self.outcome().name().as_bytes());
        out.extend_from_slice(br#"","key":"#);
        match self {
            Self::Decision(decision) => {
                json_string(&decision.key, |piece| out.extend_from_slice(piece.as_bytes()));
                let time = UtcText::of(decision.time);
                push_time(out, br#","time":""#, Some(decision.time), time);
                push_time(out, br#","start":""#, decision.start(), time);
                push_time(out, br#","deadline":""#, decision.deadline, time);
                push_time(out, br#","end":""#, decision.end(), time);
                push_time(out, br#","last_seen":""#, decision.last_seen(), time);
                if let Some(elapsed) = decision.elapsed().filter(|_| decision.is_final) {
                    // Writing to memory can't fail.
                    _ = write!(out, r#","elapsed_seconds":{}"#, elapsed.as_millis() as f64 / 1000.0);
                }
                let flags = [
                    (decision.quiet, r#","quiet":true"#),
                    (decision.late, r#","late":true"#),
                    (decision.in_time, r#","in_time":true"#),
                    (decision.after_cancel, r#","after_cancel":true"#),
                ];
                flags.iter().filter(|flag| flag.0).for_each(|flag| out.extend_from_slice(flag.1.as_bytes()));
                out.extend_from_slice(br#","event":"#);
                out.extend_from_slice(decision.event.as_bytes());
            }
            Self::Rejection(rejection) => {
                let Rejection { key, time, reason, position, raw, .. } = &**rejection;
                let time = time.map(|time| UtcText::of(time).to_string());
                let position = serde_json::to_string(position).unwrap_or_default();
                let texts = [key.as_deref(), time.as_deref(), Some(reason), raw.as_deref()];
                let [key, time, reason, raw] = texts.map(serde_json::Value::from);
                // Writing to memory can't fail.
                _ = write!(out, r#"{key},"time":{time},"reason":{reason},"position":{position},"raw":{raw}"#);
            }
        }
        if let Some(rule) = self.rule() {
            out.extend_from_slice(br#","rule":"#);
            json_string(rule, |piece| out.extend_from_slice(piece.as_bytes()));
        }
        out.push(b'}');
    }
}

#[inline(always)]
fn push_time(out: &mut Vec<u8>, member: &[u8], time: Option<EventTime>, known: UtcText) {
    if let Some(time) = time {
        out.extend_from_slice(member);
        UtcText::near(time, Some(known)).push_to(out);
        out.push(b'"');
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outcome::{Decision, Outcome};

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
