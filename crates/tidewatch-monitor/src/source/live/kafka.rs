//! A source's Kafka topics: subscribing, and the checks at the start.

use std::collections::BTreeMap;
use std::sync::Arc;

use tidewatch::connector::Reminder;
use tidewatch::{Cause, Notifier};
use tidewatch_kafka::{Cluster, Start, Subscription, Topics};

use super::messages::{MessageDecoder, Schemas, position};
use crate::decode::Record;
use crate::error::{Error, Result};
use crate::outcome::Position;
use crate::watch::{Predicate, Watch, read_instant};

const SAMPLED_MESSAGES: usize = 500;

/// A source's topics, and the schemas of their messages.
pub(super) struct KafkaInput {
    pub(super) topics: Topics,
    pub(super) schemas: Schemas,
}

impl KafkaInput {
    /// With `notify`, it waits for brokers that can't be reached, and says so.
    pub(super) fn open(
        watch: &Watch,
        start: Start,
        default_group: &str,
        notify: Option<&Notifier>,
    ) -> Result<Self> {
        let (cluster, topics) = cluster(watch)?;
        let schemas = Schemas::new(&watch.source, &cluster, notify)?;
        let subscription = subscription(watch, cluster, topics, default_group, notify).from(start);
        Ok(Self { topics: subscription.connect_patiently(waits(notify))?, schemas })
    }

    /// Shows `visit` the records of the newest messages as each watch classifies them, with that watch's index. A job,
    /// which has `notify`, is refused if it would reject most of a topic for want of a registry, since a later run resumes past that.
    pub(super) fn sample(
        &self,
        watches: &Arc<[Watch]>,
        notify: Option<&Notifier>,
        mut visit: impl FnMut(usize, Record, Position),
    ) -> Result<()> {
        self.schemas.registry.iter().try_for_each(|registry| registry.probe(notify.is_some()))?;
        let (mut decoder, mut inspected) = (MessageDecoder::new(Arc::clone(watches), &self.schemas), Ok(()));
        // By topic: how many more of its messages need a registry than don't.
        let mut leads = BTreeMap::<String, i64>::new();
        self.topics.patiently(waits(notify), || {
            self.topics.sample(SAMPLED_MESSAGES, |message| {
                if inspected.is_ok() {
                    inspected = decoder
                        .inspect(message, notify.is_some(), |index, it| visit(index, it, position(message)));
                    if message.value.is_some() {
                        *leads.entry(message.topic.to_owned()).or_default() +=
                            if decoder.needed_registry() { 1 } else { -1 };
                    }
                }
            })
        })?;
        inspected?;
        match leads.iter().find(|(_, lead)| **lead >= 0 && notify.is_some()) {
            Some((topic, _)) => Err(Error::usage(format!(
                "the messages of {topic} are Avro, Protobuf or JSON of a schema registry: give the registry's address with \
                 --schema-registry, and no --schema"
            ))),
            None => Ok(()),
        }
    }
}

/// The source's cluster with its settings, and its topics.
fn cluster(watch: &Watch) -> Result<(Cluster, Vec<String>)> {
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
    Ok((cluster, topics))
}

/// Where a first run starts. After a rule's history, starting at the latest message would leave a gap.
pub(super) fn start(watch: &Watch, has_history: bool) -> Result<Start> {
    Ok(match watch.source.from.as_deref() {
        None if has_history || watch.config.until.is_some() => Start::Earliest,
        None => Start::Latest,
        Some(from) if from.trim().eq_ignore_ascii_case("earliest") => Start::Earliest,
        Some(from) if from.trim().eq_ignore_ascii_case("latest") => Start::Latest,
        Some(from) => Start::At(read_instant("--from", from, &watch.config.times)?),
    })
}

fn subscription(
    watch: &Watch,
    cluster: Cluster,
    topics: Vec<String>,
    default_group: &str,
    notify: Option<&Notifier>,
) -> Subscription {
    let source = &watch.source;
    let group = source.group.as_deref().unwrap_or(default_group);
    if let Some(notify) = notify.filter(|_| source.group.is_none() && cluster.group().is_some()) {
        notify.send(format!(
            "The group.id of --kafka-config may be another service's, so offsets go to {group}. --group names another."
        ));
    }
    let mut subscription = Subscription::new(cluster, topics).committing_to(group);
    if watch.config.until.is_some() {
        subscription = subscription.to_current_end();
    }
    if source.skip_lost { subscription.skipping_lost_messages() } else { subscription }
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
