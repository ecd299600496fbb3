//! Tables that exist already, privileges and names.

use std::sync::mpsc;

use tidewatch::connector::Secret;
use tidewatch::{EventTime, Job};
use tidewatch_postgres::{PostgresSink, Row, Table, Type};

use crate::rig::{Rig, assert_says, numbers, run};

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_check_writes_nothing() {
    let rig = Rig::new();
    assert_says(rig.sink().check().unwrap(), "will be created");
    assert_eq!(rig.sql("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema()"), "0");
    run(Job::new(), numbers(3), rig.sink()).unwrap();
    assert_says(rig.sink().check().unwrap(), "exists, and can be written");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_existing_table_may_have_other_types_and_further_columns() {
    let rig = Rig::new();
    rig.sql(
        "CREATE TABLE t (id serial, n numeric, at timestamp(3), j json, s varchar(3), u varchar, x int NOT NULL DEFAULT 7)",
    );
    // Found on the search path, in a session whose zone is not UTC.
    let options = format!("-c%20timezone%3DAsia/Tokyo%20-c%20search_path%3Dpublic,{}", rig.schema);
    let table = Table::new("t").column("s", Type::Text).column("u", Type::Text).column("j", Type::Json);
    let table = table.column("at", Type::Timestamp).column("n", Type::BigInt);
    let database = rig.database_at(&format!("{}?options={options}", rig.server.url()));
    let sink = PostgresSink::new(database, table, |n: &i64, row: &mut Row| {
        row.text("éééé")
            .text("éééé")
            .json("[1,  2]")
            .timestamp(EventTime::from_unix_millis(1500))
            .big_int(*n);
        Ok(())
    });
    assert_says(sink.check().unwrap(), "cut to 3 characters");
    let (sender, notices) = mpsc::channel();
    run(Job::new().with_notices(move |notice| _ = sender.send(notice.to_owned())), numbers(2), sink).unwrap();
    assert_eq!(rig.sql("SELECT * FROM t WHERE id = 2"), "2|1|1970-01-01 00:00:01.5|[1,  2]|ééé|éééé|7");
    assert_says(notices.try_recv().unwrap(), "being cut");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_unsuitable_table_is_refused_at_the_start() {
    for (definition, reason) in [
        ("TABLE t (m bigint)", "has no column \"n\": add it as bigint"),
        ("TABLE t (n integer)", "as integer: make it bigint"),
        ("TABLE t (n numeric(5))", "limits the digits"),
        ("TABLE t (n bigint GENERATED ALWAYS AS IDENTITY)", "generates"),
        ("TABLE t (n bigint, m text NOT NULL)", "give it a default"),
        ("UNLOGGED TABLE t (n bigint)", "not unlogged"),
        ("VIEW t AS SELECT 1::bigint AS n", "ordinary"),
        ("TABLE tidewatch_marks (n bigint)", "not a table of marks"),
    ] {
        let rig = Rig::new();
        rig.sql(&format!("CREATE {definition}"));
        assert_says(rig.sink().check().unwrap_err(), reason);
        assert_says(run(Job::new(), numbers(0), rig.sink()).unwrap_err(), reason);
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn each_missing_privilege_is_named_and_no_more_are_needed() {
    let rig = Rig::new();
    let user = &rig.schema;
    rig.sql(&format!("CREATE ROLE {user} LOGIN PASSWORD 'hush'"));
    let database =
        rig.database_at(&format!("{}?user={user}", rig.server.url())).with_password(Secret::new("hush"));
    let refusal = || rig.sink_to(database.clone()).check().unwrap_err().to_string();
    assert_says(refusal(), "USAGE privilege on the schema");
    rig.sql(&format!("GRANT USAGE ON SCHEMA {user} TO {user}"));
    assert_says(refusal(), "CREATE privilege");
    rig.sql("CREATE TABLE t (id serial, n bigint)");
    assert_says(refusal(), "INSERT privilege");
    rig.sql(&format!("GRANT INSERT ON t TO {user}"));
    assert_says(refusal(), "sequence");
    rig.sql(&format!("GRANT USAGE ON t_id_seq TO {user}"));
    rig.sql(refusal().split_once("or run: ").unwrap().1);
    assert_says(refusal(), "SELECT, INSERT and UPDATE");
    rig.sql(&format!("GRANT SELECT, INSERT, UPDATE ON tidewatch_marks TO {user}"));
    run(Job::new(), numbers(3), rig.sink_to(database)).unwrap();
    rig.assert_each_once(3);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn names_and_values_are_never_read_as_sql() {
    const ODD: &str = r#"A"'); DROP TABLE t; -- $1 \ é"#;
    let (rig, quoted) = (Rig::new(), ODD.replace('"', "\"\""));
    let schema = format!("\"{}{quoted}\"", rig.schema);
    rig.sql(&format!("CREATE SCHEMA {schema}"));
    let name = format!("{}.{ODD}.x", schema[1..schema.len() - 1].replace("\"\"", "\""));
    // The second run finds the table that the first created.
    for _ in 0..2 {
        let table =
            Table::new(&name).column(ODD, Type::Text).column("select", Type::Text).column("v0", Type::Text);
        let sink = PostgresSink::new(rig.database(), table, |_: &i64, row: &mut Row| {
            row.text(ODD).text("NULL").text("{,}");
            Ok(())
        });
        run(Job::new(), numbers(1), sink).unwrap();
    }
    let found = rig.sql(&format!(r#"SELECT "{quoted}", "select", v0 FROM {schema}."{quoted}.x""#));
    assert_eq!(found, format!("{ODD}|NULL|{{,}}\n{ODD}|NULL|{{,}}"));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_encoding_must_hold_all_text() {
    let rig = Rig::new();
    let sink = |encoding: &str| {
        let name = format!("{}_{encoding}", rig.schema);
        rig.sql(&format!("CREATE DATABASE {name} TEMPLATE template0 ENCODING {encoding} LOCALE 'C'"));
        rig.server.psql(&format!("\\connect {name}\nCREATE TABLE t (s varchar(3), j jsonb)"));
        let database = rig.database_at(&format!("{}?dbname={name}", rig.server.url()));
        let table = Table::new("t").column("s", Type::Text).column("j", Type::Json);
        PostgresSink::new(database, table, |_: &i64, row: &mut Row| {
            row.text("ééé").json(r#""\u20ac""#);
            Ok(())
        })
    };
    assert_says(sink("latin1").check().unwrap_err(), "use a UTF8 database");
    run(Job::new().with_notices(|_| ()), numbers(1), sink("sql_ascii")).unwrap();
    assert_eq!(rig.server.psql(&format!("\\connect {}_sql_ascii\nTABLE t", rig.schema)).trim(), "é|\"€\"");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_added_column_is_made_by_the_table_s_owner_and_left_out_by_others() {
    let rig = Rig::new();
    let user = &rig.schema;
    run(Job::new(), numbers(1), rig.sink()).unwrap();
    rig.sql(&format!(
        "CREATE ROLE {user} LOGIN PASSWORD 'hush'; GRANT USAGE ON SCHEMA {user} TO {user};
         GRANT SELECT, INSERT, UPDATE ON t, tidewatch_marks TO {user}"
    ));
    let run_as = |database| {
        let table = rig.table().column("n", Type::BigInt).added_column("flag", Type::Boolean);
        let sink = PostgresSink::new(database, table, |n: &i64, row: &mut Row| {
            row.big_int(*n).boolean(true);
            Ok(())
        });
        let (sender, notices) = mpsc::channel();
        run(Job::new().with_notices(move |notice| _ = sender.send(notice.to_owned())), numbers(1), sink)
            .unwrap();
        notices.try_iter().collect::<String>()
    };
    let guest =
        rig.database_at(&format!("{}?user={user}", rig.server.url())).with_password(Secret::new("hush"));
    assert_says(run_as(guest), "ADD COLUMN \"flag\" boolean");
    assert_eq!(run_as(rig.database()), "");
    assert_eq!(rig.sql("SELECT count(*), count(flag) FROM t"), "3|1");
}
