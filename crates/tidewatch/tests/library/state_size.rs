//! What state costs on disk, and what happens when it outgrows memory.

use std::sync::{Arc, Mutex};

use tidewatch::connector::Collector;
use tidewatch::*;

use crate::support::{Call, Script, Site, at, ms, up_to};

const CLOSE: TimerName = TimerName::new("close");

/// A key's first record opens it, with a far timer. Its second changes it or, if `closing`, closes it.
fn orders(closing: bool) -> Script<u64, ()> {
    Script::new(move |_: Call<u64>, order, cx| {
        if closing && order.take().is_some() {
            cx.cancel_timer(CLOSE);
        } else {
            *order.get_or_insert(1 << 40) += 1;
            cx.set_timer(CLOSE, cx.timestamp() + ms(1 << 30));
        }
        Ok(())
    })
}

fn run(site: &Site, keys: u64, records: u64, closing: bool) -> Report {
    // Many checkpoints during a long intake would leave small segments, whose merging is not what is measured.
    let every = ms(if keys == records { keys / 2_500 } else { 200 });
    let stop = Stop::new();
    let job =
        Job::new().with_checkpoints(site.checkpoints().every(every)).with_stop(stop.clone()).with_workers(2);
    job.source("orders", up_to(records, Some(&stop), |n| (at(n as i64), n)), Watermarks::in_order())
        .key_by(move |n| (n % keys) as u32)
        .process("open", orders(closing))
        .discard();
    job.run().unwrap()
}

fn sizes(site: &Site) -> Vec<(std::ffi::OsString, u64)> {
    let files = std::fs::read_dir(site.path("state")).unwrap().map(Result::unwrap);
    files
        .filter(|file| file.file_name() != "status")
        .map(|file| (file.file_name(), file.metadata().unwrap().len()))
        .collect()
}

#[test]
fn with_ten_million_keys_pending_and_a_thousand_changed_a_checkpoint_writes_about_a_thousand() {
    const KEYS: u64 = 10_000_000;
    let site = Site::new();
    run(&site, KEYS, KEYS, false);
    let before = sizes(&site);
    assert_eq!(run(&site, KEYS, KEYS + 1_000, false).operator("open").unwrap().keys, KEYS);
    let new = sizes(&site).into_iter().filter(|file| !before.contains(file));
    let (written, a_key) =
        (new.map(|file| file.1).sum::<u64>(), before.iter().map(|file| file.1).sum::<u64>() / KEYS);
    assert!((1_000 * a_key..2_000 * a_key).contains(&written), "{written} bytes, at {a_key} a key");
}

#[test]
fn when_a_million_orders_have_closed_keys_timers_and_disk_return_to_nothing() {
    const KEYS: u64 = 1_000_000;
    let site = Site::new();
    let bytes = || sizes(&site).iter().map(|file| file.1).sum::<u64>();
    run(&site, KEYS, KEYS, true);
    assert!(bytes() > 40 * KEYS);
    // A key is counted while it has a value or a timer.
    assert_eq!(run(&site, KEYS, 2 * KEYS, true).operator("open").unwrap().keys, 0);
    assert!(bytes() < 2_000, "{:?}", sizes(&site));
}

#[test]
fn a_few_survivors_do_not_keep_their_dead_neighbours_on_disk() {
    const KEYS: u64 = 400_000;
    let (site, stop) = (Site::new(), Stop::new());
    let job = Job::new().with_checkpoints(site.checkpoints()).with_stop(stop.clone()).with_memory(20_000_000);
    // In the second round, one key in a hundred is passed over.
    let key = |n: u64| (if n >= KEYS && n.is_multiple_of(100) { KEYS } else { n % KEYS }) as u32;
    job.source("orders", up_to(2 * KEYS, Some(&stop), |n| (at(0), n)), Watermarks::in_order())
        .key_by(move |&n| key(n))
        .process("open", orders(true))
        .discard();
    assert_eq!(job.run().unwrap().operator("open").unwrap().keys, KEYS / 100);
    let bytes: u64 = sizes(&site).iter().map(|file| file.1).sum();
    assert!(bytes < 10 * KEYS, "{bytes} bytes");
}

#[test]
fn with_no_checkpoints_values_timers_and_held_records_spill_and_come_back() {
    const RECORDS: u64 = 300_000;
    let (job, fired) = (Job::new().with_workers(2).with_memory(16_000_000), Collector::new());
    let function = Script::new(|call: Call<(u64, String)>, state, cx| {
        match call {
            Call::Record((number, _)) => {
                *state = Some(number as i64);
                cx.register_timer(cx.timestamp() + ms(RECORDS));
            }
            _ => cx.collect((*cx.key(), cx.timestamp().unix_millis(), state.take())),
        }
        Ok(())
    });
    // Shuffled, with no watermark until the end: 60 MB of records are held.
    let time = |n: u64| (n * 7_919 % RECORDS) as i64;
    job.source(
        "shuffled",
        up_to(RECORDS, None, move |n| (at(time(n)), (n, "x".repeat(200)))),
        Watermarks::from_source(),
    )
    .key_by(|record| record.0 as u32)
    .process_in_time_order("f", function)
    .sink("fired", fired.clone());
    job.run().unwrap();
    let mut fired = fired.take();
    fired.sort();
    assert!(fired.into_iter().eq((0..RECORDS).map(|n| (n as u32, time(n) + RECORDS as i64, Some(n as i64)))));
}

#[test]
fn a_job_with_too_many_keys_warns_and_then_stops_at_a_checkpoint() {
    let (site, notices) = (Site::new(), Arc::new(Mutex::new(Vec::new())));
    let run = |memory| {
        let notices = notices.clone();
        let job = Job::new().with_checkpoints(site.checkpoints()).with_memory(memory).with_workers(1);
        let job = job.with_notices(move |notice| notices.lock().unwrap().push(notice.to_owned()));
        let source = job.source("orders", up_to(1_000_000, None, |n| (at(0), n)), Watermarks::in_order());
        let keep =
            Script::<u64, ()>::new(|_, state, _| state.replace(1).map_or(Ok(()), |_| Err("twice".into())));
        source.key_by(|&n| n as u32).process("open", keep).discard();
        job.run()
    };
    let error = run(8_000_000).unwrap_err().to_string();
    assert!(
        error.contains("than the memory budget of") && error.contains("stopped at a checkpoint"),
        "{error}"
    );
    assert!(matches!(&notices.lock().unwrap()[..], [notice] if notice.contains("`open`")));
    assert_eq!(run(1 << 30).unwrap().operator("open").unwrap().keys, 1_000_000);
}
