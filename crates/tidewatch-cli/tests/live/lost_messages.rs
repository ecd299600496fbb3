//! Ends that were written to a topic and are there no longer.

use rustix::process::Signal;
use tidewatch_services::{Kafka, unique_name};

use crate::broker::{Topic, now_ms};
use crate::running::{RULE, Running, brief, event, pause_ms};
use crate::support::Sandbox;

const MINUTE: i64 = 60_000;

/// Orders 0 to 5, a minute apart and an hour old, of which only 4 is unpaid. The payments of 0 to 2 have been deleted.
/// The messages' own timestamps are today's.
fn shop_with_short_retention(kafka: &Kafka) -> (Topic, Topic, i64) {
    let (orders, payments, then) = (Topic::new(kafka, 1), Topic::new(kafka, 2), now_ms() - 60 * MINUTE);
    orders.send(0, (0..6).map(|id| event(id, "create", then + id * MINUTE)));
    payments.send(1, [0, 1, 2, 3, 5].map(|id| event(id, "pay", then + id * MINUTE + 1_000)));
    payments.delete_before(1, 3);
    (orders, payments, then)
}

fn decided(briefs: Vec<String>) -> Vec<String> {
    let decided = briefs.into_iter().filter(|line| !line.starts_with("unmatched"));
    decided.map(|line| line.replace(" quiet", "")).collect()
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_replay_opens_no_case_whose_end_may_have_been_deleted() {
    let (orders, payments, then) = shop_with_short_retention(&Kafka::shared());
    let job_file = format!(
        r#"
        source.orders = {{ input = "{}", key = "id", time = "at", from = "earliest", max_delay = "0s" }}
        source.payments = {{ input = "{}", key = "id", time = "at", from = "earliest", max_delay = "0s" }}
        deadline.unpaid = {{ start = "type=create", end = "type=pay", within = "10s" }}
        output.lines = {{ to = "-" }}
        "#,
        orders.url(),
        payments.url()
    );
    let sandbox = Sandbox::new().with("job.toml", job_file);
    let command = format!("deadline {},{} {RULE} --within 10s --max-delay 0s", orders.url(), payments.name);
    let notice = format!("since {}/1 has lost its earlier messages", payments.name);
    let expected = ["completed 5", "timed_out 4"];

    let run = sandbox.run(&format!("{command} --until now"));
    assert_eq!(decided(brief(&run.lines())), expected, "{}", run.stderr);
    assert!(run.stderr.contains(&notice), "{}", run.stderr);
    let live = [
        format!("{command} --from earliest --state a"),
        format!("{command} --from {then} --state b"),
        "run job.toml --state c".to_owned(),
    ];
    for mut job in live.map(|command| Running::start(&sandbox, &command)) {
        job.until(|job| decided(brief(&job.lines())).len() >= 2);
        assert!(job.notices().contains(&notice), "{}", job.notices());
        assert_eq!(decided(job.stop()), expected);
    }

    // With no message left, any end may have been lost.
    payments.delete_before(1, 5);
    assert_eq!(brief(&sandbox.run(&format!("{command} --until now")).lines()), [""; 0]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_topic_that_holds_no_ends_may_lose_its_beginning() {
    let (kafka, then) = (Kafka::shared(), now_ms() - 60 * MINUTE);
    let (orders, payments) = (Topic::new(&kafka, 2), Topic::new(&kafka, 1));
    orders.send(0, [event("early", "create", then)]);
    orders.send(1, [event("gone", "create", then), event("late", "create", then + MINUTE)]);
    orders.delete_before(1, 1);
    let run = Sandbox::new().run(&format!(
        "deadline {0},{2} --key id --time at --start @topic={1} --end @topic={2} --within 1s --until now",
        orders.url(),
        orders.name,
        payments.name
    ));
    assert_eq!(brief(&run.lines()), ["timed_out early", "timed_out late"], "{}", run.stderr);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn no_case_times_out_for_an_end_that_was_skipped() {
    let (sandbox, kafka, group) = (Sandbox::new(), Kafka::shared(), unique_name("group"));
    let (orders, payments, then) = (Topic::new(&kafka, 1), Topic::new(&kafka, 1), now_ms() - 60 * MINUTE);
    let command = format!(
        "deadline {},{} {RULE} --within 5m --max-delay 0s --group {group}",
        orders.url(),
        payments.name
    );
    let mut job = Running::start(&sandbox, &command);
    orders.send(0, [event("open", "create", then)]);
    job.until(|_| orders.committed_by(&group) == 1);
    job.stop();

    orders.send(0, [event("paid", "create", then + MINUTE), event("unpaid", "create", then + 4 * MINUTE)]);
    payments.send(0, ["open", "paid"].map(|id| event(id, "pay", then + 2 * MINUTE)));
    payments.send(0, [event("x", "view", then + 3 * MINUTE)]);
    payments.delete_before(0, 2);
    for topic in [&orders, &payments] {
        topic.send(0, (0..4).map(|_| event("x", "view", then + 20 * MINUTE)));
    }
    let mut job = Running::start(&sandbox, &format!("{command} --skip-lost"));
    job.await_lines(2);
    assert_eq!(decided(job.stop()), ["timed_out unpaid", "undecided open"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_topic_that_is_made_again_is_lost_data_while_the_job_is_down_and_while_it_runs() {
    let (sandbox, kafka, group) = (Sandbox::new(), Kafka::shared(), unique_name("group"));
    let orders = Topic::new(&kafka, 2);
    let command = format!("deadline {} {RULE} --within 1h --max-delay 0s --group {group}", orders.url());
    let mut job = Running::start(&sandbox, &command);
    orders.send(0, [event("a", "create", now_ms())]);
    job.until(|_| orders.committed_by(&group) == 1);
    job.stop();

    let orders = orders.made_again(&kafka, 2);
    orders.send(0, [event("a", "pay", now_ms()), event("x", "view", now_ms())]);
    sandbox.run(&command).assert_stopped(1, "deleted and made again");
    let mut job = Running::start(&sandbox, &format!("{command} --skip-lost"));
    assert!(job.await_lines(1)[0].starts_with("completed a"));
    job.stop();

    let mut job = Running::start(&sandbox, &command);
    pause_ms(500);
    job.signal(Signal::STOP);
    let orders = orders.made_again(&kafka, 1);
    orders.send(0, (0..5).map(|_| event("b", "create", now_ms())));
    pause_ms(600);
    job.signal(Signal::CONT);
    assert_eq!(job.await_status(), 1);
    assert!(job.notices().contains("deleted and made again"), "{}", job.notices());

    // It has fewer partitions, too.
    let mut job = Running::start(&sandbox, &format!("{command} --skip-lost"));
    assert_eq!(job.await_lines(4).len(), 4);
    orders.delete();
    assert_eq!(job.await_status(), 1);
    assert!(job.notices().contains("has no topic"), "{}", job.notices());
}
