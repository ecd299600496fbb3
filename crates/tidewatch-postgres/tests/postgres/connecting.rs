//! TLS, passwords, and which refusals may pass.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use tidewatch::Transient;
use tidewatch::connector::Secret;
use tidewatch_postgres::{Database, PostgresSink, Row, Table, Type};
use tidewatch_services::{PgBouncer, free_address};

use crate::rig::{Instance, Rig, assert_says, wait_until};

fn check(database: Database) -> tidewatch::Result<String> {
    PostgresSink::new(database, Table::new("absent").column("n", Type::BigInt), |_: &(), _: &mut Row| Ok(()))
        .check()
}

#[track_caller]
fn assert_fails(database: Database, may_pass: bool, reason: &str) {
    let error = check(database).unwrap_err();
    assert_eq!(error.is::<Transient>(), may_pass, "{error}");
    assert!(!format!("{error} {error:?}").contains("hush"), "{error}");
    assert_says(error, reason);
}

#[test]
fn a_dead_or_hung_server_may_come_back() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let database =
        Database::new(&format!("postgres://me@{}?connect_timeout=1", silent.local_addr().unwrap())).unwrap();
    assert_fails(database.clone(), true, "no answer within 1s");
    drop(silent);
    assert_fails(database, true, "refused");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn certificates_are_verified_as_the_mode_says() {
    let rig = Rig::new();
    let (url, ca) = (rig.server.url(), rig.server.ca_file().display().to_string());
    for mode in ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] {
        check(rig.database_at(&format!("{url}?sslmode={mode}&sslrootcert={ca}"))).unwrap();
    }
    check(rig.database_at(&format!("{url}?sslmode=require"))).unwrap();
    assert_fails(rig.database_at(&format!("{url}?sslrootcert=system")), false, "certificate verify failed");
    assert_fails(
        rig.database_at(&format!("{url}?sslmode=require&sslrootcert={ca}.absent")),
        false,
        "sslrootcert",
    );

    let misnamed =
        format!("{}?hostaddr=127.0.0.1&sslrootcert={ca}", url.replace("127.0.0.1", "other.invalid"));
    check(rig.database_at(&format!("{misnamed}&sslmode=verify-ca"))).unwrap();
    assert_fails(rig.database_at(&format!("{misnamed}&sslmode=verify-full")), false, "mismatch");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_wrong_password_is_final_and_not_echoed() {
    let database = Rig::new().database().with_password(Secret::new("hush"));
    assert_fails(database, false, "password authentication failed");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_server_that_is_read_only_or_full_may_come_back() {
    let rig = Rig::new();
    let (url, user) = (rig.server.url(), &rig.schema);
    let read_only = format!("{url}?options=-c%20default_transaction_read_only%3Don");
    assert_fails(rig.database_at(&read_only), true, "does not allow writes");

    rig.sql(&format!("CREATE ROLE {user} LOGIN CONNECTION LIMIT 0 PASSWORD 'hush'"));
    let database = Database::new(&format!("{url}?user={user}")).unwrap().with_password(Secret::new("hush"));
    assert_fails(database, true, "too many connections");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_wrong_password_is_final_although_another_host_is_down() {
    let (rig, down) = (Rig::new(), free_address());
    let url = format!("postgres://tidewatch@{},{down}/tidewatch", rig.server.address());
    assert_fails(
        Database::new(&url).unwrap().with_password(Secret::new("hush")),
        false,
        "authentication failed",
    );
    check(rig.database_at(&format!("postgres://tidewatch@{down},{}/tidewatch", rig.server.address())))
        .unwrap();
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_client_certificate_logs_in_and_allow_turns_to_tls_if_it_must() {
    let rig = Rig::new();
    rig.sql("DROP ROLE IF EXISTS localhost; CREATE ROLE localhost LOGIN SUPERUSER");
    let [file, ca] = [rig.server.certificate_file(), rig.server.ca_file()].map(|it| it.display().to_string());
    let with = |query: &str| Database::new(&format!("{}?user=localhost&{query}", rig.server.url())).unwrap();
    let identity = format!("sslcert={file}&sslkey={file}");
    check(with(&identity)).unwrap();
    check(with(&format!("{identity}&sslmode=allow"))).unwrap();
    assert_fails(with(&format!("{identity}&sslmode=disable")), false, "pg_hba.conf");
    assert_fails(with(&format!("{identity}&sslcertmode=disable")), false, "client certificate");
    assert_fails(with(&format!("sslcert={file}&sslkey={ca}")), false, "holds no key");
    assert_fails(with(&format!("{identity}&sslmode=require&sslrootcert={ca}&sslcrl={ca}")), false, "sslcrl");
    assert_fails(with("ssl_max_protocol_version=TLSv1.1"), false, "TLS");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn the_password_file_is_read_unless_others_may_read_it() {
    let (rig, file) = (Rig::new(), tempfile::NamedTempFile::new().unwrap());
    let lines = format!("other:*:*:*:hush\n{}:*:tidewatch:{}\n", rig.server.address(), rig.server.password());
    fs::write(&file, lines).unwrap();
    let database =
        Database::new(&format!("{}?passfile={}", rig.server.url(), file.path().display())).unwrap();
    check(database.clone()).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o644)).unwrap();
    assert_fails(database, false, "only its owner may read");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn what_pgbouncer_will_always_refuse_is_final() {
    let (rig, pooler) = (Rig::new(), PgBouncer::private());
    let url = pooler.url("tidewatch");
    assert_fails(rig.database_at(&url).with_password(Secret::new("hush")), false, "authentication failed");
    assert_fails(rig.database_at(&format!("{url}?user=nobody")), false, "authentication failed");
    assert_fails(rig.database_at(&pooler.url("absent")), false, "no such database");
    assert_fails(rig.database_at(&pooler.url("dropped")), false, "does not exist");
    assert_fails(rig.database_at(&pooler.url("by_statement")), false, "statement pooling");
    assert_fails(rig.database_at(&format!("{url}?options=-c%20geqo%3Doff")), false, "startup parameter");
    assert_fails(rig.database_at(&format!("{url}?sslmode=require")), false, "does not support TLS");
    // The pooler makes the first client wait, and refuses the second.
    for _ in 0..2 {
        assert_fails(rig.database_at(&format!("{}?connect_timeout=1", pooler.url("down"))), true, "/down");
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn two_jobs_write_each_row_once_over_one_pooled_connection() {
    let (rigs, pooler) = ([Rig::new(), Rig::new()], PgBouncer::private());
    let states = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let start = |index: usize| {
        let rig = &rigs[index];
        Instance::start(states[index].path(), rig.sink_to(rig.database_at(&pooler.url("tidewatch"))))
    };
    let jobs = [start(0), start(1)];
    jobs.iter().for_each(|job| job.send(0..500));
    wait_until(|| rigs.iter().all(|rig| rig.rows() == 500));
    pooler.kill();
    jobs.iter().for_each(|job| job.send(500..1000));
    pooler.start();
    wait_until(|| rigs.iter().all(|rig| rig.rows() >= 1000));
    jobs.into_iter().for_each(Instance::stop);
    rigs.iter().for_each(|rig| rig.assert_each_once(1000));
}
