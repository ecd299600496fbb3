//! With only an input, the command shows its fields and proposes a command that runs.

use std::process::Command;

use crate::support::{BINARY, ORDERS, Sandbox};

/// What it says, and the options of each command that it shows. A real shell runs each of those as it was printed.
#[track_caller]
fn answer(given: &str, input: impl AsRef<[u8]>) -> (String, Vec<String>) {
    let sandbox = Sandbox::new().with("in", input);
    let run = sandbox.run(&format!("{given} in"));
    assert_eq!((run.status, run.stdout.as_str()), (2, ""));
    let commands = run.stderr.lines().filter_map(|line| line.strip_prefix("  tidewatch "));
    let options = Vec::from_iter(commands.map(|command| {
        let script = format!("\"$0\" {command}");
        let tried =
            Command::new("sh").args(["-c", &script, BINARY]).current_dir(sandbox.path("")).output().unwrap();
        let said = String::from_utf8_lossy(&tried.stderr);
        assert!(tried.status.success() && !tried.stdout.is_empty(), "{command}: {said}");
        command.split_once(" in ").unwrap().1.to_owned()
    }));
    (run.stderr, options)
}

/// The options of the one rule that it is sure of.
#[track_caller]
fn proposed(given: &str, input: impl AsRef<[u8]>) -> String {
    let (said, mut options) = answer(given, input);
    assert!(said.contains("This one fits the input") && options.len() == 1, "{said}");
    options.remove(0)
}

/// The options of each choice, when it is unsure for this reason.
#[track_caller]
fn choices(given: &str, input: impl AsRef<[u8]>, why: &str) -> Vec<String> {
    let (said, options) = answer(given, input);
    assert!(!said.contains("This one fits") && said.contains(why), "{said}");
    options
}

/// The lines for each of `count` things, after a header if that isn't empty.
fn rows(header: &str, count: u64, row: impl Fn(u64) -> String) -> String {
    let lines = [header.to_owned()].into_iter().chain((0..count).map(row));
    lines.filter(|it| !it.is_empty()).map(|it| it + "\n").collect()
}

/// The time so many minutes after 2026-03-01 began.
fn at(minutes: u64) -> String {
    format!("2026-03-{:02} {}", 1 + minutes / 1440, clock(minutes))
}

fn clock(minutes: u64) -> String {
    format!("{:02}:{:02}:00", minutes / 60 % 24, minutes % 60)
}

/// That time for four things in five, and otherwise nothing.
fn mostly(thing: u64, minutes: u64) -> String {
    if thing % 5 == 4 { String::new() } else { at(minutes + thing % 3) }
}

/// A number below `bound` that has nothing to do with its neighbours'.
fn scattered(seed: u64, bound: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes()) % bound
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
        "--key 订单号 --time 时间 --start 状态=已下单 --end 状态=已支付 --cancel 状态=取消 --within 5m"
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
    says(b"id,at\na,46082.42\nb,46082.5\n", "`at` has values such as `46082.42`: ");
    says(b"id,date\na,3 mars 2026\nb,4 mars 2026\n", "give its spelling with --time-format");
    says(ORDERS.replace("2026-03-01 10:50:00", "soon").as_bytes(), "no times, such as `soon`");
    says(ORDERS.replace("A106", "").as_bytes(), "that have no `order_id` or no time will be rejected");
    let mixed = ORDERS.replacen("2026-03-01", "13/03/2026", 1).replace("2026-03-01", "03/13/2026");
    says(mixed.as_bytes(), "say which with --time-format");
    says(ORDERS.replace("2026-", "2926-").as_bytes(), "its times are in the future");
}

#[test]
fn updated_is_never_an_end() {
    let ticket = |it, resolved| format!("T-{it},Open,{},{},{resolved}", at(it * 9), at(it * 9 + 70 + it));
    let header = "Issue key,Status,Created,Updated,Resolved";
    assert_eq!(
        proposed("deadline", rows(header, 30, |it| ticket(it, mostly(it, it * 9 + 50)))),
        "--key 'Issue key' --start-time Created --end-time Resolved --within 1h"
    );
    let unresolved = rows(header, 30, |it| ticket(it, String::new()));
    assert_eq!(
        choices("deadline", &unresolved, "`Resolved` is empty in all these records"),
        ["--key 'Issue key' --start-time Created --end-time Resolved --until now --within 1d"]
    );
    let without = unresolved.replace("Resolved", "Labels");
    assert!(choices("deadline", without, "`Updated` doesn't say that a case has ended").is_empty());
}

#[test]
fn two_ends_are_two_choices_and_an_order_may_have_a_row_for_each_item() {
    let orders = rows("Name,Item,Paid at,Fulfilled at,Created at", 30, |it| {
        let (paid, fulfilled, created) = (mostly(it, it * 9 + 2), mostly(it, it * 9 + 900), at(it * 9));
        format!("#{it},mug,{paid},{fulfilled},{created}\n#{it},cap,,,{created}")
    });
    assert_eq!(
        choices("deadline", orders, "more than one event could be the end"),
        [
            "--key Name --start-time 'Created at' --end-time 'Paid at' --within 5m",
            "--key Name --start-time 'Created at' --end-time 'Fulfilled at' --within 1d"
        ]
    );
}

#[test]
fn the_times_of_another_object_are_not_the_cases() {
    let issues = rows("", 40, |it| {
        let (created, closed, since, release) =
            (at(100 + it * 9), mostly(it, 150 + it * 9), at(it % 4), at(9_000));
        format!(
            r#"{{"id":{it},"user":{{"created_at":"{since}"}},"milestone":{{"due_on":"{release}","closed_at":"{release}"}},"created_at":"{created}","closed_at":"{closed}"}}"#
        )
    });
    assert_eq!(
        proposed("deadline", issues),
        "--key id --start-time created_at --end-time closed_at --within 1h"
    );
}

#[test]
fn rows_with_no_id_or_no_telling_names_get_only_a_guess() {
    let trips =
        rows("fare,pickup_time,dropoff_time", 40, |it| format!("{it}.50,{},{}", at(it), at(it + 5 + it % 4)));
    assert_eq!(
        choices("deadline", &trips, "no field identifies a row"),
        ["--key pickup_time --start-time pickup_time --end-time dropoff_time --within 10m"]
    );
    let unnamed = rows("id,alku,loppu", 40, |it| format!("{it},{},{}", at(it), mostly(it, it + 5)));
    assert_eq!(
        choices("deadline", unnamed, "its name doesn't say"),
        ["--key id --start-time alku --end-time loppu --within 10m"]
    );
}

#[test]
fn a_word_that_stands_for_no_time_is_skipped() {
    let jobs = rows("JobID,Start,End,Due", 30, |it| {
        let [end, due] = [5, 7].map(|after| if it % 9 == 0 { "Unknown".to_owned() } else { at(it + after) });
        format!("{it},{},{end},{due}", at(it))
    });
    assert_eq!(
        proposed("deadline", jobs),
        "--key JobID --start-time Start --end 'End~[0-9]' --end-time End --within 5m"
    );
}

#[test]
fn a_purchase_ends_a_cart() {
    let clicks = rows("session,event,at", 90, |it| {
        let steps = ["view", "add_to_cart", "purchase"].iter().take(1 + it as usize % 3);
        Vec::from_iter(steps.zip(0..).map(|(step, after)| format!("s{it},{step},{}", at(it + after))))
            .join("\n")
    });
    assert_eq!(
        proposed("deadline", clicks),
        "--key session --time at --start event=add_to_cart --end event=purchase --within 1m"
    );
}

#[test]
fn a_status_of_unrelated_rows_is_no_event() {
    let orders = rows("order_id,customer_id,status,at", 400, |it| {
        let status = ["placed", "shipped", "delivered"][scattered(it, 3) as usize];
        format!("{it},c{},{status},{}", scattered(it + 1_000, 90), at(it * 7))
    });
    assert!(choices("deadline", orders, "none can be proposed").is_empty());
}

#[test]
fn cases_that_reopen_get_repeat() {
    let events = rows("issue,event,at", 30, |it| {
        let steps = ["opened", "closed", "reopened", "closed"].iter().take(if it % 6 == 0 { 4 } else { 2 });
        Vec::from_iter(steps.zip(0..).map(|(step, after)| format!("{it},{step},{}", at(it * 7 + after * 25))))
            .join("\n")
    });
    assert_eq!(
        proposed("deadline", events),
        "--key issue --time at --start 'event=opened|reopened' --end event=closed --repeat --within 30m"
    );
}

#[test]
fn a_failed_job_has_ended_but_a_failed_payment_has_not() {
    let log = |success: &str| {
        rows("id,state,at", 30, |it| {
            format!(
                "{it},created,{}\n{it},{},{}",
                at(it),
                if it % 4 == 0 { "failed" } else { success },
                at(it + 4)
            )
        })
    };
    assert!(proposed("deadline", log("done")).contains("--end 'state=done|failed' "));
    assert!(proposed("deadline", log("paid")).contains("--end state=paid "));
}

#[test]
fn a_flag_a_measurement_or_an_hour_is_no_sender_and_an_id_is_no_time() {
    let series = rows("at,hour,q,made,sky", 300, |it| {
        let (flag, sky) = (
            ["real", "guessed"][usize::from(scattered(it, 9) == 0)],
            ["sun", "rain"][scattered(it + 900, 2) as usize],
        );
        format!("{},{},{flag},{},{sky}", at(it * 60), it % 24, 200 + scattered(it, 12))
    });
    assert_eq!(proposed("silence", series), "--time at --within 3h");
    let meters = rows("ean,day,kwh", 60, |it| {
        format!("87160000000000001{},{},{it}.5", it % 3, &at(it / 3 * 1440)[..10])
    });
    assert_eq!(proposed("silence", meters), "--key ean --time day --within 3d");
}

#[test]
fn a_device_and_its_gateway_are_two_choices() {
    let frames = rows("at,device,gateway", 200, |it| format!("{},d{},g{}", at(it), it % 4, it % 2));
    assert_eq!(
        choices("silence", frames, "more than one field could be the sender")[..2],
        ["--key device --time at --within 15m", "--key gateway --time at --within 10m"]
    );
}

#[test]
fn records_that_would_be_rejected_for_having_no_key_are_left_out() {
    let beats = rows("at,sensor", 60, |it| format!("{},{}", at(it), ["a", "b", "c", ""][it as usize % 4]));
    assert_eq!(
        proposed("silence", beats),
        r#"--key sensor --time at --where '("sensor" is not null)' --within 15m"#
    );
}

#[test]
fn the_items_of_an_array_get_each() {
    let changes = rows("", 60, |it| {
        let (status, time) = (["created", "paid"][it as usize % 2], at(it / 2 * 5 + it % 2 * 4));
        format!(
            r#"{{"id":{it},"at":"{time}","batch":[{{"rows":[{{"id":"o{}","status":"{status}"}}]}}]}}"#,
            it / 2
        )
    });
    let rule = "--key id --time at --start status=created --end status=paid --within 5m";
    assert_eq!(proposed("deadline", &changes), format!("--each batch.rows {rule}"));
    assert_eq!(proposed("deadline --each batch.rows", &changes), rule);
    let readings = rows("", 20, |it| {
        format!(r#"{{"at":"{}","readings":[{{"sensor":"a"}},{{"sensor":"b"}}]}}"#, at(it * 5))
    });
    assert_eq!(proposed("silence", readings), "--each readings --key sensor --time at --within 15m");
}

#[test]
fn a_text_log_gets_a_pattern_from_a_file_or_a_pipe() {
    let rule = |monitor, log: &str| {
        let piped = Sandbox::new().pipe(log.as_bytes(), &format!("{monitor} -")).stderr;
        let options = proposed(monitor, log);
        assert!(options.starts_with("--pattern '^") && piped.contains(&options), "{piped}");
        options.split_once("' --key ").unwrap().1.to_owned()
    };
    let access = rows("", 40, |it| {
        format!(
            r#"192.0.2.{} - - [01/Mar/2026:{} +0000] "GET /{it} HTTP/1.1" 200 9 "-" "A (b, c; d)""#,
            it % 4,
            clock(it)
        )
    });
    assert_eq!(rule("silence", &access), "client --time at --within 15m");
    for stamp in ["Mar  1 TIME", "2026-03-01TTIME+01:00"] {
        let syslog = rows("", 60, |it| {
            let (time, what) = (stamp.replace("TIME", &clock(it)), ["opened", "closed"][it as usize % 2]);
            format!("{time} web{} sshd[{}]: session {what} for ann", it / 2 % 2, 700 + it / 2)
        });
        assert!(rule("silence", &syslog).starts_with("host --time at "));
        assert_eq!(
            rule("deadline", &syslog),
            r"pid --time at --start 'message~\b(opened)\b' --end 'message~\b(closed)\b' --within 1m"
        );
    }
    let python = rows("", 60, |it| {
        format!("{},250 INFO job {} {}", at(it), it / 2, ["started", "done"][it as usize % 2])
    });
    assert!(rule("deadline", &python).starts_with("job --time at --start "));
}

#[test]
fn an_unsettled_order_of_day_and_month_gives_a_command_for_each() {
    let rule = |format| {
        format!(
            "--key order_id --time at --start type=create --end type=pay --time-format '{format}' --within 15m"
        )
    };
    let unsettled = ORDERS.replace("2026-03-01", "01/03/2026");
    assert_eq!(
        choices("deadline", &unsettled, "the order of day, month and year"),
        ["%d/%m/%Y", "%m/%d/%Y"].map(rule)
    );
    // The run won't read the field that settles it.
    let settled = unsettled.replace("amount", "birthday").replace("59.90", "12/31/1990");
    assert_eq!(proposed("deadline", settled), rule("%m/%d/%Y"));
}

#[test]
fn names_and_values_stay_text_in_the_shell() {
    for [key, kind, start, end] in [
        ["$(echo x) id", "a=b type", "new `echo x`; it's", "paid \\\"$HOME\\\" !!"],
        ["-id", "-type", "new\\u001b[0m", "paid\\n*"],
        ["id, (ours)", "(type)", "new & ~", "paid and gone"],
    ] {
        let events = rows("", 20, |it| {
            format!(
                r#"{{"{key}":{},"{kind}":"{}","at":"{}"}}"#,
                it / 2,
                [start, end][it as usize % 2],
                at(it)
            )
        });
        let options = proposed("deadline", &events);
        let run = Sandbox::new().with("in", events).run(&format!("deadline in {options}"));
        assert!(run.stderr.contains(": 10 completed."), "{options}: {}", run.stderr);
    }
}

#[test]
fn the_options_that_were_given_still_hold() {
    let deliveries = include_str!("../../../../examples/deliveries.csv");
    assert!(proposed("deadline --within 1h", deliveries).ends_with("--due promised"));
    assert!(proposed("deadline --hours 09:00-17:00", deliveries).ends_with("--within 72h"));
}

/// The summary of a run with these options.
fn summary(input: &str, options: &str) -> String {
    Sandbox::new().with("in", input).run(&format!("deadline in {options}")).stderr
}

#[test]
fn an_end_word_in_a_message_that_is_no_end_raises_a_doubt_and_ends_nothing() {
    for (start, end, instead) in [
        ("started (last run finished ok)", "finished", "is slow"),
        ("started", "finished, having started on time", "is slow"),
        ("started", "finished", "not finished"),
        ("started", "finished", "hasn't yet finished"),
    ] {
        let log = rows("", 40, |it| {
            let then = if it % 8 == 0 { instead } else { end };
            format!("{} INFO job {it} {start}\n{} INFO job {it} {then}", at(it * 9), at(it * 9 + 4))
        });
        let options = choices("deadline", &log, "also comes in messages that seem to mean something else");
        let said = summary(&log, &options[0]);
        assert!(said.contains("35 completed") && said.contains("5 timed"), "{options:?}: {said}");
        assert!(!said.contains("duplicate"), "{options:?}: {said}");
    }
}

#[test]
fn an_end_word_may_hide_in_the_rest_of_a_long_message() {
    let log = rows("", 40, |it| {
        format!(
            "{} job {it} started {} finished\n{} job {it} finished",
            at(it * 9),
            "x".repeat(300),
            at(it * 9 + 4)
        )
    });
    assert!(!choices("deadline", log, "some messages are long").is_empty());
}

#[test]
fn a_status_that_denies_the_end_is_no_end() {
    let log = rows("id,state,at", 30, |it| {
        let last = if it % 4 == 0 { "not completed" } else { "completed" };
        format!("{it},created,{}\n{it},{last},{}", at(it), at(it + 4))
    });
    assert!(proposed("deadline", log).contains("--end state=completed "));
}

#[test]
fn a_later_time_that_some_cases_lack_forces_a_choice() {
    let samples = |end: &str, last: &str| {
        rows(&format!("id,Ordered,Drawn,Packed,{end},{last}"), 40, |it| {
            let steps = [0, 3, 6, 20].map(|after| at(it * 9 + after)).join(",");
            format!("s{it},{steps},{}", mostly(it, it * 9 + 50))
        })
    };
    for (end, last) in [("Received", "Verified"), ("Completed", "Closed"), ("Completed", "Exported")] {
        let why = format!("`{last}` comes after `{end}`, and is empty in 8 cases");
        assert_eq!(
            choices("deadline", samples(end, last), &why)[..2],
            [(end, "20m"), (last, "1h")].map(|(end, limit)| format!(
                "--key id --start-time Ordered --end-time {end} --within {limit}"
            ))
        );
    }
    assert!(proposed("deadline", samples("Received", "Updated")).contains("--end-time Received "));
}

#[test]
fn an_array_whose_name_cannot_be_typed_is_left_out() {
    for array in [r#""a\u001bb":[ITEMS]"#, r#""batch":[{"a\nb":[ITEMS]}]"#] {
        let array = array.replace("ITEMS", r#"{"sensor":"a"},{"sensor":"b"}"#);
        let readings = rows("", 20, |it| format!(r#"{{"at":"{}",{array}}}"#, at(it * 5)));
        assert_eq!(proposed("silence", readings), "--time at --within 15m");
    }
}

#[test]
fn beside_due_dates_the_limit_is_only_a_fallback() {
    for lacking in [0, 3] {
        let tickets = rows("id,created,resolved,due", 30, |it| {
            let due = if it < lacking { String::new() } else { at(it + 60) };
            format!("{it},{},{},{due}", at(it), mostly(it, it + 50))
        });
        let (said, _) = answer("deadline", tickets);
        assert!(said.contains("--within is only a fallback"), "{said}");
        assert_eq!(said.contains("is a guess"), lacking > 0, "{said}");
    }
}

#[test]
fn cancels_that_come_after_the_limit_are_pointed_out() {
    let events = |wait: u64| {
        rows("id,state,at", 40, |it| {
            let (last, after) = if it % 5 == 4 { ("cancelled", wait) } else { ("paid", 4) };
            format!("{it},created,{}\n{it},{last},{}", at(it), at(it + after))
        })
    };
    let table = rows("id,created,paid,cancelled", 40, |it| {
        let cancelled = if it % 5 == 4 { at(it + 30) } else { String::new() };
        format!("{it},{},{},{cancelled}", at(it), mostly(it, it + 2))
    });
    for input in [events(30), table] {
        let (said, options) = answer("deadline", &input);
        assert!(said.contains("8 of 8 cancelled cases would time out first"), "{said}");
        assert!(said.contains("give a limit of 30"), "{said}");
        let longer = summary(&input, &options[0].replace("--within 5m", "--within 30m"));
        assert!(longer.contains("8 cancel") && !longer.contains("unmatched"), "{longer}");
    }
    assert!(!answer("deadline", events(3)).0.contains("would time out first"));
}

#[test]
fn the_pattern_that_is_shown_for_an_id_inside_a_message_works() {
    let log = rows("timestamp,message", 30, |it| {
        format!("{},START id: a{it}\n{},END id: a{it}", at(it * 9), at(it * 9 + 4))
    });
    let (said, _) = answer("deadline", &log);
    assert!(said.contains("no field was found that identifies a case"), "{said}");
    let pattern = said.split_once("that is --pattern ").unwrap().1.split_once(". If").unwrap().0;
    assert_eq!(
        proposed(&format!("deadline --pattern {pattern}"), log),
        "--key id --time at --start event=START --end event=END --within 5m"
    );
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(Sandbox::new().run(&format!("completions {shell}")).stdout.contains("per-case"));
    }
}
