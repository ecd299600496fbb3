//! Each row once, through stops, crashes and rival instances.

use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use tempfile::{TempDir, tempdir};
use tidewatch_services::Postgres;

use crate::relay::Relay;
use crate::rig::{Instance, Rig, assert_says, checkpointed, numbers, run, wait_until};

/// A stopped job that has written the numbers below 10.
fn state_with_ten_rows(rig: &Rig) -> TempDir {
    let (state, before) = (tempdir().unwrap(), rig.rows());
    let job = Instance::start(state.path(), rig.sink());
    job.send(0..10);
    wait_until(|| rig.rows() == before + 10);
    job.stop();
    state
}

fn copy(state: &Path) -> TempDir {
    let copy = tempdir().unwrap();
    assert!(Command::new("cp").arg("-R").arg(state.join(".")).arg(copy.path()).status().unwrap().success());
    copy
}

fn last_run(rig: &Rig) -> String {
    rig.sql("SELECT run FROM tidewatch_marks")
}

/// Returns when the job has taken over the mark.
fn resume(rig: &Rig, state: &Path, sink: crate::rig::NumberSink) -> Instance {
    let (before, job) = (last_run(rig), Instance::start(state, sink));
    wait_until(|| last_run(rig) != before);
    job
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_job_goes_on_through_stops_and_a_savepoint() {
    let (rig, later) = (Rig::new(), tempdir().unwrap());
    let state = state_with_ten_rows(&rig);
    for end in [20, 30] {
        let job = Instance::start(state.path(), rig.sink());
        job.send(end - 10..end);
        wait_until(|| rig.rows() >= end);
        job.stop();
    }
    let (savepoint, moved) = (later.path().join("savepoint"), later.path().join("state"));
    tidewatch::checkpoint::savepoint(state.path(), &savepoint, None).unwrap();
    let checkpoints =
        tidewatch::checkpoint::Checkpoints::open(moved).unwrap().starting_from(savepoint).unwrap();
    run(tidewatch::Job::new().with_checkpoints(checkpoints), numbers(40), rig.sink()).unwrap();
    rig.assert_each_once(40);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn the_server_is_killed_while_rows_are_published() {
    let (rig, state) = (Rig::on(Postgres::private()), tempdir().unwrap());
    // Commits that the server would otherwise lose.
    rig.sql("ALTER SYSTEM SET synchronous_commit = off; ALTER SYSTEM SET wal_writer_delay = '10s'; SELECT pg_reload_conf()");
    let job = Instance::start(state.path(), rig.sink());
    for start in [0, 200_000] {
        job.send(start..start + 150_000);
        wait_until(|| rig.rows() > start);
        rig.server.kill();
        job.send(start + 150_000..start + 200_000);
        rig.server.start();
    }
    wait_until(|| rig.rows() >= 400_000);
    assert_says(job.notices(), "can't be reached");
    job.stop();
    rig.assert_each_once(400_000);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn the_fate_of_an_unclear_commit_is_waited_for() {
    let rig = Rig::new();
    let (state, relay) = (state_with_ten_rows(&rig), Relay::start(&rig));
    let job = Instance::start(state.path(), rig.sink_to(relay.database.clone()));
    relay.hold_commit(true, || job.send(10..20));
    let waiting =
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE 'SELECT mark%'";
    wait_until(|| rig.sql(&format!("{waiting} AND strpos(query, current_schema()) > 0")) == "1");
    relay.release();
    job.send(20..30);
    wait_until(|| rig.rows() >= 30);
    job.stop();
    rig.assert_each_once(30);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_server_that_stops_answering_is_given_up_on() {
    let rig = Rig::new();
    let (state, relay) = (state_with_ten_rows(&rig), Relay::start(&rig));
    let job = Instance::start(
        state.path(),
        rig.sink_to(relay.database.clone().with_timeout(Duration::from_secs(2))),
    );
    relay.hold_commit(false, || job.send(10..20));
    wait_until(|| rig.rows() >= 20);
    assert_says(job.notices(), "no answer within 2s");
    relay.release();
    job.stop();
    rig.assert_each_once(20);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_overtaken_instance_writes_nothing_even_if_the_new_one_has_not_yet() {
    let rig = Rig::new();
    let state = state_with_ten_rows(&rig);
    let copy = copy(state.path());
    let old = resume(&rig, state.path(), rig.sink());
    let new = resume(&rig, copy.path(), rig.sink());
    old.send(100..110);
    assert_says(old.error(), "taken over");
    new.send(10..20);
    wait_until(|| rig.rows() >= 20);
    new.stop();
    rig.assert_each_once(20);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_instance_that_froze_before_its_commit_neither_blocks_nor_writes() {
    let rig = Rig::new();
    let (state, relay) = (state_with_ten_rows(&rig), Relay::start(&rig));
    let copy = copy(state.path());
    let old = Instance::start(state.path(), rig.sink_to(relay.database.clone()));
    relay.hold_commit(false, || old.send(100..110));
    let (began, new) = (Instant::now(), Instance::start(copy.path(), rig.sink()));
    new.send(10..20);
    wait_until(|| rig.rows() >= 20);
    assert!(began.elapsed() < Duration::from_secs(15));
    relay.release();
    assert_says(old.error(), "taken over");
    new.stop();
    rig.assert_each_once(20);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_stale_copy_of_the_state_is_refused_and_disturbs_nothing() {
    let rig = Rig::new();
    let state = state_with_ten_rows(&rig);
    let (copy, job) = (copy(state.path()), Instance::start(state.path(), rig.sink()));
    job.send(10..20);
    wait_until(|| rig.rows() >= 20);
    assert_says(Instance::start(copy.path(), rig.sink()).error(), "has more than the checkpoint knows of");
    job.send(20..30);
    wait_until(|| rig.rows() >= 30);
    job.stop();
    rig.assert_each_once(30);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn jobs_that_start_at_once_share_a_table() {
    let rig = Rig::new();
    thread::scope(|scope| {
        for sink in [rig.sink(), rig.sink(), rig.sink()] {
            scope.spawn(|| run(checkpointed(tempdir().unwrap().path()), numbers(5000), sink).unwrap());
        }
    });
    assert_eq!(rig.sql("SELECT DISTINCT count(*) FROM t GROUP BY n"), "3");
    assert_eq!((rig.rows(), &*rig.sql("SELECT count(*) FROM tidewatch_marks")), (15_000, "3"));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_missing_table_is_not_taken_to_have_its_rows() {
    let rig = Rig::new();
    let state = state_with_ten_rows(&rig);
    rig.sql("ALTER TABLE t RENAME TO away");
    assert_says(Instance::start(state.path(), rig.sink()).error(), "is missing or empty");
    // The refusal created nothing, so the table can be put back.
    rig.sql("ALTER TABLE away RENAME TO t");
    let job = resume(&rig, state.path(), rig.sink());

    rig.sql("DROP TABLE t");
    job.send(10..20);
    assert_says(job.error(), "does not exist");
    let _other_job_creates_it_again = state_with_ten_rows(&rig);
    assert_says(Instance::start(state.path(), rig.sink()).error(), "is missing or empty");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_row_that_a_constraint_refuses_is_written_once_it_is_lifted() {
    let rig = Rig::new();
    let state = tempdir().unwrap();
    rig.sql("CREATE TABLE t (n bigint CONSTRAINT not_seven CHECK (n <> 7))");
    assert_says(run(checkpointed(state.path()), numbers(10), rig.sink()).unwrap_err(), "not_seven");
    rig.sql("ALTER TABLE t DROP CONSTRAINT not_seven");
    run(checkpointed(state.path()), numbers(10), rig.sink()).unwrap();
    rig.assert_each_once(10);
}
