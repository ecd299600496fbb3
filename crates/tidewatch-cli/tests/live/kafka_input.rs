//! What a topic can hold, and where reading it starts and ends.

use rdkafka::producer::Producer;
use serde_json::json;
use tidewatch::connector::{Collector, ReadStatus, Source, SourceOutput, SourceReader};
use tidewatch::{EventTime, Job, Result, Watermarks};
use tidewatch_kafka::{Cluster, Position, Start, Subscription};
use tidewatch_services::{Kafka, unique_name};

use crate::broker::{PATIENCE, Topic, now_ms};
use crate::running::{RULE, Running, brief, event, pause_ms};
use crate::support::{ORDERS, Sandbox, eventually};

const HOUR: i64 = 3_600_000;

#[test]
#[ignore = "needs the services: run services/run test"]
fn time_waits_for_an_open_transaction_and_an_aborted_one_is_never_seen() {
    let (sandbox, orders) = (Sandbox::new(), Topic::new(&Kafka::shared(), 2));
    let mut job =
        Running::start(&sandbox, &format!("deadline {} {RULE} --within 2s --max-delay 500ms", orders.url()));
    let [open, aborted] = [(); 2].map(|()| orders.transaction());
    let created = now_ms();
    for (producer, id) in [(&open, "paid"), (&aborted, "unpaid")] {
        producer.send(orders.record(1).payload(&event(id, "pay", created + 1_000))).unwrap();
        producer.flush(PATIENCE).unwrap();
    }
    orders.send(0, [event("paid", "create", created), event("unpaid", "create", created)]);
    for _ in 0..10 {
        pause_ms(500);
        orders.send(0, [event("x", "view", now_ms())]);
    }
    assert_eq!(job.lines().len(), 0);
    open.commit_transaction(PATIENCE).unwrap();
    // The partition now ends in an aborted message and two markers, none of which is delivered.
    aborted.abort_transaction(PATIENCE).unwrap();
    assert_eq!(job.await_lines(2), ["completed paid", "timed_out unpaid quiet"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_end_is_reached_past_an_aborted_message_whose_marker_an_open_transaction_hides() {
    let kafka = Kafka::shared();
    let orders = Topic::new(&kafka, 1);
    let [aborted, open] = [(); 2].map(|()| orders.transaction());
    orders.send(0, ["kept"]);
    aborted.send(orders.record(0).payload("aborted")).unwrap();
    aborted.flush(PATIENCE).unwrap();
    let subscription = Subscription::new(Cluster::new(kafka.address()), [&orders.name]);
    let topics = subscription.from(Start::Earliest).to_current_end().connect().unwrap();
    open.send(orders.record(0).payload("later")).unwrap();
    open.flush(PATIENCE).unwrap();
    aborted.abort_transaction(PATIENCE).unwrap();

    // The read ends at offset 2. As after a compacted tail, no message or marker takes the consumer's position beyond 1.
    let source = topics.source(|message, out| {
        message.emit(out, message.timestamp_or_now(out), message.offset);
        Ok(())
    });
    let (job, offsets) = (Job::new(), Collector::new());
    job.source("orders", source, Watermarks::in_order()).sink("offsets", offsets.clone());
    job.run().unwrap();
    assert_eq!(offsets.take(), [0]);
    // This would fail if the job had waited for the broker to time the transaction out.
    open.commit_transaction(PATIENCE).unwrap();
}

/// Resumes a source, or is its reader, with an outage pending at offset 2. It emits -1 where the outage is reported.
struct AfterOutage<S>(S);

impl<S: Source<Record = i64, Position = Position>> Source for AfterOutage<S> {
    type Record = i64;
    type Position = Position;
    type Reader = AfterOutage<S::Reader>;

    fn partitions(&self) -> Result<usize> {
        self.0.partitions()
    }

    fn open(&self, partition: usize, _: Option<Position>) -> Result<Self::Reader> {
        let position = serde_json::from_value(json!({"next": 0, "outage_at": 2}))?;
        self.0.open(partition, Some(position)).map(AfterOutage)
    }
}

impl<R: SourceReader<Record = i64, Position = Position>> SourceReader for AfterOutage<R> {
    type Record = i64;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<i64>) -> Result<ReadStatus> {
        let status = self.0.read(out)?;
        if status == ReadStatus::Unreachable {
            out.emit(EventTime::MIN, -1);
        }
        Ok(status)
    }

    fn position(&self) -> Position {
        self.0.position()
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_outage_that_began_at_a_transaction_marker_is_reported_before_the_next_message() {
    let kafka = Kafka::shared();
    let orders = Topic::new(&kafka, 1);
    let before = orders.transaction();
    before.send(orders.record(0).payload("before")).unwrap();
    before.commit_transaction(PATIENCE).unwrap();
    let subscription = Subscription::new(Cluster::new(kafka.address()), [&orders.name]).from(Start::Earliest);
    // The broker writes the marker a moment after it has answered the commit.
    eventually(|| subscription.connect().unwrap().first_run().backlog == 2);
    orders.send(0, ["after"]);

    let source = subscription.to_current_end().connect().unwrap().source(|message, out| {
        message.emit(out, message.timestamp_or_now(out), message.offset);
        Ok(())
    });
    let (job, offsets) = (Job::new(), Collector::new());
    job.source("orders", AfterOutage(source), Watermarks::from_source()).sink("offsets", offsets.clone());
    job.run().unwrap();
    assert_eq!(offsets.take(), [0, -1, 2]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_compacted_topic_whose_last_messages_are_gone_is_caught_up() {
    let settings = [
        ("cleanup.policy", "compact"),
        ("segment.ms", "100"),
        ("delete.retention.ms", "0"),
        ("min.cleanable.dirty.ratio", "0"),
        ("max.compaction.lag.ms", "100"),
    ];
    let (sandbox, orders, created) = (Sandbox::new(), Topic::with(&Kafka::shared(), 1, &settings), now_ms());
    for (id, kind) in [("a", "view"), ("gone", "create"), ("a", "create")] {
        orders.queue(orders.record(0).key(id).payload(&event(id, kind, created)));
        orders.flush();
    }
    orders.queue(orders.record(0).key("gone"));
    orders.flush();
    // Only a further write closes a segment for the cleaner, so these are writes that leave nothing to read.
    eventually(|| {
        let filler = orders.transaction();
        filler.send(orders.record(0).key("filler").payload("{}")).unwrap();
        filler.flush(PATIENCE).unwrap();
        filler.abort_transaction(PATIENCE).unwrap();
        pause_ms(300);
        orders.values("read_committed").len() == 1
    });
    let command = format!("deadline {} {RULE} --within 1s --from earliest", orders.url());
    let mut job = Running::start(&sandbox, &format!("{command} --max-delay 0s"));
    assert_eq!(job.await_lines(1), ["timed_out a quiet"]);
    assert!(job.notices().contains("is compacted"));
    assert_eq!(brief(&sandbox.run(&format!("{command} --until now")).lines()), ["timed_out a"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn key_and_time_come_from_the_message_and_tombstones_are_skipped() {
    let (sandbox, kafka, then) = (Sandbox::new(), Kafka::shared(), now_ms() - HOUR);
    let (orders, payments) = (Topic::new(&kafka, 2), Topic::new(&kafka, 1));
    for key in ["a", "b", "\0\0\0 ", "\0\0\0\n"] {
        orders.queue(orders.record(1).key(key).payload("any text").timestamp(then));
    }
    payments.queue(payments.record(0).key("a").payload("{\n \"amount\": 5\n}").timestamp(then + 1_000));
    payments.queue(payments.record(0).key("b").timestamp(then + 1_000));
    payments.queue(payments.record(0).payload("{}").timestamp(then + 2_000));
    [&orders, &payments].into_iter().for_each(Topic::flush);
    let conditions = format!("--start @topic={} --end @topic={}", orders.name, payments.name);
    let run = sandbox.run(&format!(
        "deadline {} {} {conditions} --within 1m --until now",
        orders.url(),
        payments.url()
    ));
    let expected =
        ["completed a", "rejected -", "timed_out 0x0000000a", "timed_out 0x00000020", "timed_out b"];
    assert_eq!((run.status, brief(&run.lines())), (3, expected.map(String::from).to_vec()));
    assert!(run.stderr.contains("7 records, 1 skipped, 1 with rejects"), "{}", run.stderr);
    let line = |outcome| run.lines().into_iter().find(|line| line["outcome"] == outcome).unwrap();
    assert_eq!(line("rejected")["position"], json!({"topic": payments.name, "partition": 0, "offset": 2}));
    assert_eq!(line("completed")["event"], json!({"value": "any text"}));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_read_to_the_current_end_gives_the_outcomes_of_a_file() {
    let (sandbox, orders) = (Sandbox::new().with("in", ORDERS), Topic::new(&Kafka::shared(), 2));
    let header: Vec<_> = ORDERS.lines().next().unwrap().split(',').collect();
    for (index, row) in ORDERS.lines().skip(1).enumerate() {
        let record = serde_json::Map::from_iter(
            header.iter().zip(row.split(',')).map(|(name, cell)| (name.to_string(), cell.into())),
        );
        orders.send(index as i32 % 2, [json!(record).to_string()]);
    }
    for until in ["2026-03-01T10:33:00Z", "2026-03-01T10:35:00Z", "2026-03-01T11:00:00Z", "now"] {
        let rule = format!("{} --until {until}", crate::support::RULE);
        let from_kafka = sandbox.run(&format!("deadline {} {rule} --max-delay 1h", orders.url()));
        assert_eq!(
            from_kafka.outcomes(),
            sandbox.run(&format!("deadline in {rule}")).outcomes(),
            "{}",
            from_kafka.stderr
        );
        assert!(from_kafka.outcomes().len() >= 5);
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_first_run_starts_at_the_end_or_where_it_is_told_and_a_lost_state_is_noticed() {
    let (sandbox, kafka, then) = (Sandbox::new(), Kafka::shared(), now_ms() - 2 * HOUR);
    let (orders, group) = (Topic::new(&kafka, 2), unique_name("group"));
    for (id, at) in [("old", then), ("newer", then + HOUR)] {
        orders.queue(orders.record(0).payload(&event(id, "create", at)).timestamp(at));
    }
    orders.flush();
    let command = format!("deadline {} {RULE} --within 1s --max-delay 0s", orders.url());
    let from_a_time = sandbox.run(&format!("{command} --from {} --until now", then + 1));
    assert_eq!(brief(&from_a_time.lines()), ["timed_out newer"]);

    let command = format!("{command} --state state --group {group}");
    let mut job = Running::start(&sandbox, &command);
    assert!(job.notices().contains("up to 2 message(s) lie before the start"), "{}", job.notices());
    // Killed before it has read anything, it still knows where it began.
    job.until(|_| orders.committed_by(&group) == 2);
    drop(job);
    orders.send(1, [event("new", "create", now_ms())]);
    let mut job = Running::start(&sandbox, &command);
    job.await_lines(1);
    assert_eq!(job.stop(), ["timed_out new quiet"]);
    assert_eq!(kafka.java_group_offsets(&group), [(orders.name.clone(), 0, 2), (orders.name.clone(), 1, 1)]);

    std::fs::remove_dir_all(sandbox.path("state")).unwrap();
    sandbox.run(&command).assert_stopped(2, "this job has run before");
    Running::start(&sandbox, &format!("{command} --from latest")).stop();
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_job_that_comes_back_under_another_address_or_folder_is_not_taken_for_a_new_one() {
    let (sandbox, orders) = (Sandbox::new(), Topic::new(&Kafka::shared(), 1));
    let command = format!("deadline {} {RULE} --within 1h", orders.url());
    Running::start(&sandbox, &command).stop();
    for moved in [command.replace("127.0.0.1", "localhost"), format!("{command} --state elsewhere")] {
        sandbox.run(&moved).assert_stopped(2, "this job has run before");
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_job_starts_on_a_cluster_that_has_never_had_a_consumer_group() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::private());
    let orders = Topic::new(&kafka, 1);
    assert_eq!(
        Running::start(&sandbox, &format!("deadline {} {RULE} --within 1h", orders.url())).stop(),
        [""; 0]
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn messages_lost_to_retention_stop_the_job_until_it_is_told_to_skip_them() {
    let (sandbox, orders, group) = (Sandbox::new(), Topic::new(&Kafka::shared(), 1), unique_name("group"));
    let command =
        format!("deadline {} {RULE} --within 1h --max-delay 0s --state state --group {group}", orders.url());
    let mut job = Running::start(&sandbox, &command);
    orders.send(0, [event("a", "create", now_ms())]);
    job.until(|_| orders.committed_by(&group) == 1);
    job.stop();
    orders.send(0, ["lost", "lost", "a"].map(|id| event(id, "pay", now_ms())));
    orders.delete_before(0, 3);
    sandbox.run(&command).assert_stopped(1, "up to 2 messages were deleted before they were read");
    let mut job = Running::start(&sandbox, &format!("{command} --skip-lost"));
    job.await_notice("goes on from offset 3");
    assert!(job.await_lines(1)[0].starts_with("completed a"));

    // And while it runs, but is too far behind.
    job.signal(rustix::process::Signal::STOP);
    pause_ms(1_000);
    orders.send(0, [event("lost", "pay", now_ms())]);
    orders.delete_before(0, 5);
    job.signal(rustix::process::Signal::CONT);
    assert_eq!(job.await_status(), 1);
    assert!(job.notices().contains("no longer has offset 4"), "{}", job.notices());
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_record_moves_the_clock_no_further_than_the_broker_s_append_time() {
    let orders = Topic::with(&Kafka::shared(), 1, &[("message.timestamp.type", "LogAppendTime")]);
    let (sandbox, now) = (Sandbox::new(), now_ms());
    orders.send(
        0,
        [event("a", "create", now - HOUR), event("b", "create", now), event("x", "view", now + HOUR / 2)],
    );
    pause_ms(4_000);
    let command = format!("deadline {} {RULE} --within 3s --max-delay 0s --from earliest", orders.url());
    // Had the last record counted from when it was read, it would have proved the second deadline too.
    assert_eq!(Running::start(&sandbox, &command).await_lines(2), ["timed_out a", "timed_out b quiet"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_mistyped_topic_or_field_is_refused_with_what_there_is() {
    let (sandbox, orders) = (Sandbox::new(), Topic::new(&Kafka::shared(), 1));
    orders.send(0, [event("a", "create", now_ms())]);
    let run = |input: &str, rule: &str| sandbox.run(&format!("deadline {input} {rule} --within 1m"));
    run(&format!("{}x", orders.url()), RULE).assert_stopped(1, &format!("did you mean `{}`?", orders.name));
    for (right, wrong) in [("--key id", "--key order"), ("--time at", "--time when"), ("type=", "kind=")] {
        run(&orders.url(), &RULE.replace(right, wrong))
            .assert_stopped(2, "Its fields are: `at`, `id`, `type`");
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_pause_of_the_job_is_not_an_outage_of_the_broker() {
    let (sandbox, orders) = (Sandbox::new(), Topic::new(&Kafka::shared(), 1));
    let command = format!("deadline {} {RULE} --within 2s --max-delay 0s --grace 1h", orders.url());
    let mut job = Running::start(&sandbox, &command);
    orders.send(0, [event("a", "create", now_ms())]);
    pause_ms(500);
    job.signal(rustix::process::Signal::STOP);
    pause_ms(3_500);
    job.signal(rustix::process::Signal::CONT);
    assert_eq!(job.await_lines(1), ["timed_out a quiet"]);
    assert!(!job.notices().contains("reached"), "{}", job.notices());
}
