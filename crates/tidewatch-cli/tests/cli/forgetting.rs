//! Closed cases that are forgotten early, because memory can index no more.

use std::fmt::Write;

use crate::support::Sandbox;

const THEN: u64 = 1_700_000_000;

/// Thirty idle rules leave the real one so little of the least budget that it can index about 15,000 keys.
fn job_file() -> String {
    let source = |name| format!("[source.{name}]\ninput = '{name}'\nkey = 'id'\ntime = 'at'\n");
    let idle = (0..30).map(|rule| format!("[silence.idle{rule}]\nsource = 'idle'\nwithin = '1m'\n"));
    format!(
        "memory = '16M'\nworkers = 1\n{}{}{}\
         [deadline.unpaid]\nwithin = '30m'\n\
         start = {{ source = 'orders', where = 'type=create' }}\nend = {{ source = 'orders', where = 'type=pay' }}\n\
         [output.lines]\nto = '-'\nonly = ['timed_out', 'completed_late', 'duplicate', 'unmatched', 'silent']\n",
        source("orders"),
        source("idle"),
        String::from_iter(idle)
    )
}

fn sandbox(orders: String) -> Sandbox {
    Sandbox::new()
        .with("job.toml", job_file())
        .with("idle", format!("id,at\na,{THEN}\n"))
        .with("orders", orders)
}

#[test]
fn the_oldest_completed_cases_go_first_and_the_job_does_not_stop() {
    let mut orders = format!("id,type,at\nunpaid,create,{THEN}\n");
    for order in 0..30_000 {
        writeln!(orders, "{order},create,{0}\n{order},pay,{0}", THEN + order).unwrap();
    }
    ["unpaid", "0", "29999"].iter().for_each(|id| writeln!(orders, "{id},pay,{}", THEN + 40_000).unwrap());
    let run = sandbox(orders).run("run job.toml");
    let lines = Vec::from_iter(run.outcomes().iter().map(|line| line.rsplit_once(' ').unwrap().0.to_owned()));
    assert_eq!(
        lines,
        ["completed_late unpaid", "duplicate 29999", "timed_out unpaid", "unmatched 0"],
        "{}",
        run.stderr
    );
    assert!(run.stderr.contains("as many keys as the memory budget can index"), "{}", run.stderr);
    assert!(run.status == 0 && run.stderr.contains("30,000 completed"), "{}", run.stderr);
    assert!(
        run.stderr.contains("were forgotten early") && !run.stderr.contains("will stop"),
        "{}",
        run.stderr
    );
}

#[test]
fn open_cases_are_never_forgotten() {
    let starts = (0..40_000).map(|order| format!("{order},create,{}\n", THEN + order / 100));
    let run = sandbox(format!("id,type,at\nx,pay,{THEN}\n{}", String::from_iter(starts))).run("run job.toml");
    assert!(!run.stderr.contains("forgotten early"), "{}", run.stderr);
    assert!(run.stderr.contains("40,000 open") || run.stderr.contains("can index"), "{}", run.stderr);
}
