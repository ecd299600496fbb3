//! Memory stays bounded. These count records in flight; they time nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::thread;

use tidewatch::connector::{Collector, IterSource, ReadStatus, Sink, SinkWriter};
use tidewatch::*;

use crate::support::{Call, Script, at, eventually, ms, reads};

/// Records that have entered and not yet left, and the most there ever were.
#[derive(Clone, Default)]
struct Gauge(Arc<(AtomicI64, AtomicI64)>);

impl Gauge {
    fn add(&self, records: i64) {
        self.0.1.fetch_max(self.0.0.fetch_add(records, SeqCst) + records, SeqCst);
    }

    fn peak(&self) -> i64 {
        self.0.1.load(SeqCst)
    }
}

#[derive(Clone)]
struct SlowSink(Gauge);

impl<T> Sink<T> for SlowSink {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl<T> SinkWriter<T> for SlowSink {
    fn write(&mut self, _: EventTime, _: T) -> Result<()> {
        self.0.add(-1);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        thread::sleep(ms(1));
        Ok(())
    }
}

fn pass_on() -> Script<i64, i64> {
    Script::new(|call, _, cx| {
        if let Call::Record(record) = call {
            cx.collect(record);
        }
        Ok(())
    })
}

/// A day in two partitions, of which the first has a hundred times the records. Returns the most held at once.
fn peak_for_backlog(dense_records: i64, workers: usize, as_two_sources: bool) -> i64 {
    const DAY_MS: i64 = 86_400_000;
    let held = Gauge::default();
    let job = Job::new().with_workers(workers);
    let source = |id, partitions: &'static [i64]| {
        let held = held.clone();
        let read = reads(partitions.len(), move |partition, read, out| {
            let total = dense_records / partitions[partition];
            let records = read as i64 * 500..total.min((read as i64 + 1) * 500);
            held.add(records.end - records.start);
            records.clone().for_each(|record| out.emit(at(record * DAY_MS / total), record));
            Ok(if records.end == total { ReadStatus::Ended } else { ReadStatus::More })
        });
        job.source(id, read, Watermarks::in_order())
    };
    let both = match as_two_sources {
        true => source("dense", &[1]).union(source("sparse", &[100])),
        false => source("both", &[1, 100]),
    };
    let leaving = held.clone();
    both.key_by(|&record| record as u32 % 1000)
        .process_in_time_order("order", pass_on())
        .map(move |_| leaving.add(-1))
        .discard();
    let counts = job.run().unwrap().operator("order").unwrap().clone();
    assert_eq!((counts.records as i64, counts.late_records), (dense_records + dense_records / 100, 0));
    held.peak()
}

#[test]
fn a_backlog_in_a_dense_and_a_sparse_partition_waits_in_the_source() {
    // Unpaused, the sparse partition would be read at once, and its 60,000 records held.
    for (workers, as_two_sources) in [(1, false), (2, false), (2, true)] {
        let peak = peak_for_backlog(6_000_000, workers, as_two_sources);
        assert!(peak < 50_000, "{peak} records were held on {workers} workers");
    }
}

#[test]
fn a_partition_that_is_caught_up_pauses_nobody() {
    let done = Arc::new(AtomicBool::new(false));
    let source = reads(2, move |partition, read, out| match partition {
        0 if read < 200 => {
            (0..1000).for_each(|_| out.emit(at(read as i64), 0));
            Ok(ReadStatus::More)
        }
        0 => {
            done.store(true, SeqCst);
            Ok(ReadStatus::Ended)
        }
        _ => Ok(if done.load(SeqCst) { ReadStatus::Ended } else { ReadStatus::CaughtUp }),
    });
    let job = Job::new().with_workers(2);
    job.source("source", source, Watermarks::in_order()).key_by(|_| 1).process("f", pass_on()).discard();
    assert_eq!(job.run().unwrap().operator("f").unwrap().records, 200_000);
}

/// Finishes only if `meet` lets a source run to its end beside one that is stuck.
fn runs_past(watermarks: Watermarks<i64>, meet: fn(Stream<i64>) -> Stream<i64>) {
    let (job, read) = (Job::new().with_workers(1), Collector::new());
    let done = Arc::new(AtomicBool::new(false));
    let stuck = reads(1, {
        let done = done.clone();
        move |_, read, out| {
            if read == 0 {
                out.emit(at(0), 0);
            }
            Ok(if done.load(SeqCst) { ReadStatus::Ended } else { ReadStatus::Behind })
        }
    });
    let free = job.source("free", IterSource::new(0..100_000, |&time| at(time)), Watermarks::in_order());
    meet(free.union(job.source("stuck", stuck, watermarks))).sink("read", read.clone());
    let running = thread::spawn(|| job.run());
    eventually(|| read.take().contains(&99_999));
    done.store(true, SeqCst);
    running.join().unwrap().unwrap();
}

#[test]
fn a_stuck_source_pauses_others_only_if_their_records_would_pile_up() {
    runs_past(Watermarks::in_order(), |both| both);
    for watermarks in [Watermarks::from_source(), Watermarks::in_order().without_pausing_others()] {
        runs_past(watermarks, |both| both.key_by(|_| 1).process("f", pass_on()));
    }
}

#[test]
fn a_slow_sink_on_another_worker_slows_the_source() {
    let in_flight = Gauge::default();
    let source = reads(1, {
        let in_flight = in_flight.clone();
        move |_, read, out| {
            in_flight.add(500);
            (0..500).for_each(|record| out.emit(at(0), record));
            Ok(if read < 599 { ReadStatus::More } else { ReadStatus::Ended })
        }
    });
    let job = Job::new().with_workers(3);
    job.source("source", source, Watermarks::in_order())
        .key_by(|&record| record as u32)
        .process("first", pass_on())
        .key_by(|_| 2)
        .process("second", pass_on())
        .sink("slow", SlowSink(in_flight.clone()));
    assert_eq!(job.run().unwrap().operator("slow").unwrap().records, 300_000);
    assert!(in_flight.peak() < 20_000, "{}", in_flight.peak());
}

#[test]
fn a_slow_sink_slows_a_storm_of_timers() {
    let in_flight = Gauge::default();
    let storm = Script::new({
        let in_flight = in_flight.clone();
        move |call: Call<i64>, _, cx| {
            match call {
                Call::Record(_) => cx.register_timer(at(1)),
                _ => {
                    in_flight.add(1);
                    cx.collect(());
                }
            }
            Ok(())
        }
    });
    let job = Job::new().with_workers(2);
    job.source("keys", IterSource::new(0..300_000, |_| at(0)), Watermarks::in_order())
        .key_by(|&key| key as u32)
        .process("storm", storm)
        .sink("slow", SlowSink(in_flight.clone()));
    assert_eq!(job.run().unwrap().operator("slow").unwrap().records, 300_000);
    assert!(in_flight.peak() < 25_000, "{}", in_flight.peak());
}
