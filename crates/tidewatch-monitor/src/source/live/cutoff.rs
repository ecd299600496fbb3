//! The cutoff before which a rule opens no cases.
//!
//! A start that is read while its end is skipped or deleted would give a false timeout. That happens when a rule is
//! added to a running job, or when Kafka's retention has deleted older messages from the topic with the ends. A rule's
//! history may make up for those. If it doesn't, its cases that were open during the gap can only be `undecided`.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use tidewatch::checkpoint::Checkpoints;
use tidewatch::{EventTime, Notifier};
use tidewatch_formats::time::UtcText;
use tidewatch_kafka::{Message, Partition, Start, Topics};

use super::connection::Connection;
use super::kafka::{KafkaInput, may_hold_ends, waits};
use super::messages::MessageDecoder;
use super::{LiveSource, all_watches};
use crate::decode::Finding;
use crate::error::{Error, Result};
use crate::event::Kind;
use crate::resume::StoredJob;
use crate::source::{SOURCE_ID, history};
use crate::watch::{Watch, now};

/// If none of a partition's first so many records has a time, the messages' own timestamps serve.
const MESSAGES_SEARCHED: usize = 1000;

/// Gives each watch its `opens_from`, and stores it. `watches` are all the job's, with those of history.
pub(super) fn assign(
    sources: &mut [LiveSource],
    watches: &[Watch],
    stored: &mut StoredJob,
    checkpoints: Option<&Checkpoints>,
    notify: &Notifier,
) -> Result<()> {
    let mut by_rule = BTreeMap::<_, Option<EventTime>>::new();
    for (source, watch) in all_watches(sources) {
        let opens_from = find_unread_ends(source, watch, watches, stored, checkpoints, notify)?;
        let of_rule = by_rule.entry(watch.rule_index).or_default();
        *of_rule = (*of_rule).max(opens_from).max(stored.of(watch).opens_from);
    }
    for source in sources {
        let with_cutoff = |watch: &Watch| {
            let opens_from = by_rule[&watch.rule_index];
            stored.of(watch).opens_from = opens_from;
            Watch { opens_from, ..watch.clone() }
        };
        source.watches = source.watches.iter().map(with_cutoff).collect();
    }
    Ok(())
}

/// The time before which some of a watch's ends are not read, if this run finds one. It says so, and stores what makes cases
/// `undecided`.
fn find_unread_ends(
    source: &LiveSource,
    watch: &Watch,
    watches: &[Watch],
    stored: &mut StoredJob,
    checkpoints: Option<&Checkpoints>,
    notify: &Notifier,
) -> Result<Option<EventTime>> {
    let mut of_rule = watches.iter().filter(|other| other.rule_index == watch.rule_index);
    let is_alone = of_rule.clone().count() == 1 && watch.rule.rule.after().is_empty();
    let has_history = of_rule.any(|it| it.is_history() && stored.of(it).history_until.is_some());
    if watch.has(|kind| kind == Kind::SignOfLife) {
        // Signs of life that are timed by their arrival over HTTP can't be sent for the time before the job listened.
        let has_gap = has_history && watch.source.listen_address().is_some() && watch.source.time.is_none();
        let recorded = stored.of(watch);
        recorded.ends_kept_from = recorded.ends_kept_from.or_else(|| has_gap.then(now));
        return Ok(None);
    }
    let covered_until = history::ends_known_until(watches, watch.rule_index, stored)
        .map(|until| until + watch.source.max_delay());
    let ends_read_from = match stored.of(watch).is_new && watch.has(Kind::averts_a_timeout) {
        false => None,
        // A new rule on a known source: partitions may have been read up to any time before now.
        true if stored.knows_source(&watch.source.name) => Some(now()),
        true if is_alone => None,
        true => skips_before(source, watch, covered_until, notify)?,
    };
    let rule = if watch.rule.name.is_empty() { "The job" } else { &watch.rule.name };
    let announce = |from, why: String| {
        let (from, history) = (
            UtcText::of(from),
            " A case from its history that was open until then can't time out, and is undecided.",
        );
        let history = if has_history { history } else { "" };
        notify.send(format!("{rule} opens no case that started before {from}, since {why}.{history}"));
    };
    if let Some(from) = ends_read_from {
        announce(from, format!("earlier ends in {} are not read", watch.source.name));
    }
    let lost =
        latest_loss(source, watch, checkpoints, notify)?.filter(|(from, _)| Some(*from) > covered_until);
    let lost_until = lost.map(|(from, partition)| {
        announce(from, format!("{partition} has lost its earlier messages, which may have been ends"));
        from
    });
    let recorded = stored.of(watch);
    recorded.ends_kept_from =
        recorded.ends_kept_from.max(lost_until).max(ends_read_from.filter(|_| has_history));
    Ok(ends_read_from.max(lost_until))
}

/// Where a first run starts in a source's topics, if it passes over a message that is newer than `covered_until`. It refuses
/// to read older ones unasked if the rule adds up amounts, since its history may have those too.
fn skips_before(
    source: &LiveSource,
    watch: &Watch,
    covered_until: Option<EventTime>,
    notify: &Notifier,
) -> Result<Option<EventTime>> {
    let Some(first_run) = source.connection.topics().map(Topics::first_run) else { return Ok(None) };
    let may_add_twice = watch.source.from.is_none() && watch.config.selection().end_amount.is_some();
    let Some(until) = covered_until.filter(|_| may_add_twice || first_run.skips_before.is_some()) else {
        return Ok(first_run.skips_before);
    };
    let covered =
        KafkaInput::open(watch, Start::At(until), "tidewatch", Some(notify))?.topics.first_run().skipped;
    if covered > 0 && may_add_twice {
        let until = UtcText::of(until);
        return Err(watch.place(Error::Usage(format!(
            "{covered} message(s) are from before {until}, so the history may have them too, and their amounts would be \
             added twice. Say with --from where the history ends, or earliest if it has none of them"
        ))));
    }
    Ok(first_run.skips_before.filter(|_| first_run.skipped > covered))
}

/// Of the partitions that have lost messages which this run should have read, the one whose oldest message is the
/// latest, with that message's time.
fn latest_loss(
    source: &LiveSource,
    watch: &Watch,
    checkpoints: Option<&Checkpoints>,
    notify: &Notifier,
) -> Result<Option<(EventTime, Partition)>> {
    let Connection::Kafka(input) = &source.connection else { return Ok(None) };
    let (topics, mut failure) = (&input.topics, None);
    let positions =
        checkpoints.map(|it| it.positions(&source.id(SOURCE_ID))).transpose()?.unwrap_or_default();
    let mut incomplete = topics.incomplete(&positions);
    incomplete.retain(|partition| may_hold_ends(watch, &partition.topic));
    let mut decoder = MessageDecoder::new(Arc::new([watch.clone()]), &input.schemas);
    // For each partition with a message: how many have been read, and the time that they give.
    let mut oldest = BTreeMap::<(String, i32), (usize, Option<EventTime>)>::new();
    let mut note_time = |message: &Message| {
        let (count, time) = oldest.entry((message.topic.to_owned(), message.partition)).or_default();
        // The rule's event time need not be the message's timestamp.
        let mut own_time = None;
        let inspected = decoder.inspect(message, true, |_, record| {
            let is_after_until = record.findings.iter().any(|it| matches!(it, Finding::AfterUntil));
            own_time = own_time.max(record.times().max());
            own_time = own_time.max(watch.config.until.filter(|_| is_after_until));
        });
        (*count, *time) = (*count + 1, own_time.or(*time).or(message.timestamp));
        failure = inspected.err().or(failure.take());
        let is_done = failure.is_some() || own_time.is_some() || *count >= MESSAGES_SEARCHED;
        if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    topics.patiently(waits(Some(notify)), || topics.read_oldest(&incomplete, &mut note_time))?;
    failure.map_or(Ok(()), Err)?;
    // An empty partition may have lost a message of a moment ago.
    let kept_from = |partition: Partition| {
        let time = oldest.get(&(partition.topic.clone(), partition.number)).and_then(|found| found.1);
        (time.map_or(now(), |time| time.min(now())), partition)
    };
    Ok(incomplete.into_iter().map(kept_from).max_by_key(|(time, _)| *time))
}
