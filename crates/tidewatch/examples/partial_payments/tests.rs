use std::io::Write;

use tidewatch::connector::Collector;
use tidewatch::testing::Simulation;

use super::*;

type Outcome = (u32, u64);

/// The sorted output, and how many keys still have state at the end.
fn run(log: &[(u64, u32, Event)]) -> (Vec<Outcome>, u64) {
    let (job, output) = (Job::new(), Collector::new());
    outcomes(&job, log).sink("output", output.clone());
    let keys = job.run().unwrap().operator("partial payments").unwrap().keys;
    let mut output = output.take();
    output.sort();
    (output, keys)
}

const CREATE: Event = Event::Create { cents: 100 };

fn pay(id: u32, cents: u64) -> Event {
    Event::Pay { id, cents }
}

fn of_one_order(events: &[(u64, Event)]) -> Vec<Outcome> {
    let log = events.iter().map(|&(at, event)| (at, 1, event)).chain([(9999, 0, CREATE)]);
    let (outcomes, keys) = run(&Vec::from_iter(log));
    assert_eq!(keys, 1, "only the last order may have state");
    outcomes
}

#[test]
fn a_repeated_payment_counts_once_and_the_end_times_nothing_out() {
    assert_eq!(run(LOG).0, [(1, 0), (2, 3500)]);
}

#[test]
fn a_payment_counts_up_to_the_deadline_and_before_the_create() {
    let log = [(0, pay(1, 10)), (1, pay(2, 20)), (1, CREATE), (32, pay(4, 30)), (31, pay(3, 40))];
    assert_eq!(of_one_order(&log), [(1, 30)]);
    assert_eq!(of_one_order(&[(0, pay(1, 100)), (1, CREATE)]), [(1, 0)]);
    assert_eq!(of_one_order(&[(0, pay(1, 100))]), []);
}

#[test]
fn an_order_has_one_outcome() {
    let overpaid = [(0, CREATE), (1, pay(1, u64::MAX)), (1, pay(2, u64::MAX)), (2, CREATE)];
    assert_eq!(of_one_order(&overpaid), [(1, 0)]);
    let resent = [(0, CREATE), (20, CREATE), (40, pay(1, 100)), (50, CREATE)];
    assert_eq!(of_one_order(&resent), [(1, 100)]);
}

#[test]
fn a_late_create_is_judged_by_its_own_deadline() {
    let log = [(10, pay(1, 60)), (40, pay(2, 40)), (50, pay(3, 40)), (0, CREATE)];
    assert_eq!(of_one_order(&log), [(1, 40)]);
}

#[test]
fn crashes_and_new_worker_counts_change_nothing() {
    let simulation = Simulation::new(|job, world| {
        let file = world.file("output", |it: &Outcome, line| Ok(write!(line, "{it:?}")?));
        outcomes(job, LOG).sink_exactly_once("output", file);
    });
    for seed in 0..30 {
        assert_eq!(simulation.run(seed).unwrap().lines, 2);
    }
}
