//! Excel workbooks and Parquet, as their usual writers save them.

use serde_json::json;

use crate::inputs::{clean, gzip};
use crate::support::{RULE, Sandbox};

pub fn saved(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/../tidewatch-monitor/tests/saved/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn each_gives_the_outcomes_of_the_csv_from_a_file_a_pipe_or_gzip() {
    let clean = clean();
    for name in ["orders.xlsx", "orders.xls", "pandas.parquet", "spark.parquet"] {
        let sandbox = Sandbox::new()
            .with("in/a", saved(name))
            .with("in/~$a", "locked")
            .with("packed", gzip(saved(name)));
        let [folder, packed] = ["in", "packed"].map(|input| sandbox.run(&format!("deadline {input} {RULE}")));
        for run in [folder, packed, sandbox.pipe(&saved(name), &format!("deadline - {RULE}"))] {
            assert_eq!((run.status, run.outcomes()), (0, clean.clone()), "{name}: {}", run.stderr);
        }
    }
}

#[test]
fn sheets_that_all_fit_must_be_named_and_a_job_resumes_on_them() {
    let sandbox = Sandbox::new().with("in", saved("split.xlsx"));
    let run = |more: &str| sandbox.run(&format!("deadline in {RULE} {more}"));
    run("").assert_stopped(2, "its sheets `Early`, `Later` could all be meant: give --sheet");
    run("--sheet March")
        .assert_stopped(2, "--sheet `March` is not one of its sheets, which are: `Early`, `Later`");
    let both = "--sheet early --sheet Later --sheet EARLY --state state";
    assert_eq!(run(both).outcomes(), clean());
    let again = run(both);
    assert!(
        again.status == 0 && again.stdout.is_empty() && again.stderr.contains("in [Later]: 6 records"),
        "{}",
        again.stderr
    );
    run("--sheet Later --state state").assert_stopped(2, "--sheet is `Later`");
}

#[test]
fn a_date_cell_is_a_whole_day_a_long_number_is_no_key_and_a_reject_has_its_row() {
    let run = Sandbox::new()
        .with("in", saved("cells.xlsx"))
        .run("deadline in --key id --start-time ordered --end-time delivered --due promised");
    assert_eq!(
        run.outcomes(),
        [
            "completed 123456789012345 2026-03-02T23:59:59.000Z",
            "completed_late 00007 2026-03-03T00:00:01.000Z",
            "open 9 2026-03-04T12:30:00.000Z",
            "timed_out 00007 2026-03-02T23:59:59.999Z"
        ]
    );
    let rejects = Vec::from_iter(run.lines().into_iter().filter(|line| line["outcome"] == "rejected"));
    assert_eq!(Vec::from_iter(rejects.iter().map(|line| &line["position"]["line"])), [5, 6]);
    assert!(
        rejects[0]["reason"]
            .as_str()
            .unwrap()
            .contains("`1.772359200123457E+18` in `id` is in scientific notation")
    );
}

#[test]
fn parquet_s_types_keep_their_values_and_only_a_time_with_no_zone_is_local() {
    let in_shanghai = |name| {
        Sandbox::new().with("in", saved(name)).run(&format!("deadline in {RULE} --time-zone Asia/Shanghai"))
    };
    assert_eq!(in_shanghai("pandas.parquet").outcomes()[0], "completed A101 2026-03-01T02:04:30.000Z");
    let (run, key) = (in_shanghai("types.parquet"), "00000000-0000-0000-0000-000000000abc");
    assert_eq!(run.outcomes(), [format!("completed {key} 2026-03-01T10:05:00.250Z")]);
    let event = json!({"order_id": key, "type": "create", "at": "2026-03-01T10:00:00Z", "amount": -0.5, "count": 12, "weight": 0.1,
        "due": "9999-12-31", "ok": true, "blob": "0xff31", "seen": ["2026-03-01T00:00:00"], "buyer": {"id": i64::MAX, "name": "é\""}, "tags": {"a": 1}});
    assert_eq!(run.lines()[0]["event"], event);
}

#[test]
fn a_sheet_is_left_out_only_if_it_holds_no_records_and_the_summary_says_so() {
    let run =
        |name, more: &str| Sandbox::new().with("in", saved(name)).run(&format!("deadline in {RULE} {more}"));
    assert!(run("orders.xlsx", "").stderr.contains("Its sheet `订单` was read, and not `Notes`, `Copy`."));
    run("doubtful.xlsx", "")
        .assert_stopped(2, "its sheets `First`, `No header`, `Renamed`, `Formula` could all be meant");
    run("doubtful.xlsx", "--sheet Formula").assert_stopped(2, "a formula in row 3 has no saved value");
    run("pandas.parquet", "--sheet First").assert_stopped(2, "--sheet is for Excel workbooks");
}

#[test]
fn a_duration_keeps_its_unit_and_a_time_that_a_float_has_rounded_is_rejected() {
    let sandbox = Sandbox::new().with("in", saved("pandas.parquet"));
    let by_limit =
        sandbox.run("deadline in --key order_id --time at --start type=create --end type=pay --due limit");
    assert_eq!(by_limit.outcomes(), clean());
    let rounded = sandbox.run("silence in --key order_id --time single --within 1m");
    assert_eq!(
        (rounded.status, rounded.outcomes().len(), rounded.stdout.matches("scientific notation").count()),
        (3, 0, 11)
    );
}

#[test]
fn a_duration_from_polars_keeps_its_unit_at_any_depth() {
    let sandbox = Sandbox::new().with("in", saved("polars.parquet"));
    for field in ["limit", "terms.limit", "limits.0"] {
        let rule = format!("--key order_id --time at --start type=create --end type=pay --due {field}");
        assert_eq!(sandbox.run(&format!("deadline in {rule}")).outcomes(), clean(), "{field}");
    }
}

#[test]
fn one_that_would_fill_memory_or_has_an_unreadable_column_is_refused() {
    for (name, says) in [
        ("far.xls", "its sheets span more than the limit of 16777216 cells"),
        ("duckdb.parquet", "its column `lim` is an INTERVAL"),
        ("long.parquet", "it has a row longer than the limit of 16 MiB"),
        ("one-long.parquet", "it has a row longer than the limit of 16 MiB"),
        ("repeated.parquet", "it has a row longer than the limit of 16 MiB"),
        ("shared.xls.gz", "it unpacks to more than the limit of 250 times its size"),
    ] {
        Sandbox::new().with("in", saved(name)).run(&format!("deadline in {RULE}")).assert_stopped(1, says);
    }
}

#[test]
fn a_formula_that_was_never_worked_out_is_refused_even_if_it_is_stored_as_zero() {
    let sandbox = Sandbox::new().with("in", saved("formulas.xlsx")).with("old", saved("cells.xls"));
    let run = |sheet| sandbox.run(&format!("deadline in {RULE} --sheet {sheet}"));
    run("Keys").assert_stopped(2, "a formula in row 2 has no saved value");
    run("Times").assert_stopped(2, "a formula in row 2 has no saved value");
    assert_eq!(run("Given").outcomes(), clean());
    sandbox
        .run("deadline old --sheet Formula --key id --start-time ordered --end-time delivered --within 1h")
        .assert_stopped(2, "a formula in row 2 has no saved value");
}

#[test]
fn an_xls_keeps_leading_zeros_and_tells_midnight_from_a_whole_day() {
    let run = Sandbox::new()
        .with("in", saved("cells.xls"))
        .run("deadline in --sheet Cells --key id --start-time ordered --end-time delivered --due promised");
    assert_eq!(
        run.outcomes(),
        [
            "completed 00008 2026-03-02T12:00:00.000Z",
            "completed 00009 2026-03-02T12:00:00.000Z",
            "completed_late 00007 2026-03-02T12:00:00.000Z",
            "timed_out 00007 2026-03-02T00:00:00.000Z"
        ]
    );
}

#[test]
fn an_int96_is_local_only_if_arrow_s_schema_says_so_and_a_whole_decimal_is_an_integer() {
    let first = |name, key, time| {
        let rule = format!("--key {key} --time {time} --start type=create --end type=pay --within 30m");
        let run =
            Sandbox::new().with("in", saved(name)).run(&format!("deadline in {rule} --time-zone +08:00"));
        run.outcomes().remove(0)
    };
    assert_eq!(first("checked.parquet", "number", "at"), "completed 101 2026-03-01T02:04:30.000Z");
    assert_eq!(first("checked.parquet", "number", "utc"), "completed 101 2026-03-01T10:04:30.000Z");
}

#[test]
fn a_flipped_bit_in_a_parquet_page_is_caught_by_its_checksum() {
    let mut bytes = saved("checked.parquet");
    let key = bytes.windows(4).position(|it| it == b"A102").unwrap();
    bytes[key] ^= 2;
    Sandbox::new().with("in", bytes).run(&format!("deadline in {RULE}")).assert_stopped(1, "checksum");
}

#[test]
fn a_damaged_one_is_refused_with_its_name() {
    for (name, says) in [
        ("orders.xlsx", "an Excel workbook"),
        ("orders.xls", "an Excel workbook"),
        ("pandas.parquet", "Parquet"),
    ] {
        let run = Sandbox::new().with("in", &saved(name)[..1_000]).run(&format!("deadline in {RULE}"));
        run.assert_stopped(1, &format!("in: it can't be read as {says}"));
    }
}

#[test]
fn a_panic_of_the_parquet_library_gives_only_the_input_s_error() {
    let mut bytes = saved("spark.parquet");
    // The first dictionary page's count of values, doubled as Thrift writes it. It now claims five, and holds three.
    assert_eq!(std::mem::replace(&mut bytes[12], 10), 6);
    let run = Sandbox::new().with("in", bytes).run(&format!("deadline in {RULE}"));
    assert_eq!(run.stderr, "error: in: it is damaged, or holds a type of value that can't be read\n");
    assert_eq!((run.status, run.stdout.as_str()), (1, ""));
}
