//! Producers that stall, lag or have wrong clocks, and a wall clock that steps, on a real broker and on followed files.

use tidewatch_services::{Kafka, SettableClock, newest_checkpoint};

use crate::broker::{Topic, now_ms};
use crate::following::append;
use crate::looking::{page_of, says};
use crate::running::{RULE, Running, event, pause_ms};
use crate::support::Sandbox;

const OPTIONS: &str = "--within 2s --max-delay 1s";
const TICK_MS: i64 = 100;
const PAID_AFTER: i64 = 10;

/// An order at each tick, and its payment a second later. Every tenth is never paid.
struct Shop<S> {
    /// Takes a line, and whether it is a payment.
    send: S,
    opened: i64,
    tick: i64,
    /// Payments that their producer has not sent yet, with when they were made.
    unsent: Vec<(i64, String)>,
    /// How slow the clock of every fourth order's host is.
    clock_error_ms: i64,
}

impl<S: Fn(&str, bool)> Shop<S> {
    fn new(send: S) -> Self {
        Self { send, opened: now_ms(), tick: 0, unsent: Vec::new(), clock_error_ms: 0 }
    }

    /// Goes on for so many ticks. Payments are sent once they are `lag_ms` old.
    fn trade(&mut self, ticks: i64, lag_ms: i64) {
        for _ in 0..ticks {
            // On a busy machine the shop falls behind its schedule, and its timestamps don't.
            let (now, paid) = (self.opened + self.tick * TICK_MS, self.tick - PAID_AFTER);
            pause_ms((now - now_ms()).max(0) as u64);
            let stamp = |order| now - if order % 4 == 3 { self.clock_error_ms } else { 0 };
            (self.send)(&event(self.tick, "create", stamp(self.tick)), false);
            if paid >= 0 && paid % 10 != 0 {
                self.unsent.push((now, event(paid, "pay", stamp(paid))));
            }
            self.unsent.extract_if(.., |it| it.0 <= now - lag_ms).for_each(|it| (self.send)(&it.1, true));
            self.tick += 1;
        }
    }

    fn trade_until(&mut self, job: &mut Running, lag_ms: i64, holds: impl Fn(&Running) -> bool) {
        job.until(|job| {
            self.trade((now_ms() - self.opened) / TICK_MS + 1 - self.tick, lag_ms);
            holds(job)
        });
    }

    /// Trades on until every order so far is decided, and checks that just the unpaid ones timed out.
    #[track_caller]
    fn assert_right(&mut self, job: &mut Running, lag_ms: i64) {
        let last = (self.tick / 10 + 1) * 10;
        let unpaid = Vec::from_iter((0..=last).step_by(10));
        self.trade_until(job, lag_ms, |job| unpaid.iter().all(|order| timeouts(job).contains(order)));
        assert_eq!(Vec::from_iter(timeouts(job).into_iter().filter(|&order| order <= last)), unpaid);
        assert_eq!(keys(job, "rejected"), [""; 0]);
    }
}

fn keys(job: &Running, outcome: &str) -> Vec<String> {
    let lines = job.lines().into_iter().filter(|line| line["outcome"] == outcome);
    lines.map(|line| line["key"].as_str().unwrap_or_default().to_owned()).collect()
}

fn timeouts(job: &Running) -> Vec<i64> {
    let mut orders = Vec::from_iter(keys(job, "timed_out").iter().map(|key| key.parse::<i64>().unwrap()));
    orders.sort_unstable();
    orders
}

fn to_files(sandbox: &Sandbox) -> impl Fn(&str, bool) {
    |line, is_payment| append(sandbox, if is_payment { "payments" } else { "orders" }, &format!("{line}\n"))
}

fn two_files() -> Sandbox {
    Sandbox::new().with("orders", "").with("payments", "")
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_stalled_producer_is_named_everywhere_and_none_of_its_payments_is_lost() {
    for quiet in ["", "--no-quiet"] {
        let (sandbox, topic) = (Sandbox::new(), Topic::new(&Kafka::shared(), 2));
        let only = "--only timed_out,input_stalled,input_resumed";
        let args = format!("deadline {} {RULE} {OPTIONS} {quiet} {only} --state state --ui 0", topic.url());
        let mut job = Running::start(&sandbox, &args);
        let (page, name) = (page_of(&mut job), format!("{}/1", topic.name));
        let mut shop = Shop::new(|line: &str, is_payment: bool| topic.send(is_payment.into(), [line]));
        shop.trade(60, 0);
        let first_held = shop.tick;
        shop.trade_until(&mut job, i64::MAX, |job| keys(job, "input_stalled").contains(&name));
        shop.trade(15, i64::MAX);

        assert!(
            job.notices().contains(&format!("{name} has stalled: it was sending at least once a second"))
        );
        let metrics =
            ureq::get(format!("http://{page}/metrics")).call().unwrap().body_mut().read_to_string().unwrap();
        assert!(
            metrics.contains(&format!(
                "tidewatch_partition_stalled{{operator=\"input\",partition=\"{name}\"}} 1"
            ))
        );
        says(&sandbox, &format!("explain {first_held} --state state"), &[&name, "which has stalled"]);

        shop.assert_right(&mut job, 0);
        assert!(keys(&job, "input_resumed").contains(&name));
        assert!(job.notices().contains(&format!("{name} is sending again")));
    }
}

#[test]
fn a_stall_that_outlasts_the_longest_wait_is_given_up_on_with_a_notice() {
    let sandbox = two_files();
    let mut job = Running::start(
        &sandbox,
        &format!("deadline orders payments --follow {RULE} {OPTIONS} --max-stall 6s"),
    );
    let mut shop = Shop::new(to_files(&sandbox));
    shop.trade(60, 0);
    let first_held = shop.tick;
    shop.trade_until(&mut job, i64::MAX, |job| timeouts(job).contains(&first_held));
    job.await_notice("time no longer waits for payments, which has been stalled for 6s");
    assert_eq!(keys(&job, "input_stalled"), [""; 0]);
}

#[test]
fn a_producer_that_falls_behind_and_a_host_with_a_slow_clock_cause_no_false_timeout() {
    let sandbox = two_files();
    let mut job = Running::start(&sandbox, &format!("deadline orders payments --follow {RULE} {OPTIONS}"));
    let mut shop = Shop::new(to_files(&sandbox));
    shop.trade(20, 0);
    shop.clock_error_ms = 180_000;
    (0..=5).for_each(|seconds| shop.trade(10, seconds * 1_000));
    shop.assert_right(&mut job, 5_000);
}

#[test]
fn in_one_job_silence_reports_the_stop_that_deadline_waits_for() {
    let job_file = r#"
        source.shop = { input = ["orders", "payments"], follow = true, key = "id", time = "at", max_delay = "1s" }
        deadline.unpaid = { start = "type=create", end = "type=pay", within = "2s" }
        silence.payments = { key = "type", where = "type=pay", within = "3s" }
    "#;
    let sandbox = two_files().with("job.toml", job_file);
    let mut job = Running::start(&sandbox, "run job.toml");
    let mut shop = Shop::new(to_files(&sandbox));
    shop.trade(60, 0);
    shop.trade_until(&mut job, i64::MAX, |job| keys(job, "silent") == ["pay"]);
    shop.assert_right(&mut job, 0);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn steps_of_the_wall_clock_fire_nothing_reject_nothing_and_hold_nothing_up() {
    // On files, since libfaketime upsets the timed waits of Kafka's client.
    let sandbox = two_files();
    let clock = SettableClock::new(sandbox.path("clock"));
    let mut command = sandbox.command(&format!("deadline orders payments --follow {RULE} {OPTIONS}"));
    clock.give_to(&mut command);
    let mut job = Running::spawn(&sandbox, command);
    job.await_notice("Watching");
    let mut shop = Shop::new(to_files(&sandbox));
    shop.trade(20, 0);
    for (error, notice) in [("+1h", "stepped 1h ahead"), ("-2h", "stepped 3h back")] {
        clock.set(error);
        shop.assert_right(&mut job, 0);
        assert!(job.notices().contains(notice), "{}", job.notices());
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_step_of_the_wall_clock_times_out_no_line_that_goes_by_its_arrival() {
    let sandbox = Sandbox::new().with("log", "");
    let clock = SettableClock::new(sandbox.path("clock"));
    let start = || {
        let mut command = sandbox.command(
            "deadline log --follow --key id --start type=create --end type=pay --within 30m --max-delay 1s --state state",
        );
        clock.give_to(&mut command);
        let mut job = Running::spawn(&sandbox, command);
        job.await_notice("Watching");
        job
    };
    let mut job = start();
    let write = |id, kind| append(&sandbox, "log", &format!("{{\"id\":\"{id}\",\"type\":\"{kind}\"}}\n"));
    [("a", "create"), ("c", "create"), ("d", "create"), ("b", "create"), ("b", "pay")]
        .into_iter()
        .for_each(|(id, kind)| write(id, kind));
    job.await_lines(1);
    clock.set("+1h");
    job.await_notice("stepped 1h ahead");
    write("a", "pay");
    assert_eq!(job.await_lines(2), ["completed a", "completed b"]);
    job.stop();
    let mut job = start();
    write("c", "pay");
    assert_eq!(job.await_lines(1), ["completed c"]);

    // An idle job takes no checkpoints, but must take one for a step.
    pause_ms(4000);
    let idle = newest_checkpoint(&sandbox.path("state"));
    clock.set("+2h");
    job.until(|_| newest_checkpoint(&sandbox.path("state")) > idle);
    drop(job);
    let mut job = start();
    write("d", "pay");
    assert_eq!(job.await_lines(1), ["completed d"]);
}
