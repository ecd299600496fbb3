//! The same events, however they are saved, give the same outcomes; and bad input says what is wrong.

use std::io::Write;

use serde_json::json;

use crate::support::{ORDERS, RULE, Sandbox, many_sensors};

pub fn clean() -> Vec<String> {
    let outcomes = Sandbox::new().with("in", ORDERS).run(&format!("deadline in {RULE}")).outcomes();
    assert_eq!(outcomes.len(), 7);
    outcomes
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn orders_as_json() -> Vec<serde_json::Value> {
    let rows = ORDERS.lines().skip(1).map(|row| row.split(',').collect::<Vec<_>>());
    rows.map(|row| json!({"order_id": row[0], "type": row[1], "at": row[2], "items": [{"price": row[3]}]}))
        .collect()
}

#[test]
fn every_way_of_saving_a_file_gives_the_same_outcomes_from_a_file_or_a_pipe() {
    let (first_half, second_half) = ORDERS.split_at(ORDERS.len() / 2);
    let (header, rows) = ORDERS.split_once('\n').unwrap();
    let json = orders_as_json();
    let each =
        |write: fn(&serde_json::Value) -> String| json.iter().map(write).collect::<String>().into_bytes();
    let saved: Vec<(&str, Vec<u8>)> = vec![
        ("tabs", ORDERS.replace(',', "\t").into()),
        ("pipes", ORDERS.replace(',', "|").into()),
        ("semicolons under a hint", format!("sep=;\n{}", ORDERS.replace(',', ";").replace('.', ",")).into()),
        (
            "a title and empty rows",
            format!("Orders, March\n,,,\n{}", ORDERS.replace('\n', "\n\n,,,\n")).into(),
        ),
        ("CRLF with a byte-order mark", format!("\u{feff}{}", ORDERS.replace('\n', "\r\n")).into()),
        ("CR, with none at the end", ORDERS.trim_end().replace('\n', "\r").into()),
        (
            "all quoted",
            ORDERS
                .lines()
                .map(|row| format!("\"{}\"\n", row.replace(',', "\",\"")))
                .collect::<String>()
                .into(),
        ),
        (
            "spaces, capitals and trailing commas",
            ORDERS.to_uppercase().replace(',', " , ").replace('\n', ",,\n").into(),
        ),
        ("newest first", format!("{header}\n{}", rows.lines().rev().collect::<Vec<_>>().join("\n")).into()),
        ("two exports joined", ORDERS.replace("A104,view", &format!("\u{feff}{header}\nA104,view")).into()),
        ("UTF-16", format!("\u{feff}{ORDERS}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("gzip in two members", [gzip(first_half), gzip(second_half)].concat()),
        ("zstd", zstd::encode_all(ORDERS.as_bytes(), 3).unwrap()),
        ("JSON Lines", each(|record| format!("{record}\r\n"))),
        ("pretty JSON objects", each(|record| format!("{record:#}\n"))),
        ("a JSON array on one line", json!(json).to_string().into()),
        ("a pretty JSON array", format!("{:#}", json!(json)).into()),
    ];
    let clean = clean();
    for (how, bytes) in saved {
        let sandbox = Sandbox::new().with("in", &bytes);
        for run in
            [sandbox.run(&format!("deadline in {RULE}")), sandbox.pipe(&bytes, &format!("deadline - {RULE}"))]
        {
            assert_eq!((run.status, run.outcomes()), (0, clean.clone()), "{how}: {}", run.stderr);
        }
    }
}

#[test]
fn a_folder_s_files_may_differ_in_format_and_each_is_read_once() {
    let (header, rows) = ORDERS.split_once('\n').unwrap();
    let flip = |row: &str| row.rsplit(',').collect::<Vec<_>>().join(",") + "\n";
    let sandbox = Sandbox::new()
        .with("logs/a.csv", [header].into_iter().chain(rows.lines().take(4)).map(flip).collect::<String>())
        .with("logs/more/b.json.gz", gzip(json!(orders_as_json()[4..]).to_string()))
        .with("logs/_SUCCESS", "")
        .with("logs/.DS_Store", [0; 8]);
    assert_eq!(sandbox.run(&format!("deadline logs ./logs/a.csv {RULE}")).outcomes(), clean());
}

#[test]
fn tables_may_hold_different_events_but_one_with_a_column_missing_is_refused() {
    let sandbox = Sandbox::new()
        .with("orders", "id,created\na,2026-03-01 10:00\n")
        .with("payments", "id,paid\na,2026-03-01 10:05\n")
        .with("both", "id,created,paid\n");
    let rule = "--key id --start-time created --end-time paid --within 1h";
    assert_eq!(
        sandbox.run(&format!("deadline orders payments {rule}")).outcomes(),
        ["completed a 2026-03-01T10:05:00.000Z"]
    );
    sandbox
        .run(&format!("deadline orders both {rule}"))
        .assert_stopped(2, "--end-time `paid` is not a field of orders");
}

#[test]
fn other_encodings_are_read_when_named_and_never_guessed() {
    let sandbox = Sandbox::new()
        .with("in", b"id,at\n\xb6\xa9\xb5\xa5,1772359200\n")
        .with("bad", b"id,at\n\xb6,1772359200\n");
    let rule = "--key id --time at --within 1m";
    assert_eq!(sandbox.run(&format!("silence in {rule} --encoding gbk")).lines()[0]["key"], "订单");
    let unnamed = sandbox.run(&format!("silence in {rule}"));
    assert_eq!((unnamed.status, &unnamed.lines()[0]["raw"]), (3, &json!(r"\xb6\xa9\xb5\xa5,1772359200")));
    assert!(unnamed.stdout.contains("--encoding"));
    sandbox.run(&format!("silence bad {rule} --encoding gbk")).assert_stopped(1, "line 2 is not valid GBK");
}

#[test]
fn a_reject_deep_in_a_file_has_its_line_and_is_counted() {
    let text = format!("A title\n{}", many_sensors(50_000))
        .replace("s40000,1700040000", "s40000,soon")
        .replace("s7,", "\"s\n7\",");
    for bytes in [text.clone().into_bytes(), gzip(&text)] {
        let run = Sandbox::new()
            .with("in", bytes)
            .run("silence in --key id --time at --within 1s --only rejected --workers 3");
        let reason = "`soon` in `at` is not a time (--time-format reads unusual spellings)";
        let line = json!({"outcome": "rejected", "key": "s40000", "time": null, "reason": reason,
                          "position": {"file": "in", "line": 40_004}, "raw": "s40000,soon"});
        assert_eq!((run.status, run.lines()), (3, vec![line]));
        assert!(
            run.stderr.contains("in: 50,000 records")
                && run.stderr.contains("1 with rejects. 1 line above the header")
        );
    }
}

#[test]
fn one_fast_clock_among_many_keys_times_out_nobody_else() {
    let text = many_sensors(120) + "s0,1700003000\n";
    let run = Sandbox::new()
        .with("in", text)
        .run("silence in --key id --time at --within 5m --only silent,recovered");
    assert_eq!(
        run.outcomes(),
        ["recovered s0 2023-11-14T23:03:20.000Z", "silent s0 2023-11-14T22:18:20.000Z"]
    );
    assert!(run.stderr.contains("only `s0` goes on"));
}

#[test]
fn heartbeats_give_one_alert_in_any_order() {
    for minutes in [[0, 1, 20, 21], [21, 20, 1, 0], [20, 0, 21, 1]] {
        let text = minutes.map(|minute| format!("2026-03-01 10:{minute:02}\n")).concat();
        let run =
            Sandbox::new().pipe(text.as_bytes(), "silence - --time 1 --within 5m --only silent,recovered");
        assert_eq!(
            run.outcomes(),
            ["recovered  2026-03-01T10:20:00.000Z", "silent  2026-03-01T10:06:00.000Z"]
        );
    }
}

#[test]
fn an_input_that_cannot_be_read_stops_the_run_with_its_name() {
    let packed = gzip(many_sensors(1_000));
    let sandbox = Sandbox::new()
        .with("cut.gz", &packed[..packed.len() / 2])
        .with("photo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
        .with("long", "id,at\na,1\n".to_owned() + &"x".repeat(40 << 20));
    let run = |input| sandbox.run(&format!("silence {input} --key id --time at --within 1m"));
    run("missing").assert_stopped(1, "missing: No such file");
    run("cut.gz").assert_stopped(1, "cut.gz: it is cut short");
    run("photo.png").assert_stopped(2, "photo.png: it is Portable Network Graphics");
    run("long").assert_stopped(1, "line 3 is longer than the limit of 16 MiB");
    run("ftp://127.0.0.1:1/orders").assert_stopped(2, "an input is a file");
}

#[test]
fn the_summary_counts_local_times_that_occur_twice() {
    let run =
        Sandbox::new().pipe(b"2025-10-26 02:30\n", "silence - --time 1 --within 1m --time-zone Europe/Paris");
    assert_eq!(run.outcomes(), ["open  2025-10-26T01:31:00.000Z"]);
    assert!(run.stderr.contains("1 local time fell in an hour that occurs twice"));
}

#[test]
fn a_skipped_record_with_no_key_does_not_confirm_a_fast_clock() {
    let text = many_sensors(120) + "s0,1700003000\n,1700003000\n";
    let run = Sandbox::new()
        .with("in", text)
        .run("silence in --key id --time at --where id~s --within 5m --only silent");
    assert_eq!(run.outcomes(), ["silent s0 2023-11-14T22:18:20.000Z"]);
}

#[test]
fn only_the_table_with_the_starts_needs_the_due_field() {
    let sandbox = Sandbox::new()
        .with("orders", "order_id,type,at,due\na,create,1772359200,1h\n")
        .with("payments", "order_id,type,at\na,pay,1772362000\n");
    assert_eq!(
        sandbox.run(&format!("deadline orders payments {RULE} --due due")).lines()[0]["outcome"],
        "completed"
    );
}

#[test]
fn a_date_and_its_time_of_day_in_two_columns_must_be_joined() {
    let split = ORDERS.replace(",at,", ",date,time,").replace("-01 ", "-01,") + "A9,create,2026-03-01,,\n";
    let run = |time| {
        Sandbox::new().with("in", &split).run(&format!("deadline in {}", RULE.replace("--time at", time)))
    };
    run("--time date").assert_stopped(
        2,
        "--time `date` has only dates, and the next column has times of day: give `date+time`",
    );
    for joined in [run("--time date+time"), run("--time 3+4")] {
        assert_eq!((joined.status, joined.outcomes()), (3, clean()));
    }
}

#[test]
fn a_placeholder_is_no_end_and_no_deadline() {
    for none in ["1900-01-01 00:00:00", "1899-12-30", "1970-01-01 08:00:00", "1753-01-01T00:00:00Z"] {
        let run = Sandbox::new()
            .with("in", format!("id,created,paid,due\na,2026-03-01 10:00,{none},{none}\n"))
            .run("deadline in --key id --start-time created --end-time paid --due due --within 30m --until now");
        assert_eq!(
            (run.status, run.outcomes()),
            (0, vec!["timed_out a 2026-03-01T10:30:00.000Z".to_owned()]),
            "{none}"
        );
    }
}

#[test]
fn what_would_be_misread_without_a_sign_is_named() {
    let run = |input: String| Sandbox::new().with("in", input).run(&format!("deadline in {RULE}"));
    run(format!("{ORDERS}type,order_id,at\npay,A102,2026-03-01 10:03:00\n"))
        .assert_stopped(1, "line 13 is a header with its columns in another order");
    run(ORDERS.replace("2026-03-01 ", "260301").replace(':', ""))
        .assert_stopped(2, "give --time-format %y%m%d%H%M%S");
    run(json!({"order_id": {"0": "A101"}}).to_string()).assert_stopped(2, "the input is one record");
    assert!(run(ORDERS.replace(",pay", ".0,pay")).stderr.contains("No end met a start"));
}

#[test]
fn a_chinese_clock_is_read() {
    let run = Sandbox::new().pipe(
        "2026年3月1日 10时00分05秒\n2026年3月1日 下午2点30分\n".as_bytes(),
        "silence - --time 1 --within 1m",
    );
    assert_eq!(
        run.outcomes()[1..],
        ["recovered  2026-03-01T14:30:00.000Z", "silent  2026-03-01T10:01:05.000Z"]
    );
}
