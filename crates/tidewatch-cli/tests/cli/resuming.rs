//! Stopping the command and running it again.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::ListSource;
use tidewatch::{Job, Watermarks};

use crate::support::{SHOP_RULE, Sandbox, eventually, shop, sorted_lines};

const ORDERS: u64 = 150_000;
const STATE: &str = "--state state --checkpoint-every 5ms --output out";

fn command(within: &str) -> String {
    format!("deadline in {SHOP_RULE} --within {within}")
}

fn signal(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

/// Starts the command, and returns once it has written something.
fn started(sandbox: &Sandbox) -> Child {
    let child = sandbox.command(&format!("{} {STATE}", command("30m"))).spawn().unwrap();
    eventually(|| sandbox.path("out").metadata().is_ok_and(|it| it.len() > 0));
    child
}

/// On a slow disk the job may have read everything before it writes anything. Then a longer input is tried.
fn stopped_by(how: Signal) -> Sandbox {
    let midway = [1, 4, 16].into_iter().find_map(|times| {
        let sandbox = Sandbox::new().with("in", shop(ORDERS * times));
        let child = started(&sandbox);
        signal(&child, how);
        let ended = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(ended.stderr).unwrap();
        let read: u64 = stderr.split(' ').nth(1)?.replace(',', "").parse().ok()?;
        (read < ORDERS * times).then_some((sandbox, ended.status, stderr))
    });
    let (sandbox, status, stderr) = midway.unwrap();
    assert!(status.code() == Some(130) && stderr.contains("Run the same command again"), "{stderr}");
    sandbox
}

fn assert_undisturbed(sandbox: &Sandbox, output: &str) {
    assert!(
        sorted_lines(output)
            == sorted_lines(&Sandbox::new().with("in", sandbox.read("in")).run(&command("30m")).stdout)
    );
}

#[test]
fn a_signal_stops_at_a_checkpoint_and_a_finished_job_writes_nothing() {
    for how in [Signal::INT, Signal::TERM] {
        let sandbox = stopped_by(how);
        assert!(!sandbox.read("out").contains(r#""open""#));
        let run = || sandbox.run(&format!("{} {STATE} --overwrite", command("30m")));
        let (finished, output) = (run(), sandbox.read("out"));
        assert_undisturbed(&sandbox, &output);
        let modified = || sandbox.path("out").metadata().unwrap().modified().unwrap();
        let (before, again) = (modified(), run());
        assert_eq!(
            (finished.status, again.status, modified(), sandbox.read("out") == output),
            (3, 3, before, true)
        );
        assert!(again.stderr.contains("already finished"));
    }
}

#[test]
fn a_changed_limit_is_announced_and_open_orders_keep_their_deadlines() {
    let sandbox = stopped_by(Signal::TERM);
    let written_before = sandbox.read("out").len();
    assert!(sandbox.run(&format!("{} {STATE}", command("15m"))).stderr.contains("--within has changed"));
    let timeouts = sandbox.read("out")[written_before..]
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|it| it["outcome"] == "timed_out")
        .collect::<Vec<_>>();
    let minute = |time: &Value| time.as_str().unwrap()[14..16].parse::<i32>().unwrap();
    let limits = timeouts.iter().map(|line| {
        (line["start"].as_str().unwrap(), (minute(&line["deadline"]) - minute(&line["start"])).rem_euclid(60))
    });
    let limits: BTreeMap<_, _> = limits.collect();
    assert_eq!((limits.first_key_value().unwrap().1, limits.last_key_value().unwrap().1), (&30, &15));
}

#[test]
fn whatever_does_not_fit_the_state_is_refused_and_harms_nothing() {
    let sandbox = stopped_by(Signal::TERM);
    let (input, output, same) =
        (sandbox.read("in"), sandbox.read("out"), format!("{} {STATE}", command("30m")));
    let changes = [
        ("--key id", "--key note", "--key is `note`, but was `id`"),
        ("--time at", "--time note", "--time is `note`"),
        ("type=pay", "type=paid", "--end is `type=paid`"),
        ("--remember", "--repeat --remember", "--repeat is `given`, but was not given"),
        ("--output out", "--output other", "--output doesn't fit the state"),
        ("--output out", "", "the output is `a stream`"),
    ];
    for (old, new, says) in changes {
        sandbox.run(&same.replace(old, new)).assert_stopped(2, says);
    }
    for (changed, says) in [
        (input[..1000].to_owned(), "in has been shortened"),
        (input.replacen("o7,", "o8,", 1), "in has been replaced"),
    ] {
        std::fs::write(sandbox.path("in"), changed).unwrap();
        sandbox.run(&same).assert_stopped(2, says);
    }
    assert!(sandbox.read("out") == output && !sandbox.path("other").exists());

    std::fs::write(sandbox.path("in"), input.clone() + "new,create,1700000000,\n").unwrap();
    assert!(sandbox.run(&same).stderr.contains("in has grown since the first run"));
    let sandbox = sandbox.with("in", input);
    assert_undisturbed(&sandbox, &sandbox.read("out"));
}

#[test]
fn beside_a_running_job_a_second_is_refused_and_a_savepoint_can_be_taken() {
    let sandbox = Sandbox::new().with("in", shop(ORDERS));
    let mut first = started(&sandbox);
    signal(&first, Signal::STOP);
    let second = sandbox.run(&format!("{} {STATE}", command("30m")));
    signal(&first, Signal::CONT);
    second.assert_stopped(1, "in use by another process");
    assert_eq!(sandbox.run("savepoint state saved").status, 0);
    assert_eq!(first.wait().unwrap().code(), Some(3));
    let whole = sandbox.read("out");
    assert_undisturbed(&sandbox, &whole);
    sandbox.run("savepoint state saved").assert_stopped(2, "saved is not empty");

    assert_eq!(
        sandbox
            .run(&format!(
                "{} --state again --from-savepoint saved --output rest --workers 3",
                command("30m")
            ))
            .status,
        3
    );
    let rest = sandbox.read("rest");
    assert_undisturbed(&sandbox, &(whole[..whole.len() - rest.len()].to_owned() + &rest));
}

#[test]
fn a_line_that_a_pipe_gets_twice_has_the_same_id_both_times() {
    let sandbox = Sandbox::new().with("in", shop(30_000));
    let args = format!("{} --state state --checkpoint-every 5ms", command("30m"));
    let mut killed = sandbox.command(&args).spawn().unwrap();
    let (mut pipe, mut before) = (BufReader::new(killed.stdout.take().unwrap()), String::new());
    pipe.read_line(&mut before).unwrap();
    killed.kill().unwrap();
    killed.wait().unwrap();
    pipe.read_to_string(&mut before).unwrap();

    let (after, mut by_id) = (sandbox.run(&args).stdout, BTreeMap::new());
    for (line, id) in before.lines().chain(after.lines()).map(|line| line.rsplit_once(r#","id":"#).unwrap()) {
        assert_eq!(*by_id.entry(id).or_insert(line), line);
    }
    assert!(by_id.len() < before.lines().count() + after.lines().count());
    assert_undisturbed(&sandbox, &by_id.values().map(|line| format!("{line}}}\n")).collect::<String>());
    assert_eq!(sandbox.run(&args).stdout, "");
}

#[test]
fn a_state_of_a_version_that_no_release_wrote_is_refused() {
    let sandbox = Sandbox::new().with("in", shop(10));
    let mut checkpoints = Checkpoints::open(sandbox.path("state")).unwrap();
    checkpoints.attach(&BTreeMap::from([("version", 1)])).unwrap();
    let job = Job::new().with_checkpoints(checkpoints);
    job.source("input", ListSource::<u8>::new(vec![vec![]]), Watermarks::in_order()).discard();
    job.run().unwrap();
    let run = sandbox.run(&format!("{} {STATE}", command("30m")));
    run.assert_stopped(2, "the state has version 1, which no release of Tidewatch wrote");
}

#[test]
fn a_signal_ends_a_run_whose_pipe_is_blocked_and_a_savepoint_of_it_has_ids_of_its_own() {
    let sandbox = Sandbox::new().with("in", shop(30_000));
    let mut blocked = sandbox.command(&format!("{} --state state", command("30m"))).spawn().unwrap();
    let (mut pipe, mut first) = (BufReader::new(blocked.stdout.take().unwrap()), String::new());
    pipe.read_line(&mut first).unwrap();
    signal(&blocked, Signal::TERM);
    eventually(|| blocked.try_wait().unwrap().is_some());
    assert_eq!(blocked.wait().unwrap().code(), Some(130));

    sandbox.run("savepoint state saved");
    let job = |line: &Value| line["id"].as_str().unwrap().split('-').next().unwrap().to_owned();
    let copy = sandbox.run(&format!("{} --state copy --from-savepoint saved", command("30m")));
    assert_ne!(job(&copy.lines()[0]), job(&serde_json::from_str(&first).unwrap()));
}

#[test]
fn a_refused_savepoint_does_not_stand_in_the_way_of_the_right_one() {
    let sandbox = Sandbox::new().with("in", shop(10)).with("out", "old");
    for (name, more) in [("wrong", "--repeat"), ("right", "")] {
        sandbox.run(&format!("{} --state {name}-state --output {name}-out {more}", command("30m")));
        sandbox.run(&format!("savepoint {name}-state {name}"));
    }
    let from = |name| sandbox.run(&format!("{} {STATE} --overwrite --from-savepoint {name}", command("30m")));
    from("wrong").assert_stopped(2, "--repeat is not given");
    assert_eq!(sandbox.read("out"), "old");
    assert!(from("right").stderr.contains("Done in") && sandbox.read("out").is_empty());
}

#[test]
fn a_finished_job_whose_output_is_gone_does_not_say_that_it_is_done() {
    let sandbox = Sandbox::new().with("in", crate::support::ORDERS);
    let command = format!("deadline in {} --state state --output out", crate::support::RULE);
    assert_eq!(sandbox.run(&command).status, 0);
    std::fs::remove_file(sandbox.path("out")).unwrap();
    sandbox.run(&command).assert_stopped(2, "is missing or empty");
}
