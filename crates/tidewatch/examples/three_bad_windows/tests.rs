use std::io::Write;

use tidewatch::connector::Collector;
use tidewatch::testing::Simulation;

use super::*;

type Failing = (char, EventTime);

/// The sorted output, and how many keys still have state at the end.
fn run(log: &[(u64, char, u32, u16)]) -> (Vec<Failing>, u64) {
    let (job, output) = (Job::new(), Collector::new());
    failing(&job, log).sink("output", output.clone());
    let keys = job.run().unwrap().operator("bad runs").unwrap().keys;
    let mut output = output.take();
    output.sort();
    (output, keys)
}

/// The minutes from which runs are reported. In the pattern `x` is a bad minute, `o` a good one and `.` none.
fn runs(pattern: &str) -> Vec<i64> {
    let minutes = (0..).zip(pattern.chars()).filter(|(_, mark)| *mark != '.');
    let log = minutes.map(|(at, mark)| (60 * at, 'a', 1, if mark == 'x' { 500 } else { 200 }));
    let (alerts, keys) = run(&Vec::from_iter(log.chain([(9999, 'z', 0, 200)])));
    assert_eq!(keys, 1, "only the last service may have state");
    alerts.iter().map(|it| it.1.unix_millis() / 60_000).collect()
}

#[test]
fn disorder_counts_and_the_unfinished_last_minute_does_not() {
    assert_eq!(run(LOG).0, [('a', second(0))]);
}

#[test]
fn a_good_or_missing_window_ends_a_run() {
    assert_eq!(runs("xxoxx"), [0; 0]);
    assert_eq!(runs("xx.xx.x..x"), [0; 0]);
    assert_eq!(runs("xx.xxx"), [3]);
}

#[test]
fn each_run_alerts_once() {
    assert_eq!(runs("xxxxxxx"), [0]);
    assert_eq!(runs("oxxxoxxxx.xxx"), [1, 5, 10]);
}

#[test]
fn a_failure_that_is_logged_twice_counts_once() {
    let two_bad = [(0, 'a', 1, 500), (60, 'a', 2, 500)];
    let half_bad = [(120, 'a', 3, 500), (120, 'a', 3, 500), (120, 'a', 4, 200), (999, 'z', 0, 200)];
    assert_eq!(run(&[&two_bad[..], &half_bad].concat()).0, []);
}

#[test]
fn crashes_and_new_worker_counts_change_nothing() {
    let simulation = Simulation::new(|job, world| {
        let file = world.file("output", |it: &Failing, line| Ok(write!(line, "{it:?}")?));
        failing(job, LOG).sink_exactly_once("output", file);
    });
    for seed in 0..30 {
        assert_eq!(simulation.run(seed).unwrap().lines, 1);
    }
}
