//! Exactly once under `kill -9` of the job and of its servers, and with an old instance that wakes up.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::process::Signal;
use serde_json::Value;
use tidewatch_services::{Kafka, Postgres};

use crate::broker::Topic;
use crate::running::{RULE, Running, pause_ms};
use crate::shop::{Dice, OPTIONS, PARTITIONS, StopOnDrop, essence, write_shop};
use crate::support::Sandbox;

const KILLS: usize = 50;
const SERVER_KILLS: usize = 5;

/// `crash_server` is given the number of the crash. `read_output` gives what a reader of the target sees.
fn survive(
    kafka: &Kafka,
    output: &str,
    password: &str,
    crash_server: impl Fn(usize),
    read_output: impl Fn() -> Vec<Value>,
) {
    let seed = Dice::seeded().0;
    let (sandbox, orders, stop, mut dice) =
        (Sandbox::new(), Topic::new(kafka, PARTITIONS as i32), AtomicBool::new(false), Dice(seed));
    let start = |dice: &mut Dice| {
        let live = format!(
            "--from earliest --max-stall 0s --max-delay 5m --grace 1s --checkpoint-every 50ms --workers {}",
            1 + dice.below(3)
        );
        let mut command = sandbox.command(&format!(
            "deadline {} {RULE} {OPTIONS} {live} --state state --output {output}",
            orders.url()
        ));
        command.env("PGPASSWORD", password);
        Running::spawn(&sandbox, command)
    };
    let checkpoint = || tidewatch_services::newest_checkpoint(&sandbox.path("state"));
    // Most lives get as far as publishing, however slow the machine is. The others are killed as they start.
    let live_a_while = |job: &mut Running, dice: &mut Dice| {
        let enough = checkpoint() + [0, 2, 3, 5][dice.below(4) as usize];
        job.until(|_| checkpoint() >= enough);
        pause_ms(dice.below(300));
    };
    let sent = std::thread::scope(|scope| {
        let writer = scope.spawn(|| write_shop(&orders, Dice(!seed), &stop));
        let _stop = StopOnDrop(&stop);
        for kill in 0..KILLS {
            let mut job = start(&mut dice);
            live_a_while(&mut job, &mut dice);
            if kill % (KILLS / SERVER_KILLS) == 4 {
                crash_server(kill / (KILLS / SERVER_KILLS));
                live_a_while(&mut job, &mut dice);
            } else if kill % 20 == 9 {
                let enough = checkpoint() + 3;
                job.until(|_| checkpoint() >= enough);
                pause_ms(dice.below(50));
                job.signal(Signal::STOP);
                // As on a file system whose locks don't hold.
                std::fs::remove_file(sandbox.path("state/lock")).unwrap();
                let (mut old, published) =
                    (std::mem::replace(&mut job, start(&mut dice)), read_output().len());
                job.until(|_| read_output().len() > published + 200);
                old.signal(Signal::CONT);
                assert_eq!(old.await_status(), 1, "{}", old.notices());
                live_a_while(&mut job, &mut dice);
            }
            assert_eq!(job.child.try_wait().unwrap(), None, "{}", job.notices());
        }
        stop.store(true, Relaxed);
        writer.join().unwrap()
    });
    let published_under_faults = read_output().len();
    std::fs::write(sandbox.path("events"), sent.join("\n")).unwrap();
    let expected = essence(sandbox.run(&format!("deadline events {RULE} {OPTIONS} --until now")).lines());
    let mut job = start(&mut dice);
    job.until(|_| read_output().len() >= expected.len());
    job.stop();
    let found = essence(read_output());
    let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert_eq!((found.len(), difference), (expected.len(), None));
    println!(
        "{} events, {} outcomes, {published_under_faults} of them published under the faults",
        sent.len(),
        found.len()
    );
    assert!(published_under_faults > found.len() / 2);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn kafka_to_kafka_gives_exactly_the_outcomes_of_a_file() {
    let kafka = Kafka::private();
    let alerts = Topic::new(&kafka, 2);
    let crash = |_| {
        kafka.kill();
        kafka.start();
    };
    survive(&kafka, &alerts.url(), "", crash, || alerts.committed_lines());
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn kafka_to_postgresql_gives_exactly_the_outcomes_of_a_file() {
    let (kafka, postgres) = (Kafka::private(), Postgres::private());
    // The broker goes down with the database twice.
    let crash = |number| {
        postgres.kill();
        if number % 2 == 1 {
            kafka.kill();
            kafka.start();
        }
        postgres.start();
    };
    let times = ["time", "start", "deadline", "end"].map(|name| {
        format!(r#"'{name}', to_char("{name}" at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')"#)
    });
    let select = format!(
        "select jsonb_build_object('outcome', outcome, 'key', key, 'late', late, 'event', event, {}) from tidewatch_outcomes",
        times.join(", ")
    );
    survive(&kafka, &postgres.url(), &postgres.password(), crash, || {
        postgres.psql(&select).lines().map(|row| serde_json::from_str(row).unwrap()).collect()
    });
}
