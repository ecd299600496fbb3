//! Resumes the jobs that release 0.1.0 stored in `tests/release-0.1.0`, whose README says how each was made.

use std::path::{Path, PathBuf};

use serde_json::Value;
use tidewatch_services::{Kafka, Postgres, unique_name};

use crate::broker::Topic;
use crate::running::{RULE, Running, event, parse_lines};
use crate::support::Sandbox;

const THEN_S: i64 = 1_700_000_000;
const THEN: &str = "2023-11-14T22:13:20.000Z";
const LIVE_OPTIONS: &str = "--cancel type=cancel --within 10m --max-delay 1m --state state";
/// Past the seven days for which an end waits for its start.
const LAST_MINUTE: i64 = 20_000;

/// The outcome, the key and the minute of each line that the live jobs had written when they were stopped.
const WRITTEN: [&str; 3] = ["cancelled cancelled 3", "completed paid 2", "timed_out overdue 10"];
const REMAINING: [&str; 9] = [
    "completed early 21",
    "completed held 24",
    "completed open 23",
    "completed_late cancelled 22",
    "completed_late overdue 21",
    "duplicate early 21",
    "duplicate paid 22",
    "timed_out unpaid 26",
    "unmatched stray 14",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/release-0.1.0").join(name)
}

fn text_of(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap()
}

fn with_state_of(job: &str) -> Sandbox {
    let files = std::fs::read_dir(fixture(job).join("state")).unwrap().map(Result::unwrap);
    files.fold(Sandbox::new(), |sandbox, file| {
        sandbox.with(&format!("state/{}", file.file_name().display()), std::fs::read(file.path()).unwrap())
    })
}

/// The orders and the payments: what the live jobs had read, and what has come since.
fn live_inputs() -> [String; 2] {
    let since = |records: &[(&str, &str, i64)]| -> String {
        let records = records.iter().chain(&[("-", "view", LAST_MINUTE); 4]);
        records.map(|(id, kind, minute)| event(id, kind, (THEN_S + minute * 60) * 1000) + "\n").collect()
    };
    let payments =
        [("overdue", "pay", 21), ("cancelled", "pay", 22), ("open", "pay", 23), ("held", "pay", 24)];
    [
        text_of("orders") + &since(&[("early", "create", 21), ("paid", "create", 22)]),
        text_of("payments") + &since(&payments),
    ]
}

fn second_of_month(time: &str) -> i64 {
    let fields = [(8, 86_400), (11, 3600), (14, 60), (17, 1)];
    fields.into_iter().map(|(at, seconds)| time[at..at + 2].parse::<i64>().unwrap() * seconds).sum()
}

/// The outcome, the key and the time of each line, sorted. Times are counted from `THEN_S`.
fn outcomes(lines: &[Value], unit_s: i64) -> Vec<String> {
    let brief = |line: &Value| {
        let [outcome, key, time] = ["outcome", "key", "time"].map(|name| line[name].as_str().unwrap());
        let seconds = second_of_month(time) - second_of_month(THEN);
        format!("{outcome} {key} {}", seconds / unit_s)
    };
    let mut outcomes = Vec::from_iter(lines.iter().map(brief));
    outcomes.sort();
    outcomes
}

#[test]
fn a_finite_job_that_was_stopped_halfway_resumes() {
    let mut input = String::from("id,type,at\n");
    // Most rows are views, so that the input has many blocks and the state is small.
    for second in 0..800_000 {
        input +=
            &format!("o{second},{},{}\n", if second % 100 == 0 { "create" } else { "view" }, THEN_S + second);
        if second % 100 == 30 && second % 4000 != 1030 {
            input += &format!("o{},pay,{}\n", second - 30, THEN_S + second);
        }
    }
    let written = text_of("finite/out");
    let sandbox = with_state_of("finite").with("in", input).with("out", &written);
    let resumed = sandbox.run(&format!(
        "deadline in {RULE} --within 1m --remember 1m --only timed_out --state state --output out --workers 3"
    ));
    assert!(resumed.status == 0 && resumed.stderr.contains("Resuming"), "{}", resumed.stderr);
    let unpaid = (1000..800_000).step_by(4000);
    let mut expected = Vec::from_iter(unpaid.map(|order| format!("timed_out o{order} {}", order + 60)));
    expected.sort();
    assert!(sandbox.read("out").starts_with(&written));
    assert_eq!(outcomes(&parse_lines(&sandbox.read("out")), 1), expected);
}

/// A live job knows its inputs by their absolute paths, and those under `/proc/self/cwd` are the same in any folder.
#[cfg(target_os = "linux")]
#[test]
fn a_job_that_follows_two_files_resumes() {
    let ([orders, payments], written) = (live_inputs(), text_of("followed/out"));
    assert_eq!(outcomes(&parse_lines(&written), 60), WRITTEN);
    let sandbox =
        with_state_of("followed").with("orders", orders).with("payments", payments).with("out", &written);
    let command = format!(
        "deadline /proc/self/cwd/orders /proc/self/cwd/payments --follow {RULE} {LIVE_OPTIONS} --output out"
    );
    let added = || outcomes(&parse_lines(sandbox.read("out").strip_prefix(&written).unwrap()), 60);
    // The second run resumes from what the first has stored.
    for _ in 0..2 {
        let mut job = Running::start(&sandbox, &command);
        job.until(|_| added().len() >= REMAINING.len());
        job.stop();
        assert_eq!(added(), REMAINING);
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_job_from_kafka_to_postgres_resumes() {
    // The state knows the topic by its name, which a shared broker may already have.
    let (kafka, postgres, database) = (Kafka::private(), Postgres::shared(), unique_name("release"));
    let topic = Topic::named(&kafka, "shop".to_owned(), 2, &[]);
    (0..).zip(live_inputs()).for_each(|(partition, text)| topic.send(partition, text.lines()));
    postgres.psql(&format!("create database \"{database}\""));
    let psql = |sql: &str| postgres.psql(&format!("\\connect \"{database}\"\n{sql}"));
    psql(&text_of("kafka-to-postgres/tables.sql"));
    let rows = || {
        let minute = format!("(extract(epoch from time)::bigint - {THEN_S}) / 60");
        let rows = psql(&format!("select concat_ws(' ', outcome, key, {minute}) from alerts"));
        let mut rows = Vec::from_iter(rows.lines().map(str::to_owned));
        rows.sort();
        rows
    };
    assert_eq!(rows(), WRITTEN);

    let sandbox = with_state_of("kafka-to-postgres");
    let output = format!("postgres://{}@{}/{database}", postgres.user(), postgres.address());
    let mut command = sandbox
        .command(&format!("deadline {} {RULE} {LIVE_OPTIONS} --output {output} --table alerts", topic.url()));
    command.env("PGPASSWORD", postgres.password());
    let (mut job, mut expected) = (Running::spawn(&sandbox, command), [&WRITTEN[..], &REMAINING].concat());
    job.until(|_| rows().len() >= expected.len());
    job.stop();
    expected.sort_unstable();
    assert_eq!(rows(), expected);
}

#[test]
fn the_cases_of_a_state_that_has_no_listings_are_listed() {
    let lines = with_state_of("followed").run("cases --state state --status open,timed_out").lines();
    let rows = lines.iter().map(|row| ["key", "status"].map(|name| row[name].as_str().unwrap()).join(" "));
    assert_eq!(Vec::from_iter(rows), ["overdue timed_out", "open open", "unpaid open"]);
}
