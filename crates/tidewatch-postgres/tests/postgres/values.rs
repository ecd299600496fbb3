//! Values that PostgreSQL would refuse, and many values.

use std::time::Instant;

use tidewatch::connector::IterSource;
use tidewatch::{EventTime, Job};
use tidewatch_postgres::{PostgresSink, Row, Type};

use crate::rig::{Rig, checkpointed, numbers, run};

/// What `expression` makes of each value once it is in the column `v`.
fn stored<T: Send + 'static>(
    holds: Type,
    values: Vec<T>,
    fill: fn(&T, &mut Row),
    expression: &str,
) -> Vec<String> {
    let rig = Rig::new();
    let table = rig.table().column("n", Type::BigInt).column("v", holds);
    let sink = PostgresSink::new(rig.database(), table, move |(n, value): &(i64, T), row: &mut Row| {
        fill(value, row.big_int(*n));
        Ok(())
    });
    run(Job::new(), IterSource::new((0..).zip(values), |_| EventTime::from_unix_millis(0)), sink).unwrap();
    rig.sql(&format!("SELECT {expression} FROM t ORDER BY n")).lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn odd_text_is_stored() {
    let texts = vec![Some("a\0b"), Some(""), None, Some("😀\u{FFFF}")];
    let fill = |text: &Option<&str>, row: &mut Row| match text {
        Some(text) => _ = row.text(text),
        None => _ = row.null(),
    };
    assert_eq!(
        stored(Type::Text, texts, fill, "quote_nullable(v)"),
        ["'a\u{FFFD}b'", "''", "NULL", "'😀\u{FFFF}'"]
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn huge_values_are_cut_and_spread_over_statements() {
    let texts = vec!["€".repeat(6 << 20), "a".to_owned()];
    assert_eq!(
        stored(Type::Text, texts, |text, row| _ = row.text(text), "octet_length(v)"),
        ["16777215", "1"]
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn odd_json_is_stored() {
    let (deep, long) = ("[".repeat(200_000) + &"]".repeat(200_000), "9".repeat(140_000));
    let cases: [(&[u8], &str); 10] = [
        (br#"{"\u0000":"\ud800"}"#, "{\"\u{FFFD}\": \"\u{FFFD}\"}"),
        (br#""\udc00\ud83d\ude00""#, "\"\u{FFFD}😀\""),
        (b"\"\xff\"", "\"\u{FFFD}\""),
        (b"[1e999999,1e-99999]", r#"["1e999999", "1e-99999"]"#),
        (b"1e15999", "1000000000000000000000000"),
        (b"1e-15999", "0.00000000000000000000000"),
        (long.as_bytes(), "\"999999999999999999999999"),
        (deep.as_bytes(), "[[[[[[[[[[[[[[[[[[[[[[[[["),
        (b"{not\0json", "\"{not\u{FFFD}json\""),
        (b"", "\"\""),
    ];
    let documents = cases.iter().map(|case| case.0.to_vec()).collect();
    assert_eq!(
        stored(Type::Json, documents, |json, row| _ = row.json(json), "left(v::text, 25)"),
        cases.map(|case| case.1)
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn timestamps_out_of_range_are_infinite() {
    let (first, last) = (-210_866_803_200_000, 9_224_318_015_999_999);
    let times = vec![i64::MIN, first - 1, first, -1, last, last + 1, i64::MAX];
    let found = stored(
        Type::Timestamp,
        times,
        |millis, row| _ = row.timestamp(EventTime::from_unix_millis(*millis)),
        "v",
    );
    let finite = ["4714-11-24 00:00:00+00 BC", "1969-12-31 23:59:59.999+00", "294276-12-31 23:59:59.999+00"];
    assert_eq!(found, [&["-infinity"; 2][..], &finite, &["infinity"; 2]].concat());
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn numbers_and_booleans_are_stored_as_they_are() {
    let doubles = vec![f64::NAN, f64::NEG_INFINITY, 5e-324, 0.1];
    assert_eq!(
        stored(Type::Double, doubles, |it, row| _ = row.double(*it), "v"),
        ["NaN", "-Infinity", "5e-324", "0.1"]
    );
    assert_eq!(
        stored(Type::BigInt, vec![i64::MIN], |it, row| _ = row.big_int(*it), "v"),
        [i64::MIN.to_string()]
    );
    assert_eq!(stored(Type::Boolean, vec![true, false], |it, row| _ = row.boolean(*it), "v"), ["t", "f"]);
}

/// With `--nocapture` it shows the rate. That is too much at the machine's mercy to assert.
#[test]
#[ignore = "needs the services: run services/run test"]
fn many_rows_go_in_few_transactions() {
    const ROWS: i64 = 200_000;
    let (rig, state) = (Rig::new(), tempfile::tempdir().unwrap());
    let table = rig.table().column("n", Type::BigInt).column("key", Type::Text);
    let table = table.column("at", Type::Timestamp).column("record", Type::Json);
    let sink = PostgresSink::new(rig.database(), table, |n: &i64, row: &mut Row| {
        row.big_int(*n).text(&format!("order-{n}")).timestamp(EventTime::from_unix_millis(*n));
        row.json(r#"{"amount":"59.90","customer":"C-1042","items":[1,2,3]}"#);
        Ok(())
    });
    let began = Instant::now();
    run(checkpointed(state.path()), numbers(ROWS), sink).unwrap();
    println!("{:.0} rows a second", ROWS as f64 / began.elapsed().as_secs_f64());
    rig.assert_each_once(ROWS);
    assert_eq!(rig.sql("SELECT count(DISTINCT xmin::text) < 1000 FROM t"), "t");
}
