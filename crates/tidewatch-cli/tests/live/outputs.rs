//! What each kind of target gets.

use std::io::Write;
use std::net::TcpListener;

use rdkafka::producer::Producer;
use serde_json::{Value, json};
use tidewatch::connector::IterSource;
use tidewatch::{EventTime, Job, Watermarks};
use tidewatch_kafka::{Cluster, Draft, KafkaSink};
use tidewatch_services::{Kafka, Postgres, unique_name};

use crate::broker::{PATIENCE, Topic, now_ms};
use crate::following::append;
use crate::running::{RULE, Running, brief, event};
use crate::support::Sandbox;

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_record_too_large_for_the_topic_costs_neither_its_alert_nor_the_job() {
    let (alerts, large) =
        (Topic::with(&Kafka::shared(), 1, &[("max.message.bytes", "2000")]), "x".repeat(5_000));
    let records = [
        json!({"id": "large", "type": "create", "at": 1, "note": large}).to_string(),
        event(&large, "create", 1),
        large.clone(),
    ];
    // More small ones than fit in one batch.
    let records = Vec::from_iter(records.into_iter().chain((0..100).map(|id| event(id, "create", 1))));
    let sandbox = Sandbox::new().with("in", records.join("\n"));
    let run = sandbox
        .run(&format!("deadline in {RULE} --within 1s --until now --state state --output {}", alerts.url()));
    let lines = alerts.committed_lines();
    assert_eq!((run.status, lines.len()), (3, 103), "{}", run.stderr);
    let of_large = lines.iter().find(|line| line["key"] == "large").unwrap();
    assert_eq!((&of_large["outcome"], &of_large["event"]), (&json!("timed_out"), &Value::Null));
    let mut reasons = Vec::from_iter(lines.iter().filter_map(|line| line["reason"].as_str()));
    reasons.sort();
    assert_eq!(
        reasons,
        ["it is not a JSON object", "the key of a timed_out line is too large for the output topic"]
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn in_the_library_the_largest_message_that_fits_is_taken_and_a_larger_one_is_refused_before_it_is_staged() {
    let kafka = Kafka::shared();
    let topic = Topic::with(&kafka, 1, &[("max.message.bytes", "2000")]);
    let run = |extra: usize| {
        let sink =
            KafkaSink::new(Cluster::new(kafka.address()), &topic.name, move |(): (), draft: &mut Draft| {
                while draft.fits() {
                    draft.value.push(b'x');
                }
                draft.value.truncate(draft.value.len() - 1 + extra);
                Ok(())
            });
        let job = Job::new();
        job.source("one", IterSource::new([()], |()| EventTime::MIN), Watermarks::in_order())
            .sink_exactly_once("topic", sink);
        job.run().map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(run(0), Ok(()));
    assert!(run(1).unwrap_err().contains("raise its max.message.bytes"));
    assert_eq!(Vec::from_iter(topic.values("read_uncommitted").iter().map(String::len)), [1_872]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_transaction_that_stays_open_in_the_marks_is_named_and_the_job_goes_on_once_it_is_aborted() {
    let kafka = Kafka::shared();
    let (sandbox, alerts) = (Sandbox::new().with("in", event("a", "create", 1)), Topic::new(&kafka, 1));
    let marks = format!("tidewatch-marks.{}", alerts.name);
    let marks = Topic::named(&kafka, marks, 1, &[("cleanup.policy", "compact")]);
    let open = marks.transaction();
    open.send(marks.record(0).key("another job").payload("{}")).map_err(|failed| failed.0).unwrap();
    open.flush(PATIENCE).unwrap();
    let command =
        format!("deadline in {RULE} --within 1s --until now --state state --output {}", alerts.url());
    let mut job = Running::spawn(&sandbox, sandbox.command(&command));
    job.await_notice(&format!("a transaction stays open at offset 0 of `{}`", marks.name));
    assert!(alerts.values("read_uncommitted").is_empty());
    open.abort_transaction(PATIENCE).unwrap();
    assert_eq!(job.await_status(), 0, "{}", job.notices());
    assert_eq!(brief(&alerts.committed_lines()), ["timed_out a"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_savepoint_that_is_behind_its_topic_needs_a_new_topic_or_leave_to_repeat() {
    let kafka = Kafka::shared();
    let (sandbox, alerts, other) =
        (Sandbox::new().with("in", ""), Topic::new(&kafka, 1), Topic::new(&kafka, 1));
    let command = |state: &str, topic: &Topic| {
        format!(
            "deadline in --follow {RULE} --within 1ms --max-delay 0s --state {state} --output {}",
            topic.url()
        )
    };
    let mut job = Running::start(&sandbox, &command("state", &alerts));
    job.until(|_| sandbox.run("savepoint state saved").status == 0);
    std::fs::write(sandbox.path("in"), event("a", "create", now_ms()) + "\n").unwrap();
    job.until(|_| alerts.committed_lines().len() == 1);
    sandbox
        .run(&format!("{} --from-savepoint saved", command("second", &alerts)))
        .assert_stopped(2, "has more than the checkpoint knows of");
    // The refused job has fenced the running one, which finds its own mark and goes on.
    append(&sandbox, "in", &(event("b", "create", now_ms()) + "\n"));
    job.until(|_| alerts.committed_lines().len() == 2);
    let mut copy = Running::start(&sandbox, &format!("{} --from-savepoint saved", command("third", &other)));
    copy.until(|_| other.committed_lines().len() == 2);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_table_gets_a_column_for_each_member_and_users_text_stays_text() {
    let (postgres, table, key) =
        (Postgres::shared(), unique_name("odd \"name\"; --"), "'); drop table x; --");
    let records = [
        event(key, "create", 1_700_000_000_000),
        event(key, "pay", 1_700_000_060_000),
        r#"{"type":"pay","card":"0000"}"#.to_owned(),
    ];
    let sandbox = Sandbox::new().with("in", records.join("\n"));
    let mut command = sandbox.command(&format!(
        "deadline in {RULE} --within 1s --keep type --state state --output {}",
        postgres.url()
    ));
    command.args(["--table", &table]).env("PGPASSWORD", postgres.password());
    for _ in 0..2 {
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(3), "{}", String::from_utf8_lossy(&output.stderr));
    }
    let columns = "outcome, key, extract(epoch from time)::int, extract(epoch from \"end\")::int, quiet, event, position, raw";
    let rows = postgres.psql(&format!(
        "select concat_ws('|', {columns}) from \"{}\" order by outcome",
        table.replace('"', "\"\"")
    ));
    let expected = [
        format!(r#"completed_late|{key}|1700000060|1700000060|f|{{"type": "pay"}}"#),
        "rejected|f|{\"file\": \"in\", \"line\": 3}|{\"type\":\"pay\"}".to_owned(),
        format!(r#"timed_out|{key}|1700000001|f|{{"type": "create"}}"#),
    ];
    assert_eq!(Vec::from_iter(rows.lines()), expected);
}

/// Answers one request, and returns its head and its body.
fn answer(listener: &TcpListener, status: u16) -> (String, Value) {
    let mut socket = listener.accept().unwrap().0;
    let (head, body) = crate::http::read_request(&socket).unwrap();
    write!(socket, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    (head, serde_json::from_slice(&body).unwrap())
}

#[test]
fn a_webhook_that_is_down_gets_its_line_after_a_kill_with_the_same_id_and_holds_up_no_other_output() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let job_file = r#"
        source.orders = { input = "in", key = "id", time = "at", follow = true, max_delay = "0s" }
        deadline.unpaid = { start = "type=create", end = "type=pay", within = "100ms" }
        output.a_hook = { to = "${env:HOOK}", secret = "${env:KEY}", headers = { Authorization = "Bearer ${env:KEY}" } }
        output.file = { to = "out" }
    "#;
    let sandbox = Sandbox::new().with("job.toml", job_file).with("in", event("a", "create", now_ms()) + "\n");
    let start = || {
        let mut command = sandbox.command("run job.toml");
        command
            .env("HOOK", format!("http://{}/hunter2", listener.local_addr().unwrap()))
            .env("KEY", "hunter2");
        Running::spawn(&sandbox, command)
    };
    let mut job = start();
    let (head, refused) = answer(&listener, 503);
    assert!(
        head.contains("authorization: Bearer hunter2") && head.contains("webhook-signature: v1,"),
        "{head}"
    );
    job.await_notice("503");
    job.until(|_| sandbox.path("out").exists() && sandbox.read("out").contains("timed_out"));
    assert!(!job.notices().contains("hunter2"), "{}", job.notices());
    drop(job);
    let _job = start();
    let (head, taken) = answer(&listener, 204);
    assert_eq!(
        (brief(std::slice::from_ref(&taken)), &taken),
        (vec!["timed_out a quiet".to_owned()], &refused)
    );
    assert!(head.contains(&format!("webhook-id: {}\r\n", taken["id"].as_str().unwrap())), "{head}");
}
