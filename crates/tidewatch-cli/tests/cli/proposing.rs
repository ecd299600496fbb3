//! With only an input, the command shows its fields and proposes a command that runs.

use crate::support::{ORDERS, Sandbox};

/// The options that it proposes, which are tried too.
#[track_caller]
fn proposed(monitor: &str, input: impl AsRef<[u8]>) -> String {
    let sandbox = Sandbox::new().with("in", input);
    let run = sandbox.run(&format!("{monitor} in"));
    run.assert_stopped(2, "\n  tidewatch ");
    let command = run.stderr.lines().find_map(|line| line.strip_prefix("  tidewatch ")).unwrap();
    let tried = sandbox.run(command);
    assert!(tried.status == 0 && !tried.stdout.is_empty(), "{command}: {}", tried.stderr);
    command.split_once(" in ").unwrap().1.to_owned()
}

#[test]
fn a_log_with_a_row_for_each_event_however_it_is_saved() {
    let rule = "--key order_id --time at --start type=create --end type=pay --within 15m";
    assert_eq!(proposed("deadline", ORDERS), rule);
    assert_eq!(
        proposed("deadline", format!("Exported;2026-03-02;;\n;;;\n{}", ORDERS.replace(',', ";"))),
        rule
    );
    assert_eq!(
        proposed("deadline", ORDERS.split_once('\n').unwrap().1),
        "--key 1 --time 3 --start 2=create --end 2=pay --within 15m"
    );
    let chinese = ORDERS
        .replace("order_id,type,at", "订单号,状态,时间")
        .replace("create", "已下单")
        .replace("pay", "已支付")
        .replace("view", "取消");
    assert_eq!(
        proposed("deadline", chinese),
        "--key 订单号 --time 时间 --start 状态=已下单 --end 状态=已支付 --cancel 状态=取消 --within 15m"
    );
}

#[test]
fn with_no_telling_names_the_order_of_events_decides_and_values_are_quoted() {
    let records = (0..60).flat_map(|case| {
        [("a b|c", 0), ("it's $x", 40)].map(|(step, after)| {
            format!(
                r#"{{"u":{},"v":{{"w":"{step}","x":{case}}},"y":{}}}"#,
                case % 7,
                1_772_359_200 + case * 25 + after
            ) + "\n"
        })
    });
    assert_eq!(
        shlex::split(&proposed("deadline", records.collect::<String>())).unwrap(),
        [
            "--key",
            "v.x",
            "--time",
            "y",
            "--start",
            r"v.w~^(a b\|c)$",
            "--end",
            "v.w=it's $x",
            "--within",
            "1m"
        ]
    );
}

#[test]
fn a_customer_or_an_amount_that_comes_again_is_not_taken_for_the_key() {
    let rows = (0..3_000).map(|order| {
        let row = |kind, after| {
            format!(
                "u{},{},o{order},{kind},{}\n",
                order * 7 % 1_100,
                order % 900,
                1_772_359_200 + order + after
            )
        };
        row("create", 0) + &if order % 5 == 0 { row("pay", 100) } else { String::new() }
    });
    let rule = proposed("deadline", "user_id,cents,ref,type,at\n".to_owned() + &rows.collect::<String>());
    assert_eq!(rule, "--key ref --time at --start type=create --end type=pay --within 2m");
}

#[test]
fn machines_start_again_and_an_end_may_have_a_time_of_its_own() {
    let rows = (0..40).map(|run| {
        let (machine, began) = (run % 4, 1_772_359_200 + run * 100);
        format!("m{machine},start,{began},\nm{machine},stop,{began},{}\n", began + 50)
    });
    assert_eq!(
        proposed("deadline", "host,event,began,ended\n".to_owned() + &rows.collect::<String>()),
        "--key host --time began --start event=start --end event=stop --end-time ended --repeat --within 1m"
    );
}

#[test]
fn split_times_odd_names_and_ends_in_another_table() {
    let split = ORDERS.replace("type,at", "\"event\ntype\",date,time").replace("-01 ", "-01,");
    assert_eq!(
        proposed("deadline", split),
        "--key order_id --time date+time --start 2=create --end 2=pay --within 15m"
    );
    let sandbox = Sandbox::new()
        .with("in/orders", "id,created\na,2026-03-01 10:00\nb,2026-03-01 10:01\n")
        .with("in/payments", "id,paid\na,2026-03-01 10:05\n");
    sandbox
        .run("deadline in")
        .assert_stopped(2, "in --key id --start-time created --end-time paid --within 5m");
}

#[test]
fn a_table_with_a_row_for_each_case_and_a_file_of_heartbeats() {
    assert_eq!(
        proposed("deadline", include_str!("../../../../examples/deliveries.csv")),
        "--key id --start-time ordered --end-time delivered --due promised --within 3d"
    );
    assert_eq!(
        proposed("silence", include_str!("../../../../examples/readings.jsonl")),
        "--key sensor --time at --within 15m"
    );
}

#[test]
fn what_stands_in_the_way_is_named() {
    let says =
        |input: &[u8], words| Sandbox::new().with("in", input).run("deadline in").assert_stopped(2, words);
    says(b"name,colour\na,red\nb,red\n", "colour  red (2)");
    says(b"name,colour\na,red\nb,red\n", "no field holds times");
    says(br#"{"count":1,"data":[{"id":1,"at":1772359200}]}"#, "the input is one record");
    says(ORDERS.replace("A10", "1.2E+1").as_bytes(), "a spreadsheet has rounded");
    says(b"id,at\n\xb6\xa9,1772359200\n", "--encoding");
    says(b"", "the input has no record");
    says(ORDERS.replace("2026-03-01", "01/03/2026").as_bytes(), "say which with --time-format");
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Sandbox::new().run(&format!("completions {shell}")).stdout.contains("per-case"));
    }
}
