//! Avro, Protobuf and JSON Schema in Kafka, as Confluent's serializers write them.

use std::path::{Path, PathBuf};

use rustix::process::Signal;
use serde_json::{Value, json};
use tidewatch_services::{Kafka, Registry, free_address};

use crate::broker::{Topic, now_ms};
use crate::running::{RULE, Running, brief, event, parse_lines, pause_ms};
use crate::support::{Run, Sandbox};

/// 2026-03-01T10:00:00Z.
const TEN: i64 = 1_772_359_200_000;
const MINUTE: i64 = 60_000;
const TO_THE_END: &str = "--within 30m --until 2026-03-02T00:00:00Z";

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/schemas")
}

/// Writes messages in the form that `services/serializers.py` describes, each to its topic.
pub fn write<'a>(registry: &Registry, messages: impl IntoIterator<Item = (&'a Topic, Value)>) {
    let line = |(topic, mut message): (&Topic, Value)| {
        message["topic"] = topic.name.clone().into();
        format!("{message}\n")
    };
    registry.serialize(&Kafka::shared(), &folder(), &String::from_iter(messages.into_iter().map(line)));
}

/// An event of [`RULE`] as a key's or a value's `part`, which names its schema.
fn order(part: &Value, id: &str, kind: &str, at_ms: i64) -> Value {
    let mut part = part.clone();
    let text =
        tidewatch_formats::time::UtcText::of(tidewatch::EventTime::from_unix_millis(at_ms)).to_string();
    let at = if part["schema"].as_str().unwrap().ends_with(".avsc") { json!(at_ms) } else { json!(text) };
    part["data"] = json!({ "id": id, "type": kind, "at": at });
    part
}

fn avro(id: &str, kind: &str, at_ms: i64) -> Value {
    json!({ "value": order(&json!({ "schema": "order.avsc" }), id, kind, at_ms) })
}

#[track_caller]
fn lines_of(run: &Run) -> Vec<Value> {
    assert!(!run.stdout.is_empty(), "{}", run.stderr);
    run.lines()
}

fn line<'a>(lines: &'a [Value], outcome: &str) -> &'a Value {
    lines
        .iter()
        .find(|line| line["outcome"] == outcome)
        .unwrap_or_else(|| panic!("no {outcome} in {lines:?}"))
}

fn reasons(run: &Run) -> Vec<String> {
    run.lines().iter().filter_map(|line| line["reason"].as_str().map(str::to_owned)).collect()
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn every_encoding_gives_the_outcomes_of_the_same_events_in_a_file_through_a_change_of_schema() {
    let (kafka, registry) = (Kafka::shared(), Registry::private());
    let events =
        [("a", "create", 0), ("b", "create", 1), ("c", "create", 2), ("a", "pay", 20), ("b", "pay", 40)];
    let events = events.map(|(id, kind, minutes)| (id, kind, TEN + minutes * MINUTE));
    let sandbox = Sandbox::new().with("in", events.map(|(id, kind, at)| event(id, kind, at)).join("\n"));
    let expected = sandbox.run(&format!("deadline in {RULE} {TO_THE_END}")).outcomes();
    assert_eq!(expected.len(), 4);

    let (by_registry, schemas) =
        (format!("--schema-registry {}", registry.url()), folder().display().to_string());
    let (avro, protobuf) =
        (["order.avsc", "order-v2.avsc"], ["shop/order.proto#Event", "shop/order.proto#Billing.Payment"]);
    // The schemas of the creates and of the pays, how they are named, and the options that read them.
    let encodings = [
        (avro, "prefix", by_registry.clone()),
        (avro, "header", by_registry.clone()),
        (protobuf, "prefix", by_registry.clone()),
        (protobuf, "header", by_registry.clone()),
        (["order.json"; 2], "prefix", by_registry.clone()),
        (["order.json", "order.avsc"], "prefix", by_registry),
        (["order.avsc"; 2], "none", format!("--schema {schemas}/order.avsc")),
        (avro, "fingerprint", format!("--schema {schemas}/order.avsc --schema {schemas}/order-v2.avsc")),
        (protobuf, "none", format!("--schema {schemas}/shop/order.proto#Event")),
        (["order.json"; 2], "prefix", format!("--schema {schemas}/order.json")),
    ];
    let topics = encodings.each_ref().map(|_| Topic::new(&kafka, 1));
    let messages = topics.iter().zip(&encodings).flat_map(|(topic, (versions, naming, _))| {
        events.map(|(id, kind, at)| {
            let part = json!({ "schema": versions[usize::from(kind == "pay")], "id": naming });
            (topic, json!({ "value": order(&part, id, kind, at) }))
        })
    });
    write(&registry, messages);
    for (topic, (versions, naming, options)) in topics.iter().zip(&encodings) {
        for keep in ["", "--keep type"] {
            let run = sandbox.run(&format!("deadline {} {RULE} {TO_THE_END} {options} {keep}", topic.url()));
            assert_eq!(
                (run.status, run.outcomes()),
                (0, expected.clone()),
                "{versions:?} {naming}: {}",
                run.stderr
            );
            assert_eq!(line(&run.lines(), "timed_out")["event"]["type"], "create");
        }
    }

    let read = |index: usize, options: &str| {
        sandbox.run(&format!("deadline {} {RULE} {TO_THE_END} {options}", topics[index].url()))
    };
    let one_version = format!("--schema {schemas}/order.avsc");
    for (index, options) in [(0, ""), (1, ""), (2, ""), (4, ""), (0, &one_version)] {
        read(index, options).assert_stopped(2, "with --schema-registry");
    }
    assert_eq!(
        reasons(&read(7, &one_version)),
        ["it names another version of its Avro schema: give --schema once for each version"; 2]
    );
    for bare in [6, 8] {
        let found = reasons(&read(bare, ""));
        assert!(found.len() == 5 && found.iter().all(|it| it.contains("give --schema,")), "{found:?}");
    }
    read(8, &format!("--schema {schemas}/shop/order.proto"))
        .assert_stopped(2, "It has: `shop.Event`, `shop.Key`");
    // A rule that needs nothing of the values takes them as they are.
    let opaque = sandbox.run(&format!("silence {} --within 1d --until now", topics[0].url()));
    assert_eq!((opaque.status, reasons(&opaque).len()), (0, 0), "{}", opaque.stderr);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_record_that_begins_like_a_prefix_is_read_by_its_header() {
    let (kafka, registry) = (Kafka::shared(), Registry::private());
    let orders = Topic::new(&kafka, 1);
    let message = |(naming, id, kind)| {
        // These five numbers are written as the prefix of schema 1 is.
        let data = json!({ "a": 0, "b": 0, "c": 0, "d": 0, "e": -1, "id": id, "type": kind, "at": TEN });
        (&orders, json!({ "value": { "schema": "counts.avsc", "id": naming, "data": data } }))
    };
    let events = [
        ("prefix", "a", "create"),
        ("prefix", "b", "create"),
        ("header", "a", "pay"),
        ("header", "c", "create"),
        ("prefix", "b", "pay"),
    ];
    write(&registry, events.map(message));
    for keep in ["", "--keep type"] {
        let options = format!("{RULE} {TO_THE_END} --schema-registry {} {keep}", registry.url());
        let lines = lines_of(&Sandbox::new().run(&format!("deadline {} {options}", orders.url())));
        assert_eq!(brief(&lines), ["completed a", "completed b", "timed_out c"]);
    }
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn references_are_followed_and_times_decimals_and_defaults_keep_their_meaning() {
    let (kafka, registry, sandbox) = (Kafka::shared(), Registry::private(), Sandbox::new());
    let (of_avro, of_protobuf) = (Topic::new(&kafka, 1), Topic::new(&kafka, 1));
    let either = |name: &str, amount: &str, at_ms: i64| {
        let record =
            json!({ "id": 7, "at": at_ms * 1000 + 250, "total": { "amount": { "$decimal": amount } } });
        let references = ["money.avsc", "placed.avsc", "paid.avsc"];
        json!({ "value": { "schema": "either.avsc", "references": references, "data": { "$branch": [name, record] } } })
    };
    let mut payment =
        order(&json!({ "schema": "shop/order.proto#Billing.Payment", "as_text": true }), "a", "create", TEN);
    payment["data"]["total"] = json!({ "currencyCode": "EUR", "units": "12" });
    write(
        &registry,
        [
            // It was placed at 11:00 in Paris.
            (&of_avro, either("shop.Placed", "100.30", TEN + 60 * MINUTE)),
            (&of_avro, either("shop.Paid", "100.10", TEN + MINUTE)),
            (&of_avro, either("shop.Paid", "0.20", TEN + 2 * MINUTE)),
            (&of_protobuf, json!({ "value": payment })),
        ],
    );
    let options = format!("{TO_THE_END} --schema-registry {}", registry.url());
    let rule = "--key id --time at --start @schema=shop.Placed --end @schema=shop.Paid --amount total.amount";
    let run = sandbox.run(&format!("deadline {} {rule} {options} --time-zone Europe/Paris", of_avro.url()));
    assert_eq!(
        run.outcomes(),
        ["completed 7 2026-03-01T10:02:00.000Z", "partial 7 2026-03-01T10:01:00.000Z"],
        "{}",
        run.stderr
    );
    assert!(
        run.stdout.contains(r#"{"id":7,"at":"2026-03-01T11:00:00.00025","total":{"amount":100.30}}"#),
        "{}",
        run.stdout
    );

    let rule = "--key id --time at --start '(retries = 0 AND total.units = 12)' --end type=pay";
    let lines = lines_of(&sandbox.run(&format!("deadline {} {rule} {options}", of_protobuf.url())));
    let total = json!({ "currency_code": "EUR", "units": 12, "nanos": 0 });
    let expected =
        json!({ "id": "a", "type": "create", "at": "2026-03-01T10:00:00Z", "total": total, "retries": 0 });
    assert_eq!(line(&lines, "timed_out")["event"], expected);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn keys_of_any_encoding_match_and_headers_are_fields() {
    let (kafka, registry, sandbox) = (Kafka::shared(), Registry::private(), Sandbox::new());
    let (orders, lines, bare) = (Topic::new(&kafka, 1), Topic::new(&kafka, 1), Topic::new(&kafka, 1));
    let message = |key: Value, kind: &str| {
        let headers =
            json!([["ce-type", "first"], ["Ce-Type", kind], ["trace", { "hex": "00ff" }], ["none", null]]);
        json!({ "key": key, "headers": headers, "value": json!({ "at": TEN }).to_string() })
    };
    let of_line = |line: i32| json!({ "schema": "line-key.avsc", "data": { "order": "a", "line": line } });
    let messages = [
        (&orders, message(json!({ "schema": "key.avsc", "data": { "order": "a" } }), "create")),
        (
            &orders,
            message(json!({ "schema": "key.avsc", "data": { "order": "b" }, "id": "header" }), "create"),
        ),
        // A serialized number, which begins as a prefix does.
        (&orders, message(json!({ "hex": "0000019c0000002a" }), "create")),
        (&orders, message(json!({ "schema": "shop/order.proto#Key", "data": { "number": "a" } }), "pay")),
        (&orders, message(json!("b"), "pay")),
        (&lines, message(of_line(1), "create")),
        (&lines, message(of_line(2), "pay")),
        (&bare, message(json!({ "schema": "key.avsc", "data": { "order": "a" }, "id": "none" }), "create")),
    ];
    write(&registry, messages);
    let read = |topic: &Topic, options: &str| {
        let rule = "--time at --start @header.ce-type=create --end @header.ce-type=pay";
        let registry = registry.url();
        lines_of(&sandbox.run(&format!(
            "deadline {} {rule} {TO_THE_END} --schema-registry {registry} {options}",
            topic.url()
        )))
    };
    let found = read(&orders, "--keep @header.trace,@header.none,@header.absent,@topic");
    assert_eq!(brief(&found), ["completed a", "completed b", "timed_out 0x0000019c0000002a"]);
    assert_eq!(
        line(&found, "timed_out")["event"],
        json!({ "@header.trace": "0x00ff", "@topic": orders.name })
    );
    assert_eq!(brief(&read(&lines, "--key @key.order")), ["completed a"]);
    assert_eq!(
        brief(&read(&lines, "")),
        [r#"timed_out {"line":1,"order":"a"}"#, r#"unmatched {"line":2,"order":"a"}"#]
    );
    assert_eq!(
        brief(&read(&bare, &format!("--key-schema {}/key.avsc", folder().display()))),
        ["timed_out a"]
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_message_that_cannot_be_read_is_rejected_and_its_case_does_not_time_out() {
    let (kafka, registry, sandbox) = (Kafka::shared(), Registry::private(), Sandbox::new());
    let orders = Topic::new(&kafka, 1);
    let cut = |schema: &str, id| json!({ "value": order(&json!({ "schema": schema, "cut": 2 }), id, "pay", TEN + MINUTE) });
    let messages = [
        avro("a", "create", TEN),
        avro("b", "create", TEN),
        avro("c", "create", TEN),
        cut("order.avsc", "a"),
        cut("shop/order.proto#Event", "b"),
        json!({ "value": { "hex": "00000003e702" } }),
        json!({ "key": "a tombstone" }),
    ];
    write(&registry, messages.map(|message| (&orders, message)));
    let run = sandbox.run(&format!(
        "deadline {} {RULE} {TO_THE_END} --schema-registry {} --skip-lost",
        orders.url(),
        registry.url()
    ));
    let mut found = reasons(&run);
    found.sort();
    assert_eq!(found[0], "it doesn't fit schema 1 of the registry: it ends too soon");
    assert_eq!(
        found[2],
        format!("it names schema 999, which the schema registry at {} doesn't have", registry.url())
    );
    let decided =
        Vec::from_iter(brief(&run.lines()).into_iter().filter(|line| !line.starts_with("rejected")));
    assert_eq!(
        (found.len(), decided),
        (3, ["timed_out c", "undecided a", "undecided b"].map(String::from).into())
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_job_without_the_right_registry_ends_and_the_next_run_misses_nothing() {
    let (kafka, registry, empty) = (Kafka::shared(), Registry::private(), Registry::private());
    let (orders, sandbox) = (Topic::new(&kafka, 1), Sandbox::new());
    write(&registry, [avro("a", "create", TEN), avro("a", "pay", TEN + MINUTE)].map(|it| (&orders, it)));
    let args = format!("deadline {} {RULE} --within 30m --from earliest --state state", orders.url());
    let with = |urls: &str| format!("{args} --schema-registry {urls}");
    sandbox.run(&args).assert_stopped(2, "with --schema-registry");
    sandbox.run(&with(&format!("{}/wrong", registry.url()))).assert_stopped(1, "the path in its address");
    sandbox.run(&with(&empty.url())).assert_stopped(1, "doesn't have (see --skip-lost)");
    let mut job = Running::start(&sandbox, &with(&format!("{},{}", empty.url(), registry.url())));
    assert_eq!(job.await_lines(1), ["completed a"]);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn an_end_that_cannot_be_decoded_is_undecided_by_its_key_and_no_key_is_respelled() {
    let (kafka, registry, sandbox) = (Kafka::shared(), Registry::private(), Sandbox::new());
    let [framed, bare, keys] = [(); 3].map(|()| Topic::new(&kafka, 1));
    let keyed = |key: Value, value: Value| json!({ "key": key, "value": value });
    let of = |schema: &str, naming: &str, id: &str, kind: &str| {
        keyed(json!(id), order(&json!({ "schema": schema, "id": naming }), id, kind, TEN))
    };
    let start = |hex: &str| keyed(json!({ "hex": hex }), json!(event("x", "create", TEN)));
    // Two numbers, of which the first seems to name the schema that the registry has, and a UUID.
    let plain = ["0000000001ffffff", "00000003e7000001", "00c1a2b3c4d5e6f708192a3b4c5d6e7f"];
    let messages = [
        (&framed, of("order.avsc", "prefix", "a", "create")),
        (&framed, keyed(json!("a"), json!({ "hex": "00000003e702" }))),
        (&bare, of("order.avsc", "none", "a", "create")),
        (&bare, of("order.avsc", "none", "b", "create")),
        (&bare, keyed(json!("a"), json!({ "hex": "0261000202" }))),
        (&keys, start("00000003e70261")),
    ];
    write(&registry, plain.map(|hex| (&keys, start(hex))).into_iter().chain(messages));
    let run = |topic: &Topic, options: &str| {
        let rule = "--time at --start type=create --end type=pay";
        sandbox.run(&format!("deadline {} {rule} {TO_THE_END} {options}", topic.url()))
    };
    let by_registry = format!("--schema-registry {}", registry.url());
    let skipping = format!("{by_registry} --skip-lost");
    assert_eq!(brief(&lines_of(&run(&framed, &skipping))), ["rejected a", "undecided a"]);
    // Read with this schema, the last message seems to be a start with a byte too many.
    let lines = lines_of(&run(&bare, &format!("--schema {}/order.avsc", folder().display())));
    assert_eq!(brief(&lines), ["rejected a", "timed_out b", "undecided a"]);
    assert_eq!(line(&lines, "rejected")["raw"], "\u{2}a\0\u{2}\u{2}");

    run(&keys, &by_registry).assert_stopped(1, "offset 3: its key can't be read, as it names schema 999");
    let skipped = run(&keys, &skipping);
    assert_eq!(brief(&skipped.lines())[1..], plain.map(|hex| format!("timed_out 0x{hex}")));
    assert!(reasons(&skipped)[0].starts_with("its key can't be read"));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn time_waits_for_a_registry_that_is_down_and_a_kill_meanwhile_loses_nothing() {
    let (kafka, registry, sandbox) = (Kafka::shared(), Registry::private(), Sandbox::new());
    let (orders, staged) = (Topic::new(&kafka, 2), Topic::new(&kafka, 1));
    let args = format!(
        "deadline {} {RULE} --within 2s --max-delay 0s --grace 0s --from earliest --state state --output out --schema-registry {}",
        orders.url(),
        registry.url()
    );
    let out = || brief(&parse_lines(&std::fs::read_to_string(sandbox.path("out")).unwrap_or_default()));
    let mut job = Running::start(&sandbox, &args);
    // The payment's schema is registered beforehand, and the job has not seen it when the registry goes down.
    let at = now_ms();
    write(
        &registry,
        [(&staged, json!({ "value": order(&json!({ "schema": "order-v2.avsc" }), "a", "pay", at + 1000) }))],
    );
    let (reader, _) = staged.reader("read_committed");
    let payment = reader.poll(crate::broker::PATIENCE).unwrap().unwrap();
    let payment = rdkafka::Message::payload(&payment).unwrap();
    registry.kill();
    orders.send_bytes(1, payment);
    job.await_notice("can't be reached, and time waits for it");
    // These are JSON, in another partition, and far past their deadline by now.
    orders.send(0, [event("a", "create", at), event("b", "create", at), event("c", "create", now_ms())]);
    pause_ms(3000);
    job.signal(Signal::KILL);
    drop(job);
    let mut job = Running::start(&sandbox, &args);
    job.await_notice("can't be reached, and time waits for it");
    assert_eq!(out(), [""; 0]);
    registry.start();
    job.until(|_| out().len() >= 3);
    assert!(job.notices().contains("is reached again"), "{}", job.notices());
    job.stop();
    assert_eq!(
        Vec::from_iter(out().iter().map(|it| it.trim_end_matches(" quiet"))),
        ["completed a", "timed_out b", "timed_out c"]
    );
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_job_that_is_killed_again_and_again_writes_each_outcome_once() {
    let (kafka, registry) = (Kafka::shared(), Registry::private());
    let kills = std::env::var("KILLS").map_or(3, |it| it.parse().unwrap());
    let orders = Topic::new(&kafka, 2);
    let schemas = ["order.avsc", "order-v2.avsc", "shop/order.proto#Event", "order.json"];
    let (mut file, mut rounds) = (String::new(), vec![Vec::new(); kills + 1]);
    for number in 0..600 * rounds.len() {
        let (id, kind) =
            (format!("o{}", number / 2), if number % 2 == 0 || number % 7 == 0 { "create" } else { "pay" });
        let (at, part) =
            (TEN + number as i64 * 1000, json!({ "schema": schemas[number / 150 % schemas.len()] }));
        file += &(event(&id, kind, at) + "\n");
        rounds[number / 600]
            .push((&orders, json!({ "partition": number % 2, "value": order(&part, &id, kind, at) })));
    }
    let sandbox = Sandbox::new().with("in", file);
    let expected = brief(&sandbox.run(&format!("deadline in {RULE} --within 1m --until now")).lines());
    let options = format!(
        "--from earliest --state state --output out --checkpoint-every 100ms --schema-registry {}",
        registry.url()
    );
    let args = format!("deadline {} {RULE} --within 1m --no-quiet {options}", orders.url());
    let out = || brief(&parse_lines(&std::fs::read_to_string(sandbox.path("out")).unwrap_or_default()));
    let later = |partition| {
        (&orders, json!({ "partition": partition, "value": event("z", "other", now_ms() - MINUTE) }))
    };
    // These bring the clock past the last deadlines. One alone would be taken for a wild timestamp.
    rounds[kills].extend((0..10).map(|number| later(number % 2)));
    for (round, messages) in rounds.into_iter().enumerate() {
        write(&registry, messages);
        let (before, mut job) = (out().len(), Running::start(&sandbox, &args));
        match round {
            _ if round == kills => job.until(|_| out().len() >= expected.len()),
            _ if round % 2 == 0 => job.until(|_| out().len() > before),
            _ => pause_ms(round as u64 * 37 % 400),
        }
    }
    assert_eq!(out(), expected);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_registry_is_reached_by_tls_with_each_kind_of_login_and_a_refusal_ends_the_job() {
    let (kafka, registry) = (Kafka::shared(), Registry::private());
    let orders = Topic::new(&kafka, 1);
    write(&registry, [(&orders, avro("a", "create", TEN))]);
    let (user, password, ca) =
        (registry.user(), registry.password(), registry.ca_file().display().to_string());
    let run = |url: &str, settings: &str| {
        let options = format!("--kafka-config client.properties --schema-registry {url}");
        let run = Sandbox::new()
            .with("client.properties", settings)
            .run(&format!("deadline {} {RULE} {TO_THE_END} {options}", orders.url()));
        assert!(!run.stderr.contains(&password) && !run.stderr.contains("hunter2"), "{}", run.stderr);
        run
    };
    let (tls, trust) = (registry.tls_url(), format!("schema.registry.ssl.ca.location={ca}\n"));
    let oauth = format!(
        "{trust}bearer.auth.credentials.source=OAUTHBEARER\nbearer.auth.issuer.endpoint.url={}\nbearer.auth.client.id={user}\n",
        registry.token_url(60)
    );
    let identity = format!("schema.registry.ssl.keystore.location={}", registry.certificate_file().display());
    for (url, settings) in [
        (&tls, format!("{trust}basic.auth.user.info={user}:{password}")),
        (
            &tls,
            format!(
                "schema.registry.ssl.truststore.location={ca}\nbasic.auth.credentials.source=SASL_INHERIT\n\
                 sasl.jaas.config=PlainLoginModule required username='{user}' password='{password}';"
            ),
        ),
        (&tls, format!("{oauth}bearer.auth.client.secret={password}")),
        (&registry.mutual_tls_url(), format!("{trust}{identity}")),
        (&format!("http://{},{}/", free_address(), registry.url()), String::new()),
    ] {
        assert_eq!(brief(&lines_of(&run(url, &settings))), ["timed_out a"]);
    }
    run(&tls, &trust).assert_stopped(1, "it needs a login");
    run(&tls, &format!("{trust}basic.auth.user.info={user}:hunter2"))
        .assert_stopped(1, "it refuses the login");
    run(&tls, &format!("{trust}bearer.auth.token=hunter2")).assert_stopped(1, "it refuses the login");
    run(&tls, &format!("{oauth}bearer.auth.client.secret=hunter2"))
        .assert_stopped(1, "it refuses the client");
    run(&tls, &format!("basic.auth.user.info={user}:{password}"))
        .assert_stopped(1, "certificate verify failed");
    run(&tls.replace("//", "//me:hunter2@"), "").assert_stopped(2, "takes no user, password or query");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn check_shows_decoded_records_and_names_what_is_wrong() {
    let (kafka, registry) = (Kafka::shared(), Registry::private());
    let orders = Topic::new(&kafka, 1);
    write(&registry, [(&orders, avro("a", "create", TEN))]);
    let check = |key: &str, setting: &str| {
        let job = format!(
            "state = 'state'\n[source.orders]\ninput = '{}'\nkey = '{key}'\ntime = 'at'\nkeep = ['type']\n{setting}\n\
             [deadline.unpaid]\nstart = 'type=create'\nend = 'type=pay'\nwithin = '30m'\n",
            orders.url()
        );
        let run = Sandbox::new().with("job.toml", job).run("check job.toml");
        (run.status == 0, run.stdout + &run.stderr)
    };
    let setting = format!("schema_registry = '{}'", registry.url());
    let expect = |(passed, shown): (bool, String), should_pass: bool, says: &str| {
        assert!(passed == should_pass && shown.contains(says), "{shown}");
    };
    expect(check("id", &setting), true, "start of `a` at 2026-03-01T10:00:00.000Z");
    expect(check("order_id", &setting), false, "`at`, `id`, `type`");
    expect(check("id", ""), false, "of a schema registry: give the registry's address");
    registry.kill();
    expect(check("id", &setting), false, "can't be reached");
}
