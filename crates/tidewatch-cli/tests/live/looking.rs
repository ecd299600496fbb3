//! `explain`, `inspect`, `--ui` and JSON logs, beside a running job.

use rustix::process::Signal;
use serde_json::Value;
use tidewatch_services::Kafka;

use crate::broker::{Topic, now_ms};
use crate::running::{RULE, Running, event, parse_lines};
use crate::support::Sandbox;

const HOUR: i64 = 3_600_000;

/// Waits until a command says all of these.
#[track_caller]
pub fn says(sandbox: &Sandbox, command: &str, words: &[&str]) -> String {
    let began = std::time::Instant::now();
    loop {
        let run = sandbox.run(command);
        if run.status == 0 && words.iter().all(|it| run.stdout.contains(it)) {
            return run.stdout;
        }
        assert!(began.elapsed().as_secs() < 60, "{words:?} is not in: {}{}", run.stdout, run.stderr);
        crate::running::pause_ms(100);
    }
}

pub fn page_of(job: &mut Running) -> String {
    job.await_notice("page is at");
    job.notices().split_once("http://").unwrap().1.split_once('/').unwrap().0.to_owned()
}

#[test]
fn a_monitor_s_cases_are_explained_in_its_own_words_while_it_runs_is_frozen_and_is_killed() {
    let now = now_ms();
    let events = [
        event("late", "create", now - 2 * HOUR),
        event("paid", "create", now - 20_000),
        event("paid", "pay", now - 20_000),
        event("early", "pay", now - 20_000),
        event("\\u001b[2Jopen", "create", now - 20_000),
        r#"{"id":"odd","type":"create","at":"yesterday"}"#.to_owned(),
        event("held", "create", now + 600_000),
    ];
    let sandbox = Sandbox::new().with("in", events.join("\n") + "\n");
    let mut job =
        Running::start(&sandbox, &format!("deadline in --follow {RULE} --within 1h --state state --ui 0"));
    for place in [format!("--ui {}", page_of(&mut job)), "--state state".to_owned()] {
        let explain = |key, words: &[&str]| says(&sandbox, &format!("explain '{key}' {place}"), words);
        explain("late", &["The case that started at ", "timed out at ", "which forgets the key"]);
        explain(" paid ", &["has had its end"]);
        explain("early", &["No start has come"]);
        explain("held", &["is held until time gets there", "a start, {\"id\":\"held\""]);
        explain("odd", &["The key is unknown", "The first here is this key's", "in:6: ", "yesterday"]);
        assert!(
            !explain("\u{1b}[2Jopen", &["It is not due yet", "waits for its end until"]).contains('\u{1b}')
        );
        let json: Value =
            serde_json::from_str(&says(&sandbox, &format!("explain late --json {place}"), &[])).unwrap();
        assert_eq!(json["answer"]["why"], "closed");
    }
    says(
        &sandbox,
        "inspect state",
        &[
            "`sift`: 7 records, 1 rejected",
            "`deadline`: 6 records",
            "open cases 1",
            "4 keys of",
            "1 held record",
            "Probable leaks: none.",
        ],
    );
    let dump = parse_lines(&says(&sandbox, "inspect state --dump", &[]));
    assert_eq!(
        Vec::from_iter(dump.iter().map(|line| line["kind"].as_str().unwrap())),
        ["key", "key", "key", "key", "held"]
    );
    job.signal(Signal::STOP);
    says(&sandbox, "explain held --state state", &["The job's process is frozen"]);
    drop(job);
    says(&sandbox, "explain held --state state", &["The job is not running: it was killed"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_kafka_partition_that_hides_a_transaction_or_is_unreachable_is_named() {
    let (kafka, sandbox) = (Kafka::private(), Sandbox::new());
    let orders = Topic::new(&kafka, 2);
    let mut job = Running::start(
        &sandbox,
        &format!("deadline {} {RULE} --within 2s --max-delay 0s --state state --ui 0", orders.url()),
    );
    let (command, open) = (format!("explain a --ui {}", page_of(&mut job)), orders.transaction());
    open.send(orders.record(1).payload("{}")).unwrap();
    rdkafka::producer::Producer::flush(&open, crate::broker::PATIENCE).unwrap();
    orders.send(0, [event("a", "create", now_ms())]);
    let behind =
        format!("It is due, but time waits for partition {}/1 of `input`, which is behind", orders.name);
    says(&sandbox, &command, &[&behind, "with 1 record to go"]);
    kafka.kill();
    says(&sandbox, &command, &["which is unreachable"]);
    says(&sandbox, "explain a --state state", &["which is unreachable"]);
}

#[test]
fn a_finished_job_s_closed_cases_are_no_leak_and_damage_is_found() {
    let sandbox = Sandbox::new().with("in", crate::support::ORDERS);
    assert_eq!(sandbox.run(&format!("deadline in {} --state state", crate::support::RULE)).status, 0);
    says(
        &sandbox,
        "inspect state",
        &["end of its input", "kept on purpose with no timer: 5 keys", "Probable leaks: none."],
    );
    assert!(sandbox.run("inspect state --verify").stderr.contains("is whole"));
    let files = std::fs::read_dir(sandbox.path("state")).unwrap().map(|file| file.unwrap().path());
    std::fs::write(
        files.into_iter().find(|path| path.extension().is_some_and(|it| it == "keys")).unwrap(),
        "TDWT",
    )
    .unwrap();
    let run = sandbox.run("inspect state --verify");
    assert!(run.status == 1 && run.stdout.contains(".keys is damaged"), "{}", run.stdout);
    sandbox.run("inspect .").assert_stopped(1, "has no checkpoint");
    sandbox.run("explain a --state missing").assert_stopped(1, "missing");
    sandbox.run("inspect state --dump --operator x").assert_stopped(2, "These do: deadline");
}

#[test]
fn the_page_is_refused_off_loopback_without_a_token_and_logs_can_be_json() {
    let sandbox = Sandbox::new().with("in", crate::support::ORDERS);
    let command = format!("deadline in {} --log-format json", crate::support::RULE);
    let refused = sandbox.run(&format!("{command} --ui 0.0.0.0:0"));
    refused.assert_stopped(2, "needs a token");
    assert_eq!(parse_lines(&refused.stderr)[0]["level"], "ERROR");
    let logs = parse_lines(&sandbox.run(&format!("{command} --state state --verbose")).stderr);
    assert!(
        logs.iter().any(|line| line["message"] == "took a checkpoint" && line["checkpoint"].is_u64()),
        "{logs:?}"
    );
    assert!(logs.last().unwrap()["message"].as_str().unwrap().starts_with("Done in"));
}

#[test]
fn the_series_to_alert_on_exist_while_the_job_waits_for_its_broker_and_before_any_timeout() {
    let sandbox = Sandbox::new().with("in", "");
    // Nothing listens on the port once this listener has gone.
    let no_broker = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (input, running) in [(format!("kafka://{no_broker}/orders"), 0), ("in --follow".to_owned(), 1)] {
        let mut job =
            Running::spawn(&sandbox, sandbox.command(&format!("deadline {input} {RULE} --within 1h --ui 0")));
        let (address, mut metrics) = (format!("http://{}/metrics", page_of(&mut job)), String::new());
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        job.until(|_| {
            metrics = agent.get(&address).call().unwrap().body_mut().read_to_string().unwrap();
            metrics.contains(&format!("\ntidewatch_running {running}"))
        });
        for series in [
            r#"watermark_lag_seconds{operator="input"} "#,
            r#"watermark_lag_seconds{operator="deadline"} "#,
            r#"publishing_seconds{operator="output"} 0"#,
            "checkpoint_age_seconds ",
            "checkpoint_bytes ",
            r#"counted_total{name="timed_out",operator="deadline"} 0"#,
            r#"counted_total{name="undecided",operator="deadline"} 0"#,
            r#"level{name="open cases",operator="deadline"} 0"#,
            r#"keys_forgotten_total{operator="deadline"} 0"#,
            r#"records_rejected_total{operator="sift"} 0"#,
        ] {
            assert_eq!(metrics.matches(&format!("\ntidewatch_{series}")).count(), 1, "{series} in {metrics}");
        }
    }
}

#[test]
fn a_live_job_whose_reader_has_left_says_so_and_fails() {
    let sandbox = Sandbox::new().with("in", event("a", "create", now_ms() - HOUR) + "\n");
    let mut job =
        sandbox.command(&format!("deadline in --follow {RULE} --within 1ms --max-delay 0s")).spawn().unwrap();
    drop(job.stdout.take());
    let ended = job.wait_with_output().unwrap();
    assert_eq!(ended.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("its reader has closed it"));
}
