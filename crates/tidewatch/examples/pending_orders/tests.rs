use std::io::Write;

use tidewatch::connector::Collector;
use tidewatch::testing::Simulation;

use super::Event::{Create, Pay};
use super::*;

type Unpaid = (char, u32);

/// The sorted output, and how many keys still have state at the end.
fn run(log: &[(u64, char, Event)]) -> (Vec<Unpaid>, u64) {
    let (job, output) = (Job::new(), Collector::new());
    unpaid(&job, log).sink("output", output.clone());
    let keys = job.run().unwrap().operator("pending orders").unwrap().keys;
    let mut output = output.take();
    output.sort();
    (output, keys)
}

fn timed_out(events: &[(u64, Event)]) -> Vec<u32> {
    let log = events.iter().map(|&(at, event)| (at, 'a', event)).chain([(9999, 'z', Create(0))]);
    let (unpaid, keys) = run(&Vec::from_iter(log));
    assert_eq!(keys, 1, "only the last user may have state");
    unpaid.iter().map(|it| it.1).collect()
}

#[test]
fn orders_that_share_a_deadline_are_judged_one_by_one_and_the_end_times_none_out() {
    assert_eq!(run(LOG).0, [('a', 1), ('a', 3), ('b', 5)]);
}

#[test]
fn the_payment_s_own_time_decides() {
    assert_eq!(timed_out(&[(0, Create(1)), (0, Create(2)), (31, Pay(2)), (30, Pay(1))]), [2]);
    assert_eq!(timed_out(&[(0, Pay(1)), (1, Pay(2)), (1, Create(1)), (0, Create(2))]), [0; 0]);
}

#[test]
fn repeats_neither_move_a_deadline_nor_reopen_an_order() {
    assert_eq!(timed_out(&[(0, Create(1)), (20, Create(1)), (40, Pay(1)), (50, Create(1))]), [1]);
    assert_eq!(timed_out(&[(0, Create(1)), (1, Pay(1)), (50, Create(1)), (90, Pay(1))]), [0; 0]);
}

#[test]
fn late_records_count_but_double_no_alert() {
    assert_eq!(timed_out(&[(10, Create(1)), (50, Pay(9)), (0, Create(1))]), [1]);
    assert_eq!(timed_out(&[(0, Create(1)), (20, Pay(9)), (1, Pay(1))]), [0; 0]);
    assert_eq!(timed_out(&[(10, Pay(1)), (40, Pay(2)), (50, Pay(9)), (0, Create(1)), (0, Create(2))]), [2]);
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
