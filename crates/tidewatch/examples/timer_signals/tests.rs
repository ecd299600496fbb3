use std::io::Write;

use tidewatch::connector::Collector;
use tidewatch::testing::Simulation;

use super::Event::{HandIn, Open, Start};
use super::Notice::{Ended, OutOfTime};
use super::*;

/// The sorted output, and how many keys still have state at the end.
fn run(log: &[(u64, u32, Event)]) -> (Vec<Notice>, u64) {
    let (job, output) = (Job::new(), Collector::new());
    notices(&job, log).sink("output", output.clone());
    let keys = job.run().unwrap().operator("students").unwrap().keys;
    let mut output = output.take();
    output.sort();
    (output, keys)
}

fn out_of_time(events: &[(u64, Event)]) -> Vec<char> {
    let log = events.iter().map(|&(at, event)| (at, 1, event)).chain([(999, 0, Start('z'))]);
    let (notices, keys) = run(&Vec::from_iter(log));
    assert_eq!((&notices[0], keys), (&Ended { exam: 1 }, 0));
    let student = |notice: &Notice| match notice {
        OutOfTime { student, .. } => *student,
        Ended { .. } => panic!("the exam ended twice"),
    };
    notices[1..].iter().map(student).collect()
}

#[test]
fn the_timer_reaches_each_student_once_and_the_end_of_the_log_reaches_none() {
    let late = |student| OutOfTime { exam: 1, student };
    assert_eq!(run(LOG).0, [Ended { exam: 1 }, late('b'), late('c')]);
}

#[test]
fn an_exam_includes_its_first_instant_and_not_its_last() {
    let log = [(0, Start('a')), (0, Open { until: 60 }), (60, HandIn('a')), (60, Start('b'))];
    assert_eq!(out_of_time(&log), ['a']);
}

#[test]
fn repeats_change_nothing() {
    let open = Open { until: 60 };
    let log = [(0, open), (1, HandIn('a')), (1, Start('a')), (2, Start('b')), (3, Start('b')), (4, open)];
    assert_eq!(out_of_time(&[&log[..], &[(70, open), (71, Start('b')), (0, open)]].concat()), ['b']);
}

#[test]
fn the_end_of_one_exam_leaves_another_running() {
    let opened = [(0, 1, Open { until: 10 }), (0, 2, Open { until: 20 })];
    let sat = [(1, 1, Start('a')), (1, 2, Start('a')), (15, 2, HandIn('a')), (99, 0, Start('z'))];
    let expected = vec![Ended { exam: 1 }, Ended { exam: 2 }, OutOfTime { exam: 1, student: 'a' }];
    assert_eq!(run(&[&opened[..], &sat].concat()), (expected, 0));
}

#[test]
fn crashes_and_new_worker_counts_change_nothing() {
    let simulation = Simulation::new(|job, world| {
        let file = world.file("output", |it: &Notice, line| Ok(write!(line, "{it:?}")?));
        notices(job, LOG).sink_exactly_once("output", file);
    });
    for seed in 0..30 {
        assert_eq!(simulation.run(seed).unwrap().lines, 3);
    }
}
