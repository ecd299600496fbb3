//! Other clients, and secured listeners.

use tidewatch_services::{Kafka, Postgres, unique_name};

use crate::broker::{Topic, now_ms};
use crate::running::{RULE, Running, brief, event};
use crate::support::Sandbox;

#[test]
#[ignore = "needs the services: run services/run test"]
fn the_java_client_s_messages_are_read_in_every_codec_and_ours_lie_where_it_would_put_them() {
    let (sandbox, kafka, then) = (Sandbox::new(), Kafka::shared(), now_ms() - 60_000);
    let (orders, alerts) = (Topic::new(&kafka, 7), Topic::new(&kafka, 7));
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        let keys = Vec::from_iter((0..20).map(|order| format!("größe-{codec}-{order}")));
        let values = Vec::from_iter(keys.iter().map(|key| event(key, "create", then)));
        let messages =
            Vec::from_iter(keys.iter().zip(&values).map(|(key, value)| (Some(key.as_str()), value.as_str())));
        kafka.java_produce(&orders.name, codec, &messages);
    }
    let run = sandbox.run(&format!(
        "deadline {} {RULE} --within 1s --until now --output {}",
        orders.url(),
        alerts.url()
    ));
    assert_eq!(run.status, 0, "{}", run.stderr);
    let [theirs, ours] = [&orders, &alerts].map(|topic| kafka.java_consume(&topic.name));
    let places = |messages: &[tidewatch_services::JavaMessage]| {
        std::collections::BTreeSet::from_iter(messages.iter().map(|it| (it.key.clone(), it.partition)))
    };
    assert_eq!((ours.len(), places(&ours)), (100, places(&theirs)));
    for message in ours {
        let line: serde_json::Value = serde_json::from_str(&message.value).unwrap();
        assert_eq!(
            (line["outcome"].as_str(), line["key"].as_str()),
            (Some("timed_out"), message.key.as_deref())
        );
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn tls_and_each_sasl_mechanism_work_in_and_out_and_no_password_is_shown_or_stored() {
    let kafka = Kafka::shared();
    let (orders, alerts, password) = (Topic::new(&kafka, 1), Topic::new(&kafka, 1), kafka.password());
    orders.send(0, [event("a", "create", now_ms() - 60_000)]);
    let run = |address: &str, settings: &str, password: &str| {
        let sandbox = Sandbox::new().with("client.properties", settings);
        let topics = format!("kafka://{address}/{} --output kafka://{address}/{}", orders.name, alerts.name);
        let mut command = sandbox.command(&format!(
            "deadline {topics} {RULE} --within 1s --until now --state state --kafka-config client.properties"
        ));
        let output = command.env("PASSWORD", password).output().unwrap();
        let stored = std::fs::read_dir(sandbox.path("state"))
            .unwrap()
            .flat_map(|file| std::fs::read(file.unwrap().path()).unwrap());
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            !stderr.contains(password)
                && !String::from_utf8_lossy(&Vec::from_iter(stored)).contains(password)
        );
        (output.status.code().unwrap(), stderr)
    };
    let trust = format!("ssl.ca.location={}\n", kafka.ca_file().display());
    let sasl = |mechanism| {
        let login = format!("sasl.username={}\nsasl.password=${{env:PASSWORD}}", kafka.user());
        format!(
            "{trust}security.protocol=SASL_SSL\ncompression.type=zstd\nsasl.mechanism={mechanism}\n{login}"
        )
    };
    assert_eq!(run(&kafka.tls_address(), &format!("{trust}security.protocol=SSL"), &password).0, 0);
    for mechanism in ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] {
        let (status, stderr) = run(&kafka.sasl_address(), &sasl(mechanism), &password);
        assert_eq!(status, 0, "{stderr}");
        let (status, stderr) = run(&kafka.sasl_address(), &sasl(mechanism), "not-the-password");
        assert!(status == 1 && stderr.contains("uthentication"), "{stderr}");
    }
    assert_eq!(brief(&alerts.committed_lines()), ["timed_out a"; 4]);
    let (status, stderr) = run(&kafka.tls_address(), "security.protocol=SSL", &password);
    assert!(status == 1 && stderr.contains("verify failed"), "{stderr}");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_job_waits_for_brokers_that_are_down_when_it_starts() {
    let kafka = Kafka::private();
    let (orders, alerts) = (Topic::new(&kafka, 1), Topic::new(&kafka, 1));
    let sandbox = Sandbox::new().with("in", event("of a file", "create", now_ms() - 60_000));
    orders.send(0, [event("of a topic", "create", now_ms() - 60_000)]);
    kafka.kill();
    let start = |input: &str| {
        Running::spawn(
            &sandbox,
            sandbox.command(&format!(
                "deadline {input} {RULE} --within 1s --until now --output {}",
                alerts.url()
            )),
        )
    };
    let mut jobs = [start("in"), start(&orders.url())];
    jobs.iter_mut().for_each(|job| job.await_notice("can't be reached"));
    kafka.start();
    jobs.iter_mut().for_each(|job| assert_eq!(job.await_status(), 0, "{}", job.notices()));
    assert_eq!(brief(&alerts.committed_lines()), ["timed_out of a file", "timed_out of a topic"]);
}

#[test]
fn a_password_in_an_address_is_refused_and_not_repeated() {
    let sandbox = Sandbox::new().with("in", event("a", "create", 0));
    for scheme in ["kafka", "postgres", "http", "ftp"] {
        let address = format!("{scheme}://me:hunter2@127.0.0.1:1/name");
        for places in [format!("in --output {address}"), format!("{address} --output out")] {
            let run = sandbox.run(&format!("deadline {places} {RULE} --within 1s --until now"));
            assert!(run.status == 2 && !run.stderr.contains("hunter2"), "{}", run.stderr);
        }
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn libpq_s_variables_are_honoured_or_refused_by_name() {
    let (postgres, table) = (Postgres::shared(), unique_name("outcomes"));
    let sandbox = Sandbox::new().with(
        "in",
        [event("a", "create", 1_700_000_000_000), event("a", "pay", 1_700_000_060_000)].join("\n"),
    );
    let (address, password) = (postgres.address(), postgres.password());
    let (host, port) = address.split_once(':').unwrap();
    let run = |more: &[(&str, &str)]| {
        let mut command =
            sandbox.command(&format!("deadline in {RULE} --within 1s --output postgres:// --table {table}"));
        command.envs([
            ("PGHOST", host),
            ("PGPORT", port),
            ("PGUSER", "tidewatch"),
            ("PGPASSWORD", &password),
        ]);
        String::from_utf8(command.envs(more.iter().copied()).output().unwrap().stderr).unwrap()
    };
    let refusals: [(&[_], _); 4] = [
        (&[("PGDATABASE", "absent")], "database \"absent\" does not exist"),
        (&[("PGCHANNELBINDING", "require"), ("PGSSLMODE", "disable")], "channel binding"),
        (&[("PGCHANNELBINDING", "always")], "PGCHANNELBINDING"),
        (&[("PGSERVICE", "shop")], "PGSERVICE"),
    ];
    for (variables, words) in refusals {
        let said = run(variables);
        assert!(said.contains(words), "{said}");
    }
    run(&[]);
    let session = "concat_ws(' ', current_setting('TimeZone'), current_setting('application_name'))";
    postgres.psql(&format!("TRUNCATE {table}; ALTER TABLE {table} ADD session text DEFAULT {session}"));
    run(&[
        ("PGTZ", "Asia/Tokyo"),
        ("PGAPPNAME", "it's us"),
        ("PGREQUIRESSL", "1"),
        ("PGCHANNELBINDING", "require"),
    ]);
    assert_eq!(postgres.psql(&format!("SELECT DISTINCT session FROM {table}")), "Asia/Tokyo it's us\n");
}
