//! Receiving a job's output in the program that runs it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tidewatch::connector::IterSource;
use tidewatch::*;

use crate::support::{Site, at, ms};

/// A job that gives each number back, a moment after it was sent.
fn delaying(site: &Site) -> (Inbox<u32>, Outbox<u32>, Running) {
    let job = site.job().with_workers(1).with_notices(|_| {});
    let (inbox, numbers) = job.inbox("numbers");
    let outbox = numbers
        .key_by(|&number| number)
        .on_record(|_, _: &mut Option<()>, cx| {
            cx.register_timer(cx.timestamp() + ms(20));
            Ok(())
        })
        .on_timer(|_, _, cx| {
            cx.collect(*cx.key());
            Ok(())
        })
        .process("delay")
        .outbox("due");
    (inbox, outbox, job.spawn().unwrap())
}

fn round_trip(inbox: &Inbox<u32>, outbox: &Outbox<u32>, number: u32) -> Delivery<u32> {
    inbox.send_blocking(number).unwrap();
    let delivery = outbox.recv_blocking().unwrap();
    assert_eq!(*delivery, number);
    delivery
}

#[test]
fn what_is_not_acknowledged_holds_up_nothing_and_comes_again_with_its_id_in_the_next_run() {
    let site = Site::new();
    let (inbox, outbox, running) = delaying(&site);
    round_trip(&inbox, &outbox, 1).ack();
    let held = [2, 3].map(|number| round_trip(&inbox, &outbox, number));
    assert_ne!(held[0].id(), held[1].id());
    running.stop_blocking().unwrap();
    assert!(outbox.recv_blocking().is_none());

    let (inbox, outbox, running) = delaying(&site);
    for before in &held {
        let again = outbox.recv_blocking().unwrap();
        assert_eq!((*again, again.id(), again.timestamp()), (**before, before.id(), before.timestamp()));
        again.ack();
    }
    drop((running, inbox));

    let (inbox, outbox, _running) = delaying(&site);
    round_trip(&inbox, &outbox, 4).ack();
}

#[test]
fn a_dropped_delivery_comes_again_in_the_same_run() {
    let site = Site::new();
    let (inbox, outbox, _running) = delaying(&site);
    let id = round_trip(&inbox, &outbox, 1).id().to_owned();
    let again = outbox.recv_blocking().unwrap();
    assert_eq!((*again, again.id()), (1, &*id));
    again.ack();
}

#[test]
fn a_dropped_outbox_fails_the_job_and_loses_nothing() {
    let site = Site::new();
    let (inbox, _, running) = delaying(&site);
    inbox.send_blocking(1).unwrap();
    assert_eq!(running.wait_blocking().unwrap_err().operator(), Some("due"));
    let (_, outbox, _running) = delaying(&site);
    let again = outbox.recv_blocking().unwrap();
    assert_eq!(*again, 1);
    again.ack();
}

#[test]
fn a_finite_job_ends_when_its_consumers_have_acknowledged_everything_once() {
    const COUNT: u32 = 200_000;
    let site = Site::new();
    let job = site.job();
    let outbox =
        job.source("numbers", IterSource::new(0..COUNT, |_| at(0)), Watermarks::in_order()).outbox("all");
    let (mut running, runtime) = (job.spawn().unwrap(), tokio::runtime::Runtime::new().unwrap());
    let consumers = [outbox.clone(), outbox].map(|outbox| {
        runtime.spawn(async move {
            let mut received = Vec::new();
            while let Some(delivery) = outbox.recv().await {
                received.push((*delivery, delivery.id().to_owned()));
                delivery.ack();
            }
            received
        })
    });
    assert!(!runtime.block_on(running.wait()).unwrap().was_stopped());
    let received = consumers.into_iter().flat_map(|consumer| runtime.block_on(consumer).unwrap());
    let (mut numbers, ids): (Vec<_>, BTreeSet<_>) = received.unzip();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(0..COUNT) && ids.len() == COUNT as usize);
}

#[test]
fn a_restart_after_acknowledgements_that_no_checkpoint_has_loses_no_later_record() {
    let (site, has_failed) = (Site::new(), AtomicBool::new(false));
    // Only the full inbox or a query brings a checkpoint.
    let job = Job::new().with_checkpoints(site.checkpoints().every(Duration::from_hours(1))).with_workers(2);
    let job = job.with_restarts(Restarts::fixed_delay(ms(5))).with_notices(|_| {});
    let (inbox, numbers) = job.inbox_with_event_time("numbers", |_: &u32| at(0), Watermarks::in_order());
    let echo = numbers.key_by(|&number| number).on_record(move |number, _: &mut Option<()>, cx| {
        if number == 100 && !has_failed.swap(true, SeqCst) {
            return Err(Transient::new("not now").into());
        }
        cx.collect(number);
        Ok(())
    });
    let outbox = echo.process("echo").outbox("out");
    let running = job.spawn().unwrap();
    let (reader, mut ids) = (running.state::<u32, ()>("echo").unwrap(), BTreeSet::new());
    for numbers in [0..20, 100..120, 200..220] {
        inbox.send_all_blocking(numbers.clone()).unwrap();
        reader.get_blocking(0_u32).unwrap();
        let receive = |_| {
            let delivery = outbox.recv_blocking().unwrap();
            assert!(ids.insert(delivery.id().to_owned()));
            let number = *delivery;
            delivery.ack();
            number
        };
        assert_eq!(BTreeSet::from_iter(numbers.clone().map(receive)), BTreeSet::from_iter(numbers));
    }
    assert_eq!(running.observer().status().restarts, 1);
}

#[test]
fn a_query_after_a_finite_jobs_last_checkpoint_fails_and_holds_up_no_acknowledgement() {
    let site = Site::new();
    let job = Job::new().with_checkpoints(site.checkpoints().every(Duration::from_hours(1)));
    let numbers = job.source("numbers", IterSource::new(0..1_u32, |_| at(0)), Watermarks::in_order());
    let outbox = numbers.key_by(|&number| number).reduce("sum", |sum, number| sum + number).outbox("sums");
    let running = job.spawn().unwrap();
    let (reader, delivery) = (running.state::<u32, u32>("sum").unwrap(), outbox.recv_blocking().unwrap());
    let failed = (0..).find_map(|_| reader.get_blocking(0_u32).err()).unwrap();
    assert_eq!(failed.kind(), ErrorKind::JobEnded);
    delivery.ack();
    assert!(!running.wait_blocking().unwrap().was_stopped());
}
