//! A source's Kafka topics: subscribing, the checks at the start, and decoding a message.

use std::borrow::Cow;
use std::collections::BTreeMap;

use encoding_rs::UTF_8;
use tidewatch::connector::{RecordTime, Reminder, SourceOutput};
use tidewatch::{Cause, EventTime, Notifier};
use tidewatch_formats::{Framing, Layout, Syntax};
use tidewatch_kafka::{Cluster, Message, Start, Subscription, Topics};

use crate::decode::live::{Envelope, Item, LiveDecoder};
use crate::decode::{Decoded, Disposition, Record};
use crate::error::{Error, Result};
use crate::outcome::Position;
use crate::watch::{Predicate, Watch, now, read_instant};

/// `None` if the source is not Kafka.
pub(super) fn subscription(
    watch: &Watch,
    default_group: &str,
    notify: &Notifier,
) -> Result<Option<Subscription>> {
    if !watch.source.is_kafka() {
        return Ok(None);
    }
    let (source, mut topics, mut clusters) = (&watch.source, Vec::new(), BTreeMap::new());
    for input in source.inputs.iter().map(|input| input.to_string_lossy()) {
        if !input.starts_with("kafka://") {
            return Err(Error::usage("Kafka and other inputs must be separate sources, in a job file"));
        }
        let (cluster, more) = Cluster::with_topics(&input).map_err(Error::usage)?;
        clusters.entry(cluster.to_string()).or_insert(cluster);
        topics.extend(more);
    }
    let (Some((_, mut cluster)), None) = (clusters.pop_last(), clusters.pop_last()) else {
        return Err(Error::usage("topics on different brokers must be separate sources, in a job file"));
    };
    if let Some(path) = &source.kafka_config {
        let configured = cluster.with_properties_file(path);
        cluster = configured.map_err(|cause| Error::usage(format!("--kafka-config {cause}")))?;
    }
    let start = match source.from.as_deref() {
        None if watch.config.until.is_some() => Start::Earliest,
        None => Start::Latest,
        Some(from) if from.trim().eq_ignore_ascii_case("earliest") => Start::Earliest,
        Some(from) if from.trim().eq_ignore_ascii_case("latest") => Start::Latest,
        Some(from) => Start::At(read_instant("--from", from, &watch.config.times)?),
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
    Ok(Some(if source.skip_lost { subscription.skipping_lost_messages() } else { subscription }))
}

/// Whether to try a request again after the brokers could not be reached. A job waits, and says so with `notify`. Without
/// that, as in `tidewatch check`, the failure stands.
pub(super) fn waits(notify: Option<&Notifier>) -> impl FnMut(&Cause) -> bool {
    let mut reminder = Reminder::default();
    move |cause| {
        if let Some(notify) = notify.filter(|_| reminder.is_due()) {
            notify.send(format!("an input can't be reached, and the job waits for it: {cause}. If its port needs TLS or SASL, give --kafka-config."));
        }
        notify.is_some()
    }
}

/// Whether a message of this topic can end or cancel a case, or put off its deadline. Only a condition on `@topic` rules that out.
pub(super) fn may_hold_ends(watch: &Watch, topic: &str) -> bool {
    let selection = watch.config.selection();
    selection.events.iter().filter(|event| event.kind.averts_a_timeout()).any(|event| {
        match &event.predicate {
            Predicate::Condition(field, condition) if selection.topic == Some(*field) => {
                condition.accepts(topic)
            }
            _ => true,
        }
    })
}

/// A warning if compaction may delete ends before they are read.
pub(super) fn compaction_warning(
    topics: &Topics,
    watches: &[Watch],
    notify: Option<&Notifier>,
) -> Result<Option<String>> {
    let is_relevant = |topic: &str| watches.iter().any(|watch| may_hold_ends(watch, topic));
    let found = topics.patiently(waits(notify), || topics.compaction_warnings(is_relevant))?;
    Ok((!found.is_empty()).then(|| {
        format!(
            "{}. An end that gives way to a later message before it is read makes a false timeout: keep \
             min.compaction.lag.ms above the age of the oldest message that this job has to read.",
            found.join("; ")
        )
    }))
}

/// Calls `read` for each watch, with the message's value as that watch is to parse it. A tombstone gives no call.
fn unwrap_message(
    watches: &[Watch],
    message: &Message,
    (now, clock): (EventTime, Option<EventTime>),
    mut read: impl FnMut(usize, &Layout, &[u8], &Envelope),
) {
    let Some(value) = message.value else { return };
    let (key, own_time) = (key_text(message.key.unwrap_or_default()), message.timestamp);
    let envelope = Envelope { key: &key, topic: message.topic, own_time, arrival: now, now, clock };
    for (index, watch) in watches.iter().enumerate() {
        let formats = &watch.config.formats;
        let transcode = || watch.encoding.decode_without_bom_handling_and_without_replacement(value);
        let decoded = (watch.encoding != UTF_8).then(transcode).flatten();
        let mut value = Cow::Borrowed(decoded.as_deref().map_or(value, str::as_bytes));
        // A heartbeat may be any bytes at all, if the rule needs only its key and its timestamp.
        let is_opaque = !formats.schema.has_pattern() && formats.selection.needs_no_field();
        if is_opaque && !value.trim_ascii_start().starts_with(b"{") {
            let wrapped = serde_json::json!({ "value": String::from_utf8_lossy(&value) });
            value = wrapped.to_string().into_bytes().into();
        }
        let syntax = if formats.schema.has_pattern() { Syntax::Pattern } else { Syntax::Json };
        read(index, &Layout::new(Framing::Whole, syntax), &value, &envelope);
    }
}

/// Shows `visit` a sampled message's record as each watch classifies it, with that watch's index.
pub(super) fn inspect(decoder: &mut LiveDecoder, message: &Message, mut visit: impl FnMut(usize, Record)) {
    unwrap_message(&decoder.watches, message, (now(), None), |index, layout, bytes, envelope| {
        decoder.decoders[index].visit(layout, bytes, envelope, |record| visit(index, record));
    });
}

/// Spells a key that is not plain text, such as a serialized number, in hexadecimal, so that no two keys become one.
fn key_text(key: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(key) {
        Ok(text) if !text.contains(char::is_control) => text.into(),
        _ => format!("0x{}", hex::encode(key)).into(),
    }
}

pub(super) fn position(message: &Message) -> Position {
    Position::Offset { topic: message.topic.into(), partition: message.partition, offset: message.offset }
}

/// Emits a message's items. One that holds no record, such as a tombstone, counts as skipped for every rule.
pub(super) fn decode(decoder: &mut LiveDecoder, message: &Message, out: &mut SourceOutput<Item>) {
    let LiveDecoder { watches, decoders, items } = decoder;
    let time = (EventTime::from_unix_millis(out.now().unix_millis()).max(out.arrival_time()), out.clock());
    unwrap_message(watches, message, time, |watch, layout, bytes, envelope| {
        decoders[watch].decode(&watches[watch], layout, bytes, envelope, || position(message), items);
    });
    if items.is_empty() {
        let disposition = Some(Disposition::Skipped);
        let skipped = |watch| (RecordTime::Unknown, Item { watch, disposition, decoded: Decoded::Nothing });
        items.extend((0..watches.len()).map(skipped));
    }
    message.emit_all(out, items.drain(..));
}
