//! Options that change between the runs of a live job.

use std::io::Write;

use crate::broker::now_ms;
use crate::running::{Running, event};
use crate::support::Sandbox;

fn append(sandbox: &Sandbox, lines: &[String]) {
    let mut file = std::fs::File::options().append(true).open(sandbox.path("log")).unwrap();
    lines.iter().for_each(|line| writeln!(file, "{line}").unwrap());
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
    sandbox.run(&command("create", "pay")).assert_stopped(2, "in use by another process");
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
    assert!(job.notices().contains("--end of unpaid/shop has changed"), "{}", job.notices());

    let finite = |end| {
        format!("deadline log --key id --time at --start type=create --end type={end} --within 1h --state s")
    };
    assert_eq!(sandbox.run(&finite("pay")).status, 0);
    sandbox.run(&finite("voucher")).assert_stopped(2, "--end is `type=voucher`, but was `type=pay`");
}
