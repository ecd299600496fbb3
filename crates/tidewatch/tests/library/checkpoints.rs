//! Stopping and resuming real jobs on a real disk. Crashes are the simulator's and the command's tests.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use tidewatch::checkpoint::{Checkpoints, savepoint};
use tidewatch::connector::{IterSource, Publisher, Sink, SinkWriter, TwoStepSink};
use tidewatch::*;

use crate::support::{Call, Script, Site, at, eventually, ms, up_to};

/// Counts each key's records, and reports the count 50 ms after each.
fn counter() -> Script<u64, (u32, i64, i64)> {
    Script::new(|call, count, cx| {
        match call {
            Call::Record(_) => {
                *count.get_or_insert(0) += 1;
                cx.register_timer(cx.timestamp() + ms(50));
            }
            _ => cx.collect((*cx.key(), cx.timestamp().unix_millis(), count.unwrap())),
        }
        Ok(())
    })
}

/// Runs `counter` over the first `records` of one endless sequence, and stops there unless `ends`.
fn count(
    site: &Site,
    checkpoints: Checkpoints,
    workers: usize,
    records: u64,
    ends: bool,
) -> Result<Report, Error> {
    let stop = Stop::new();
    let job = Job::new().with_workers(workers).with_checkpoints(checkpoints).with_stop(stop.clone());
    let source = up_to(records, (!ends).then_some(&stop), |n| (at((n + n * 7 % 20) as i64), n));
    job.source("numbers", source, Watermarks::bounded_disorder(ms(20)))
        .key_by(|n| (n % 37) as u32)
        .process_in_time_order("count", counter())
        .sink_exactly_once("out", site.sink());
    job.run()
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

fn undisturbed(records: u64) -> Vec<String> {
    let site = Site::new();
    count(&site, site.checkpoints(), 1, records, true).unwrap();
    assert_eq!(site.lines().len() as u64, records);
    sorted(site.lines())
}

#[test]
fn a_job_resumes_with_one_four_and_two_workers_and_once_finished_writes_nothing() {
    let site = Site::new();
    assert!(count(&site, site.checkpoints(), 1, 1_000, false).unwrap().was_stopped());
    assert!(site.lines().len() < 1_000, "a stop fires no pending timers");
    count(&site, site.checkpoints(), 4, 2_000, false).unwrap();
    for _ in 0..2 {
        let report = count(&site, site.checkpoints(), 2, 3_000, true).unwrap();
        assert_eq!((report.was_stopped(), report.operator("count").unwrap().records), (false, 3_000));
        assert_eq!(sorted(site.lines()), undisturbed(3_000));
    }
    assert_eq!(site.state().keys().filter(|name| name.starts_with("checkpoint-")).count(), 1);
}

#[test]
fn the_watermark_returns_so_a_record_behind_it_is_still_late() {
    let run = |site: &Site, records, stop: Option<Stop>| {
        let job = Job::new().with_checkpoints(site.checkpoints()).with_stop(stop.clone().unwrap_or_default());
        let function = Script::new(|_: Call<()>, _, cx| {
            cx.collect((cx.timestamp().unix_millis(), cx.watermark().unix_millis(), cx.is_late()));
            Ok(())
        });
        job.source(
            "times",
            up_to(records, stop.as_ref(), |n| (at([101, 50][n as usize]), ())),
            Watermarks::in_order(),
        )
        .key_by(|()| 1)
        .process_in_time_order("f", function)
        .sink_exactly_once("out", site.sink());
        job.run().unwrap();
        site.lines()
    };
    let site = Site::new();
    run(&site, 1, Some(Stop::new()));
    assert_eq!(run(&site, 2, None), ["(50, 100, true)", "(101, 100, false)"]);
    assert_eq!(run(&Site::new(), 2, None), site.lines());
}

#[test]
fn a_processing_timer_that_came_due_while_the_job_was_down_fires() {
    let (site, due) = (Site::new(), Arc::new(AtomicU64::new(0)));
    let start = |stop: Stop, source_stop: Option<&Stop>| {
        let due = due.clone();
        let function = Script::new(move |call: Call<()>, _, cx| {
            match call {
                Call::Record(()) => cx.set_timer(TimerName::new("wall"), cx.processing_time() + ms(1_500)),
                _ => cx.collect(due.fetch_add(1, SeqCst)),
            }
            Ok(())
        });
        let job = Job::new().with_checkpoints(site.checkpoints()).with_stop(stop);
        let source = up_to(1, source_stop, |_| (at(0), ()));
        job.source("one", source, Watermarks::in_order())
            .key_by(|()| 1)
            .process("f", function)
            .sink_exactly_once("out", site.sink());
        thread::spawn(|| job.run().unwrap())
    };
    let stop = Stop::new();
    start(stop.clone(), Some(&stop)).join().unwrap();
    let stop = Stop::new();
    let running = start(stop.clone(), Some(&Stop::new()));
    eventually(|| site.lines() == ["0"]);
    stop.request();
    running.join().unwrap();
    assert_eq!(due.load(SeqCst), 1);
}

#[test]
fn a_second_process_and_unclaimed_state_are_refused_and_harm_nothing() {
    let site = Site::new();
    count(&site, site.checkpoints(), 2, 500, false).unwrap();
    let (before, first) = (site.state(), site.checkpoints());
    assert!(
        Checkpoints::open(site.path("state"))
            .err()
            .unwrap()
            .to_string()
            .contains("in use by another process")
    );
    let renamed = |checkpoints| {
        let job = Job::new().with_checkpoints(checkpoints);
        let source = job.source("numbers", up_to(500, None, |n| (at(0), n)), Watermarks::in_order());
        source.key_by(|_| 1).process("tally", counter()).sink_exactly_once("out", site.sink());
        job.run()
    };
    let error = renamed(first).unwrap_err();
    assert!(
        error.is_mismatch()
            && error
                .to_string()
                .contains("state for `count`, which the job doesn't claim, and none for `tally`")
    );
    assert_eq!(site.state(), before);
    assert_eq!(
        renamed(site.checkpoints().dropping_unclaimed_state()).unwrap().operator("tally").unwrap().keys,
        0
    );
}

#[test]
fn damage_to_any_file_is_refused_before_anything_is_loaded() {
    let site = Site::new();
    count(&site, site.checkpoints(), 2, 500, false).unwrap();
    let (state, output) = (site.state(), std::fs::read(site.path("out")).unwrap());
    let mut kinds = Vec::new();
    for (name, bytes) in state.iter().filter(|(name, _)| *name != "lock" && !name.starts_with("claim")) {
        kinds.push(name.rsplit('.').next().unwrap());
        let flipped = |at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
        for damaged in [
            flipped(20),
            flipped(bytes.len() / 2),
            flipped(bytes.len() - 1),
            bytes[..bytes.len() - 1].to_vec(),
            Vec::new(),
        ] {
            std::fs::remove_dir_all(site.path("state")).unwrap();
            std::fs::create_dir(site.path("state")).unwrap();
            state
                .iter()
                .for_each(|(name, bytes)| std::fs::write(site.path("state").join(name), bytes).unwrap());
            std::fs::write(site.path("out"), &output).unwrap();
            std::fs::write(site.path("state").join(name), damaged).unwrap();
            assert!(
                savepoint(site.path("state"), site.path("copy"), None)
                    .unwrap_err()
                    .to_string()
                    .contains("is damaged")
            );
            let error = Checkpoints::open(site.path("state")).err().unwrap().to_string();
            assert!(error.contains(&format!("{name} is damaged")), "{error}");
        }
    }
    assert!(kinds.contains(&"keys") && kinds.contains(&"held"));
}

#[test]
fn a_format_from_a_newer_version_is_refused() {
    let site = Site::new();
    count(&site, site.checkpoints(), 1, 10, false).unwrap();
    let (name, mut bytes) = site.state().into_iter().find(|it| it.0.starts_with("checkpoint")).unwrap();
    bytes[4] = 2;
    std::fs::write(site.path("state").join(name), bytes).unwrap();
    assert!(
        Checkpoints::open(site.path("state"))
            .err()
            .unwrap()
            .to_string()
            .contains("has format 2, from a newer version")
    );
}

#[test]
fn an_output_that_was_shortened_replaced_or_added_to_is_refused() {
    let site = Site::new();
    count(&site, site.checkpoints(), 1, 500, false).unwrap();
    let (output, state) = (std::fs::read_to_string(site.path("out")).unwrap(), site.state());
    for (changed, why) in [
        (output[1..].to_owned(), "is shorter"),
        (output.replace(',', ";"), "other content"),
        (output.clone() + "x", "has more"),
    ] {
        std::fs::write(site.path("out"), &changed).unwrap();
        let error = count(&site, site.checkpoints(), 1, 600, true).unwrap_err();
        assert!(error.is_mismatch() && error.to_string().contains(why), "{error}");
        assert_eq!(
            (std::fs::read_to_string(site.path("out")).unwrap(), site.state()),
            (changed, state.clone())
        );
    }
}

#[test]
fn a_savepoint_outlives_its_job_and_needs_a_new_target_or_leave_to_repeat() {
    let site = Site::new();
    count(&site, site.checkpoints(), 2, 500, false).unwrap();
    savepoint(site.path("state"), site.path("saved"), None).unwrap();
    let before = site.lines();
    count(&site, site.checkpoints(), 2, 900, true).unwrap();
    std::fs::remove_dir_all(site.path("state")).unwrap();
    assert!(Checkpoints::open(site.path("saved")).err().unwrap().to_string().contains("is a savepoint"));
    let from_saved = |to: &Site| to.checkpoints().starting_from(site.path("saved")).unwrap();

    let elsewhere = Site::new();
    count(&elsewhere, from_saved(&elsewhere), 3, 700, false).unwrap();
    count(&elsewhere, from_saved(&elsewhere), 1, 900, true).unwrap();
    assert_eq!(sorted([before.clone(), elsewhere.lines()].concat()), undisturbed(900));

    assert!(
        count(&site, from_saved(&site), 1, 900, true).unwrap_err().to_string().contains("output may repeat")
    );
    let whole = std::fs::read(site.path("out")).unwrap();
    std::fs::write(site.path("out"), &whole[..whole.len() - 3]).unwrap();
    count(&site, from_saved(&site).repeating_output(), 1, 900, true).unwrap();
    assert_eq!(site.lines().len(), 900 + 900 - before.len());
}

/// A table with its mark, changed in one transaction. Every third commit fails, some after taking effect.
#[derive(Clone, Default)]
struct Database(Arc<Mutex<(Vec<u64>, u64, u32)>>);

impl TwoStepSink<u64> for Database {
    fn stage(&self, _: EventTime, row: u64, staged: &mut Vec<u8>) -> Result<()> {
        staged.extend(row.to_le_bytes());
        Ok(())
    }

    fn open(&self, _: &tidewatch::connector::SinkContext) -> Result<Box<dyn Publisher>> {
        Ok(Box::new(self.clone()))
    }
}

impl Publisher for Database {
    fn mark(&mut self) -> Result<Option<u64>> {
        Ok(Some(self.0.lock().unwrap().1))
    }

    fn publish(&mut self, from: u64, staged: &[u8]) -> Result<()> {
        let (rows, mark, commits) = &mut *self.0.lock().unwrap();
        assert_eq!(from, *mark);
        *commits += 1;
        if *commits % 6 != 1 {
            rows.extend(staged.as_chunks().0.iter().map(|row| u64::from_le_bytes(*row)));
            *mark += staged.len() as u64;
        }
        if *commits % 3 == 1 { Err(Transient::new("connection lost").into()) } else { Ok(()) }
    }
}

#[test]
fn a_two_step_sink_of_one_s_own_is_exactly_once_through_restarts() {
    let (site, database, notices) = (Site::new(), Database::default(), Arc::new(AtomicU64::new(0)));
    let noticed = notices.clone();
    let job = Job::new()
        .with_checkpoints(site.checkpoints())
        .with_restarts(Restarts::fixed_delay(ms(1)).at_most(1_000, ms(60_000)))
        .with_notices(move |notice| {
            _ = noticed.fetch_add(u64::from(notice.contains("connection lost")), SeqCst)
        });
    let slowly = || (0..200).inspect(|_| thread::sleep(ms(1)));
    job.source("rows", IterSource::replayable(slowly, |_| at(0)), Watermarks::in_order())
        .sink_exactly_once("table", database.clone());
    job.run().unwrap();
    assert_eq!(database.0.lock().unwrap().0, Vec::from_iter(0..200));
    assert!(notices.load(SeqCst) >= 1);
}

#[test]
fn restarts_have_a_limit_and_are_only_for_errors_that_may_pass() {
    for (transient, expected_tries) in [(true, 4), (false, 1)] {
        let (site, tries) = (Site::new(), Arc::new(AtomicU64::new(0)));
        let tried = tries.clone();
        let failing = Script::<u64, ()>::new(move |_, _, _| {
            tried.fetch_add(1, SeqCst);
            Err(if transient { Transient::new("down").into() } else { "down".into() })
        });
        let restarts = Restarts::back_off(ms(1), ms(4)).at_most(3, ms(60_000));
        let job =
            Job::new().with_checkpoints(site.checkpoints()).with_restarts(restarts).with_notices(|_| {});
        job.source("one", up_to(1, None, |n| (at(0), n)), Watermarks::in_order())
            .key_by(|_| 7)
            .process("f", failing)
            .discard();
        assert_eq!(job.run().unwrap_err().to_string(), "operator `f` failed on key 7: down");
        assert_eq!(tries.load(SeqCst), expected_tries);
    }
}

/// Counts records, and the epochs that end while they are coming. It is slow while told to be.
#[derive(Clone, Default)]
struct Trickle {
    slow: bool,
    written: Arc<AtomicU64>,
    checkpoints_since_first: Arc<AtomicU64>,
}

impl Sink<u32> for Trickle {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<u32> for Trickle {
    fn write(&mut self, _: EventTime, _: u32) -> Result<()> {
        self.written.fetch_add(1, SeqCst);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        thread::sleep(ms(if self.slow { 100 } else { 0 }));
        Ok(())
    }

    fn end_epoch(&mut self, _: Epoch) -> Result<()> {
        self.checkpoints_since_first.fetch_add(u64::from(self.written.load(SeqCst) > 0), SeqCst);
        Ok(())
    }
}

#[test]
fn checkpoints_and_a_stop_pass_in_the_middle_of_a_million_timers_and_a_slow_sink() {
    const KEYS: u64 = 1_000_000;
    let site = Site::new();
    let start = |workers, sink: Trickle, stop: &Stop| {
        let storm = Script::new(|call: Call<u64>, _, cx| {
            match call {
                Call::Record(0..KEYS) => cx.register_timer(at(10)),
                Call::Record(_) => {}
                _ => cx.collect(*cx.key()),
            }
            Ok(())
        });
        let job =
            Job::new().with_workers(workers).with_checkpoints(site.checkpoints()).with_stop(stop.clone());
        // The records after the first million raise the watermark, and queue up behind the storm.
        let source = up_to(KEYS + 100_000, None, |n| (at(if n < KEYS { 0 } else { n as i64 }), n));
        let (slow, exact) = job
            .source("keys", source, Watermarks::in_order())
            .key_by(|&n| n as u32)
            .process("storm", storm)
            .fork();
        slow.sink("slow", sink);
        exact.sink_exactly_once("out", site.sink());
        thread::spawn(|| job.run().unwrap())
    };
    let (slow, stop) = (Trickle { slow: true, ..Trickle::default() }, Stop::new());
    let running = start(2, slow.clone(), &stop);
    eventually(|| slow.checkpoints_since_first.load(SeqCst) >= 4);
    stop.request();
    assert!(running.join().unwrap().was_stopped());
    assert!((1..KEYS).contains(&slow.written.load(SeqCst)));

    let fast = Trickle::default();
    assert_eq!(
        start(3, fast.clone(), &Stop::new()).join().unwrap().operator("storm").unwrap().records,
        KEYS + 100_000
    );
    assert_eq!(slow.written.load(SeqCst) + fast.written.load(SeqCst), KEYS);
    let mut fired: Vec<u64> = site.lines().iter().map(|line| line.parse().unwrap()).collect();
    fired.sort();
    assert!(fired.into_iter().eq(0..KEYS));
}
