//! What is written, and where.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::{ORDERS, RULE, Sandbox, many_sensors};

#[test]
fn a_line_has_the_times_that_apply_and_the_right_record() {
    let run = Sandbox::new()
        .with("in", ORDERS)
        .run(&format!("deadline in {RULE} --only timed_out,completed_late --keep TYPE,4"));
    let late = r#"{"outcome":"completed_late","key":"A103","time":"2026-03-01T10:41:30.000Z","start":"2026-03-01T10:05:00.000Z","deadline":"2026-03-01T10:35:00.000Z","end":"2026-03-01T10:41:30.000Z","event":{"TYPE":"pay","amount":"18.50"}}"#;
    let timed_out = r#"{"outcome":"timed_out","key":"A103","time":"2026-03-01T10:35:00.000Z","start":"2026-03-01T10:05:00.000Z","deadline":"2026-03-01T10:35:00.000Z","event":{"TYPE":"create","amount":"18.50"}}"#;
    assert_eq!(run.stdout.lines().skip(1).collect::<Vec<_>>(), [timed_out, late]);
    assert!(
        run.stderr.contains("in: 11 records from 2026-03-01 10:00:00 to 2026-03-01 10:50:00 UTC, 1 skipped.")
    );
    assert!(run.stderr.contains("The clock stopped at 2026-03-01 10:50:00 UTC"));
    assert!(run.stderr.contains("3 completed, 2 timed_out, 1 completed_late, 1 open."));
}

#[test]
fn json_values_are_kept_as_written_and_any_text_stays_text() {
    let record = r#"{"id":"a\"\n\u001b","at":"2026-03-01T23:59:00Z","big":12345678901234567890.10,"user":{"tags":[1]}}"#;
    let run = |options| {
        Sandbox::new().pipe(record.as_bytes(), &format!("silence - --key id --time at --within 1m {options}"))
    };
    assert!(run("").stdout.ends_with(&format!("\"event\":{record}}}\n")));
    let expected = json!({"outcome": "open", "key": "a\"\n\u{1b}", "time": "2026-03-02T00:00:00.000Z",
        "deadline": "2026-03-02T00:00:00.000Z", "last_seen": "2026-03-01T23:59:00.000Z", "event": {"user.tags": [1]}});
    assert_eq!(run("--keep user.tags").lines(), [expected]);
}

#[test]
fn repeated_and_empty_header_names_lose_no_value() {
    let run = Sandbox::new().pipe(b"at,x,x,\n1772359200,\"a\"\"\",b,c\n", "silence - --time at --within 1m");
    assert_eq!(run.lines()[0]["event"], json!({"at": "1772359200", "x": "a\"", "x_3": "b", "4": "c"}));
}

#[test]
fn rejects_that_only_leaves_out_go_to_standard_error() {
    let run = Sandbox::new()
        .with("in", ORDERS.to_owned() + ",pay,1,\n")
        .run(&format!("deadline in {RULE} --only open"));
    assert_eq!((run.status, run.lines().len()), (3, 1));
    let reject: serde_json::Value = serde_json::from_str(run.stderr.lines().next().unwrap()).unwrap();
    assert_eq!((&reject["key"], &reject["reason"]), (&json!(null), &json!("it has no key in `order_id`")));
}

#[test]
fn an_output_file_is_never_overwritten_unasked() {
    let sandbox = Sandbox::new().with("in", ORDERS).with("full", "mine").with("empty", "");
    std::fs::hard_link(sandbox.path("in"), sandbox.path("alias")).unwrap();
    let run = |output: &str| sandbox.run(&format!("deadline in {RULE} --output {output}"));
    run("full").assert_stopped(2, "is not empty: give --overwrite");
    run("in --overwrite").assert_stopped(2, "is one of the inputs");
    run("alias --overwrite").assert_stopped(2, "is one of the inputs");
    run("full --overwrite --keep nothing").assert_stopped(2, "`nothing` is not a field");
    run("new --keep nothing").assert_stopped(2, "`nothing` is not a field");
    assert_eq!((sandbox.read("in").as_str(), sandbox.read("full").as_str()), (ORDERS, "mine"));
    assert!(!sandbox.path("new").exists());

    let expected = run("-").stdout;
    for (name, options) in [("new", ""), ("empty", ""), ("full", "--overwrite")] {
        assert_eq!(run(&format!("{name} {options}")).status, 0);
        assert_eq!(sandbox.read(name), expected);
    }
}

#[test]
fn standard_input_counts_as_the_file_that_it_comes_from() {
    let sandbox = Sandbox::new().with("in", ORDERS);
    let mut command = sandbox.command(&format!("deadline - {RULE} --output in --overwrite"));
    let output = command.stdin(std::fs::File::open(sandbox.path("in")).unwrap()).output().unwrap();
    assert_eq!((output.status.code(), sandbox.read("in").as_str()), (Some(2), ORDERS));
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let sandbox = Sandbox::new().with("in", many_sensors(100_000));
    let mut child = sandbox.command("silence in --key id --time at --within 1s --workers 2").spawn().unwrap();
    assert!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap().contains("silent"));
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn an_input_that_is_rewritten_during_the_run_fails_it() {
    let sandbox = Sandbox::new().with("in", many_sensors(300_000));
    let mut child = sandbox.command("silence in --key id --time at --within 1s --workers 1").spawn().unwrap();
    // The unread pipe holds the run back while the file changes.
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    lines.next();
    std::fs::write(sandbox.path("in"), many_sensors(300_000).replace('s', "t")).unwrap();
    assert!(lines.all(|line| line.unwrap().contains(r#""key":"s"#)));
    let output = child.wait_with_output().unwrap();
    assert_eq!(
        String::from_utf8(output.stderr).unwrap(),
        "error: in: it was changed while it was being read\n"
    );
    assert_eq!(output.status.code(), Some(1));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_fails_the_run() {
    let run = Sandbox::new().with("in", ORDERS).run(&format!("deadline in {RULE} --output /dev/full"));
    run.assert_stopped(1, "the output could not be written: No space left");
}

#[test]
fn options_that_do_not_exist_are_refused() {
    for option in [
        "--memory 1K",
        "--checkpoint-every 1s",
        "--ui port",
        "--peers a",
        "--output ftp://127.0.0.1:1/",
        "--workers 0",
    ] {
        assert_eq!(
            Sandbox::new().with("in", ORDERS).run(&format!("deadline in {RULE} {option}")).status,
            2,
            "{option}"
        );
    }
}

#[test]
fn python_s_nan_costs_no_record_and_comes_out_as_null() {
    let record = br#"{"at":46082.5,"v":[NaN,-Infinity],"note":"\"NaN"}"#;
    for keep in ["", "--keep at,v,note"] {
        let run =
            Sandbox::new().pipe(record, &format!("silence - --time at --time-format %s --within 1m {keep}"));
        assert_eq!(run.lines()[0]["event"], json!({"at": 46082.5, "v": [null, null], "note": "\"NaN"}));
    }
}
