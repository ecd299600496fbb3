use std::io::Write;

use tidewatch::connector::Collector;
use tidewatch::testing::{Input, JobHarness, Output, Simulation};

use super::Event::{Create, Pay};
use super::*;

/// The sorted output, and how many keys still have state at the end.
fn run(log: &[(i64, char, Event)]) -> (Vec<Unpaid>, u64) {
    let (job, output) = (Job::new(), Collector::new());
    unpaid(&job, log).sink("output", output.clone());
    let keys = job.run().unwrap().operator("batches").unwrap().keys;
    let mut output = output.take();
    output.sort();
    (output, keys)
}

fn batch(shop: char, orders: &[u32]) -> Unpaid {
    (shop, orders.to_vec())
}

#[test]
fn a_second_s_orders_come_out_together_but_each_has_its_exact_deadline() {
    assert_eq!(run(LOG).0, [batch('a', &[1, 3, 4]), batch('a', &[5]), batch('b', &[6])]);
}

#[test]
fn three_thousand_orders_need_three_timers() {
    let (input, output, at) = (Input::new(), Output::new(), EventTime::from_unix_millis);
    let mut harness =
        JobHarness::new(|job| batches(input.stream(job, "log")).sink("output", output.clone())).unwrap();
    for order in 1..=3000 {
        harness.send(&input, at(order.into()), ('a', Create(order))).unwrap();
    }
    harness.advance_watermark(&input, at(3000)).unwrap();
    assert_eq!(harness.state::<_, ()>("batches", 'a').unwrap().timers.len(), 3);
    harness.advance_watermark(&input, at(63_000)).unwrap();
    let sizes: Vec<_> = output.take().iter().map(|(time, it)| (*time, it.1.len())).collect();
    assert_eq!(sizes, [(at(61_000), 1000), (at(62_000), 1000), (at(63_000), 1000)]);
}

#[test]
fn repeats_and_early_payments_change_nothing_and_leave_no_state() {
    let log = [
        (0, 'a', Pay(1)),
        (5, 'a', Create(1)),
        (5, 'a', Create(2)),
        (30_000, 'a', Create(2)),
        (60_500, 'a', Pay(1)),
        (90_000, 'a', Create(2)),
        (9_000_000, 'z', Create(0)),
    ];
    assert_eq!(run(&log), (vec![batch('a', &[2])], 1));
}

#[test]
fn a_log_that_ends_within_a_second_reports_just_the_deadlines_that_have_passed() {
    let log = [(100, 'a', Create(1)), (900, 'a', Create(2)), (60_500, 'a', Create(3))];
    assert_eq!(run(&log).0, [batch('a', &[1])]);
}

#[test]
fn crashes_and_new_worker_counts_change_nothing() {
    let simulation = Simulation::new(|job, world| {
        let file = world.file("output", |it: &Unpaid, line| Ok(write!(line, "{it:?}")?));
        unpaid(job, LOG).sink_exactly_once("output", file);
    });
    for seed in 0..30 {
        assert_eq!(simulation.run(seed).unwrap().lines, 3);
    }
}
