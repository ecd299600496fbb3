//! `silence` with no key, on a live input.

use std::io::Write;

use crate::broker::now_ms;
use crate::running::{Running, event, pause_ms};
use crate::support::Sandbox;

const THEN: i64 = 1_700_000_000_000;

#[test]
fn an_input_that_never_sends_is_reported_once_across_a_restart_and_then_recovers() {
    let sandbox = Sandbox::new().with("beats", "");
    let command = "silence beats --follow --time at --within 500ms --max-delay 0s --grace 0s --state state";
    let mut job = Running::start(&sandbox, command);
    job.await_lines(1);
    assert_eq!(job.stop(), ["silent  quiet"]);
    assert!(job.lines()[0]["event"].is_null() && job.lines()[0].get("last_seen").is_none());

    let mut job = Running::start(&sandbox, command);
    pause_ms(1_000);
    std::fs::write(sandbox.path("beats"), event("a", "beat", now_ms()) + "\n").unwrap();
    job.await_lines(1);
    assert_eq!(job.lines()[0]["outcome"], "recovered");
}

#[test]
fn a_replay_that_begins_after_the_job_is_watched_from_its_own_earliest_time() {
    let sandbox = Sandbox::new();
    let mut job = Running::start(&sandbox, "silence - --follow --time at --where type=beat --within 30m");
    pause_ms(500);
    let mut pipe = job.child.stdin.take().unwrap();
    writeln!(pipe, "{}", event("a", "noise", THEN)).unwrap();
    (0..4).for_each(|_| writeln!(pipe, "{}", event("a", "beat", THEN + 3_600_000)).unwrap());
    drop(pipe);
    assert_eq!(job.await_status(), 0);
    let lines =
        job.lines().into_iter().map(|line| format!("{} {}", line["outcome"], line["time"]).replace('"', ""));
    assert_eq!(
        Vec::from_iter(lines),
        [
            "silent 2023-11-14T22:43:20.000Z",
            "recovered 2023-11-14T23:13:20.000Z",
            "open 2023-11-14T23:43:20.000Z"
        ]
    );
}
