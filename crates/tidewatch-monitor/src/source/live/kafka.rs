//! A source's Kafka topics: subscribing, the checks at the start, and decoding a message.

use std::borrow::Cow;
use std::fmt::Write;

use encoding_rs::UTF_8;
use tidewatch::connector::Reminder;
use tidewatch::connector::{RecordTime, SourceOutput};
use tidewatch::{EventTime, Notifier};
use tidewatch_formats::{Framing, Layout, Syntax};
use tidewatch_kafka::{Cluster, Message, Start, Subscription, Topics};

use crate::decode::Disposition;
use crate::decode::live::{Content, Decoder, Envelope, Item};
use crate::error::{Error, Result};
use crate::event::Kind;
use crate::outcome::Position;
use crate::selection::Predicate;
use crate::watch::{Watch, read_instant};

pub(super) fn subscription(watch: &Watch, default_group: &str, notify: &Notifier) -> Result<Subscription> {
    let (source, mut topics, mut clusters) = (&watch.source, Vec::new(), Vec::<Cluster>::new());
    for input in source.inputs.iter().map(|input| input.to_string_lossy()) {
        if !input.starts_with("kafka://") {
            return Err(usage("Kafka and other inputs must be separate sources, in a job file"));
        }
        let (cluster, more) = Cluster::with_topics(&input).map_err(usage)?;
        clusters
            .extend(clusters.iter().all(|known| known.to_string() != cluster.to_string()).then_some(cluster));
        topics.extend(more);
    }
    let (Some(mut cluster), None) = (clusters.pop(), clusters.pop()) else {
        return Err(usage("topics on different brokers must be separate sources, in a job file"));
    };
    if let Some(path) = &source.kafka_config {
        cluster =
            cluster.with_properties_file(path).map_err(|cause| usage(format!("--kafka-config {cause}")))?;
    }
    let start = match source.from.as_deref().map(|from| from.trim().to_ascii_lowercase()).as_deref() {
        Some("earliest") => Start::Earliest,
        None if watch.config.until.is_some() => Start::Earliest,
        Some("latest") | None => Start::Latest,
        Some(_) => Start::At(read_instant(
            "--from",
            source.from.as_deref().unwrap_or_default(),
            &watch.config.times,
        )?),
    };
    let group = source.group.as_deref().unwrap_or(default_group);
    if source.group.is_none() && cluster.group().is_some() {
        notify.send(format!(
            "The group.id of --kafka-config may be another service's, so offsets go to {group}. --group names another."
        ));
    }
    let mut subscription = Subscription::new(cluster, topics).from(start).committing_to(group);
    if watch.config.until.is_some() {
        subscription = subscription.to_current_end();
    }
    Ok(if source.skip_lost { subscription.skipping_lost_messages() } else { subscription })
}

pub(super) fn connect_patiently(subscription: &Subscription, notify: &Notifier) -> Result<Topics> {
    let mut reminder = Reminder::default();
    let connected = subscription.connect_patiently(|cause| {
        if reminder.is_due() {
            notify.send(format!("an input can't be reached, and the job waits for it: {cause}. If its port needs TLS or SASL, give --kafka-config."));
        }
        true
    });
    connected.map_err(|cause| Error::Job(cause.into()))
}

/// Whether a message of this topic can end or cancel a case. Only a condition on `@topic` rules that out.
pub(super) fn may_hold_ends(watch: &Watch, topic: &str) -> bool {
    let selection = watch.config.selection();
    let mut closing = selection.events.iter().filter(|event| matches!(event.kind, Kind::End | Kind::Cancel));
    closing.any(|event| match &event.predicate {
        Predicate::Condition(field, condition) if selection.topic == Some(*field) => condition.accepts(topic),
        _ => true,
    })
}

/// A warning if compaction may delete ends before they are read.
pub(super) fn compaction_warning(topics: &Topics, watches: &[Watch]) -> Result<Option<String>> {
    let found = topics.compaction_warnings(|topic| watches.iter().any(|watch| may_hold_ends(watch, topic)));
    let found = found.map_err(|cause| Error::Job(cause.into()))?;
    Ok((!found.is_empty()).then(|| {
        format!(
            "{}. An end that gives way to a later message before it is read makes a false timeout: keep \
             min.compaction.lag.ms above the age of the oldest message that this job has to read.",
            found.join("; ")
        )
    }))
}

/// Whether the job has run before, as far as its consumer group shows.
pub(super) fn has_run_before(topics: &Topics, notify: &Notifier) -> Result<bool> {
    let found = topics.has_committed_offsets().map_err(|cause| Error::Job(cause.into()))?;
    if found.is_none() {
        notify.send(
            "The job lacks Describe on its consumer group, so it can't check whether it has run before and lost its state.",
        );
    }
    Ok(found.unwrap_or(false))
}

fn usage(message: impl ToString) -> Error {
    Error::Usage(message.to_string())
}

/// Calls `read` for each watch, with the message's value as that watch is to parse it. A tombstone gives no call.
pub(super) fn unwrap_message(
    watches: &[Watch],
    message: &Message,
    (now, clock): (EventTime, Option<EventTime>),
    mut read: impl FnMut(usize, &Layout, &[u8], &Envelope),
) {
    let Some(value) = message.value else { return };
    let position = || Position::Offset {
        topic: message.topic.into(),
        partition: message.partition,
        offset: message.offset,
    };
    let (key, own_time) = (key_text(message.key.unwrap_or_default()), message.timestamp);
    let envelope =
        Envelope { key: &key, topic: message.topic, own_time, arrival: now, now, clock, position: &position };
    for (index, watch) in watches.iter().enumerate() {
        let formats = &watch.config.formats;
        let decoded = (watch.encoding != UTF_8)
            .then(|| watch.encoding.decode_without_bom_handling_and_without_replacement(value));
        let mut value =
            Cow::Borrowed(decoded.as_ref().and_then(|text| text.as_deref()).map_or(value, str::as_bytes));
        // A heartbeat may be any bytes at all, if the rule needs only its key and its timestamp.
        if !formats.schema.has_pattern()
            && formats.selection.needs_no_field()
            && !value.trim_ascii_start().starts_with(b"{")
        {
            value = serde_json::json!({ "value": String::from_utf8_lossy(&value) })
                .to_string()
                .into_bytes()
                .into();
        }
        let syntax = if formats.schema.has_pattern() { Syntax::Pattern } else { Syntax::Json };
        read(index, &Layout::new(Framing::Whole, syntax), &value, &envelope);
    }
}

/// Spells a key that is not plain text, such as a serialized number, in hexadecimal, so that no two keys become one.
fn key_text(key: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(key) {
        Ok(text) if !text.contains(char::is_control) => text.into(),
        _ => key
            .iter()
            .fold("0x".to_owned(), |mut text, byte| {
                // Writing to a string can't fail.
                _ = write!(text, "{byte:02x}");
                text
            })
            .into(),
    }
}

pub(super) fn decode(decoder: &mut Decoder, message: &Message, out: &mut SourceOutput<Item>) {
    let (watches, mut items) = (decoder.watches.clone(), std::mem::take(&mut decoder.items));
    let time = (EventTime::from_unix_millis(out.now().unix_millis()).max(out.arrival_time()), out.clock());
    unwrap_message(&watches, message, time, |watch, layout, bytes, envelope| {
        decoder.decode(watch, layout, bytes, envelope, &mut items);
    });
    if items.is_empty() {
        let skipped = |watch| {
            (
                RecordTime::Unknown,
                Item { watch, disposition: Some(Disposition::Skipped), content: Content::Nothing },
            )
        };
        items.extend((0..watches.len()).map(skipped));
    }
    message.emit_all(out, items.drain(..));
    decoder.items = items;
}
