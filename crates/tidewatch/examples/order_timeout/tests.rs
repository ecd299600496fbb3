use tidewatch::connector::Collector;

use super::Kind::{Create, Pay};
use super::*;

/// The sorted lines of both outputs.
fn outcomes(log: &[(u64, char, Kind)]) -> Vec<String> {
    let (job, output) = (Job::new(), Collector::new());
    let [outcomes, strays] = super::outcomes(&job, log);
    outcomes.union(strays).sink("output", output.clone());
    job.run().unwrap();
    let mut lines = output.take();
    lines.sort();
    lines
}

#[test]
fn a_payment_that_arrives_or_is_stamped_before_its_create_counts() {
    assert_eq!(outcomes(&[(1, 'a', Pay), (0, 'a', Create), (99, 'z', Create)]), ["open z", "paid a"]);
    assert_eq!(outcomes(&[(0, 'a', Pay), (1, 'a', Create), (99, 'z', Create)]), ["open z", "paid a"]);
}

#[test]
fn the_payment_s_own_time_decides() {
    assert_eq!(outcomes(&[(0, 'a', Create), (30, 'a', Pay)]), ["paid a"]);
    assert_eq!(outcomes(&[(0, 'a', Create), (31, 'a', Pay)]), ["stray Pay a", "timed out a"]);
}

#[test]
fn a_repeated_create_neither_moves_the_deadline_nor_reopens_the_order() {
    let resent = [(0, 'a', Create), (20, 'a', Create), (40, 'a', Pay)];
    assert_eq!(outcomes(&resent), ["stray Create a", "stray Pay a", "timed out a"]);
    let retried = [(0, 'a', Create), (1, 'a', Pay), (2, 'a', Create), (99, 'z', Create)];
    assert_eq!(outcomes(&retried), ["open z", "paid a", "stray Create a"]);
}

#[test]
fn the_end_of_the_log_times_nothing_out() {
    assert_eq!(outcomes(&[(0, 'a', Create), (5, 'b', Pay)]), ["open a", "stray Pay b"]);
}

#[test]
fn orders_that_share_a_deadline_all_time_out() {
    let log = [(0, 'a', Create), (0, 'b', Create), (99, 'z', Create)];
    assert_eq!(outcomes(&log), ["open z", "timed out a", "timed out b"]);
}
