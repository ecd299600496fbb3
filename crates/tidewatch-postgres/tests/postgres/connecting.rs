//! TLS, passwords, and which refusals may pass.

use std::net::TcpListener;

use tidewatch::Transient;
use tidewatch::connector::Secret;
use tidewatch_postgres::{Database, PostgresSink, Row, Table, Type};

use crate::rig::{Rig, assert_says};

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
    for mode in ["disable", "prefer", "require", "verify-ca", "verify-full"] {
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
