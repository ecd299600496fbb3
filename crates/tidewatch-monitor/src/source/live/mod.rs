//! Live inputs: Kafka topics, HTTP, followed tables and files, and standard input. Each source is read once, however many rules read it.

mod check;
mod connection;
mod cutoff;
mod files;
mod http;
mod http_body;
mod kafka;
mod messages;
mod postgres;
mod preview;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tidewatch::checkpoint::Checkpoints;
use tidewatch::{Job, Notice, Notifier, Report, Stop, Stream, Watermarks};
use tidewatch_follow::{FollowSource, StdinSource};
use tidewatch_http::Server;
use tidewatch_kafka::Topics;

pub use self::check::{SourceCheck, check};
use self::connection::Connection;
use self::messages::MessageDecoder;
use super::dispatch::{LiveDispatcher, LiveRoute};
use super::key_list::{KeyListSource, WatchedFrom};
use super::{DISPATCHER_ID, RuleInput, SOURCE_ID, history, rule_label};
use crate::decode::live::{Item, LiveDecoder, stall_items};
use crate::decode::{Disposition, RecordCounts};
use crate::error::{Error, Result};
use crate::outcome::Outcome;
use crate::resume::{StoredJob, identity};
use crate::rule::{EndTracker, RuleClock};
use crate::spec::JobSpec;
use crate::summary::{InputSummary, Summary};
use crate::watch::{Watch, operator_id};

/// A timestamp that jumps further ahead than this, or than the limit, has to be confirmed by other records.
const LARGEST_JUMP: Duration = Duration::from_secs(1);
/// How long event time waits for a first record, for a rule that awaits keys and has no limit to go by.
const LONGEST_WAIT_FOR_A_REPLAY: Duration = Duration::from_secs(60);
const LONGEST_WAIT_AFTER_HISTORY: Duration = Duration::from_hours(1);
/// How often watermarks advance, which bounds how late a timer fires on a quiet source.
const TICK: Duration = Duration::from_millis(100);

struct LiveSource {
    /// One for each rule that reads the source, so never empty. They all have the same source options.
    watches: Arc<[Watch]>,
    /// Until the job takes it.
    connection: Connection,
    /// What messages call it.
    label: String,
    /// An HTTP source's, once the job is built.
    server: Option<Server>,
}

/// The live sources of a job, connected and checked.
pub(crate) struct Live {
    sources: Vec<LiveSource>,
    /// By rule index.
    ends: BTreeMap<usize, Arc<EndTracker>>,
    /// Whether the sources are sure to end by themselves, so that a list of expected keys need not be followed any more.
    has_input_ended: Arc<AtomicBool>,
}

/// Groups the watches by their source, in the order of the options.
fn by_source(watches: &[Watch], options: &JobSpec) -> impl Iterator<Item = Arc<[Watch]>> {
    let of_source = |name: &str| watches.iter().filter(|watch| watch.source.name == name).cloned().collect();
    options.sources.iter().map(move |source| of_source(&source.name))
}

fn all_watches(sources: &[LiveSource]) -> impl Iterator<Item = (&LiveSource, &Watch)> {
    sources.iter().flat_map(|source| source.watches.iter().map(move |watch| (source, watch)))
}

impl Live {
    pub(crate) fn connect(
        watches: &[Watch],
        options: &JobSpec,
        stored: &mut StoredJob,
        checkpoints: Option<&Checkpoints>,
        has_completed: impl Fn(&Watch) -> bool,
        notify: &Notifier,
    ) -> Result<Self> {
        let connect = |own: Arc<[Watch]>| {
            let source = LiveSource::connect(Arc::clone(&own), options, stored, notify);
            source.map_err(|error| error.about("", &own[0].source.name))
        };
        let live = by_source(watches, options).filter(|own| own[0].source.is_live());
        let mut sources: Vec<_> = live.map(connect).collect::<Result<_>>()?;
        cutoff::assign(&mut sources, watches, stored, checkpoints, notify)?;
        let mut ends = |watch: &Watch| {
            let of_rule = || watches.iter().filter(|other| other.rule_index == watch.rule_index);
            // An end that matched before the conditions were edited doesn't confirm the new ones.
            let has_matched = has_completed(watch) && !of_rule().any(|it| stored.of(it).is_edited);
            let kept_from = of_rule().filter_map(|it| stored.of(it).ends_kept_from).max();
            let unread = history::ends_known_until(watches, watch.rule_index, stored)..kept_from;
            let rule = (&*watch.rule.name, options.peers().is_some());
            Arc::new(EndTracker::new(has_matched, unread, rule, notify.clone()))
        };
        let ends = watches.iter().map(|watch| (watch.rule_index, ends(watch))).collect();
        Ok(Self { sources, ends, has_input_ended: Arc::new((!options.is_endless()).into()) })
    }

    pub(crate) fn rule_inputs<'job>(
        &mut self,
        job: &'job Job,
        options: &JobSpec,
        stop: &Stop,
    ) -> Result<Vec<RuleInput<'job>>> {
        let mut rule_inputs = Vec::new();
        for source in &mut self.sources {
            let route = |watch: &Watch| LiveRoute::new(job, watch, Arc::clone(&self.ends[&watch.rule_index]));
            let routes: Vec<_> = source.watches.iter().map(route).collect();
            let routed = source
                .add_to(job, options, stop, Arc::clone(&self.has_input_ended), &self.ends)?
                .process(&source.id(DISPATCHER_ID), LiveDispatcher(routes.clone()));
            for (watch, route) in source.watches.iter().zip(routes) {
                let mut events = routed.side_output(&route.events);
                // The source holds its watermark during a stall for another rule's sake. `silence` must not wait.
                if source.waits_for_stalls() && !watch.rule.rule.waits_for_stalls() {
                    events = events.ignoring_stalls();
                }
                let rejects = routed.side_output(&route.dispatcher.rejects);
                let about_input = route.dispatcher.stalls.map(|stalls| routed.side_output(&stalls));
                rule_inputs.push(RuleInput { rule_index: watch.rule_index, events, rejects, about_input });
            }
            routed.discard();
        }
        Ok(rule_inputs)
    }

    pub(crate) fn watches(&self) -> Vec<&Watch> {
        all_watches(&self.sources).map(|(_, watch)| watch).collect()
    }

    pub(crate) fn key_list(&self, watch: &Watch) -> Option<KeyListSource> {
        let watched_from = WatchedFrom::WhenListed { has_input_ended: Arc::clone(&self.has_input_ended) };
        Some(KeyListSource { keys: watch.config.expected.clone()?, watched_from })
    }

    pub(crate) fn clock(&self, &Watch { rule_index, .. }: &Watch) -> RuleClock {
        let watches =
            || all_watches(&self.sources).map(|(_, watch)| watch).filter(|it| it.rule_index == rule_index);
        RuleClock::Live {
            max_delay: watches().map(|watch| watch.source.max_delay()).max().unwrap_or_default(),
            is_endless: watches().all(|watch| watch.config.until.is_none()),
            reads_pipe: watches().any(|watch| watch.source.reads_stdin()),
            ends: Arc::clone(&self.ends[&rule_index]),
        }
    }

    pub(crate) fn summarise(&self, report: &Report, summary: &mut Summary) {
        for source in &self.sources {
            let dispatcher = report.operator(&source.id(DISPATCHER_ID));
            summary.add(Outcome::Rejected, dispatcher.map_or(0, |dispatcher| dispatcher.rejected_records));
            for Watch { rule, .. } in &*source.watches {
                let mut counts = RecordCounts::default();
                for disposition in Disposition::ALL {
                    let count = dispatcher.and_then(|it| it.counters.get(&disposition.counter(&rule.name)));
                    *counts.of(disposition) = count.copied().unwrap_or(0);
                }
                let (name, rule) = (source.label.as_str().into(), rule_label(rule));
                summary.inputs.push(InputSummary { name, rule, counts, ..InputSummary::default() });
            }
        }
    }
}

impl LiveSource {
    fn connect(
        watches: Arc<[Watch]>,
        options: &JobSpec,
        stored: &mut StoredJob,
        notify: &Notifier,
    ) -> Result<Self> {
        let (watch, is_new) = (&watches[0], !stored.knows_source(&watches[0].source.name));
        let default_group = format!("tidewatch-{}", identity::fingerprint(&watches, &options.purpose));
        let connection = Connection::open(&watches, options, &default_group, !is_new, Some(notify))?;
        if let Connection::Postgres(table) = &connection {
            table.check_slot(is_new, notify)?;
        }
        if is_new || watches.iter().any(|watch| stored.of(watch).is_edited) {
            let checks = check::sample_source(&watches, &connection, options, Some(notify))?;
            for SourceCheck { rule, warnings, .. } in checks {
                let rule = if rule.is_empty() { rule } else { format!(" for {rule}") };
                for warning in warnings {
                    notify.send(format!("In a sample of the input{rule}, {warning}"));
                }
            }
        }
        if !is_new && watch.source.from.is_some() && options.is_endless() && !options.is_follower() {
            notify.send("--from is only for a first run. This one goes on from its state.");
        }
        let source = Self { label: connection.label(&watch.source), watches, connection, server: None };
        if let Some(topics) = source.connection.topics() {
            if is_new && options.is_endless() {
                source.check_first_run(topics, options, notify)?;
            }
            kafka::compaction_warning(topics, &source.watches, Some(notify))?
                .inspect(|warning| notify.send(warning));
        }
        if options.is_endless() {
            notify.send(Notice::info(format!("Watching {}.", source.label)));
        }
        Ok(source)
    }

    /// Refuses a job that has lost its state, and says how many messages a new job passes over.
    fn check_first_run(&self, topics: &Topics, options: &JobSpec, notify: &Notifier) -> Result<()> {
        let has_from = self.watches[0].source.from.is_some();
        match topics.patiently(kafka::waits(Some(notify)), || topics.has_committed_offsets())? {
            Some(false) => {}
            None => notify.send(
                "The job lacks Describe on its consumer group, so it can't check whether it has run before and \
                 lost its state.",
            ),
            Some(true) if has_from => notify.send(
                "This job has run before, as its consumer group shows, but has no state. It starts afresh, as \
                 --from says: earlier open cases are lost, and lines may repeat.",
            ),
            Some(true) => {
                let folder = options.state.as_ref().map_or(String::new(), |it| it.folder.display().to_string());
                return Err(Error::Usage(format!(
                    "this job has run before, as its consumer group shows, but its state is not in {folder}, so its open cases \
                     would be lost. Put the state back, or say where to start afresh with --from: earliest, latest or a time"
                )));
            }
        }
        if let before @ 1.. = topics.first_run().skipped {
            let advice = " To read them, remove the state and start again with --from earliest.";
            let (label, advice) = (&self.label, if has_from { "" } else { advice });
            let skipped = format!("up to {before} message(s) lie before the start, and are not read");
            notify.send(format!("{label}: {skipped}.{advice}"));
        }
        Ok(())
    }

    fn id(&self, kind: &str) -> String {
        operator_id(kind, &self.watches[0].source.name)
    }

    fn add_to<'job>(
        &mut self,
        job: &'job Job,
        options: &JobSpec,
        stop: &Stop,
        has_ended: Arc<AtomicBool>,
        ends: &BTreeMap<usize, Arc<EndTracker>>,
    ) -> Result<Stream<'job, Item>> {
        let (id, watermarks, watch) = (self.id(SOURCE_ID), self.watermarks(options), &self.watches[0]);
        let decoder = LiveDecoder::new(Arc::clone(&self.watches));
        let connection = std::mem::take(&mut self.connection);
        if let Connection::Http(listener) = connection {
            let (items, server) = listener.add_to(job, &id, &self.watches, watermarks)?;
            self.server = Some(server);
            return Ok(items);
        }
        if let Connection::Postgres(table) = connection {
            let ends = self.watches.iter().map(|watch| Arc::clone(&ends[&watch.rule_index])).collect();
            return Ok(job.source(&id, table.into_source(Arc::clone(&self.watches), ends), watermarks));
        }
        if let Connection::Kafka(input) = connection {
            let mut decoder = MessageDecoder::new(Arc::clone(&self.watches), &input.schemas);
            let source = input.topics.source(move |message, out| decoder.decode(message, out));
            let source =
                watch.config.until.into_iter().fold(source, |source, until| source.complete_until(until));
            return Ok(job.source(&id, source, watermarks));
        }
        if watch.source.reads_stdin() {
            // At the end of standard input, stop as if by a signal and keep the open cases, if the user has named a
            // state to resume from, or if other sources' cases may need this one's ends.
            let goes_on =
                options.sources.len() > 1 || options.state.as_ref().is_some_and(|it| !it.is_default);
            let (stop, stdin) = (stop.clone(), StdinSource::new(decoder).with_encoding(watch.encoding));
            let source = stdin.holding_at_end_if(move || {
                if goes_on {
                    stop.request();
                }
                has_ended.store(!stop.is_requested(), Relaxed);
                stop.is_requested()
            });
            return Ok(job.source(&id, source, watermarks));
        }
        let source =
            FollowSource::new(&watch.source.inputs, decoder).map_err(|cause| watch.place(cause.into()))?;
        let source = if watch.source.skip_lost { source.skipping_lost_records() } else { source };
        let lists = options.rules.iter().flat_map(|it| it.rule.files());
        let not_inputs =
            options.output_files.iter().chain(lists).chain(options.state.as_ref().map(|state| &state.folder));
        let source = not_inputs.fold(source.with_encoding(watch.encoding), FollowSource::leaving_out);
        Ok(job.source(&id, source, watermarks))
    }

    fn waits_for_stalls(&self) -> bool {
        self.watches.iter().any(|watch| watch.rule.rule.waits_for_stalls() || watch.source.no_quiet)
    }

    fn watermarks(&self, options: &JobSpec) -> Watermarks<Item> {
        let (source, watches) = (&self.watches[0].source, Arc::clone(&self.watches));
        let limits = self.watches.iter().filter_map(|watch| watch.rule.rule.within());
        let mut watermarks = Watermarks::bounded_disorder(source.max_delay())
            .with_largest_jump(limits.fold(LARGEST_JUMP, Duration::min))
            .with_interval(TICK)
            .counting_only(Item::is_first_of_its_record)
            .with_stall_records(move |stall| stall_items(&watches, stall));
        let max_stall = if self.waits_for_stalls() { source.max_stall } else { Some(Duration::ZERO) };
        if let Some(max_stall) = max_stall {
            watermarks = watermarks.with_max_stall(max_stall);
        }
        // A series with no key, or an expected key, must fall silent even if no record ever comes. So event time starts by itself
        // after the shortest limit.
        let awaits_keys = |it: &&Watch| {
            it.is_endless() && (it.config.selection().is_one_series() || it.config.expected.is_some())
        };
        let shortest_limit = |it: &Watch| {
            let listed = it.config.expected.as_ref().and_then(|keys| keys.current().shortest_limit());
            it.rule.rule.within().into_iter().chain(listed).min().unwrap_or(LONGEST_WAIT_FOR_A_REPLAY)
        };
        // After history it starts by itself too: at once if records can't be from the past, and otherwise after time to send those.
        let after_history =
            self.watches.iter().filter(|it| it.is_endless() && history::precedes(it, options));
        let waits = after_history.map(|it| match it.config.selection().own_time {
            Some(_) => Duration::ZERO,
            None => shortest_limit(it).min(LONGEST_WAIT_AFTER_HISTORY),
        });
        if let Some(limit) = self.watches.iter().filter(awaits_keys).map(shortest_limit).chain(waits).min() {
            watermarks = watermarks.starting_after(limit);
        }
        if let Some(grace) = source.grace {
            watermarks = watermarks.with_grace(grace);
        }
        if source.no_quiet { watermarks.without_running_on() } else { watermarks }
    }
}
