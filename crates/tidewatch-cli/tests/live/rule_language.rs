//! Clocks, steps and expected keys in live jobs, through kills, in a cluster and in PostgreSQL.

use std::fmt::Write as _;
use std::io::Write as _;

use tidewatch_services::{Postgres, unique_name};

use crate::broker::now_ms;
use crate::cluster::Cluster;
use crate::following::append;
use crate::running::{Running, brief, event, parse_lines, pause_ms};
use crate::support::{Sandbox, eventually, sorted_lines};

const PROMPT: &str =
    "--max-delay 0s --grace 0s --max-stall 0s --state state --checkpoint-every 50ms --output out";

/// `outcome key` for each line of these files, sorted.
fn written(sandbox: &Sandbox, files: &[&str]) -> Vec<String> {
    let text: String =
        files.iter().filter_map(|file| std::fs::read_to_string(sandbox.path(file)).ok()).collect();
    brief(&parse_lines(&text))
        .into_iter()
        .map(|line| line.replace(" quiet", "").replace(" late", ""))
        .collect()
}

#[test]
fn a_paused_case_outlives_its_deadline_and_a_kill_and_is_explained() {
    let began = now_ms();
    let sandbox = Sandbox::new().with(
        "log",
        [
            event("a", "open", began),
            event("a", "hold", began + 500),
            event("b", "open", began + 500),
            String::new(),
        ]
        .join("\n"),
    );
    let command = format!(
        "deadline log --follow --key id --time at --start type=open --end type=solve --pause type=hold --resume type=reply \
         --within 2s --warn 1s {PROMPT}"
    );
    let mut job = Running::start(&sandbox, &command);
    job.until(|_| written(&sandbox, &["out"]) == ["due_soon b", "timed_out b"]);
    let explained = sandbox.run("explain a --state state").stdout;
    assert!(explained.contains("is paused since") && explained.contains("with 1s 500ms left"), "{explained}");
    assert!(!explained.contains("far off") && !explained.contains("leak"), "{explained}");
    drop(job);

    let mut job = Running::start(&sandbox, &format!("{command} --workers 3"));
    let resumed = now_ms();
    append(&sandbox, "log", &(event("a", "reply", resumed) + "\n"));
    job.until(|_| written(&sandbox, &["out"]) == ["due_soon a", "due_soon b", "timed_out a", "timed_out b"]);
    let deadline = tidewatch_monitor::UtcText::of(tidewatch::EventTime::from_unix_millis(resumed + 1_500));
    assert_eq!(parse_lines(&sandbox.read("out"))[3]["time"], deadline.to_string());
}

#[test]
fn the_list_is_followed_while_the_job_runs_and_compared_when_it_starts() {
    let sandbox = Sandbox::new().with("beats", "").with("list", "id,every\nmute,500ms\nretired,8s\n");
    let command =
        format!("silence beats --follow --key id --time at --due every --within 1h --expect list {PROMPT}");
    let list =
        |rows: &str| std::fs::write(sandbox.path("list"), format!("id,every\nmute,500ms\n{rows}")).unwrap();
    let mut job = Running::start(&sandbox, &command);
    list("added,500ms\nsold,8s\n");
    job.until(|_| written(&sandbox, &["out"]) == ["silent added", "silent mute"]);
    list("added,soon\n");
    job.await_notice("goes on with the list as it was");
    drop(job);

    // A record from before its key is taken off doesn't have that key watched again.
    append(&sandbox, "beats", &(event("sold", "beat", now_ms()).replace('}', r#","every":"1s"}"#) + "\n"));
    // Its limit outlasts those of the two keys that were taken off.
    list("added,500ms\nlast,9s\n");
    let mut job = Running::start(&sandbox, &format!("{command} --workers 3"));
    append(&sandbox, "beats", &(event("mute", "beat", now_ms()).replace('}', r#","every":"1h"}"#) + "\n"));
    job.until(|_| written(&sandbox, &["out"]).contains(&"silent last".to_owned()));
    assert_eq!(written(&sandbox, &["out"]), ["recovered mute", "silent added", "silent last", "silent mute"]);
    assert_eq!(parse_lines(&sandbox.read("out"))[0]["never_seen"], true);
}

#[test]
fn a_list_does_not_keep_a_job_from_ending_with_its_pipe() {
    let sandbox = Sandbox::new().with("list", "id\nmute\n");
    let mut job = Running::start(&sandbox, "silence - --follow --key id --time at --within 1h --expect list");
    writeln!(job.child.stdin.take().unwrap(), "{}", event("a", "beat", now_ms())).unwrap();
    assert_eq!(
        (job.await_status(), brief(&job.lines())),
        (0, vec!["open a".to_owned(), "open mute".to_owned()])
    );
}

const STEPS: &str = r#"
[deadline.unpaid]
start = "(type = 'create' and sum > 0)"
end = "type=pay"
pause = "type=hold"
resume = "type=reply"
extend = "type=alive"
amount = "sum"
within = "20m"
warn = "5m"
hours = "00:00-23:00"

[deadline.unshipped]
start = { after = "unpaid" }
end = "type=ship"
within = "10m"

[silence.shops]
key = "shop"
within = "2m"
remind = "1h"
expect = "shops.csv"

[source.log]
input = "in.csv"
key = "shop,id"
time = "at"
"#;

/// An order every second, with the rows in order of time.
fn orders(count: u64) -> Sandbox {
    let mut rows = Vec::new();
    for order in 0..count {
        let mut dice = order.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        rows.push((order, order, "create", 3));
        for kind in ["hold", "reply", "alive", "pay", "pay", "ship"] {
            dice = dice.rotate_left(11).wrapping_mul(0x2545_F491_4F6C_DD1D);
            rows.extend((dice % 5 > 0).then_some((order + (dice >> 32) % 2_000, order, kind, 2)));
        }
    }
    rows.sort_unstable();
    let mut text = String::from("shop,id,type,sum,at\n");
    for (at, order, kind, sum) in rows {
        writeln!(text, "s{},{order},{kind},{sum},{}", order % 97, 1_700_000_000 + at).unwrap();
    }
    let shops = String::from_iter((0..5_000).map(|shop| format!("s{shop}\n")));
    Sandbox::new().with("in.csv", text).with("shops.csv", format!("shop\n{shops}")).with("job.toml", STEPS)
}

#[test]
fn kills_new_worker_counts_and_a_cluster_change_no_line() {
    let sandbox =
        orders(30_000).with("to_file.toml", format!("{STEPS}[output.all]\nto = \"${{env:OUT}}\"\n"));
    let expected = sandbox.run("run job.toml").stdout;
    for outcome in
        ["partial", "due_soon", "reopened", "\"paused\"", "unshipped", "still_silent", "never_seen"]
    {
        assert!(expected.contains(outcome), "{outcome}");
    }
    let (job, files) = ("run to_file.toml --state state --checkpoint-every 20ms", ["out0", "out1"]);
    let so_far = || {
        String::from_iter(files.iter().filter_map(|file| std::fs::read_to_string(sandbox.path(file)).ok()))
    };
    let start = |mut command: std::process::Command, index: usize| {
        command.env("OUT", files[index]);
        Running::spawn(&sandbox, command)
    };
    // The first round is a cluster's.
    for (round, workers) in [0, 1, 3, 2, 4].into_iter().enumerate() {
        let cluster = Cluster::new(&sandbox, 2, job);
        let mut processes = match workers {
            0 => {
                vec![start(cluster.command(0, "--workers 1"), 0), start(cluster.command(1, "--workers 1"), 1)]
            }
            _ => vec![start(sandbox.command(&format!("{job} --workers {workers}")), 0)],
        };
        let mut has_ended =
            || processes.iter_mut().all(|process| process.child.try_wait().unwrap().is_some());
        eventually(|| has_ended() || round < 4 && so_far().len() > expected.len() / 8 * (round + 1));
        assert!(round < 4 || processes[0].await_status() == 0, "{}", processes[0].notices());
    }
    assert!(sorted_lines(&so_far()) == sorted_lines(&expected));
}

#[test]
fn a_followed_file_gives_the_lines_that_it_gives_when_it_is_finished() {
    let deadlines =
        STEPS.replace(&STEPS[STEPS.find("[silence").unwrap()..STEPS.find("[source").unwrap()], "");
    let live = format!("{deadlines}follow = true\n[output.all]\nto = \"out\"\n");
    let sandbox = orders(2_000).with("finite.toml", deadlines).with("live.toml", live);
    // A day later every deadline has passed, and only the paused cases are open.
    append(&sandbox, "in.csv", &"s,0,view,,1700090000\ns,1,view,,1700090000\n".repeat(4));
    let finite = sandbox.run("run finite.toml").stdout;
    let expected =
        String::from_iter(finite.split_inclusive('\n').filter(|line| !line.contains("\"paused\"")));
    let mut job = Running::start(&sandbox, "run live.toml");
    job.until(|_| written(&sandbox, &["out"]).len() >= expected.lines().count());
    pause_ms(1_500);
    assert!(sorted_lines(&sandbox.read("out").replace(",\"quiet\":true", "")) == sorted_lines(&expected));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_table_of_the_first_release_gets_columns_for_the_new_members() {
    let (postgres, table) = (Postgres::shared(), unique_name("outcomes").replace('-', "_"));
    postgres.psql(&format!(
        "create table {table} (rule text, outcome text, key text, time timestamptz, start timestamptz, deadline timestamptz, \
         \"end\" timestamptz, last_seen timestamptz, quiet boolean, late boolean, in_time boolean, event jsonb, position jsonb, \
         reason text, raw text)"
    ));
    let input = "id,type,sum,at\na,open,12345678901234567.80,1000\na,pay,0.1,1001\na,hold,,1002\nb,open,1,1000\nb,pay,1,1001.5\n";
    let sandbox = Sandbox::new().with("in", input);
    let mut command = sandbox.command(&format!(
        "deadline in --key id --time at --start type=open --end type=pay --pause type=hold --amount sum --within 1m --output {} --table {table}",
        postgres.url()
    ));
    let output = command.env("PGPASSWORD", postgres.password()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let columns = "outcome, elapsed_seconds, left_seconds, amount, received, paused, never_seen";
    assert_eq!(
        Vec::from_iter(
            postgres.psql(&format!("select concat_ws('|', {columns}) from {table} order by outcome")).lines()
        ),
        [
            "completed|1.500|1|1|f|f",
            "open|58.000|12345678901234567.80|0.1|t|f",
            "partial|12345678901234567.80|0.1|f|f"
        ]
    );
}
