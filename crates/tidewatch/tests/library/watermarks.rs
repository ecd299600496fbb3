use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;

use tidewatch::connector::{Collector, IterSource, ReadStatus};
use tidewatch::*;

use crate::support::{Call, Script, at, eventually, ms, reads};

/// Sets a timer 10 ms after each record, and writes the instants that fire.
fn ten_later() -> Script<i64, i64> {
    Script::new(|call, _, cx| {
        match call {
            Call::Record(_) => cx.register_timer(cx.timestamp() + ms(10)),
            Call::Timer(_) => cx.collect(cx.timestamp().unix_millis()),
            Call::Unfired(_) => {}
        }
        Ok(())
    })
    .stopping_the_clock()
}

fn watermarks_seen(times: Vec<i64>, watermarks: Watermarks<i64>) -> Vec<i64> {
    let (job, seen) = (Job::new().with_workers(2), Collector::new());
    let function = Script::new(|_: Call<i64>, _, cx| {
        cx.collect(cx.watermark().unix_millis());
        Ok(())
    });
    let source = IterSource::new(times, |&time| at(time));
    job.source("times", source, watermarks).key_by(|_| 1).process("f", function).sink("seen", seen.clone());
    job.run().unwrap();
    seen.take()
}

#[test]
fn bounded_disorder_trails_the_highest_time_by_the_bound_and_a_millisecond() {
    assert_eq!(
        watermarks_seen(vec![100, 90, 120, 0], Watermarks::bounded_disorder(ms(5))),
        [i64::MIN, 94, 94, 114]
    );
    assert_eq!(watermarks_seen(vec![100, 100], Watermarks::in_order()), [i64::MIN, 99]);
}

#[test]
fn a_punctuated_watermark_follows_its_record() {
    struct OnTens;
    impl WatermarkGenerator<i64> for OnTens {
        fn on_record(&mut self, record: &i64, time: EventTime) -> Option<EventTime> {
            (record % 10 == 0).then_some(time)
        }
    }
    assert_eq!(
        watermarks_seen(vec![5, 10, 15, 20, 21], Watermarks::custom(|| OnTens)),
        [i64::MIN, i64::MIN, 10, 10, 20]
    );
}

#[test]
fn a_periodic_watermark_moves_time_while_nothing_arrives() {
    struct Drifting(i64);
    impl WatermarkGenerator<i64> for Drifting {
        fn on_record(&mut self, _: &i64, _: EventTime) -> Option<EventTime> {
            None
        }
        fn on_periodic(&mut self, _: ProcessingTime) -> Option<EventTime> {
            self.0 += 1;
            Some(at(self.0))
        }
    }
    let ((sender, receiver), fired) = (std::sync::mpsc::channel(), Collector::new());
    let job = Job::new();
    let watermarks = Watermarks::custom(|| Drifting(0)).with_interval(ms(1));
    job.source("times", IterSource::new(receiver, |&time| at(time)), watermarks)
        .key_by(|_| 1)
        .process("f", ten_later())
        .sink("fired", fired.clone());
    let running = thread::spawn(|| job.run());
    sender.send(20).unwrap();
    eventually(|| fired.take() == [30]);
    drop(sender);
    running.join().unwrap().unwrap();
}

/// Partition 0 has records at 0 and 100. Partition 1 has none, and is `Behind` until told that it is caught up.
#[test]
fn only_a_caught_up_partition_becomes_idle() {
    for workers in [1, 2] {
        let (caught_up, done) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
        let (polls, fired) = (Arc::new(AtomicU64::new(0)), Collector::new());
        let source = reads(2, {
            let (caught_up, done, polls) = (caught_up.clone(), done.clone(), polls.clone());
            move |partition, read, out| {
                match (partition, read) {
                    (0, 0) => [0, 100].into_iter().for_each(|time| out.emit(at(time), time)),
                    (1, _) => polls.store(read, SeqCst),
                    _ => {}
                }
                Ok(match (done.load(SeqCst), caught_up.load(SeqCst) || partition == 0) {
                    (true, _) => ReadStatus::Ended,
                    (_, true) => ReadStatus::CaughtUp,
                    (_, false) => ReadStatus::Behind,
                })
            }
        });
        let job = Job::new().with_workers(workers);
        job.source("times", source, Watermarks::in_order().with_idleness(ms(5)))
            .key_by(|_| 1)
            .process("f", ten_later())
            .sink("fired", fired.clone());
        let running = thread::spawn(|| job.run());
        eventually(|| polls.load(SeqCst) > 20);
        assert_eq!(fired.take(), [0_i64; 0]);
        caught_up.store(true, SeqCst);
        eventually(|| fired.take() == [10]);
        done.store(true, SeqCst);
        running.join().unwrap().unwrap();
        assert_eq!(fired.take(), [0_i64; 0]);
    }
}

#[test]
fn the_clock_stops_at_the_latest_record_of_any_input_even_a_filtered_one() {
    let (job, fired) = (Job::new().with_workers(2), Collector::new());
    let source = |id, times: Vec<i64>| {
        job.source(id, IterSource::new(times, |&time| at(time)), Watermarks::in_order())
    };
    source("orders", vec![0, 40, 45])
        .union(source("views", vec![55]).filter(|_| false))
        .key_by(|_| 1)
        .process_in_time_order("f", ten_later())
        .sink("fired", fired.clone());
    assert_eq!(job.run().unwrap().operator("f").unwrap().unfired_timers, 1);
    assert_eq!(fired.take(), [10, 50]);
}

#[test]
fn a_processing_timer_fires_while_the_source_blocks() {
    let ((sender, receiver), fired) = (std::sync::mpsc::channel(), Collector::new());
    let function = Script::new(|call: Call<()>, due, cx| {
        match call {
            Call::Record(()) => {
                let instant = cx.processing_time() + ms(30);
                *due = Some(instant.unix_millis());
                cx.register_timer(instant);
            }
            _ => cx.collect(Some(cx.processing_time().unix_millis()) >= *due),
        }
        Ok(())
    });
    let job = Job::new().with_workers(2);
    job.source("live", IterSource::new(receiver, |()| at(0)), Watermarks::in_order())
        .key_by(|()| 1)
        .process("f", function)
        .sink("fired", fired.clone());
    let running = thread::spawn(|| job.run());
    sender.send(()).unwrap();
    eventually(|| fired.take() == [true]);
    drop(sender);
    running.join().unwrap().unwrap();
}

#[test]
fn a_batch_has_one_watermark_after_all_its_records() {
    let (job, seen) = (Job::new().with_workers(1), Collector::new());
    let source = reads(1, |_, read, out| {
        out.emit_batch([[100, 120, 90], [130, 110, 140]][read as usize].map(|time| (at(time), time)));
        Ok(if read == 0 { ReadStatus::More } else { ReadStatus::Ended })
    });
    let function = Script::new(|_: Call<i64>, _, cx| {
        cx.collect((cx.watermark().unix_millis(), cx.is_late()));
        Ok(())
    });
    let times = job.source("times", source, Watermarks::bounded_disorder(ms(5)));
    times.key_by(|_| 1).process("f", function).sink("seen", seen.clone());
    job.run().unwrap();
    assert_eq!(seen.take(), [[(i64::MIN, false); 3], [(114, false), (114, true), (114, false)]].concat());
}
