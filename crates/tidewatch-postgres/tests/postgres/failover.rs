//! Each row once, after a replica that lags has been promoted.

use tempfile::tempdir;
use tidewatch_services::Postgres;

use crate::rig::{Instance, Rig, assert_says, wait_until};

/// In many checkpoints, so that retained files get merged.
fn write(rig: &Rig, job: &Instance, numbers: std::ops::Range<i64>) {
    for number in numbers.clone() {
        job.send(number..number + 1);
        std::thread::sleep(std::time::Duration::from_millis(25));
    }
    wait_until(|| rig.rows() >= numbers.end);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_running_job_writes_again_what_the_replica_lacks_even_with_nothing_new_to_write() {
    let (rig, state) = (Rig::on(Postgres::private()), tempdir().unwrap());
    let earlier = Instance::start(state.path(), rig.sink());
    write(&rig, &earlier, 0..10);
    // The replica's mark is then that of an earlier run, which must not pass for a rival's.
    rig.server.replicate();
    write(&rig, &earlier, 10..15);
    earlier.stop();

    let job = Instance::start(state.path(), rig.sink());
    write(&rig, &job, 15..80);
    rig.server.fail_over();
    wait_until(|| rig.rows() >= 80);
    assert_says(job.notices(), "written again");

    rig.server.replicate();
    write(&rig, &job, 80..85);
    rig.server.fail_over();
    write(&rig, &job, 85..90);
    job.stop();
    rig.assert_each_once(90);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_job_that_was_down_writes_again_what_the_replica_lacks_even_if_that_is_its_table() {
    let (rig, state) = (Rig::on(Postgres::private()), tempdir().unwrap());
    for start in [0, 10] {
        rig.server.replicate();
        let job = Instance::start(state.path(), rig.sink());
        write(&rig, &job, start..start + 5);
        job.stop();
        rig.server.fail_over();
        assert_eq!(rig.rows(), start);

        let job = Instance::start(state.path(), rig.sink());
        write(&rig, &job, start + 5..start + 10);
        assert_says(job.notices(), "written again");
        job.stop();
        rig.assert_each_once(start + 10);
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_mark_that_was_deleted_without_its_rows_is_no_reason_to_write_them_again() {
    let (rig, state) = (Rig::new(), tempdir().unwrap());
    let job = Instance::start(state.path(), rig.sink());
    write(&rig, &job, 0..5);
    rig.sql("DELETE FROM tidewatch_marks");
    assert_says(job.error(), "can't write again");
    assert_says(Instance::start(state.path(), rig.sink()).error(), "is missing or empty");
    rig.assert_each_once(5);
}
