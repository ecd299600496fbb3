//! Faults that users of other stream processors report, on a real broker.

use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::process::Signal;
use tidewatch::connector::{Sink, SinkWriter};
use tidewatch::*;
use tidewatch_kafka::{Cluster, Start, Subscription};
use tidewatch_services::{Kafka, unique_name};

use crate::broker::{PATIENCE, Topic, now_ms};
use crate::running::{RULE, Running, brief, event, parse_lines, pause_ms};
use crate::support::{Sandbox, eventually};

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;

fn watch<'a>(sandbox: &'a Sandbox, orders: &Topic, options: &str) -> Running<'a> {
    Running::start(sandbox, &format!("deadline {} {RULE} {options}", orders.url()))
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn one_order_and_then_nothing_at_all_times_out() {
    let (sandbox, orders) = (Sandbox::new(), Topic::new(&Kafka::shared(), 1));
    let mut job = watch(&sandbox, &orders, "--within 2s --max-delay 500ms");
    let created = now_ms();
    orders.send(0, [event("a", "create", created)]);
    assert_eq!(job.await_lines(1), ["timed_out a quiet"]);
    assert!(now_ms() >= created + 2_500);
    assert!(job.notices().contains("--end has never matched"));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn with_one_of_three_partitions_in_use_deadlines_fire_under_default_settings() {
    let (sandbox, orders) = (Sandbox::new(), Topic::new(&Kafka::shared(), 3));
    let mut job = watch(&sandbox, &orders, "--within 1s");
    let now = now_ms();
    orders.send(1, [event("a", "create", now), event("b", "create", now), event("b", "pay", now)]);
    assert_eq!(job.await_lines(2), ["completed b", "timed_out a quiet"]);
    assert!(!job.notices().contains("never matched"));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn records_that_meet_no_condition_move_time_by_themselves() {
    let (sandbox, orders, then) = (Sandbox::new(), Topic::new(&Kafka::shared(), 1), now_ms() - DAY);
    let mut job = watch(&sandbox, &orders, "--within 30m --no-quiet");
    orders.send(0, [event("a", "create", then)]);
    orders.send(0, (1..40).map(|minute| event("x", "view", then + minute * MINUTE)));
    assert_eq!(job.await_lines(1), ["timed_out a"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_record_fifty_minutes_ahead_times_nothing_out() {
    let (sandbox, orders) = (Sandbox::new(), Topic::new(&Kafka::shared(), 2));
    let mut job = watch(&sandbox, &orders, "--within 30m --max-delay 2s");
    orders.send(0, (0..10).map(|id| event(id, "create", now_ms())));
    orders.send(0, [event("ahead", "create", now_ms() + 50 * MINUTE)]);
    pause_ms(1_500);
    orders.send(0, (0..10).map(|id| event(id, "pay", now_ms())));
    job.await_lines(10);
    assert_eq!(job.stop(), Vec::from_iter((0..10).map(|id| format!("completed {id}"))));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_record_a_day_ahead_in_last_month_s_backlog_times_nothing_out() {
    let (sandbox, orders, then) = (Sandbox::new(), Topic::new(&Kafka::shared(), 2), now_ms() - 30 * DAY);
    orders.send(0, (0..10).map(|id| event(id, "create", then + id)));
    orders.send(0, [event("ahead", "create", then + DAY)]);
    orders.send(0, (0..10).map(|id| event(id, "pay", then + MINUTE + id)));
    let mut job = watch(&sandbox, &orders, "--within 30m --max-delay 1s --from earliest");
    job.await_lines(10);
    assert_eq!(job.stop(), Vec::from_iter((0..10).map(|id| format!("completed {id}"))));
}

/// Says what became of each order within two seconds.
struct Unpaid;

impl KeyedProcessFunction for Unpaid {
    type Key = String;
    type In = (String, bool);
    type Out = String;
    type State = bool;

    fn process_element(
        &self,
        (_, is_paid): Self::In,
        paid: &mut Option<bool>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        if paid.replace(is_paid).is_none() {
            cx.register_timer(cx.timestamp() + Duration::from_secs(2));
            cx.collect(format!("created {}", cx.key()));
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, paid: &mut Option<bool>, cx: &mut Context<Self>) -> Result<()> {
        cx.collect(format!("{} {}", if *paid == Some(true) { "paid" } else { "unpaid" }, cx.key()));
        Ok(())
    }
}

/// Notes each line, and then blocks until the sender is dropped.
#[derive(Clone)]
struct Blocked(Arc<Mutex<Vec<String>>>, Arc<Mutex<Receiver<()>>>);

impl Sink<String> for Blocked {
    type Writer = Self;

    fn open(&self, _: Worker) -> Result<Self> {
        Ok(self.clone())
    }
}

impl SinkWriter<String> for Blocked {
    fn write(&mut self, _: EventTime, line: String) -> Result<()> {
        self.0.lock().unwrap().push(line);
        _ = self.1.lock().unwrap().recv_timeout(PATIENCE);
        Ok(())
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_payment_that_waits_while_the_sink_blocks_is_in_time() {
    let (kafka, (release, gate), stop) = (Kafka::shared(), channel(), Stop::new());
    let (orders, sink) = (Topic::new(&kafka, 2), Blocked(Arc::default(), Arc::new(Mutex::new(gate))));
    let topics = Subscription::new(Cluster::new(kafka.address()), [&orders.name])
        .from(Start::Earliest)
        .connect()
        .unwrap();
    let (created, lines) = (now_ms(), Arc::clone(&sink.0));
    orders.queue(orders.record(0).key("a").payload("create").timestamp(created));
    orders.flush();
    std::thread::scope(|scope| {
        let stop = &stop;
        scope.spawn(move || {
            let source = topics.source(|message, out| {
                let order =
                    (String::from_utf8(message.key.unwrap().to_vec())?, message.value == Some(b"pay"));
                message.emit(out, message.timestamp_or_now(out), order);
                Ok(())
            });
            let job = Job::new().with_workers(2).with_stop(stop.clone());
            job.source("orders", source, Watermarks::bounded_disorder(Duration::from_millis(100)))
                .key_by(|order| order.0.clone())
                .process_in_time_order("unpaid", Unpaid)
                .sink("blocked", sink);
            job.run().unwrap();
        });
        eventually(|| !lines.lock().unwrap().is_empty());
        orders.queue(orders.record(1).key("a").payload("pay").timestamp(created + 1_900));
        orders.flush();
        pause_ms(4_000);
        drop(release);
        eventually(|| lines.lock().unwrap().len() == 2);
        stop.request();
    });
    assert_eq!(*lines.lock().unwrap(), ["created a", "paid a"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_payment_that_waits_while_the_job_is_frozen_is_in_time() {
    let (sandbox, orders, group) = (Sandbox::new(), Topic::new(&Kafka::shared(), 2), unique_name("group"));
    let mut job =
        watch(&sandbox, &orders, &format!("--within 5s --max-delay 500ms --grace 1s --group {group}"));
    let created = now_ms();
    orders.send(0, [event("paid", "create", created), event("unpaid", "create", created)]);
    job.until(|_| orders.committed_by(&group) == 2);
    job.signal(Signal::STOP);
    orders.send(1, [event("paid", "pay", created + 4_900)]);
    pause_ms(6_000);
    job.signal(Signal::CONT);
    assert_eq!(job.await_lines(2), ["completed paid", "timed_out unpaid quiet"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_payment_that_waits_while_the_broker_is_down_is_in_time() {
    let (kafka, sandbox) = (Kafka::private(), Sandbox::new());
    let orders = Topic::new(&kafka, 2);
    let mut job = watch(&sandbox, &orders, "--within 5s --max-delay 500ms --grace 6s --group lag");
    let created = now_ms();
    orders.send(0, [event("paid", "create", created), event("unpaid", "create", created)]);
    job.until(|_| orders.committed_by("lag") == 2);
    kafka.kill();
    job.await_notice("can't be reached");
    pause_ms(2_000);
    kafka.start();
    job.await_notice("is reached again");
    // A producer that is quicker to reconnect moves no clock either.
    orders.send(0, (0..5).map(|_| event("x", "view", now_ms())));
    pause_ms(1_500);
    orders.send(1, [event("paid", "pay", created + 4_900)]);
    assert_eq!(job.await_lines(2), ["completed paid", "timed_out unpaid quiet"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn after_a_stop_past_both_deadlines_only_the_unpaid_order_times_out() {
    let (sandbox, orders, group) = (Sandbox::new(), Topic::new(&Kafka::shared(), 2), unique_name("group"));
    let options = format!("--within 5s --max-delay 500ms --group {group}");
    let (mut job, created) = (watch(&sandbox, &orders, &options), now_ms());
    orders.send(0, [event("paid", "create", created), event("unpaid", "create", created)]);
    job.until(|_| orders.committed_by(&group) == 2);
    assert_eq!(job.stop(), [""; 0]);
    orders.send(1, [event("paid", "pay", created + 4_900)]);
    pause_ms(5_000);
    // It was given no --state.
    let mut job = watch(&sandbox, &orders, &options);
    job.await_lines(2);
    assert_eq!(job.stop(), ["completed paid", "timed_out unpaid quiet"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_message_from_early_in_a_stop_does_not_make_the_rest_of_the_stop_count_for_nothing() {
    let (sandbox, orders, group) = (Sandbox::new(), Topic::new(&Kafka::shared(), 1), unique_name("group"));
    let options = format!("--within 12s --max-delay 0s --group {group}");
    let (mut job, created) = (watch(&sandbox, &orders, &options), now_ms());
    orders.send(0, [event("first", "create", created)]);
    job.until(|_| orders.committed_by(&group) == 1);
    job.stop();
    pause_ms(2_000);
    orders.send(0, [event("second", "create", now_ms())]);
    pause_ms(12_000);
    // Both deadlines are behind it once it has caught up, so they fire together.
    let mut job = watch(&sandbox, &orders, &format!("{options} --workers 1"));
    job.await_lines(1);
    assert_eq!(job.stop(), ["timed_out first quiet", "timed_out second quiet"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_kill_before_the_sink_s_commit_and_a_stay_past_the_transaction_timeout_lose_and_double_nothing() {
    let (kafka, then) = (Kafka::shared(), now_ms() - DAY);
    let (orders, alerts) = (Topic::new(&kafka, 1), Topic::new(&kafka, 1));
    // Full batches leave at once and the mark lingers, which holds the transaction open.
    let sandbox =
        Sandbox::new().with("slow", "transaction.timeout.ms=4000\nlinger.ms=2500\nbatch.num.messages=10");
    orders.send(
        0,
        (0..105).map(|id| event(id, "create", then)).chain([event("x", "view", then + 60 * MINUTE)]),
    );
    let options = format!("--within 30m --from earliest --state state --output {}", alerts.url());
    let mut job = watch(&sandbox, &orders, &format!("{options} --kafka-config slow"));
    job.until(|_| !alerts.values("read_uncommitted").is_empty());
    drop(job);
    assert_eq!(alerts.committed_lines().len(), 0);
    pause_ms(7_000);
    let mut job = watch(&sandbox, &orders, &options);
    job.until(|_| alerts.committed_lines().len() >= 105);
    job.stop();
    let mut expected = Vec::from_iter((0..105).map(|id| format!("timed_out {id}")));
    expected.sort();
    assert_eq!(brief(&alerts.committed_lines()), expected);
    assert!(alerts.values("read_uncommitted").len() > 105);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn other_worker_counts_and_new_partitions_give_the_outcomes_of_a_file() {
    let (kafka, group, then) = (Kafka::shared(), unique_name("group"), now_ms() - DAY);
    let (sandbox, topics, mut sent) =
        (Sandbox::new(), [Topic::new(&kafka, 1), Topic::new(&kafka, 1)], Vec::new());
    let rule = format!("{RULE} --within 40s --remember 1h");
    // Each phase takes a minute. Orders are paid 30 or 50 seconds on, or never.
    let mut send_phase = |phase: i64, partitions: i32| {
        for second in phase * 60..(phase + 1) * 60 {
            let pays = [(second - 30, 0), (second - 50, 1)]
                .into_iter()
                .filter(|(id, kind)| *id >= 0 && id % 3 == *kind);
            for (topic, (id, kind)) in
                [(1, (second, "create"))].into_iter().chain(pays.map(|(id, _)| (0, (id, "pay"))))
            {
                sent.push(event(id, kind, then + second * 1_000));
                let partition = if topic == 0 { (second / 3) as i32 % partitions } else { 0 };
                topics[topic].queue(topics[topic].record(partition).payload(sent.last().unwrap()));
            }
        }
        topics.iter().for_each(Topic::flush);
        sent.len() as i64
    };
    let inputs = format!("{},{}", topics[0].url(), topics[1].name);
    let command = format!(
        "deadline {inputs} {rule} --max-delay 2m --max-stall 0s --from earliest --group {group} --state state --output out"
    );
    let has_read = |count| topics.iter().map(|topic| topic.committed_by(&group)).sum::<i64>() == count;
    for (phase, workers, partitions) in [(0, 1, 1), (1, 4, 1), (2, 2, 2)] {
        if partitions == 2 {
            topics[0].grow_to(2);
        }
        let count = send_phase(phase, partitions);
        let mut job = Running::start(&sandbox, &format!("{command} --workers {workers}"));
        job.until(|_| has_read(count));
        job.stop();
    }
    let mut job = Running::start(&sandbox, &format!("{command} --workers 2"));
    topics[0].grow_to(3);
    let count = send_phase(3, 3);
    job.until(|_| has_read(count));
    topics[1].send(0, [event("x", "view", then + 30 * MINUTE)]);
    let file = sandbox.pipe(sent.join("\n").as_bytes(), &format!("deadline - {rule} --until now")).lines();
    job.until(|_| parse_lines(&sandbox.read("out")).len() >= file.len());
    job.stop();
    // Time also ran on between the phases.
    let found = brief(&parse_lines(&sandbox.read("out").replace(r#","quiet":true"#, "")));
    assert_eq!(found, brief(&file));
}
