//! A followed file that the real logrotate rotates while the job is stopped.

use std::process::Command;

use crate::following;
use crate::rotation::logrotate;
use crate::running::{RULE, Running, brief, event, parse_lines};
use crate::support::Sandbox;

const THEN_MS: i64 = 1_700_000_000_000;

fn append(sandbox: &Sandbox, id: &str, kind: &str, second: i64) {
    following::append(sandbox, "logs/app.log", &(event(id, kind, THEN_MS + second * 1000) + "\n"));
}

fn rotate(sandbox: &Sandbox, directives: &str) {
    logrotate(sandbox, &["app.log"], &format!("rotate 5, {directives}"));
}

fn command(input: &str) -> String {
    format!(
        "deadline {input} --follow {RULE} --within 1m --max-delay 0s --grace 0s --state state --output out"
    )
}

/// Runs the job until it has written this many lines in all.
fn outcomes(sandbox: &Sandbox, command: &str, count: usize) -> Vec<String> {
    let lines = || parse_lines(&std::fs::read_to_string(sandbox.path("out")).unwrap_or_default());
    let mut job = Running::start(sandbox, command);
    job.until(|_| lines().len() >= count);
    job.stop();
    brief(&lines()).iter().map(|line| line.trim_end_matches(" late").to_owned()).collect()
}

/// Orders `b` and `c` are open at the stop, and each is paid in a file that is then rotated.
fn rotated_twice(input: &str, directives: &str) -> Sandbox {
    let sandbox = Sandbox::new().with("logs/app.log", "").with("logs/old/.keep", "").with("far/.keep", "");
    std::os::unix::fs::symlink("logs/app.log", sandbox.path("link")).unwrap();
    ["a", "b", "c"].into_iter().for_each(|id| append(&sandbox, id, "create", 0));
    append(&sandbox, "a", "pay", 1);
    assert_eq!(outcomes(&sandbox, &command(input), 1), ["completed a"]);
    for (id, second) in [("b", 30), ("c", 31)] {
        append(&sandbox, id, "pay", second);
        rotate(&sandbox, directives);
    }
    (100..104).for_each(|second| append(&sandbox, "-", "view", second));
    sandbox
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn lines_are_found_in_an_old_folder_and_behind_a_link() {
    let cases = [
        ("logs/app.log", "create, olddir old"),
        ("logs/app.log", "copytruncate, compress, olddir old"),
        ("logs/app.log", "create, extension .log, compress, delaycompress"),
        ("logs", "create, compress, olddir old"),
        ("link", "create, compress, delaycompress"),
    ];
    std::thread::scope(|scope| {
        for (input, directives) in cases {
            scope.spawn(move || {
                let outcomes = outcomes(&rotated_twice(input, directives), &command(input), 3);
                assert_eq!(outcomes, ["completed a", "completed b", "completed c"], "{directives}");
            });
        }
    });
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn lines_that_are_out_of_reach_stop_the_job_until_they_are_put_back_or_skipped() {
    let xz = "create, compress, compresscmd /usr/bin/xz, compressext .xz";
    let stopped = |input, directives| {
        let sandbox = rotated_twice(input, directives);
        let run = sandbox.run(&command(input));
        run.assert_stopped(1, "app.log was removed, truncated or rotated away while the job was stopped");
        assert!(run.stderr.contains("--skip-lost") && !sandbox.read("out").contains("timed_out"));
        sandbox
    };
    for input in ["logs/app.log", "logs"] {
        let sandbox = stopped(input, xz);
        let packed = ["logs/app.log.1.xz", "logs/app.log.2.xz"].map(|name| sandbox.path(name));
        assert!(Command::new("xz").arg("--decompress").args(packed).status().unwrap().success());
        assert_eq!(outcomes(&sandbox, &command(input), 3), ["completed a", "completed b", "completed c"]);
    }
    let sandbox = stopped("logs/app.log", "copytruncate, olddir ../far");
    let skipping = format!("{} --skip-lost", command("logs/app.log"));
    assert_eq!(outcomes(&sandbox, &skipping, 3), ["completed a", "timed_out b", "timed_out c"]);
}
