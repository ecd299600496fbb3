//! The library's JSON source and sink, on a real broker.

use rdkafka::Message;
use rdkafka::message::{Header as RawHeader, Headers, OwnedHeaders};
use serde::{Deserialize, Serialize};
use tidewatch::checkpoint::Checkpoints;
use tidewatch::connector::Collector;
use tidewatch::{EventTime, Job, Watermarks};
use tidewatch_kafka::{Cluster, Header, JsonMessage, KafkaSink, Start, Subscription};
use tidewatch_services::Kafka;

use crate::broker::{PATIENCE, Topic, now_ms};

#[derive(Serialize, Deserialize)]
struct Order {
    id: String,
    at: Option<EventTime>,
}

#[test]
#[ignore = "needs the services: run services/run test"]
fn json_is_copied_with_its_headers_and_its_event_time_and_the_rest_is_unreadable() {
    let (kafka, state) = (Kafka::shared(), tempfile::tempdir().unwrap());
    let (input, output, cluster) =
        (Topic::new(&kafka, 1), Topic::new(&kafka, 1), Cluster::new(kafka.address()));
    let (past, future) = (now_ms() - 60_000, now_ms() + 86_400_000);
    let headers = OwnedHeaders::new().insert(RawHeader { key: "trace", value: Some("t1") });
    input.queue(input.record(0).payload(&format!(r#"{{"id":"a","at":{past}}}"#)).headers(headers));
    input.queue(input.record(0).key("a tombstone"));
    input.send(0, [r#"{"id":"no time"}"#, "{", &format!(r#"{{"id":"b","at":{future}}}"#)]);

    let topics = Subscription::new(cluster.clone(), [&input.name]).from(Start::Earliest).to_current_end();
    let source = topics.connect().unwrap().json_source(|message: &JsonMessage<Order>| message.value.at);
    let sink = KafkaSink::json(cluster, &output.name, |(id, trace): &(String, Option<Vec<u8>>), draft| {
        draft.key = Some(id.clone().into());
        draft.headers.extend(trace.iter().map(|trace| Header::new("copied", trace.clone())));
    });
    let (job, errors) =
        (Job::new().with_checkpoints(Checkpoints::open(state.path()).unwrap()), Collector::new());
    let (orders, unreadable) = job.source("orders", source, Watermarks::in_order()).split_errors();
    unreadable.map(|it| it.position).sink("errors", errors.clone());
    let traced = orders.map(|it| (it.value.id.clone(), it.header("trace").map(<[u8]>::to_vec)));
    traced.sink_exactly_once("copies", sink.stamping_event_time());
    job.run().unwrap();

    assert_eq!(errors.take(), [1, 2, 3].map(|offset| format!("{}/0, offset {offset}", input.name)));
    let (reader, _) = output.reader("read_committed");
    let next = || std::iter::from_fn(|| reader.poll(PATIENCE)).find_map(Result::ok).unwrap().detach();
    let (first, second) = (next(), next());
    assert_eq!((first.key(), first.payload()), (Some(&b"a"[..]), Some(&br#"["a",[116,49]]"#[..])));
    assert_eq!(first.headers().unwrap().get(0), RawHeader { key: "copied", value: Some(&b"t1"[..]) });
    assert_eq!(first.timestamp().to_millis(), Some(past));
    assert!((past + 60_000..=now_ms()).contains(&second.timestamp().to_millis().unwrap()));
}
