//! Follows each page of the guide, with the real programs that it names. Only addresses are replaced.

use serde_json::Value;
use tidewatch_services::{Kafka, Postgres, unique_name};

use super::page::{pages, root};
use super::reader::Reader;
use crate::stand_ins::{SECRET, StandIn};
use crate::support::eventually;

/// A test for each page that starts or brings all that it needs.
macro_rules! follow {
    ($($test:ident: $page:literal,)*) => {$(
        #[test]
        #[ignore = "needs the services: run services/run test"]
        fn $test() {
            assert!(!Reader::of($page).follow().is_empty());
        }
    )*};
}

follow! {
    the_tutorial_goes_from_a_file_to_a_live_alert: "tutorial",
    overdue_cases_are_listed: "overdue",
    an_unpaid_order_gets_a_reminder_and_times_out: "unpaid-orders",
    each_step_of_an_order_has_its_own_limit: "order-steps",
    a_support_sla_counts_business_hours: "support-sla",
    silent_devices_are_found_in_a_file_and_through_mosquitto: "device-fleet",
    a_case_is_cancelled_by_hand: "cancel-by-hand",
    duckdb_reports_breaches_by_region: "breach-report",
    the_notebook_runs: "notebook",
}

#[test]
fn the_shell_gets_its_completions() {
    assert!(Reader::of("install").follow().contains(env!("CARGO_PKG_VERSION")));
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_nightly_job_is_watched_by_its_pings() {
    let shown = Reader::of("nightly-job").follow();
    assert!(shown.contains(" 03:10:00"), "{shown}");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn a_postgres_table_is_read_and_followed() {
    let postgres = Postgres::private();
    let mut reader = Reader::of("postgres").with("5433", postgres.address().split_once(':').unwrap().1);
    // As `services/run up` leaves it.
    let facts = format!("password={}\n", postgres.password());
    reader.sandbox = reader.sandbox.with("target/services/up/postgres/facts", facts);
    reader.follow();
    assert_eq!(postgres.psql("SELECT count(*) FROM pg_replication_slots").trim(), "0");
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn debezium_s_messages_are_read_from_kafka() {
    let reader = Reader::of("debezium")
        .with("localhost:9092", &Kafka::shared().address())
        .with("shop.public.orders", &unique_name("shop.public.orders"));
    std::os::unix::fs::symlink(root().join("services"), reader.sandbox.path("services")).unwrap();
    assert!(reader.follow().contains("completed_late"));
}

#[test]
fn the_debezium_example_is_the_recording_with_other_commit_times() {
    let messages = |file: &str, part: &str| {
        let message = |line: &str| {
            let [key, mut value] = <[_; 2]>::from(line.split_once('\t').unwrap()).map(|json| {
                json.parse::<Value>().ok().and_then(|it| it.pointer(part).cloned()).unwrap_or_default()
            });
            for holder in ["", "/source"] {
                let members = value.pointer_mut(holder).and_then(Value::as_object_mut);
                members.into_iter().for_each(|members| members.retain(|name, _| !name.starts_with("ts_")));
            }
            (key, value)
        };
        let mut messages =
            Vec::from_iter(std::fs::read_to_string(root().join(file)).unwrap().lines().map(message));
        // Kafka keeps only each key's order.
        messages.sort_by_key(|(key, _)| key.to_string());
        messages
    };
    let recorded = messages("crates/tidewatch-cli/tests/schemas/debezium.tsv", "/payload");
    assert_eq!(messages("examples/debezium.tsv", ""), recorded);
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn slack_and_pagerduty_get_their_alerts() {
    let (slack, pagerduty) = (StandIn::slack(), StandIn::pagerduty());
    let reader = Reader::of("slack-pagerduty")
        .with("https://hooks.slack.com/services/YOUR/WEBHOOK/PATH", &slack.url)
        .with("https://events.pagerduty.com", &pagerduty.url)
        .with("YOUR_INTEGRATION_KEY", SECRET);
    reader.follow_and(|stop| {
        eventually(|| stop == 1 || slack.taken().len() == 2 && pagerduty.taken().len() == 3)
    });
    let texts = Vec::from_iter(slack.taken().iter().map(|it| it["text"].as_str().unwrap().to_owned()));
    assert!(texts[0].starts_with("[TEST]") && texts[1].contains("timed_out: A2"), "{texts:?}");
    assert_eq!(pagerduty.open_incidents(), [texts[1].lines().next().unwrap()]);
    assert!([slack, pagerduty].iter().flat_map(StandIn::received).all(|request| request.is_taken));
}

#[test]
fn every_page_of_the_guide_is_followed() {
    for page in pages().iter().filter(|page| page.starts_with(root().join("docs/guide"))) {
        let name = format!("{:?}", page.file_stem().unwrap());
        assert!(include_str!("guide.rs").contains(&name), "no test follows {name}");
    }
}
