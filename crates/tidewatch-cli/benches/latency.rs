//! How soon a reader has a timeout, Kafka to Kafka, and what an idle job costs. Linux only.
//!
//! `services/run exec -- cargo bench -p tidewatch-cli --bench latency [-- SECONDS]`

#[allow(dead_code)]
#[path = "../tests/live/broker.rs"]
mod broker;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use broker::{Topic, now_ms};
use rdkafka::Message;
use tidewatch_services::Kafka;

const WITHIN_MS: i64 = 10_000;
/// The command's default.
const MAX_DELAY_MS: i64 = 5_000;
const PARTITIONS: i64 = 4;
const UNPAID_ONE_IN: i64 = 20;
/// In the quiet run, this many orders come in one burst, and fall due one by one while nothing arrives.
const QUIET_ORDERS: i64 = 2_000;
/// In the sparse run, unpaid orders come at random with this mean gap, each to the next partition.
const SPARSE_GAP_MS: f64 = 2_000.0;

/// The binary with default settings, killed when it is dropped.
struct Monitor {
    child: Child,
    orders: Topic,
    alerts: Topic,
    _state: tempfile::TempDir,
}

impl Monitor {
    fn start(kafka: &Kafka) -> Self {
        let (orders, alerts) = (Topic::new(kafka, PARTITIONS as i32), Topic::new(kafka, PARTITIONS as i32));
        let state = tempfile::tempdir().unwrap();
        let rule = format!(
            "--key id --time at --start type=create --end type=pay --within {WITHIN_MS}ms --due due --only timed_out"
        );
        let mut command = Command::new(env!("CARGO_BIN_EXE_tidewatch"));
        command.args(["deadline", &orders.url(), "--output", &alerts.url(), "--state"]).arg(state.path());
        let mut child = command.args(rule.split(' ')).stderr(Stdio::piped()).spawn().unwrap();
        let mut notices = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        notices.find(|notice| notice.starts_with("Watching")).expect("the job did not start");
        std::thread::spawn(|| notices.for_each(|notice| eprintln!("{notice}")));
        sleep(Duration::from_secs(3));
        Self { child, orders, alerts, _state: state }
    }

    fn send(&self, id: i64, kind: &str, due_ms: Option<i64>) {
        self.send_to(id % PARTITIONS, id, kind, due_ms);
    }

    fn send_to(&self, partition: i64, id: i64, kind: &str, due_ms: Option<i64>) {
        let (key, at, due) =
            (format!("order-{id}"), now_ms(), due_ms.map_or("null".to_owned(), |due| due.to_string()));
        let value =
            format!(r#"{{"id":"{key}","type":"{kind}","at":{at},"due":{due},"amount":{}}}"#, id % 500);
        self.orders.queue(self.orders.record(partition as i32).key(&key).payload(&value));
    }

    /// For each of the first `count` timeouts, how long after its deadline and the allowed delay a reader had it.
    fn latencies(&self, count: i64) -> Vec<i64> {
        let ((reader, _), mut latencies) = (self.alerts.reader("read_committed"), Vec::new());
        while (latencies.len() as i64) < count {
            let Ok(message) = reader.poll(broker::PATIENCE).expect("a timeout never came") else { continue };
            let (seen, line) =
                (now_ms(), serde_json::from_slice::<serde_json::Value>(message.payload().unwrap()).unwrap());
            let id: i64 = line["key"].as_str().unwrap()["order-".len()..].parse().unwrap();
            assert_eq!(id % UNPAID_ONE_IN, 0, "a paid order timed out");
            let deadline =
                line["event"]["due"].as_i64().unwrap_or(line["event"]["at"].as_i64().unwrap() + WITHIN_MS);
            latencies.push(seen - deadline - MAX_DELAY_MS);
        }
        latencies.sort_unstable();
        latencies
    }

    /// The percentage of a core that it uses during `work`, and its resident megabytes after.
    fn cost<T>(&self, work: impl FnOnce() -> T) -> (T, f64, f64) {
        let read = |name| std::fs::read_to_string(format!("/proc/{}/{name}", self.child.id())).unwrap();
        let ticks = || {
            read("stat").split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>()
        };
        let (began, before, result) = (Instant::now(), ticks(), work());
        let seconds = (ticks() - before) / rustix::param::clock_ticks_per_second() as f64;
        let pages: f64 = read("statm").split(' ').nth(1).unwrap().parse().unwrap();
        (
            result,
            100.0 * seconds / began.elapsed().as_secs_f64(),
            pages * rustix::param::page_size() as f64 / 1e6,
        )
    }

    fn report(&self, name: &str, count: i64, load: impl FnOnce() + Send) {
        let (latencies, cpu, megabytes) = self.cost(|| {
            std::thread::scope(|scope| {
                scope.spawn(load);
                self.latencies(count)
            })
        });
        let at = |percent: usize| latencies[(latencies.len() - 1) * percent / 100];
        println!(
            "{name}: {count} timeouts; ms: least {}, p50 {}, p99 {}, most {}; {cpu:.1}% of a core, {megabytes:.0} MB",
            at(0),
            at(50),
            at(99),
            at(100)
        );
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Each order is paid two seconds on, unless it is one of the unpaid.
fn send_at(monitor: &Monitor, events_a_second: i64, seconds: i64) {
    let (began, mut sent, lag) = (Instant::now(), 0, events_a_second);
    for id in 0.. {
        monitor.send(id, "create", None);
        let paid = Some(id - lag).filter(|paid| *paid >= 0 && paid % UNPAID_ONE_IN != 0);
        sent += 1 + paid.inspect(|&paid| monitor.send(paid, "pay", None)).map_or(0, |_| 1);
        if sent >= events_a_second * seconds {
            (id - lag + 1..=id)
                .filter(|id| id % UNPAID_ONE_IN != 0)
                .for_each(|paid| monitor.send(paid, "pay", None));
            break;
        } else if id % 100 == 0 {
            sleep(
                Duration::from_secs_f64(sent as f64 / events_a_second as f64).saturating_sub(began.elapsed()),
            );
        }
    }
    println!("sent {:.0} events a second", sent as f64 / began.elapsed().as_secs_f64());
    monitor.orders.flush();
}

fn main() {
    let seconds: i64 = std::env::args().skip(1).find_map(|argument| argument.parse().ok()).unwrap_or(60);
    let kafka = Kafka::shared();

    let monitor = Monitor::start(&kafka);
    monitor.report("no events", QUIET_ORDERS, || {
        let due = |order| now_ms() + 1_000 + order * seconds * 1_000 / QUIET_ORDERS;
        (0..QUIET_ORDERS).for_each(|order| monitor.send(order * UNPAID_ONE_IN, "create", Some(due(order))));
        monitor.orders.flush();
    });
    let ((), cpu, megabytes) = monitor.cost(|| sleep(Duration::from_secs(seconds as u64)));
    println!("idle: {cpu:.2}% of a core, {megabytes:.0} MB");
    drop(monitor);

    let (monitor, count) = (Monitor::start(&kafka), seconds * 1_000 / SPARSE_GAP_MS as i64);
    monitor.report("an event every 2 s", count, || {
        for order in 0..count {
            monitor.send_to(order % PARTITIONS, order * UNPAID_ONE_IN, "create", None);
            monitor.orders.flush();
            let uniform = (xxhash_rust::xxh3::xxh3_64(&order.to_le_bytes()) as f64 + 1.0) / u64::MAX as f64;
            sleep(Duration::from_secs_f64(-uniform.ln() * SPARSE_GAP_MS / 1_000.0));
        }
    });
    drop(monitor);

    // The load goes on until the last of the measured timeouts is due.
    let (monitor, rate) = (Monitor::start(&kafka), 50_000);
    let sending = seconds + (WITHIN_MS + MAX_DELAY_MS) / 1_000 + 3;
    monitor.report("50,000 events a second", seconds * rate / (2 * UNPAID_ONE_IN - 1), || {
        send_at(&monitor, rate, sending)
    });
}
