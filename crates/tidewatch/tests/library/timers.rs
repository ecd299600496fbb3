use tidewatch::testing::KeyedHarness;
use tidewatch::*;

use crate::support::{Call, Script, at, ms, wall};

const A: TimerName = TimerName::new("a");
const B: TimerName = TimerName::new("b");

fn values<T>(outputs: Vec<(EventTime, T)>) -> Vec<T> {
    outputs.into_iter().map(|(_, value)| value).collect()
}

#[test]
fn a_timer_set_by_a_timer_fires_in_its_place_when_the_watermark_jumps() {
    for open in [KeyedHarness::new, KeyedHarness::in_time_order] {
        let mut harness = open(Script::new(|call: Call<()>, _, cx| {
            match call {
                Call::Record(()) => [10, 30].into_iter().for_each(|time| cx.register_timer(at(time))),
                _ if cx.timestamp() == at(10) => cx.register_timer(at(20)),
                _ => {}
            }
            cx.collect(cx.timestamp().unix_millis());
            Ok(())
        }))
        .unwrap();
        harness.process(1, at(0), ()).unwrap();
        harness.advance_watermark(at(100)).unwrap();
        assert_eq!(values(harness.take_output()), [0, 10, 20, 30]);
        assert_eq!((harness.key_count(), harness.timer_count()), (0, 0));
    }
}

#[test]
fn setting_a_name_again_moves_its_timer_even_to_the_other_clock() {
    let mut harness = KeyedHarness::new(Script::new(|call: Call<u8>, _, cx| {
        match call {
            Call::Record(0) => {
                cx.set_timer(A, at(10));
                cx.set_timer(A, at(20));
                cx.set_timer(B, at(20));
                cx.register_timer(at(20));
                assert_eq!(cx.timer(A), Some(at(20).into()));
            }
            Call::Record(1) => cx.set_timer(A, wall(5)),
            Call::Record(_) => cx.cancel_timer(B),
            Call::Timer(timer) | Call::Unfired(timer) => cx.collect((*cx.key(), timer.name, timer.time)),
        }
        Ok(())
    }))
    .unwrap();
    harness.process(1, at(0), 0).unwrap();
    harness.advance_watermark(at(20)).unwrap();
    assert_eq!(values(harness.take_output()), [None, Some(A), Some(B)].map(|name| (1, name, at(20).into())));

    (0..3).for_each(|step| harness.process(2, at(0), step).unwrap());
    assert_eq!(harness.timers(&2).len(), 2);
    harness.advance_watermark(at(21)).unwrap();
    harness.set_processing_time(wall(5)).unwrap();
    assert_eq!(values(harness.take_output()), [(2, None, at(20).into()), (2, Some(A), wall(5).into())]);
}

#[test]
fn a_processing_timer_s_output_is_stamped_so_that_it_is_not_late() {
    let mut harness = KeyedHarness::new(Script::new(|call: Call<()>, _, cx| {
        match call {
            Call::Record(()) => cx.register_timer(cx.processing_time() + ms(5_000)),
            _ => cx.collect(cx.processing_time()),
        }
        Ok(())
    }))
    .unwrap();
    harness.set_processing_time(wall(100)).unwrap();
    harness.process(1, at(7), ()).unwrap();
    harness.advance_watermark(at(1_000_000)).unwrap();
    harness.set_processing_time(wall(5_099)).unwrap();
    assert_eq!(harness.take_output(), []);
    harness.set_processing_time(wall(5_100)).unwrap();
    assert_eq!(harness.take_output(), [(at(1_000_001), wall(5_100))]);
}

#[test]
fn keys_at_one_instant_fire_in_an_order_that_arrival_does_not_change() {
    let fire = |keys: Vec<u32>| {
        let mut harness = KeyedHarness::new(Script::new(|call: Call<()>, _, cx| {
            match call {
                Call::Record(()) => cx.register_timer(at(10)),
                _ => cx.collect(*cx.key()),
            }
            Ok(())
        }))
        .unwrap();
        keys.into_iter().for_each(|key| harness.process(key, at(0), ()).unwrap());
        harness.advance_watermark(at(10)).unwrap();
        values(harness.take_output())
    };
    assert_eq!(fire((0..50).collect()).len(), 50);
    assert_eq!(fire((0..50).collect()), fire((0..50).rev().collect()));
}

fn ticking() -> Script<(), String> {
    Script::new(|call, _, cx| {
        match call {
            Call::Record(()) => cx.set_timer(B, wall(1)),
            Call::Timer(_) => cx.collect(format!("fired {}", cx.timestamp().unix_millis())),
            Call::Unfired(timer) => {
                cx.collect(format!("unfired {:?}", timer.time));
                return Ok(());
            }
        }
        if cx.timer(A).is_none() {
            cx.set_timer(A, cx.timestamp() + ms(10));
        }
        Ok(())
    })
}

fn run_to_the_end(function: Script<(), String>) -> (Vec<String>, u64) {
    let mut harness = KeyedHarness::in_time_order(function).unwrap();
    harness.process(1, at(0), ()).unwrap();
    harness.process(1, at(30), ()).unwrap();
    harness.end_input().unwrap();
    assert!(harness.process(1, at(31), ()).is_err());
    (values(harness.take_output()), harness.counts().unfired_timers)
}

#[test]
fn at_the_end_pending_timers_fire_and_those_they_set_are_reported() {
    let (lines, unfired) = run_to_the_end(ticking());
    let unfired_lines = ["unfired Event(EventTime(40))", "unfired Processing(ProcessingTime(1))"];
    assert_eq!(lines, [&["fired 10", "fired 20", "fired 30"][..], &unfired_lines].concat());
    assert_eq!(unfired, 2);
}

#[test]
fn a_stopped_clock_fires_only_the_timers_before_the_last_record() {
    let (lines, unfired) = run_to_the_end(ticking().stopping_the_clock());
    let unfired_lines = ["unfired Event(EventTime(30))", "unfired Processing(ProcessingTime(1))"];
    assert_eq!(lines, [["fired 10", "fired 20"], unfired_lines].concat());
    assert_eq!(unfired, 2);
}

#[test]
fn what_an_unfired_timer_writes_is_not_late() {
    let mut harness = KeyedHarness::new(ticking()).unwrap();
    harness.process(1, at(0), ()).unwrap();
    harness.advance_watermark(at(5)).unwrap();
    harness.end_input().unwrap();
    assert_eq!(harness.take_output().iter().map(|it| it.0).collect::<Vec<_>>(), [at(10), at(6), at(6)]);
}
