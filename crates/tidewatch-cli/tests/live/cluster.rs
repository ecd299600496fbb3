//! Clusters on loopback, with a shared folder.

use std::collections::BTreeSet;
use std::io::Write;
use std::net::TcpStream;
use std::process::Command;

use rustix::process::Signal;
use tidewatch_services::{Kafka, free_address};

use crate::broker::{Topic, now_ms};
use crate::running::{RULE, Running, brief, event, parse_lines, pause_ms};
use crate::support::{SHOP_RULE, Sandbox, eventually, shop, sorted_lines};

pub const SECRET: (&str, &str) = ("TIDEWATCH_CLUSTER_SECRET", "a secret that is only for tests");

pub struct Cluster<'a> {
    sandbox: &'a Sandbox,
    addresses: Vec<String>,
    job: String,
}

impl<'a> Cluster<'a> {
    pub fn new(sandbox: &'a Sandbox, size: usize, job: &str) -> Self {
        Self { sandbox, addresses: (0..size).map(|_| free_address()).collect(), job: job.to_owned() }
    }

    pub fn command(&self, index: usize, more: &str) -> Command {
        let mut command = self.sandbox.command(&format!(
            "{} --peers {} --index {index} {more}",
            self.job,
            self.addresses.join(",")
        ));
        command.env(SECRET.0, SECRET.1);
        command
    }

    fn start(&self, index: usize, more: &str) -> Running<'a> {
        Running::spawn(self.sandbox, self.command(index, more))
    }

    /// With a file for each.
    pub fn start_all(&self, files: &[&str]) -> Vec<Running<'a>> {
        files.iter().enumerate().map(|(index, file)| self.start(index, &format!("--output {file}"))).collect()
    }
}

fn joined(sandbox: &Sandbox, files: &[&str]) -> String {
    files.iter().filter_map(|file| std::fs::read_to_string(sandbox.path(file)).ok()).collect()
}

fn finite_job() -> (Sandbox, String, String) {
    let (sandbox, rule) =
        (Sandbox::new().with("in.csv", shop(150_000)), format!("deadline in.csv {SHOP_RULE} --within 20m"));
    let expected = sandbox.run(&rule).stdout;
    (sandbox, format!("{rule} --state state --checkpoint-every 20ms --workers 1"), expected)
}

/// Says how they differ, which is too long to print.
#[track_caller]
fn assert_each_line_once(sandbox: &Sandbox, files: &[&str], expected: &str) {
    let written = joined(sandbox, files);
    let (lines, distinct) = (written.lines().count(), BTreeSet::from_iter(written.lines()).len());
    assert!(
        sorted_lines(&written) == sorted_lines(expected),
        "{lines} lines, {distinct} of them distinct, for {}",
        expected.lines().count()
    );
}

const FINISHED_ELSEWHERE: &str = "run it once with no peers";

#[test]
fn killed_and_resized_with_its_files_renamed_and_swapped_it_writes_each_line_once() {
    let (sandbox, job, expected) = finite_job();
    let all = ["a", "b", "c", "d", "e"];
    // A job that outruns the kills has finished, and files can then be swapped only by a process with no peers.
    let is_refused = |process: &Running| process.notices().contains(FINISHED_ELSEWHERE);
    for files in [&["a", "b", "c"][..], &["c", "a"], &["d", "b", "e", "c"]] {
        let (before, mut processes) =
            (joined(&sandbox, &all).len(), Cluster::new(&sandbox, files.len(), &job).start_all(files));
        let enough = expected.len().min(before + expected.len() / 10);
        eventually(|| {
            joined(&sandbox, &all).len() >= enough
                || processes.iter_mut().all(|process| process.child.try_wait().unwrap().is_some())
        });
    }
    let records = format!("{} records", indicatif::HumanCount(shop(150_000).lines().count() as u64 - 1));
    let mut processes = Cluster::new(&sandbox, 2, &job).start_all(&["e", "a"]);
    for process in &mut processes {
        let has_finished = process.await_status() == 3 && process.notices().contains(&records);
        assert!(has_finished || is_refused(process), "{}", process.notices());
    }
    if processes.iter().any(is_refused) {
        assert_eq!(sandbox.run(&format!("{job} --output e")).status, 3);
    }
    assert_each_line_once(&sandbox, &all, &expected);
}

#[test]
fn the_files_of_a_finished_job_are_not_begun_again_under_other_names() {
    let (sandbox, job, expected) = finite_job();
    let job = job.replace("20ms", "1h");
    let cluster = Cluster::new(&sandbox, 2, &job);
    // One checkpoint has all the output, and process 1 can't publish its part.
    std::fs::create_dir(sandbox.path("part")).unwrap();
    let mut processes = cluster.start_all(&["a", "part/b"]);
    processes[0].await_notice("all 2 processes are running");
    std::fs::remove_dir(sandbox.path("part")).unwrap();
    assert_eq!(processes.iter_mut().map(Running::await_status).collect::<Vec<_>>(), [3, 1]);
    // A copy of the state shows what it would have written. Half of that is what a kill leaves.
    let mut copy = Command::new("cp");
    assert!(copy.args(["-r", "state", "copy"]).current_dir(sandbox.path("")).status().unwrap().success());
    let on_the_copy = Cluster::new(&sandbox, 2, &job.replace("--state state", "--state copy"));
    let mut anew = on_the_copy.start(1, "--output whole");
    assert_eq!(anew.await_status(), 3);
    assert!(anew.notices().contains("If that file turns up"), "{}", anew.notices());
    let whole = sandbox.read("whole");
    std::fs::create_dir(sandbox.path("part")).unwrap();
    std::fs::write(sandbox.path("part/b"), &whole[..whole.len() / 2]).unwrap();

    for (index, file) in [(1, "new"), (1, "a"), (0, "part/b")] {
        let mut refused = cluster.start(index, &format!("--output {file}"));
        assert_eq!(refused.await_status(), 2, "{index} {file}: {}", refused.notices());
        assert!(refused.notices().contains(FINISHED_ELSEWHERE), "{}", refused.notices());
    }
    assert_eq!(sandbox.run(&format!("{job} --output new")).status, 3);
    assert_each_line_once(&sandbox, &["a", "part/b", "new"], &expected);
}

#[test]
fn one_process_takes_over_from_a_cluster_and_finishes_the_files_of_the_others() {
    let (sandbox, job, expected) = finite_job();
    let processes = Cluster::new(&sandbox, 3, &job).start_all(&["a", "b", "c"]);
    eventually(|| joined(&sandbox, &["c"]).len() > expected.len() / 30);
    drop(processes);
    assert_eq!(sandbox.run(&format!("{job} --output b")).status, 3);
    assert_each_line_once(&sandbox, &["a", "b", "c"], &expected);
}

#[test]
fn a_process_that_finds_the_job_finished_publishes_what_is_left_with_no_peers() {
    let (sandbox, job, expected) = finite_job();
    // One checkpoint has all the output, and a file that can't grow keeps process 1 from publishing it.
    let cluster = Cluster::new(&sandbox, 2, &job.replace("20ms", "1h"));
    std::fs::create_dir(sandbox.path("gone")).unwrap();
    let mut processes = cluster.start_all(&["a", "gone/b"]);
    processes[0].await_notice("all 2 processes are running");
    std::fs::remove_dir(sandbox.path("gone")).unwrap();
    assert_eq!(processes.iter_mut().map(Running::await_status).collect::<Vec<_>>(), [3, 1]);
    assert!(sandbox.read("a").len() < expected.len());
    assert!(processes[0].notices().contains("bytes of output wait for process 1"));
    for index in [1, 1, 0] {
        let mut alone = cluster.start(index, &format!("--output {}", ["a", "b"][index]));
        assert_eq!(alone.await_status(), 3, "{}", alone.notices());
        assert_each_line_once(&sandbox, &["a", "b"], &expected);
    }
    // Once they have been written, the lines don't come again if their file is taken away.
    assert_eq!(cluster.start(1, "--output c").await_status(), 3);
    assert_eq!(sandbox.read("c"), "");
}

#[test]
fn a_file_that_has_gone_further_than_a_restored_state_is_refused() {
    let sandbox = Sandbox::new().with("in", "");
    let job = format!("deadline in --follow {RULE} --within 1h --max-delay 0s --state state --workers 1");
    let run_until = |lines: usize| {
        let now = now_ms();
        let cases = (lines - 20..lines)
            .map(|id| format!("{}\n{}\n", event(id, "create", now), event(id, "pay", now)));
        std::fs::write(sandbox.path("in"), sandbox.read("in") + &String::from_iter(cases)).unwrap();
        let mut processes = Cluster::new(&sandbox, 2, &job).start_all(&["a", "b"]);
        processes[0].until(|_| joined(&sandbox, &["a", "b"]).lines().count() == lines);
        processes.iter_mut().for_each(|process| _ = process.stop());
    };
    let shell = |script| {
        assert!(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(sandbox.path(""))
                .status()
                .unwrap()
                .success()
        )
    };
    run_until(20);
    shell("cp -r state backup");
    run_until(40);
    shell("rm -r state a; mv backup state; mv b renamed");
    let mut processes = Cluster::new(&sandbox, 2, &job).start_all(&["a", "renamed"]);
    assert_eq!(processes[1].await_status(), 2);
    assert!(
        processes[1].notices().contains("has more than the checkpoint knows of"),
        "{}",
        processes[1].notices()
    );
}

#[test]
fn strangers_and_other_jobs_are_turned_away_by_name_and_disturb_nothing() {
    let sandbox = Sandbox::new().with("in", event("a", "create", now_ms()) + "\n");
    let job = format!("deadline in --follow {RULE} --within 1h --state state");
    let cluster = Cluster::new(&sandbox, 2, &job);
    let mut first = cluster.start(0, "");
    first.await_notice("waiting for process 1 at");
    // Idle connections must not keep the real peer out.
    let _idle = Vec::from_iter((0..200).map(|_| TcpStream::connect(&cluster.addresses[0]).unwrap()));
    let mut second = cluster.start(1, "");
    first.await_notice("all 2 processes are running");
    for junk in [&b"GET / HTTP/1.1\r\n\r\n"[..], &[0; 100], &[[0, 48].as_slice(), &[9; 48]].concat(), &[]] {
        cluster.addresses.iter().for_each(|it| TcpStream::connect(it).unwrap().write_all(junk).unwrap());
    }

    let other = |job: String, size: usize| {
        let addresses =
            [cluster.addresses[0].clone()].into_iter().chain((1..size).map(|_| free_address())).collect();
        Cluster { sandbox: &sandbox, addresses, job }.command(1, "")
    };
    let refused = |command: Command, why: &str| {
        let mut process = Running::spawn(&sandbox, command);
        assert_eq!(
            (process.await_status(), process.notices().contains(why)),
            (2, true),
            "{}",
            process.notices()
        );
    };
    let with_secret = |secret: &str| {
        let mut command = other(job.clone(), 2);
        command.env(SECRET.0, secret);
        command
    };
    refused(with_secret(""), "a cluster needs a secret of 16 or more characters in TIDEWATCH_CLUSTER_SECRET");
    refused(with_secret("the secret of another cluster"), "it has another secret");
    refused(other(job.replace("1h", "2h"), 2), "--within is 2h in process 1, and 1h in process 0");
    refused(
        other(job.replace("type=pay", "type=paid"), 2),
        "must have the options and inputs of process 0. Here, --end is",
    );
    refused(other(job.clone(), 3), "the number of peers is 3 in process 1, and 2 in process 0");
    refused(other(job.replace("--state state", "--state elsewhere"), 2), "keeps its state elsewhere");
    Running::start(&sandbox, &job.replace("--state state", "--state own")).stop();
    refused(other(job.replace("--state state", "--state own"), 2), "the id of the job's state is");
    let swapped = Cluster {
        sandbox: &sandbox,
        addresses: vec![cluster.addresses[1].clone(), free_address()],
        job: job.clone(),
    };
    refused(swapped.command(1, ""), "it says that it is process 1");
    Running::spawn(&sandbox, other(job.clone(), 2)).await_notice("has another process with the index 1");

    for process in [&first, &second] {
        assert!(!process.notices().contains("waiting to go on"), "{}", process.notices());
    }
    // A stop ends only its own process.
    second.stop();
    first.await_notice("another process has been stopped");
    first.stop();
}

#[test]
fn options_that_cannot_make_a_cluster_are_refused() {
    let sandbox = Sandbox::new().with("in.csv", shop(5));
    for (options, why) in [
        ("in.csv --peers a:1,b:1 --state s", "--peers needs --index"),
        ("in.csv --index 0", "--index needs --peers"),
        ("in.csv --peers a:1,b:1 --index 0", "--peers needs --state"),
        ("in.csv --peers a:1,b:1 --index 2 --state s", "the index must be from 0 to 1"),
        ("in.csv --peers a:1,a:1 --index 0 --state s", "a:1 is given twice"),
        ("in.csv --peers a,b --index 0 --state s", "must be a HOST:PORT"),
        ("in.csv --peers 0.0.0.0:1,b:1 --index 0 --state s", "that the others can reach"),
        ("- --peers a:1,b:1 --index 0 --state s", "can't read standard input"),
    ] {
        let mut command = sandbox.command(&format!("deadline {options} {SHOP_RULE} --within 1m"));
        let ended = command.env(SECRET.0, SECRET.1).output().unwrap();
        assert!(
            String::from_utf8_lossy(&ended.stderr).contains(why) && ended.status.code() == Some(2),
            "{ended:?}"
        );
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_late_process_starts_where_the_first_did_and_new_partitions_are_dealt_out() {
    let (sandbox, orders) = (Sandbox::new(), Topic::new(&Kafka::shared(), 2));
    let job =
        format!("deadline {} {RULE} --within 5s --max-delay 1s --state state --workers 1", orders.url());
    let cluster = Cluster::new(&sandbox, 2, &job);
    let mut first = cluster.start(0, "--output a");
    first.await_notice("waiting for process 1");
    let now = now_ms();
    orders.send(0, [event("paid", "create", now), event("unpaid", "create", now)]);
    orders.send(1, [event("paid", "pay", now + 1)]);
    let mut second = cluster.start(1, "--output b");
    let outcomes = || brief(&parse_lines(&joined(&sandbox, &["a", "b"])));
    first.until(|_| outcomes().len() == 2);

    orders.grow_to(3);
    // Frozen for longer than the limit, with the payment in its partition.
    first.until(|first| first.notices().matches("all 2 processes are running").count() > 1);
    pause_ms(1_000);
    second.signal(Signal::STOP);
    let now = now_ms();
    orders.send(2, [event("waits", "create", now)]);
    orders.send(1, [event("waits", "pay", now + 1)]);
    first.await_notice("it has stopped answering");
    pause_ms(1_000);
    second.signal(Signal::CONT);
    first.until(|_| outcomes().len() == 3);
    second.stop();
    first.stop();
    assert_eq!(outcomes(), ["completed paid", "completed waits", "timed_out unpaid quiet"]);
}
