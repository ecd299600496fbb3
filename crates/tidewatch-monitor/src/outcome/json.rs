//! A line's JSON form.

use std::io::Write;

use tidewatch::EventTime;

use super::{Line, Rejection};
use crate::text::json_string;
use crate::time::UtcText;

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
                ];
                flags.iter().filter(|flag| flag.0).for_each(|flag| out.extend_from_slice(flag.1.as_bytes()));
                out.extend_from_slice(br#","event":"#);
                out.extend_from_slice(decision.event.as_bytes());
            }
            Self::Rejection(rejection) => {
                let Rejection { key, time, reason, position, raw, .. } = &**rejection;
                let time = time.map(|time| UtcText::of(time).to_string());
                let position = serde_json::to_string(position).unwrap_or_default();
                let [key, time, reason, raw] =
                    [key.as_deref(), time.as_deref(), Some(reason), Some(raw)].map(serde_json::Value::from);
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
        UtcText::beside(time, Some(known)).push_to(out);
        out.push(b'"');
    }
}
