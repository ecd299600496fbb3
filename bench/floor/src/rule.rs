//! The deadline rule for starts and ends. It writes its lines straight into the output's buffer.

use serde::{Serialize, Serializer};
use smallvec::SmallVec;

use crate::read::Event;
use crate::store::NO_TIMER;

/// Short text stays in the slot.
pub struct Json(SmallVec<[u8; 40]>);

#[derive(Serialize)]
pub enum Case {
    Early(Vec<(i64, Json)>),
    Waiting { start: i64, deadline: i64, event: Json },
    Closed { start: i64, deadline: i64, ended: bool },
}

pub struct Deadline {
    pub lines: Vec<u8>,
    within: i64,
    remember: i64,
    stop: i64,
    /// The days last written, and their text.
    days: [(i64, [u8; 24]); 4],
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl Deadline {
    pub fn new(within: i64, remember: i64, stop: i64) -> Self {
        Self { lines: Vec::new(), within, remember, stop, days: [(i64::MIN, [0; 24]); 4] }
    }

    /// Returns the key's timer, if it moves.
    #[inline(always)]
    pub fn on_event(
        &mut self,
        key: &str,
        case: &mut Option<Case>,
        event: &Event,
        json: &[u8],
    ) -> Option<i64> {
        if event.is_end {
            return self.end(key, case, event.time, json);
        }
        if let Some(Case::Waiting { start, deadline, .. } | Case::Closed { start, deadline, .. }) = *case {
            self.line("duplicate", key, event.time, Some((start, deadline)), false, json);
            return None;
        }
        let (start, deadline) = (event.time, event.time + self.within);
        let mut timer = deadline;
        if let Some(Case::Early(early)) =
            case.replace(Case::Waiting { start, deadline, event: Json(SmallVec::from_slice(json)) })
        {
            early.iter().for_each(|(_, json)| timer = self.end(key, case, start, &json.0).unwrap_or(timer));
        }
        Some(timer)
    }

    fn end(&mut self, key: &str, case: &mut Option<Case>, time: i64, json: &[u8]) -> Option<i64> {
        let (outcome, start, deadline, json) = match case.get_or_insert_with(|| Case::Early(Vec::new())) {
            Case::Early(early) => {
                early.push((time, Json(SmallVec::from_slice(json))));
                return Some(early[0].0 + self.within.max(self.remember));
            }
            Case::Waiting { start, deadline, event } => ("completed", *start, *deadline, &event.0[..]),
            Case::Closed { start, deadline, ended: false } => ("completed_late", *start, *deadline, json),
            Case::Closed { start, deadline, .. } => {
                self.line("duplicate", key, time, Some((*start, *deadline)), false, json);
                return None;
            }
        };
        self.line(outcome, key, time, Some((start, deadline)), true, json);
        *case = Some(Case::Closed { start, deadline, ended: true });
        Some(time + self.remember)
    }

    /// Returns the key's next timer.
    #[inline(always)]
    pub fn on_timer(&mut self, key: &str, case: &mut Option<Case>, time: i64) -> i64 {
        match case {
            Some(Case::Waiting { start, deadline, event }) if *deadline < self.stop => {
                self.line("timed_out", key, time, Some((*start, *deadline)), false, &event.0);
                *case = Some(Case::Closed { start: *start, deadline: *deadline, ended: false });
                return time + self.remember;
            }
            Some(Case::Waiting { start, deadline, event }) => {
                self.line("open", key, time, Some((*start, *deadline)), false, &event.0)
            }
            Some(Case::Early(early)) => {
                let (time, json) = early.remove(0);
                self.line("unmatched", key, time, None, false, &json.0);
                if let Some((next, _)) = early.first() {
                    return next + self.within.max(self.remember);
                }
            }
            _ => {}
        }
        *case = None;
        NO_TIMER
    }

    #[inline(always)]
    fn line(
        &mut self,
        outcome: &str,
        key: &str,
        time: i64,
        term: Option<(i64, i64)>,
        has_end: bool,
        json: &[u8],
    ) {
        assert!(
            !key.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'))
        );
        let time = self.utc(time);
        let term = term.map(|(start, deadline)| (self.utc(start), self.utc(deadline)));
        let mut put = |text: &[u8]| self.lines.extend_from_slice(text);
        put(b"{\"outcome\":\"");
        put(outcome.as_bytes());
        put(b"\",\"key\":\"");
        put(key.as_bytes());
        put(b"\",\"time\":\"");
        put(&time);
        if let Some((start, deadline)) = term {
            put(b"\",\"start\":\"");
            put(&start);
            put(b"\",\"deadline\":\"");
            put(&deadline);
        }
        if has_end {
            put(b"\",\"end\":\"");
            put(&time);
        }
        put(b"\",\"event\":");
        put(json);
        put(b"}\n");
    }

    #[inline(always)]
    fn utc(&mut self, time: i64) -> [u8; 24] {
        let day = &mut self.days[(time as u64 / 86_400_000 % 4) as usize];
        if time.wrapping_sub(day.0) as u64 >= 86_400_000 {
            *day = day_of(time);
        }
        let (mut text, ms) = (day.1, (time - day.0) as u32);
        for (at, value) in
            [(11, ms / 3_600_000), (14, ms / 60_000 % 60), (17, ms / 1000 % 60), (21, ms % 100)]
        {
            (text[at], text[at + 1]) = (b'0' + (value / 10) as u8, b'0' + (value % 10) as u8);
        }
        text[20] = b'0' + (ms / 100 % 10) as u8;
        text
    }
}

#[cold]
fn day_of(time: i64) -> (i64, [u8; 24]) {
    let days = time.div_euclid(86_400_000);
    let (mut year, mut month, mut day) = (1970, 1, days);
    loop {
        let february = 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0));
        let length = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31][month - 1];
        if day < length {
            let text = format!("{year:04}-{month:02}-{:02}T00:00:00.000Z", day + 1);
            return (days * 86_400_000, text.as_bytes().try_into().unwrap());
        }
        (year, month, day) = (year + i64::from(month == 12), month % 12 + 1, day - length);
    }
}
