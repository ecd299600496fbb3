//! The `windows`, `window_functions` and `processing_windows` scenarios.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidewatch::*;

use crate::runner::NamedStreams;
use crate::scenario::{Element, OutputRecord, key_of, ms};

pub const ID: &str = "windows";
const FIRINGS: ReducingState<u64> = ReducingState::new("firings", |a, b| a + b);

#[derive(Deserialize)]
pub struct Settings {
    window: Assigner,
    function: Option<WindowFunction>,
    #[serde(default)]
    allowed_lateness: u64,
    #[serde(default)]
    late_output: bool,
    #[serde(default)]
    all: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Assigner {
    Tumbling { size: u64, offset: i64 },
    Sliding { size: u64, slide: u64, offset: i64 },
    Session { gap: u64 },
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum WindowFunction {
    Contents,
    Reduce,
    Aggregate,
}

impl Assigner {
    /// The windows, and the offset to align them to. Sessions have no offset.
    fn windows(self) -> (Windows<Element>, Option<i64>) {
        match self {
            Self::Tumbling { size, offset } => (Windows::tumbling(ms(size)), Some(offset)),
            Self::Sliding { size, slide, offset } => (Windows::sliding(ms(size), ms(slide)), Some(offset)),
            Self::Session { gap } => (Windows::session(ms(gap)), None),
        }
    }
}

pub fn by_event_time<'job>(
    job: &'job Job,
    input: Stream<'job, Element>,
    settings: &Settings,
) -> NamedStreams<'job> {
    let (windows, offset) = settings.window.windows();
    let windows = offset.into_iter().map(EventTime::from_unix_millis).fold(windows, Windows::aligned_to);
    let late = settings.late_output.then(|| job.side_output("late"));
    let main = match settings.all {
        true => with_lateness(
            input.map(|element| Element { key: "all".to_owned(), ..element }).window_all(windows),
            late,
            settings,
        ),
        false => with_lateness(input.key_by(key_of).window(windows), late, settings),
    };
    let late = late.map(|late| ("late", main.side_output(&late).map(OutputRecord::from_late)));
    late.into_iter().chain([("main", main)]).collect()
}

fn with_lateness<'job, K: Key>(
    windowed: WindowedStream<'job, K, Element>,
    late: Option<SideOutput<Element>>,
    settings: &Settings,
) -> Stream<'job, OutputRecord> {
    let windowed = windowed.allowed_lateness(ms(settings.allowed_lateness));
    apply_function(late.iter().fold(windowed, WindowedStream::late_records_to), settings)
}

pub fn by_processing_time<'job>(input: Stream<'job, Element>, settings: &Settings) -> NamedStreams<'job> {
    let (windows, offset) = settings.window.windows();
    let offset = offset.map(ProcessingTime::from_unix_millis);
    let windows = offset.into_iter().fold(windows.by_processing_time(), Windows::aligned_to);
    vec![("main", apply_function(input.key_by(key_of).window(windows), settings))]
}

fn apply_function<'job, K: Key, Time: TimeDomain + Serialize>(
    windowed: WindowedStream<'job, K, Element, Time>,
    settings: &Settings,
) -> Stream<'job, OutputRecord> {
    let has_window_count =
        settings.function.is_some() && !matches!(settings.window, Assigner::Session { .. });
    match settings.function.unwrap_or(WindowFunction::Contents) {
        WindowFunction::Contents => windowed.process(
            ID,
            ReportFiring::new(has_window_count, |elements: Vec<Element>| {
                let mut values = Vec::from_iter(elements.iter().map(|element| element.value));
                values.sort_unstable();
                json!({ "values": values })
            }),
        ),
        WindowFunction::Reduce => {
            let apply_function =
                ReportFiring::new(has_window_count, |only: Vec<Element>| json!({ "sum": only[0].value }));
            windowed.reduce_and_process(ID, |a, b| Element { value: a.value + b.value, ..a }, apply_function)
        }
        WindowFunction::Aggregate => windowed.aggregate_and_process(
            ID,
            SumAndSize,
            ReportFiring::new(has_window_count, |mut only| only.remove(0)),
        ),
    }
}

pub struct SumAndSize;

impl AggregateFunction for SumAndSize {
    type In = Element;
    type Accumulator = (i64, u64);
    type Out = Value;

    fn create_accumulator(&self) -> (i64, u64) {
        (0, 0)
    }

    fn add(&self, element: &Element, accumulator: &mut (i64, u64)) {
        self.merge(accumulator, (element.value, 1));
    }

    fn get_result(&self, (sum, size): &(i64, u64)) -> Value {
        json!({ "sum": sum, "size": size })
    }

    fn merge(&self, accumulator: &mut (i64, u64), (sum, size): (i64, u64)) {
        *accumulator = (accumulator.0 + sum, accumulator.1 + size);
    }
}

/// Emits a record for each firing: the window's bounds, its result, and how often its key has fired.
struct ReportFiring<K, T, Time> {
    has_window_count: bool,
    describe: fn(Vec<T>) -> Value,
    types: PhantomData<fn(K) -> Time>,
}

impl<K, T, Time> ReportFiring<K, T, Time> {
    fn new(has_window_count: bool, describe: fn(Vec<T>) -> Value) -> Self {
        Self { has_window_count, describe, types: PhantomData }
    }
}

impl<K: Key, T: 'static, Time: TimeDomain + Serialize> ProcessWindowFunction for ReportFiring<K, T, Time> {
    type Key = K;
    type In = T;
    type Out = OutputRecord;
    type Time = Time;

    fn declare_state(&self, states: &mut States) {
        states.declare(&FIRINGS);
    }

    fn process(
        &self,
        window: Window<Time>,
        items: impl Iterator<Item = T>,
        cx: &mut WindowContext<K, OutputRecord>,
    ) -> Result<()> {
        let mut fields = (self.describe)(items.collect());
        FIRINGS.add(cx, 1)?;
        (fields["start"], fields["end"], fields["count"]) =
            (json!(window.start), json!(window.end), json!(FIRINGS.get(cx)?));
        match window.end.into() {
            TimerTime::Processing(_) => fields["clock"] = json!(cx.processing_time()),
            TimerTime::Event(_) => {
                fields["watermark"] = json!(cx.watermark());
                if self.has_window_count {
                    FIRINGS.add(&cx.window_state(), 1)?;
                    fields["window_count"] = json!(FIRINGS.get(&cx.window_state())?);
                }
            }
        }
        cx.collect(OutputRecord::new(json!(cx.key()).as_str().unwrap_or("all"), fields));
        Ok(())
    }
}
