//! Asynchronous calls on real threads. The scenarios recorded from Flink cover their order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use tidewatch::connector::{Collector, ListSource};
use tidewatch::testing::{Input, JobHarness, Output};
use tidewatch::*;

use crate::support::{Call, Script, Site, at, eventually, ms, up_to, wall};

const LONG: std::time::Duration = std::time::Duration::from_secs(600);

struct Lookup<F>(F);

impl<F, Answer> AsyncFunction for Lookup<F>
where
    F: Fn(u64) -> Answer + Send + Sync + 'static,
    Answer: Future<Output = Result<u64>> + Send,
{
    type In = u64;
    type Out = u64;

    async fn invoke(&self, number: &u64) -> Result<Vec<u64>> {
        Ok(vec![(self.0)(*number).await?])
    }
}

fn run(
    job: Job,
    records: u64,
    function: impl AsyncFunction<In = u64, Out = u64>,
    calls: Calls,
) -> Result<(Vec<u64>, Counts), Error> {
    let out = Collector::new();
    job.source("numbers", up_to(records, None, |n| (at(0), n)), Watermarks::in_order())
        .process_async("lookup", function, calls)
        .sink("out", out.clone());
    job.run().map(|report| (out.take(), report.operator("lookup").unwrap().clone()))
}

#[test]
fn the_capacity_is_reached_and_never_passed_and_order_is_kept() {
    // Each call waits until six others are under way, so the job ends only if seven are allowed.
    let (together, running, most) =
        (Arc::new(tokio::sync::Barrier::new(7)), Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let seen = most.clone();
    let lookup = Lookup(move |n| {
        let (together, running) = (together.clone(), running.clone());
        most.fetch_max(running.fetch_add(1, SeqCst) + 1, SeqCst);
        async move {
            together.wait().await;
            running.fetch_sub(1, SeqCst);
            Ok(n)
        }
    });
    let (results, _) = run(Job::new(), 7_000, lookup, Calls::ordered(LONG).with_capacity(7)).unwrap();
    assert_eq!((results, seen.load(SeqCst)), (Vec::from_iter(0..7_000), 7));
}

#[test]
fn no_result_is_late_downstream_in_either_order() {
    for (calls, watermarks) in [
        (Calls::unordered(LONG), Watermarks::in_order().only_at_intervals().with_interval(ms(1))),
        (Calls::ordered(LONG), Watermarks::in_order()),
    ] {
        let job = Job::new().with_workers(2);
        let partitions =
            (0..2).map(|partition| (0..2_000).map(|n| (at(n), (n * 2 + partition) as u64)).collect());
        let lookup = Lookup(|n| async move {
            tokio::time::sleep(ms(n % 3)).await;
            Ok(n)
        });
        job.source("numbers", ListSource::new(partitions), watermarks)
            .process_async("lookup", lookup, calls)
            .key_by(|n| *n as u32 % 5)
            .process("after", Script::<u64, ()>::new(|_: Call<u64>, _, _| Ok(())))
            .discard();
        let after = job.run().unwrap().operator("after").unwrap().clone();
        assert_eq!((after.records, after.late_records), (4_000, 0));
    }
}

#[test]
fn a_timeout_an_error_and_a_panic_each_end_the_job_by_name() {
    let never = run(Job::new(), 1, Lookup(|_| std::future::pending()), Calls::ordered(ms(1))).unwrap_err();
    assert!(
        never.cause().is::<Transient>() && never.to_string().contains("`lookup` failed: a call timed out")
    );
    let refused = run(
        Job::new(),
        1,
        Lookup(|_| async { Err("refused".into()) }),
        Calls::ordered(LONG).with_retries(2, ms(1)),
    );
    assert_eq!(refused.unwrap_err().to_string(), "operator `lookup` failed: refused");
    let panicked = run(Job::new(), 1, Lookup(|_| async { panic!("lost") }), Calls::ordered(LONG));
    assert_eq!(panicked.unwrap_err().to_string(), "operator `lookup` failed: panicked: lost");
    let no_room = run(Job::new(), 1, Lookup(|n| async move { Ok(n) }), Calls::ordered(LONG).with_capacity(0));
    assert!(no_room.unwrap_err().to_string().contains("at least 1"));
}

#[test]
fn a_job_runs_inside_the_users_runtime_and_on_it() {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().thread_name("theirs").enable_time().build().unwrap();
    let is_theirs = || Lookup(|_| async { Ok(u64::from(std::thread::current().name() == Some("theirs"))) });
    let on = |job| runtime.block_on(async { run(job, 1, is_theirs(), Calls::ordered(LONG)).unwrap().0 });
    assert_eq!([on(Job::new()), on(Job::new().with_tokio(runtime.handle().clone()))], [[0], [1]]);
    let one_thread = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let refused =
        run(Job::new().with_tokio(one_thread.handle().clone()), 1, is_theirs(), Calls::ordered(LONG));
    assert!(refused.unwrap_err().to_string().contains("multi-thread"));
}

#[test]
fn retries_back_off_by_the_harnesss_clock_and_are_counted() {
    let (numbers, out, attempts) = (Input::new(), Output::new(), Arc::new(AtomicU64::new(0)));
    let mut harness = JobHarness::new(|job| {
        let attempts = attempts.clone();
        let fifth_works = Lookup(move |n| {
            std::future::ready(if attempts.fetch_add(1, SeqCst) == 4 { Ok(n) } else { Err("down".into()) })
        });
        let calls = Calls::ordered(LONG).with_retries(4, ms(10)).with_back_off(ms(30));
        numbers.stream(job, "numbers").process_async("lookup", fifth_works, calls).sink("out", out.clone());
    })
    .unwrap();
    harness.send(&numbers, at(0), 7).unwrap();
    let retried_at = Vec::from_iter((0..200).filter(|&clock| {
        let before = attempts.load(SeqCst);
        harness.set_processing_time(wall(clock)).unwrap();
        attempts.load(SeqCst) > before
    }));
    assert_eq!((retried_at, out.take_records()), (vec![10, 30, 60, 90], vec![7]));
    assert_eq!(harness.counts("lookup").unwrap().counters["retries"], 4);
}

#[test]
fn calls_that_hang_hold_up_neither_a_checkpoint_nor_a_stop_and_are_made_again() {
    let (site, hanging) = (Site::new(), Arc::new(AtomicU64::new(0)));
    for (workers, hangs) in [(3, true), (2, false)] {
        let (stop, counted) = (Stop::new(), hanging.clone());
        let job = site.job().with_workers(workers).with_stop(stop.clone());
        let lookup = Lookup(move |n| {
            let hangs = hangs && n >= 600;
            counted.fetch_add(hangs.into(), SeqCst);
            async move { if hangs { std::future::pending().await } else { Ok(n) } }
        });
        let partitions =
            (0..3).map(|partition| (0..20_000).map(|n| (at(n), (n * 3 + partition) as u64)).collect());
        job.source("numbers", ListSource::new(partitions), Watermarks::in_order())
            .process_async("lookup", lookup, Calls::unordered(LONG).with_capacity(10))
            .sink_exactly_once("out", site.sink());
        let running = std::thread::spawn(move || job.run().unwrap().was_stopped());
        if hangs {
            eventually(|| hanging.load(SeqCst) == 30 && site.lines().len() == 600);
            stop.request();
        }
        assert_eq!(running.join().unwrap(), hangs);
    }
    let mut numbers = Vec::from_iter(site.lines().iter().map(|line| line.parse::<u64>().unwrap()));
    numbers.sort();
    assert!(numbers.into_iter().eq(0..60_000));
}
