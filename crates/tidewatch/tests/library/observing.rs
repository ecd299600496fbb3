//! A job's figures.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tidewatch::connector::ReadStatus;
use tidewatch::observe::{ByClock, Clock, Observer, OperatorStatus, Phase};
use tidewatch::*;

use crate::explaining::{Watched, now};
use crate::log::Log;
use crate::support::{Call, Script, Site, at, eventually, ms, reads, up_to, wall};

fn operator(observer: &Observer, id: &str) -> OperatorStatus {
    observer.status().operators.into_iter().find(|operator| operator.id == id).unwrap()
}

#[test]
fn a_finished_job_has_exact_totals_with_the_user_s_counters_and_gauges() {
    let observer = Observer::new();
    let job = Job::new().with_workers(2).with_observer(&observer);
    let odd = job.side_output("odd");
    let script = Script::new(move |call, _, cx| {
        match call {
            Call::Record(0) => cx.reject(|| "zero".to_owned()),
            Call::Record(n) => {
                cx.register_timer(cx.timestamp() + ms(10));
                cx.count_by("sum", n);
                cx.move_gauge("waiting", 1);
                cx.set_gauge("ratio", 0.5);
            }
            _ if cx.key() % 2 == 1 => cx.output(&odd, ()),
            _ => {
                cx.move_gauge("waiting", -1);
                cx.collect(());
            }
        }
        Ok(())
    });
    let numbers = up_to(100, None, |n| (at(if n == 50 { 0 } else { n as i64 }), n));
    let even = job
        .source("numbers", numbers, Watermarks::in_order())
        .key_by(|&n| n as u32)
        .process("script", script);
    even.side_output(&odd).discard();
    even.discard();
    job.run().unwrap();

    let OperatorStatus { totals, counts, gauges, rejects, timeouts, .. } = operator(&observer, "script");
    assert_eq!(observer.status().phase, Phase::Finished);
    assert_eq!((totals.records_in, totals.records_out, totals.side_outputs["odd"]), (100, 49, 50));
    assert_eq!(
        (totals.late, totals.rejected, totals.timers_fired),
        (1, 1, ByClock { event: 99, processing: 0 })
    );
    assert_eq!((totals.counters["sum"], counts.gauges["waiting"]), (4_950, 50));
    assert_eq!(Vec::from_iter(gauges.iter().map(|it| (it.worker, it.value))), [(0, 0.5), (1, 0.5)]);
    assert_eq!((rejects[0].text.as_str(), timeouts.is_empty()), ("zero", false));
}

#[test]
fn pending_timers_stay_exact_through_spilling_and_other_worker_counts() {
    let site = Site::new();
    for (records, workers) in [(30_000, 2), (45_000, 3), (50_000, 1)] {
        let script = Script::<u64, ()>::new(|call, _, cx| {
            match call {
                Call::Record(..30_000) => {
                    cx.register_timer(at(9));
                    cx.register_timer(wall(i64::MAX));
                }
                _ => cx.delete_timer(at(9)),
            }
            Ok(())
        });
        let observer = Observer::new();
        let job = site.job().with_workers(workers).with_memory(6 << 20).with_observer(&observer);
        site.run_script(job, records, |n| (n % 30_000) as u32, script).unwrap();
        let timers = operator(&observer, "script").keyed.unwrap().timers;
        assert_eq!(timers, ByClock { event: 60_000 - records, processing: 30_000 });
    }
}

#[test]
fn totals_never_go_down_when_a_restart_repeats_work() {
    static HAS_FAILED: AtomicBool = AtomicBool::new(false);
    let (site, observer) = (Site::new(), Observer::new());
    let job = Job::new().with_checkpoints(site.checkpoints().every(ms(3_600_000))).with_observer(&observer);
    let (job, watching) =
        (job.with_restarts(Restarts::fixed_delay(ms(0))).with_notices(|_| {}), observer.clone());
    let source = reads(1, move |_, reads, out| match reads {
        0 => {
            (0..10).for_each(|n| out.emit(at(n), n));
            Ok(ReadStatus::More)
        }
        _ if HAS_FAILED.load(SeqCst) => Ok(ReadStatus::Ended),
        _ if operator(&watching, "numbers").totals.records_in == 0 => Ok(ReadStatus::Behind),
        _ => {
            HAS_FAILED.store(true, SeqCst);
            Err(Transient::new("cut off").into())
        }
    });
    job.source("numbers", source, Watermarks::in_order()).discard();
    job.run().unwrap();
    let (status, numbers) = (observer.status(), operator(&observer, "numbers"));
    assert_eq!((status.restarts, numbers.totals.records_in, numbers.counts.records), (1, 20, 10));
    assert!(status.notices[0].text.contains("cut off") && status.checkpoints == 1);
}

#[test]
fn upcoming_timers_are_counted_when_few_and_estimated_when_many() {
    for (keys, is_exact) in [(600, true), (60_000, false)] {
        let (log, start) = (Log::new(1), now());
        (0..keys).for_each(|order| log.write(0, start, start, (order, false)));
        let job = Watched::start(false, move |job, _| {
            // A third in each of three hours, and twice as many that are cancelled.
            let script = Script::<_, ()>::new(|_, _, cx| {
                let due = cx.timestamp() + ms(u64::from(1 + cx.key() % 3) * 3_600_000);
                [due, due + ms(1), due + ms(2)].into_iter().for_each(|time| cx.register_timer(time));
                [due + ms(1), due + ms(2)].into_iter().for_each(|time| cx.delete_timer(time));
                Ok(())
            });
            job.source("orders", log, Watermarks::in_order())
                .key_by(|event| event.0)
                .process("script", script)
                .discard();
        });
        let mut upcoming = Vec::new();
        eventually(|| {
            upcoming = job.observer.upcoming().unwrap();
            let rounding = if is_exact { 0 } else { 2 };
            upcoming.first().is_some_and(|it| it.steps.iter().sum::<u64>().abs_diff(keys.into()) <= rounding)
        });
        assert_eq!((upcoming.len(), upcoming[0].clock, upcoming[0].is_exact), (1, Clock::Event, is_exact));
        let bars = Vec::from_iter(upcoming[0].steps.iter().filter(|&&count| count > 0));
        let error = if is_exact { 0 } else { u64::from(keys) / 30 };
        assert!(
            bars.len() == 3 && bars.iter().all(|bar| bar.abs_diff(u64::from(keys) / 3) <= error),
            "{bars:?}"
        );
    }
}
