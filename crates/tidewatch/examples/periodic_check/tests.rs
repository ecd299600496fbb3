use std::io::Write;

use tidewatch::connector::Collector;
use tidewatch::testing::Simulation;

use super::Event::{Acknowledge, Raise};
use super::*;

/// The sorted output, and how many keys still have state at the end.
fn run(log: &[(u64, u32, Event)]) -> (Vec<Notice>, u64) {
    let (job, output) = (Job::new(), Collector::new());
    notices(&job, log).sink("output", output.clone());
    let keys = job.run().unwrap().operator("remind").unwrap().keys;
    let mut output = output.take();
    output.sort();
    (output, keys)
}

fn reminder(incident: u32, number: u32) -> Notice {
    Notice::Reminder { incident, number }
}

fn of_one_incident(events: &[(u64, Event)]) -> Vec<Notice> {
    let log = events.iter().map(|&(at, event)| (at, 1, event)).chain([(9999, 0, Raise)]);
    let (notices, keys) = run(&Vec::from_iter(log));
    assert_eq!(keys, 1, "only the last incident may have state");
    notices
}

#[test]
fn checks_end_with_an_answer_an_escalation_or_the_log() {
    let escalated = Notice::Escalated { incident: 1 };
    assert_eq!(run(LOG).0, [reminder(1, 1), reminder(1, 2), reminder(1, 3), reminder(2, 1), escalated]);
}

#[test]
fn the_answer_s_own_time_decides() {
    assert_eq!(of_one_incident(&[(0, Raise), (21, Raise), (20, Acknowledge)]), [reminder(1, 1)]);
    assert_eq!(of_one_incident(&[(0, Raise), (21, Acknowledge)]), [reminder(1, 1), reminder(1, 2)]);
}

#[test]
fn an_answer_may_arrive_or_be_stamped_before_its_incident() {
    for (answered, raised) in [(1, 0), (0, 0), (0, 1)] {
        assert_eq!(of_one_incident(&[(answered, Acknowledge), (raised, Raise)]), []);
    }
}

#[test]
fn a_repeated_raise_starts_nothing() {
    let once = of_one_incident(&[(0, Raise)]);
    assert_eq!(once.len(), 4);
    assert_eq!(of_one_incident(&[(0, Raise), (0, Raise), (15, Raise), (60, Raise)]), once);
}

#[test]
fn crashes_and_new_worker_counts_change_nothing() {
    let simulation = Simulation::new(|job, world| {
        let file = world.file("output", |it: &Notice, line| Ok(write!(line, "{it:?}")?));
        notices(job, LOG).sink_exactly_once("output", file);
    });
    for seed in 0..30 {
        assert_eq!(simulation.run(seed).unwrap().lines, 5);
    }
}
