//! What windows do beyond the scenarios recorded from Flink.

use std::cell::Cell;

use tidewatch::connector::{Collector, ListSource};
use tidewatch::testing::{Input, JobHarness, Output};
use tidewatch::*;

use crate::support::{Call, Script, Site, at, ms, up_to, wall};

const FIRST_RECORDS: ListState<i64> = ListState::new("first records");

/// Outputs a window's bounds and records, and the first records of all its firings so far.
struct Show;

type Shown = (i64, i64, Vec<i64>, Vec<i64>);

impl ProcessAllWindowFunction for Show {
    type In = i64;
    type Out = Shown;
    type Time = EventTime;

    fn declare_state(&self, states: &mut States) {
        states.declare(&FIRST_RECORDS);
    }

    fn process(
        &self,
        window: Window,
        records: impl Iterator<Item = i64>,
        cx: &mut WindowContext<AllRecords, Shown>,
    ) -> Result<()> {
        let records = Vec::from_iter(records);
        FIRST_RECORDS.push(&cx.window_state(), &records[0])?;
        let firsts = FIRST_RECORDS.iter(&cx.window_state())?.collect();
        cx.collect((window.start.unix_millis(), window.end.unix_millis(), records, firsts));
        Ok(())
    }

    fn clear(&self, _: Window, cx: &mut WindowContext<AllRecords, Shown>) -> Result<()> {
        cx.count("cleared");
        Ok(())
    }
}

type Windowed<'job> = WindowedStream<'job, AllRecords, i64>;

/// Runs records that are their own timestamps to the end.
fn shown(times: &[i64], windows: Windows<i64>, settings: fn(Windowed) -> Windowed) -> (Vec<Shown>, Counts) {
    let (job, out) = (Job::new(), Collector::new());
    let source = ListSource::new([times.iter().map(|&time| (at(time), time)).collect()]);
    let windowed = job.source("times", source, Watermarks::bounded_disorder(ms(5))).window_all(windows);
    settings(windowed).process("show", Show).sink("out", out.clone());
    let counts = job.run().unwrap().operator("show").unwrap().clone();
    (out.take(), counts)
}

fn contents(shown: Vec<Shown>) -> Vec<Vec<i64>> {
    shown.into_iter().map(|window| window.2).collect()
}

#[test]
fn the_end_of_the_input_fires_every_window_in_order_and_leaves_nothing() {
    let (windows, counts) =
        shown(&[3, 12], Windows::sliding(ms(20), ms(5)), |it| it.allowed_lateness(ms(100)));
    assert_eq!(Vec::from_iter(windows.iter().map(|window| window.0)), [-15, -10, -5, 0, 5, 10]);
    assert_eq!((counts.keys, counts.unfired_timers, counts.counters["cleared"]), (0, 0, 6));
}

#[test]
fn a_stopped_clock_leaves_the_unfinished_window_unfired() {
    let (windows, counts) =
        shown(&[3, 10], Windows::tumbling(ms(10)), |it| it.at_end_of_input(EndOfInput::StopClock));
    assert_eq!((contents(windows), counts.unfired_timers), (vec![vec![3]], 1));
}

#[test]
fn in_time_order_a_window_has_its_records_sorted() {
    assert_eq!(contents(shown(&[4, 2, 3], Windows::tumbling(ms(10)), |it| it).0), [[4, 2, 3]]);
    assert_eq!(
        contents(shown(&[4, 2, 3], Windows::tumbling(ms(10)), |it| it.in_time_order()).0),
        [[2, 3, 4]]
    );
}

#[test]
fn records_exactly_a_gap_apart_share_a_session_unless_it_has_fired() {
    assert_eq!(contents(shown(&[0, 10], Windows::session(ms(10)), |it| it).0), [[0, 10]]);
    assert_eq!(contents(shown(&[0, 10], Windows::session(ms(10)), |it| it.in_time_order()).0), [[0], [10]]);
}

#[test]
fn a_record_with_its_own_long_gap_joins_several_sessions_and_their_lists() {
    let gaps = Windows::session_by(|&time: &i64| ms(if time == 1 { 45 } else { 2 }));
    let (windows, _) = shown(&[0, 20, 40, 100, 1], gaps, |it| it.allowed_lateness(ms(1_000)));
    assert_eq!(windows[3], (0, 46, vec![0, 20, 40, 1], vec![0, 20, 40, 0]));
}

#[test]
fn records_at_the_ends_of_time_are_in_windows_too() {
    for time in [i64::MIN + 2, i64::MAX - 2] {
        let (windows, counts) = shown(&[time], Windows::sliding(ms(30), ms(10)).aligned_to(at(-7)), |it| it);
        assert_eq!((contents(windows), counts.keys), (vec![vec![time]; 3], 0));
    }
}

#[test]
fn wall_clock_windows_fire_once_are_not_late_downstream_and_are_not_lost_at_the_end() {
    let (numbers, sums) = (Input::<u32>::new(), Output::new());
    let mut harness = JobHarness::new(|job| {
        let windows = Windows::tumbling(ms(10)).by_processing_time();
        numbers
            .stream(job, "numbers")
            .window_all(windows)
            .reduce("sum", |a, b| a + b)
            .sink("sums", sums.clone());
    })
    .unwrap();
    harness.advance_watermark(&numbers, at(500)).unwrap();
    for (clock, number) in [(0, 1), (9, 2), (10, 4), (25, 8)] {
        harness.set_processing_time(wall(clock)).unwrap();
        harness.send(&numbers, at(501), number).unwrap();
    }
    harness.end_input(&numbers).unwrap();
    assert_eq!(sums.take(), [3, 4, 8].map(|sum| (at(501), sum)));
}

#[test]
fn impossible_windows_are_refused_before_the_job_runs() {
    let cases = [
        (Windows::tumbling(std::time::Duration::from_micros(900)), "at least a millisecond"),
        (Windows::sliding(ms(5), ms(0)), "at least a millisecond"),
        (Windows::sliding(ms(1 << 40), ms(1)), "a million windows"),
        (Windows::session(ms(5)).aligned_to(at(1)), "can't be aligned"),
    ];
    for (windows, message) in cases {
        let job = Job::new();
        Input::<i64>::new().stream(&job, "none").window_all(windows).process("show", Show).discard();
        let error = job.run().unwrap_err();
        assert!(error.operator() == Some("show") && error.to_string().contains(message), "{error}");
    }
}

#[test]
fn open_windows_of_another_size_or_lateness_are_refused() {
    for changed in [(20, 0), (10, 5)] {
        let (numbers, settings) = (Input::<i64>::new(), Cell::new((10, 0)));
        let mut harness = JobHarness::new(|job| {
            let (size, lateness) = settings.get();
            let windowed = numbers.stream(job, "numbers").window_all(Windows::tumbling(ms(size)));
            windowed.allowed_lateness(ms(lateness)).process("show", Show).discard();
        })
        .unwrap();
        harness.send(&numbers, at(1), 1).unwrap();
        settings.set(changed);
        let error = harness.restart(1).unwrap_err();
        assert!(error.is_mismatch() && error.to_string().contains("windows of 10 ms"), "{error}");
    }
}

struct Count;

impl ProcessWindowFunction for Count {
    type Key = u64;
    type In = (u64, String);
    type Out = usize;
    type Time = EventTime;

    fn process(
        &self,
        _: Window,
        records: impl Iterator<Item = Self::In>,
        cx: &mut WindowContext<u64, usize>,
    ) -> Result<()> {
        cx.collect(records.count());
        Ok(())
    }
}

#[test]
fn windows_larger_than_memory_resume_on_other_workers() {
    let site = Site::new();
    for (records, workers, stop) in [(150_000, 1, Some(Stop::new())), (300_000, 3, None)] {
        let job =
            site.job().with_workers(workers).with_memory(6 << 20).with_stop(stop.clone().unwrap_or_default());
        job.source(
            "texts",
            up_to(records, stop.as_ref(), |n| (at(n as i64), (n, "x".repeat(100)))),
            Watermarks::in_order(),
        )
        .key_by(|text| text.0 % 2)
        .window(Windows::tumbling(ms(200_000)))
        .process("count", Count)
        .sink_exactly_once("out", site.sink());
        job.run().unwrap();
    }
    let mut lines = site.lines();
    lines.sort();
    assert_eq!(lines, ["100000", "100000", "50000", "50000"]);
}

#[test]
fn an_alert_from_an_idle_operators_wall_clock_timer_is_not_late_for_a_window() {
    let (sensor, live, sums) = (Input::<u32>::new(), Input::<u32>::new(), Output::new());
    let mut harness = JobHarness::new(|job| {
        let alarm = Script::<u32, u32>::new(|call, _, cx| {
            match call {
                Call::Record(_) => cx.register_timer(wall(100)),
                _ => cx.collect(1),
            }
            Ok(())
        });
        let quiet = job.source("sensor", sensor.clone(), Watermarks::in_order().with_idleness(ms(5)));
        let alerts = quiet.key_by(|n| *n).process("alarm", alarm).map(|alert| alert);
        alerts
            .union(live.stream(job, "live"))
            .window_all(Windows::tumbling(ms(10)))
            .reduce("sum", |a, b| a + b)
            .sink("sums", sums.clone());
    })
    .unwrap();
    harness.send(&sensor, at(0), 7).unwrap();
    harness.set_processing_time(wall(50)).unwrap();
    harness.advance_watermark(&live, at(500)).unwrap();
    harness.set_processing_time(wall(100)).unwrap();
    harness.advance_watermark(&live, at(600)).unwrap();
    assert_eq!(sums.take(), [(at(509), 1)]);
}
