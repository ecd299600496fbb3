//! Options that change between the runs of a live job.

use crate::broker::now_ms;
use crate::following;
use crate::running::{RULE, Running, event};
use crate::support::Sandbox;

const THEN: i64 = 1_700_000_000_000;
const MINUTE: i64 = 60_000;

fn append(sandbox: &Sandbox, lines: &[String]) {
    lines.iter().for_each(|line| following::append(sandbox, "log", &format!("{line}\n")));
}

fn command(start: &str, end: &str) -> String {
    format!(
        "deadline log --follow --key id --time at --start 'type={start}' --end 'type={end}' --within 1h --max-delay 0s --grace 0s"
    )
}

/// `paid` is complete, and `waiting` is open.
fn shop() -> Sandbox {
    let (sandbox, now) = (Sandbox::new().with("log", ""), now_ms());
    append(
        &sandbox,
        &[event("waiting", "create", now), event("paid", "create", now), event("paid", "pay", now)],
    );
    sandbox
}

fn folders(sandbox: &Sandbox) -> usize {
    std::fs::read_dir(sandbox.path(".home/.local/state/tidewatch")).unwrap().count()
}

#[test]
fn an_edited_condition_keeps_the_open_cases_and_repeats_no_line() {
    let sandbox = shop();
    let mut job = Running::start(&sandbox, &command("create", "pay"));
    job.await_lines(1);
    assert_eq!(job.stop(), ["completed paid"]);

    let mut job = Running::start(&sandbox, &command("create", "pay|voucher"));
    assert!(
        job.notices().contains("--end has changed from `type=pay` to `type=pay|voucher`"),
        "{}",
        job.notices()
    );
    append(&sandbox, &[event("waiting", "voucher", now_ms())]);
    job.await_lines(1);
    sandbox.run(&command("create", "pay")).assert_stopped(1, "in use by another process");
    job.stop();
    assert_eq!(Vec::from_iter(job.lines().iter().map(|line| line["key"].clone())), ["waiting"]);

    let job = Running::start(&sandbox, &command("create", "pay|voucher"));
    assert!(job.notices().contains("Resuming") && !job.notices().contains("changed"), "{}", job.notices());
    assert_eq!(folders(&sandbox), 1);
}

#[test]
fn jobs_over_one_input_keep_their_own_states() {
    let sandbox = shop();
    let mut paying = Running::start(&sandbox, &command("create", "pay"));
    paying.await_lines(1);
    let mut shipping = Running::start(&sandbox, &command("create", "ship"));
    assert!(shipping.notices().contains("This is a separate one"), "{}", shipping.notices());
    append(&sandbox, &[event("paid", "ship", now_ms())]);
    shipping.await_lines(1);
    [&mut paying, &mut shipping].into_iter().for_each(|job| _ = job.stop());

    for end in ["ship", "pay"] {
        let notices = Running::start(&sandbox, &command("create", end)).notices();
        assert!(notices.contains("Resuming") && !notices.contains("changed"), "{notices}");
    }
    sandbox
        .run(&command("create", "refund"))
        .assert_stopped(2, "could be an edit of any of these stopped jobs");
    assert!(Running::start(&sandbox, &command("login", "logout")).notices().contains("Starting a new job"));
    assert_eq!(folders(&sandbox), 3);
}

#[test]
fn a_job_file_s_conditions_may_change_and_a_finite_job_s_may_not() {
    let job_file = |end: &str| {
        format!(
            "[source.shop]\ninput = 'log'\nfollow = true\nkey = 'id'\ntime = 'at'\nmax_delay = '0s'\ngrace = '0s'\n\
             [deadline.unpaid]\nstart = 'type=create'\nend = 'type={end}'\nwithin = '1h'\n"
        )
    };
    let sandbox = shop().with("job.toml", job_file("pay"));
    let mut job = Running::start(&sandbox, "run job.toml");
    job.await_lines(1);
    job.stop();
    std::fs::write(sandbox.path("job.toml"), job_file("voucher")).unwrap();
    append(&sandbox, &[event("waiting", "voucher", now_ms())]);
    let mut job = Running::start(&sandbox, "run job.toml");
    assert!(job.await_lines(1)[0].starts_with("completed waiting"));
    assert!(job.notices().contains("`end` of unpaid/shop has changed"), "{}", job.notices());

    let finite = |end| {
        format!("deadline log --key id --time at --start type=create --end type={end} --within 1h --state s")
    };
    assert_eq!(sandbox.run(&finite("pay")).status, 0);
    sandbox.run(&finite("voucher")).assert_stopped(2, "--end is `type=voucher`, but was `type=pay`");
}

/// Records at a minute after `THEN`, and then enough others to take the clock past them.
fn append_at(sandbox: &Sandbox, minute: i64, records: &[(&str, &str)]) {
    let lines = records.iter().map(|(id, kind)| event(id, kind, THEN + minute * MINUTE));
    append(sandbox, &Vec::from_iter(lines.chain(vec![event("x", "view", THEN + (minute + 1) * MINUTE); 4])));
}

#[test]
fn a_shorter_remember_applies_to_cases_that_are_already_closed() {
    for earlier in ["", "--remember 3h"] {
        let sandbox = Sandbox::new().with("log", "");
        let command = format!("deadline log --follow {RULE} --within 1m --grace 0s --state state");
        for (id, minute) in [("old", 0), ("recent", 70), ("new", 110)] {
            append_at(&sandbox, minute, &[(id, "create"), (id, "pay")]);
        }
        let mut job = Running::start(&sandbox, &format!("{command} {earlier}"));
        job.await_lines(3);
        job.stop();
        // A start for a forgotten case opens a new one, which times out.
        append_at(&sandbox, 120, &[("old", "create"), ("recent", "create")]);
        append_at(&sandbox, 140, &[("recent", "create"), ("new", "create")]);
        append_at(&sandbox, 150, &[]);
        let mut job = Running::start(&sandbox, &format!("{command} --remember 1h"));
        assert_eq!(
            job.await_lines(4),
            ["duplicate new", "duplicate recent", "timed_out old", "timed_out recent"]
        );
    }
}

#[test]
fn keep_also_bounds_the_state_and_the_cases_that_were_opened_without_it() {
    const CARD: &str = "0000-1111-2222";
    let with_card = |id, kind, at| event(id, kind, at).replace('}', &format!(r#","card":"{CARD}"}}"#));
    let sandbox = Sandbox::new().with("log", with_card("early", "create", THEN) + "\n");
    let command = format!("deadline log --follow {RULE} --within 30m --grace 0s --state state");
    append_at(&sandbox, 1, &[("paid", "create"), ("paid", "pay")]);
    let mut job = Running::start(&sandbox, &command);
    job.await_lines(1);
    job.stop();
    assert!(sandbox.run("explain early --state state --json").stdout.contains(CARD));

    append_at(&sandbox, 40, &[]);
    append(&sandbox, &[with_card("held", "create", THEN + 600 * MINUTE), with_card("", "pay", THEN)]);
    let mut job = Running::start(&sandbox, &format!("{command} --keep id"));
    assert_eq!(job.await_lines(2).len(), 2);
    let mut shown = sandbox.run("explain unknown --state state --json").stdout;
    job.stop();
    shown += &sandbox.run("inspect state --dump").stdout;
    shown.extend(job.lines().iter().map(ToString::to_string).chain([job.notices()]));
    assert!(shown.contains("timed_out") && shown.contains("held") && !shown.contains(CARD), "{shown}");
}

#[test]
fn a_longer_keep_of_column_numbers_empties_no_record() {
    let sandbox =
        Sandbox::new().with("log", format!("id,type,at\na,create,{THEN}\nb,create,{THEN}\nb,pay,{THEN}\n"));
    let command =
        format!("deadline log --follow {RULE} --within 30m --max-delay 0s --state state --keep 1,2");
    let mut job = Running::start(&sandbox, &command);
    job.await_lines(1);
    job.stop();
    append(&sandbox, &[format!("a,pay,{}", THEN + MINUTE)]);
    let mut job = Running::start(&sandbox, &format!("{command},3"));
    job.await_lines(1);
    assert_eq!(job.lines()[0]["event"], serde_json::json!({"id": "a", "type": "create"}));
}

#[test]
fn a_default_folder_of_release_0_1_0_is_found_with_its_conditions_and_with_edited_ones() {
    for end in ["pay", "pay|voucher"] {
        let mut sandbox = Sandbox::new();
        for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-2")).unwrap() {
            // The name is the one that the release gives this command's folder.
            let path = file.unwrap().path();
            let name =
                format!(".home/.local/state/tidewatch/4f1bb0b433f6/{}", path.file_name().unwrap().display());
            sandbox = sandbox.with(&name, std::fs::read(path).unwrap());
        }
        let rule = RULE.replace("type=pay", &format!("'type={end}'"));
        let job = Running::start(
            &sandbox,
            &format!("deadline - --follow {rule} --cancel type=cancel --within 10m"),
        );
        assert!(job.notices().contains("Resuming") && folders(&sandbox) == 1, "{}", job.notices());
    }
}
