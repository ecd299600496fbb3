//! Outcomes as CSV, and as one row for each case.

use crate::support::{ORDERS, RULE, SHOP_RULE, Sandbox, shop, sorted_lines};

fn rows(text: &str) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
    reader.records().map(|row| row.unwrap().iter().map(str::to_owned).collect()).collect()
}

#[test]
fn each_case_gets_one_row_with_its_elapsed_time_and_its_start_record() {
    let sandbox = Sandbox::new().with(
        "in",
        format!("{ORDERS}A101,pay,2026-03-01 10:05:00,\nA9,pay,2026-03-01 10:05:00,\nA8,create,soon,\n"),
    );
    let run = sandbox.run(&format!("deadline in {RULE} --per-case --keep type --output cases.csv"));
    let day = "2026-03-01T";
    assert_eq!(
        sorted_lines(&sandbox.read("cases.csv").replace(day, "").replace(".000Z", "")),
        [
            "completed,A101,10:04:30,10:00:00,10:30:00,10:04:30,270,create",
            "completed,A104,10:21:00,10:07:45,10:37:45,10:21:00,795,create",
            "completed,A105,10:12:20,10:12:05,10:42:05,10:12:20,15,create",
            "completed_late,A103,10:41:30,10:05:00,10:35:00,10:41:30,2190,create",
            "open,A106,11:20:00,10:50:00,11:20:00,,,create",
            "outcome,key,time,start,deadline,end,elapsed_seconds,type",
            "timed_out,A102,10:32:10,10:02:10,10:32:10,,,create",
        ]
    );
    assert!(run.status == 3 && run.stderr.contains(r#"{"outcome":"rejected","key":"A8""#), "{}", run.stderr);
    assert!(run.stderr.contains("3 completed, 1 timed_out, 1 completed_late, 1 duplicate"), "{}", run.stderr);
    let late = sandbox.run(&format!("deadline in {RULE} --per-case --only timed_out,completed_late"));
    assert_eq!(
        Vec::from_iter(late.lines().iter().map(|line| line["elapsed_seconds"].as_u64())),
        [Some(2190), None]
    );
    sandbox
        .run(&format!("deadline in {RULE} --per-case --follow"))
        .assert_stopped(2, "--per-case is for an input that ends");
}

#[test]
fn a_value_that_a_spreadsheet_would_run_stays_text() {
    let input = "id,at,=name,time\n=1+1,1772359200,@SUM(A1),-5.20\n+86,1772359200,\"a,\"\"b\"\"\nc\",-2+3\n=bad,soon,,\n";
    let mut rows = rows(
        &Sandbox::new()
            .with("in", input)
            .run("silence in --key id --time at --within 1m --format csv")
            .stdout,
    );
    assert_eq!(
        rows.remove(0).join(" "),
        "outcome key time last_seen deadline id at '=name event.time reason position raw"
    );
    rows.sort_by_key(|row| row[1].clone());
    let cells = Vec::from_iter(rows.iter().map(|row| [1, 7, 8, 11].map(|column| row[column].as_str())));
    assert_eq!(
        cells,
        [
            ["'+86", "a,\"b\"\nc", "'-2+3", ""],
            ["'=1+1", "'@SUM(A1)", "-5.20", ""],
            ["'=bad", "", "", "'=bad,soon,,"]
        ]
    );
}

#[test]
fn a_formula_stays_text_where_a_spreadsheet_splits_at_semicolons() {
    for (value, written) in [
        ("a;=1+1", "a;'=1+1"),
        ("=a;=b", "'=a;'=b"),
        ("a\t@SUM(A1)\n-cmd|x;-5;b", "a\t'@SUM(A1)\n'-cmd|x;-5;b"),
        ("to buy:\n- milk; +86 10", "to buy:\n- milk; +86 10"),
    ] {
        let record = serde_json::json!({"id": 1, "at": 1_772_359_200, "note": value});
        let run = Sandbox::new()
            .with("in", record.to_string())
            .run("silence in --key id --time at --within 1m --format csv --keep note");
        assert_eq!(rows(&run.stdout)[1][5], written);
    }
}

#[test]
fn json_records_get_a_column_for_each_kept_field_or_else_one_for_all() {
    let record = r#"{"id":7,"at":1772359200,"a":{"b":[1],"c":"é\n"},"none":null}"#;
    let sandbox = Sandbox::new().with("in", record);
    let cells = |more: &str| {
        rows(
            &sandbox
                .run(&format!("silence in --key id --time at --within 1m --only open --format csv {more}"))
                .stdout,
        )
    };
    assert_eq!(cells("").iter().map(|row| row[5].as_str()).collect::<Vec<_>>(), ["event", record]);
    assert_eq!(cells("--keep a.b,a.c,none,id")[1][5..], ["[1]", "é\n", "", "7"]);
    // With a state, each row of a stream has an id, also one of several lines.
    let with_ids = cells("--keep a.c,id --state state");
    assert!(
        with_ids[0][5..] == ["a.c", "event.id", "id"]
            && with_ids[1][5] == "é\n"
            && with_ids[1][7].ends_with("-0"),
        "{with_ids:?}"
    );
}

#[test]
fn tables_share_the_columns_whose_names_differ_only_in_letter_case() {
    let sandbox = Sandbox::new()
        .with("a", "id,at,Sum\na,1772359200,-1.5e-3\n")
        .with("b", "sum,AT,ID,more\n2,1772359200,b,x\n");
    let run = sandbox.run("silence a b --key id --time at --within 1m --only open --format csv");
    let mut records = Vec::from_iter(rows(&run.stdout).iter().map(|row| row[5..].join(" ")));
    records.sort();
    assert_eq!(records, ["a 1772359200 -1.5e-3 ", "b 1772359200 2 x", "id at Sum more"]);
}

#[test]
fn a_live_job_goes_on_under_its_header_and_is_refused_other_columns() {
    let sandbox = Sandbox::new();
    let run = |keep: &str| {
        let options = "--key id --time at --within 1m --state state --output out.csv";
        sandbox.pipe(b"id,at,x\na,soon,1\n", &format!("silence - --follow {options} --keep {keep}"))
    };
    assert_eq!([run("x").status, run("x").status], [0, 0]);
    run("x,id").assert_stopped(1, "out.csv has another header");
    let outcomes = Vec::from_iter(rows(&sandbox.read("out.csv")).into_iter().map(|row| row[0].clone()));
    assert_eq!(outcomes, ["outcome", "rejected", "rejected"]);
}

#[test]
fn under_kills_the_file_has_one_header_and_each_case_once() {
    let sandbox = Sandbox::new().with("in", shop(60_000));
    let rule = format!("deadline in {SHOP_RULE} --within 10m --per-case");
    let (expected, resumable) = (
        sandbox.run(&format!("{rule} --format csv")).stdout,
        format!("{rule} --state state --output out.csv"),
    );
    let mut kills = 0;
    loop {
        let mut child = sandbox
            .command(&format!("{resumable} --checkpoint-every 10ms --workers {}", 1 + kills % 3))
            .spawn()
            .unwrap();
        std::thread::sleep(std::time::Duration::from_millis(25 * kills));
        child.kill().unwrap();
        match child.wait().unwrap().code() {
            Some(status) => break assert_eq!(status, 3),
            None => kills += 1,
        }
    }
    assert!(
        sorted_lines(&sandbox.read("out.csv")) == sorted_lines(&expected)
            && expected.lines().count() > 50_000
    );
    sandbox.run(&format!("{resumable} --format json")).assert_stopped(2, "was `a CSV file`");
}

#[test]
fn csv_is_refused_for_a_server_and_a_file_with_only_a_header_is_begun_anew() {
    let sandbox = Sandbox::new().with("in", ORDERS).with("out.csv", "outcome,key,time,\"two\nlines\"\n");
    sandbox
        .run(&format!("deadline in {RULE} --format csv --output http://127.0.0.1:1/"))
        .assert_stopped(2, "only for a file or a stream");
    sandbox.run(&format!("deadline in {RULE} --output out.xlsx")).assert_stopped(2, "name it *.csv");
    assert_eq!(sandbox.run(&format!("deadline in {RULE} --output out.csv")).status, 0);
    assert_eq!(rows(&sandbox.read("out.csv")).len(), 8);
    sandbox.run(&format!("deadline in {RULE} --output out.csv")).assert_stopped(2, "is not empty");
}

#[test]
fn an_end_after_a_cancel_is_marked_and_counted_apart() {
    let input = "order_id,type,at\na,create,2026-03-01 10:00\na,void,2026-03-01 10:02\na,pay,2026-03-01 10:04\n\
                 b,create,2026-03-01 10:00\nb,pay,2026-03-01 10:40\n";
    let sandbox = Sandbox::new().with("in", input);
    for per_case in ["", "--per-case"] {
        let command =
            format!("deadline in {RULE} --cancel type=void --only completed_late --keep type {per_case}");
        let run = sandbox.run(&command);
        let marks = run.lines().into_iter().map(|line| format!("{} {}", line["key"], line["after_cancel"]));
        assert_eq!(Vec::from_iter(marks), [r#""a" true"#, r#""b" null"#]);
        assert!(
            run.stderr.contains("1 completed_late") && run.stderr.contains("1 after_cancel."),
            "{}",
            run.stderr
        );
        let rows = rows(&sandbox.run(&format!("{command} --format csv")).stdout);
        assert_eq!(Vec::from_iter(rows.iter().map(|row| &row[8])), ["after_cancel", "true", ""]);
    }
}
