//! `tidewatch cases`, and what `explain` says of the same keys.

use std::collections::BTreeMap;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::broker::now_ms;
use crate::following;
use crate::looking::{page_of, says};
use crate::running::{RULE, Running, event};
use crate::support::{Run, Sandbox, eventually};

const MINUTE: i64 = 60_000;

const JOB: &str = r#"
ui = "0"

[source.orders]
input = "in"
follow = true
key = "id"
time = "at"
max_delay = "0s"

[deadline.unpaid]
start = "type=create"
end = "type=pay"
cancel = "type=cancel"
pause = "type=hold"
resume = "type=release"
within = "30m"

[deadline.unshipped]
start = "type=create"
end = "type=ship"
cancel = "type=cancel"
within = "2h"

[silence.tills]
where = "type=beat"
within = "10m"
"#;

/// `rule key status` of each line, in order.
fn rows(run: &Run) -> Vec<String> {
    assert_eq!(run.status, 0, "{}", run.stderr);
    let brief =
        |row: &Value| ["rule", "key", "status"].map(|name| row[name].as_str().unwrap_or("-")).join(" ");
    run.lines().iter().map(brief).collect()
}

fn append(sandbox: &Sandbox, lines: impl IntoIterator<Item = String>) {
    following::append(sandbox, "in", &String::from_iter(lines.into_iter().map(|line| line + "\n")));
}

#[test]
fn each_rules_cases_are_listed_and_filtered_alike_from_a_file_a_folder_and_a_page() {
    let (now, sandbox) = (now_ms(), Sandbox::new().with("job.toml", JOB).with("in", ""));
    let events = [
        ("unpaid", "create", 50),
        ("refund", "create", 49),
        ("dropped", "create", 48),
        ("dropped", "cancel", 47),
        ("dropped", "pay", 46),
        ("void", "create", 46),
        ("back", "beat", 45),
        ("Gone", "beat", 40),
        ("=soon", "create", 25),
        ("held", "create", 20),
        ("held", "hold", 15),
        ("void", "cancel", 10),
        ("refund", "pay", 9),
        ("back", "beat", 2),
        ("-", "view", 0),
    ];
    append(&sandbox, events.map(|(id, kind, ago)| event(id, kind, now - ago * MINUTE)));
    let mut job = Running::start(&sandbox, "run job.toml");
    let (page, current) = (
        page_of(&mut job),
        [
            "tills Gone silent",
            "unpaid =soon open",
            "tills back open",
            "unshipped unpaid open",
            "unshipped refund open",
            "unshipped =soon open",
            "unshipped held open",
            "unpaid held paused",
        ],
    );
    says(&sandbox, "cases job.toml --rule tills --status open", &["back"]);
    for place in ["job.toml", "--state job.state", &format!("--ui {page}")] {
        let cases = |options: &str| sandbox.run(&format!("cases {place} {options}"));
        eventually(|| rows(&cases("")) == current);
        assert_eq!(rows(&cases("--overdue")), ["tills Gone silent", "unpaid unpaid timed_out"]);
        assert_eq!(rows(&cases("--status paused,silent")), [current[0], current[7]]);
        assert_eq!(rows(&cases("--due-within 9m --status open")), current[1..3]);
        assert_eq!(rows(&cases("--rule unpaid")), [current[1], current[7]]);
        assert_eq!(rows(&cases("--search gONE")), current[..1]);
        assert_eq!(rows(&cases("--search beat")), [current[0], current[2]]);
        // The state has a field of this name, and no record does.
        assert_eq!(rows(&cases("--search deadline")), [""; 0]);
        let first = cases("--limit 2");
        assert_eq!(rows(&first), current[..2]);
        for words in
            ["unpaid: 1 open, 1 paused, 1 timed out.", "tills: 1 open, 1 silent.", "More cases follow"]
        {
            assert!(first.stderr.contains(words), "{}", first.stderr);
        }
        cases("--rule late").assert_stopped(2, "It has: unpaid, unshipped, tills");
    }
    let overdue = sandbox.run("cases job.toml --overdue").lines();
    let [silent, unpaid] = [("Gone", "beat", 40), ("unpaid", "create", 50)]
        .map(|(id, kind, ago)| json!({ "id": id, "type": kind, "at": now - ago * MINUTE }));
    assert_eq!([&overdue[0]["event"], &overdue[1]["event"]], [&silent, &unpaid]);
    let deadline: tidewatch::EventTime = overdue[1]["deadline"].as_str().unwrap().parse().unwrap();
    assert_eq!(deadline.unix_millis(), now - 20 * MINUTE);
    assert_eq!(sandbox.run("cases job.toml --status paused").lines()[0]["deadline"], Value::Null);

    let csv = sandbox.run("cases job.toml --rule unpaid --format csv").stdout;
    assert!(
        csv.starts_with("rule,key,status,deadline,overdue,start,last_seen,event\nunpaid,'=soon,open,"),
        "{csv}"
    );
    let table = sandbox.run("cases job.toml --overdue --format table").stdout;
    assert!(
        table.starts_with("RULE    KEY     STATUS     DEADLINE (UTC)") && table.contains(" ago "),
        "{table}"
    );

    let headline = |key: &str| {
        says(&sandbox, &format!("explain {key} --ui {page}"), &[]).lines().next().unwrap().to_owned()
    };
    let refund = headline("refund");
    for words in
        ["Rule unpaid: The case that started at", "timed out at", "Its end came 10m late", "Rule unshipped: "]
    {
        assert!(refund.contains(words), "{refund}");
    }
    assert!(headline("dropped").contains("was cancelled. Its end came after that"));
    assert!(headline("void").contains("and was cancelled after that"));
    assert!(headline("unpaid").contains("has had no end since"));

    job.signal(Signal::KILL);
    job.child.wait().unwrap();
    says(&sandbox, "explain refund job.toml", &["Its end came 10m late"]);
    let stopped = sandbox.run("cases job.toml");
    assert_eq!(rows(&stopped), current);
    assert!(stopped.stderr.contains("The job is not running"), "{}", stopped.stderr);
    sandbox.run(&format!("cases --ui {page}")).assert_stopped(1, "no job answers there");
}

#[test]
fn every_case_is_listed_once_through_pages_payments_and_a_change_of_workers() {
    const ORDERS: i64 = 25_000;
    let (began, sandbox) = (now_ms() - 10 * MINUTE, Sandbox::new().with("in", ""));
    // Many share a deadline, so that pages end within a tie.
    let start = |order: i64| began + order / 700;
    append(&sandbox, (0..ORDERS).map(|order| event(order, "create", start(order))));
    let mut open = BTreeMap::from_iter((0..ORDERS).map(|order| (order.to_string(), start(order))));
    for (workers, paid) in [(2, 7), (3, 5), (1, 3)] {
        let options =
            format!("--within 1h --max-delay 0s --max-stall 0s --only timed_out --workers {workers}");
        let mut job =
            Running::start(&sandbox, &format!("deadline in --follow {RULE} {options} --state state --ui 0"));
        append(&sandbox, (0..ORDERS).step_by(paid * 3).map(|order| event(order, "pay", now_ms())));
        open.retain(|order, _| order.parse::<usize>().unwrap() % (paid * 3) > 0);
        let count = format!("In all: {} open.", open.len());
        eventually(|| sandbox.run("cases --state state --limit 0").stderr.contains(&count));
        for place in ["--state state".to_owned(), format!("--ui {}", page_of(&mut job))] {
            let time = |row: &Value| {
                row["start"].as_str().unwrap().parse::<tidewatch::EventTime>().unwrap().unix_millis()
            };
            let lines = sandbox.run(&format!("cases {place}")).lines();
            let listed =
                Vec::from_iter(lines.iter().map(|row| (row["key"].as_str().unwrap().to_owned(), time(row))));
            assert!(listed.is_sorted_by_key(|(_, start)| *start) && listed.len() == open.len(), "{place}");
            assert!(BTreeMap::from_iter(listed) == open, "{place}");
        }
        job.stop();
    }
}

#[test]
fn a_job_that_has_finished_and_a_folder_with_no_job_say_so() {
    let sandbox = Sandbox::new().with("in", event("a", "create", 1_700_000_000_000)).with("empty/file", "");
    sandbox
        .run(&format!(
            "deadline in {RULE} --within 1h --until 2023-11-14T22:20:00Z --state state --output out"
        ))
        .assert_stopped(0, "Done");
    sandbox.run("cases --state state").assert_stopped(0, "The job has finished");
    sandbox.run("cases --state empty").assert_stopped(1, "no checkpoint");
}

#[test]
fn a_narrower_keep_takes_fields_from_the_records_of_overdue_cases() {
    let now = now_ms();
    for (rule, status) in
        [(format!("deadline in {RULE}"), "timed_out"), ("silence in --key id --time at".into(), "silent")]
    {
        let events = [event("a", "create", now - 20 * MINUTE), event("b", "create", now)];
        let sandbox = Sandbox::new().with("in", events.join("\n") + "\n");
        for (keep, record) in
            [("id,type", r#""event":{"id":"a","type":"create"}}"#), ("id", r#""event":{"id":"a"}}"#)]
        {
            let mut job = Running::start(
                &sandbox,
                &format!("{rule} --follow --within 10m --state state --keep {keep}"),
            );
            says(&sandbox, "cases state --overdue", &[status, record]);
            job.stop();
        }
    }
}

#[test]
fn each_rule_goes_by_the_clock_of_its_own_source() {
    let now = now_ms();
    let of_source = |name: &str| {
        format!(
            "[source.{name}]\ninput = '{name}'\nfollow = true\nkey = 'id'\ntime = 'at'\nmax_delay = '0s'\n\
             [silence.{name}]\nsource = '{name}'\nwithin = '30m'\n"
        )
    };
    let sandbox = Sandbox::new()
        .with("job.toml", of_source("behind") + &of_source("current"))
        .with("behind", event("a", "beat", now - 180 * MINUTE) + "\n")
        .with("current", event("b", "beat", now) + "\n");
    let _job = Running::start(&sandbox, "run job.toml");
    let listed = says(&sandbox, "cases job.toml", &[r#""key":"a""#, r#""key":"b""#]);
    assert!(!listed.contains(r#""overdue":true"#), "{listed}");
    assert_eq!(rows(&sandbox.run("cases job.toml --due-within 10m")), [""; 0]);
    assert_eq!(rows(&sandbox.run("cases job.toml --due-within 31m")).len(), 2);
}

#[test]
fn expected_keys_are_listed_before_any_record_and_a_header_alone_is_no_rotation() {
    let sandbox = Sandbox::new().with("in", "").with("list.csv", "id\nbackup\n");
    for _ in 0..2 {
        let command =
            "silence in --follow --key id --within 25h --expect list.csv --state state --output out.csv";
        let mut job = Running::start(&sandbox, command);
        says(&sandbox, "cases state --due-within 26h", &[r#""key":"backup","status":"open""#]);
        says(&sandbox, "explain backup --state state", &["It has had no sign of life yet"]);
        job.stop();
        assert!(!job.notices().contains("rotated"), "{}", job.notices());
    }
}
