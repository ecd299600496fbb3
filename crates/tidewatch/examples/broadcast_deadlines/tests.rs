use std::io::Write;

use tidewatch::connector::Collector;
use tidewatch::testing::Simulation;

use super::Event::{Create, Pay};
use super::*;

/// Each order that timed out with the minutes that it had waited, and how many keys still have state at the end.
fn run(log: &[(u64, u32, Event)], rules: &[(u64, u64)]) -> (Vec<(u32, u64)>, u64) {
    let (job, output) = (Job::new(), Collector::new());
    unpaid(&job, log, rules).map(|it| (it.0, it.1.as_secs() / 60)).sink("output", output.clone());
    let keys = job.run().unwrap().operator("deadlines").unwrap().keys;
    let mut output = output.take();
    output.sort();
    (output, keys)
}

fn waits(events: &[(u64, Event)], rules: &[(u64, u64)]) -> Vec<u64> {
    let log = events.iter().map(|&(at, event)| (at, 1, event)).chain([(9999, 0, Create)]);
    let (unpaid, keys) = run(&Vec::from_iter(log), rules);
    assert_eq!(keys, 1, "only the last order may have state");
    unpaid.iter().map(|it| it.1).collect()
}

#[test]
fn rules_lengthen_and_shorten_pending_deadlines() {
    assert_eq!(run(LOG, RULES).0, [(2, 45), (3, 10)]);
}

#[test]
fn a_rule_comes_first_at_its_instant_and_reopens_nothing() {
    assert_eq!(waits(&[(0, Create)], &[(30, 60)]), [60]);
    assert_eq!(waits(&[(0, Create)], &[(31, 60)]), [30]);
    assert_eq!(waits(&[(5, Create)], &[(5, 10)]), [10]);
    assert_eq!(waits(&[(0, Create), (20, Pay)], &[(20, 10)]), [0; 0]);
}

#[test]
fn the_newest_rule_holds_in_any_order_of_arrival() {
    assert_eq!(waits(&[(0, Create)], &[(6, 40), (5, 10)]), [40]);
    assert_eq!(waits(&[(0, Create)], &[(5, 50), (20, 40), (25, 40), (5, 50)]), [40]);
}

#[test]
fn repeated_and_overtaken_creates_change_nothing() {
    assert_eq!(waits(&[(0, Create), (5, Create), (50, Create)], &[(10, 20)]), [20]);
    assert_eq!(waits(&[(0, Pay), (1, Create)], &[(10, 5)]), [0; 0]);
}

#[test]
fn neither_the_end_of_the_log_nor_a_rule_after_it_times_anything_out() {
    assert_eq!(run(&[(0, 1, Create), (5, 2, Create)], &[(100, 60)]).0, []);
    assert_eq!(run(&[(0, 1, Create), (5, 2, Create)], &[(6, 1), (100, 1), (200, 1)]).0, []);
}

#[test]
fn crashes_and_new_worker_counts_change_nothing() {
    let simulation = Simulation::new(|job, world| {
        let file = world.file("output", |it: &Unpaid, line| Ok(write!(line, "{it:?}")?));
        unpaid(job, LOG, RULES).sink_exactly_once("output", file);
    });
    for seed in 0..30 {
        assert_eq!(simulation.run(seed).unwrap().lines, 2);
    }
}
