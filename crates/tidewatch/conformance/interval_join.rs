//! The `interval_join` scenarios: two keyed streams, joined within time bounds, with side outputs for late records.

use std::ops::Bound;

use serde::Deserialize;
use serde_json::json;
use tidewatch::*;

use crate::runner::NamedStreams;
use crate::scenario::{Element, OutputRecord, key_of, ms};

#[derive(Deserialize)]
pub struct Settings {
    lower: i64,
    upper: i64,
    lower_inclusive: bool,
    upper_inclusive: bool,
    late_output: bool,
}

fn bound(millis: i64, inclusive: bool) -> Bound<Offset> {
    let distance = ms(millis.unsigned_abs());
    let offset = if millis < 0 { Offset::before(distance) } else { Offset::after(distance) };
    if inclusive { Bound::Included(offset) } else { Bound::Excluded(offset) }
}

pub fn build<'job>(
    job: &'job Job,
    left: Stream<'job, Element>,
    right: Stream<'job, Element>,
    settings: &Settings,
) -> NamedStreams<'job> {
    let late = ["late_left", "late_right"].map(|name| settings.late_output.then(|| job.side_output(name)));
    let [left, right] = [(left, late[0]), (right, late[1])]
        .map(|(stream, late)| late.iter().fold(stream.key_by(key_of), KeyedStream::late_records_to));
    let interval =
        (bound(settings.lower, settings.lower_inclusive), bound(settings.upper, settings.upper_inclusive));
    let main = left.interval_join(right, interval).process("join", ReportPair);
    let late =
        late.iter().flatten().map(|late| (late.name(), main.side_output(late).map(OutputRecord::from_late)));
    let mut streams = Vec::from_iter(late);
    streams.push(("main", main));
    streams
}

struct ReportPair;

impl ProcessJoinFunction for ReportPair {
    type Key = String;
    type Left = Element;
    type Right = Element;
    type Out = OutputRecord;

    fn process_element(
        &self,
        left: &Element,
        right: &Element,
        cx: &mut JoinContext<String, OutputRecord>,
    ) -> Result<()> {
        let (left_time, right_time) = (cx.left_timestamp(), cx.right_timestamp());
        let fields = json!({ "left_time": left_time, "right_time": right_time, "left": left.value, "right": right.value });
        cx.collect(OutputRecord::new(cx.key(), fields));
        Ok(())
    }
}
