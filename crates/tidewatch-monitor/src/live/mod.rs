//! A job over sources that are still being written to. Each is read once, whatever the number of rules.

mod decode;
mod files;
mod kafka;
mod opening;
mod sample;
mod sift;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use sample::Sample;
use tidewatch::checkpoint::Checkpoints;
use tidewatch::{Job, Report, Stop, Stream, Watermarks};
use tidewatch::{Notice, Notifier};
use tidewatch_follow::{FollowSource, StdinSource};
use tidewatch_kafka::Topics;

use self::decode::{Decoder, Item, stall_items};
use self::sift::{Outlets, Sift};
use crate::error::{Error, Result};
use crate::feed::{self, Feed};
use crate::options::Options;
use crate::resume::Stored;
use crate::resume::identity;
use crate::rule::{Clock, Ends};
use crate::summary::{Fate, InputSummary, Summary, Tally};
use crate::watch::{Watch, operator_id};

/// A jump further ahead than this, or than the limit, has to be confirmed by other records.
const LARGEST_JUMP: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_millis(100);

struct Source {
    /// Never empty. They share the source's options.
    watches: Arc<[Watch]>,
    /// Until the job has them.
    topics: Option<Topics>,
}

pub(crate) struct Live {
    sources: Vec<Source>,
    /// By rule.
    ends: BTreeMap<usize, Arc<Ends>>,
}

fn by_source(watches: &[Watch], options: &Options) -> impl Iterator<Item = Arc<[Watch]>> {
    options
        .sources
        .iter()
        .map(|source| watches.iter().filter(|it| it.source.name == source.name).cloned().collect())
}

/// Connects to each source, and shows how a few of its records would be read. It touches no state.
///
/// # Errors
/// If the options are wrong. What is wrong with one source is in its own entry.
pub fn check(options: &Options) -> Result<Vec<Result<Vec<Sample>>>> {
    let look = |watches: Arc<[Watch]>| {
        let subscription = watches[0]
            .source
            .is_kafka()
            .then(|| kafka::subscription(&watches[0], "tidewatch", &Notifier::new(|_| {})))
            .transpose()?;
        let topics =
            subscription.map(|it| it.connect()).transpose().map_err(|cause| Error::Job(cause.into()))?;
        let mut samples =
            sample::take(&watches, topics.as_ref(), options.state.as_ref().map(|state| &*state.folder))?;
        for (sample, topics) in samples.iter_mut().zip(topics.iter().cycle()) {
            let (partitions, (before, after)) = (topics.partition_count(), topics.messages_around_start());
            sample.found = format!(
                "{partitions} partition(s); a first run reads {after} message(s), and passes over {before}"
            );
        }
        let warning =
            topics.map(|topics| kafka::compaction_warning(&topics, &watches)).transpose()?.flatten();
        samples.iter_mut().take(1).for_each(|sample| sample.doubts.extend(warning.clone()));
        Ok(samples)
    };
    let watches = Watch::all_of(options)?;
    let sources = by_source(&watches, options).zip(&options.sources);
    Ok(sources
        .map(|(watches, source)| look(watches).map_err(|error: Error| error.about("", &source.name)))
        .collect())
}

impl Live {
    pub(crate) fn connect(
        watches: &[Watch],
        options: &Options,
        stored: &mut Stored,
        checkpoints: Option<&Checkpoints>,
        has_completed: impl Fn(&Watch) -> bool,
        notify: &Notifier,
    ) -> Result<Self> {
        let connect = |watches: Arc<[Watch]>| {
            let is_new = !stored.knows_source(&watches[0].source.name);
            let is_edited = watches.iter().any(|watch| stored.of(watch).is_edited);
            let source = Source::connect(Arc::clone(&watches), options, (is_new, is_edited), notify);
            source.map_err(|error| error.about("", &watches[0].source.name))
        };
        let mut sources: Vec<_> = by_source(watches, options).map(connect).collect::<Result<_>>()?;
        opening::settle(&mut sources, stored, checkpoints, notify)?;
        // An end that matched before the conditions changed says nothing of the new ones.
        let edited =
            Vec::from_iter(watches.iter().filter(|it| stored.of(it).is_edited).map(|it| it.rule_index));
        let mut ends = |watch: &Watch| {
            let of_rule = watches.iter().filter(|other| other.rule_index == watch.rule_index);
            Arc::new(Ends::new(
                has_completed(watch) && !edited.contains(&watch.rule_index),
                of_rule.filter_map(|other| stored.of(other).ends_kept_from).max(),
                (&watch.rule.name, options.peers().is_some()),
                notify.clone(),
            ))
        };
        Ok(Self { sources, ends: watches.iter().map(|watch| (watch.rule_index, ends(watch))).collect() })
    }

    pub(crate) fn feeds<'job>(
        &mut self,
        job: &'job Job,
        options: &Options,
        stop: &Stop,
    ) -> Result<Vec<Feed<'job>>> {
        let mut feeds = Vec::new();
        for source in &mut self.sources {
            let outlets = |watch: &Watch| {
                let events = feed::side_output(job, "events", &watch.name());
                let lines = ["rejects", "stalls"].map(|kind| feed::side_output(job, kind, &watch.name()));
                Outlets::new(events, lines, Arc::clone(&self.ends[&watch.rule_index]), &watch.rule.name)
            };
            let outlets: Vec<_> = source.watches.iter().map(outlets).collect();
            let sides: Vec<_> = outlets.iter().map(|it| (it.events, it.rejects, it.about_input)).collect();
            let sifted = source.add_to(job, options, stop)?.process(&source.id("sift"), Sift(outlets));
            feeds.extend(source.watches.iter().zip(sides).map(|(watch, (events, rejects, about_input))| {
                let events = sifted.side_output(&events);
                let is_held_needlessly = source.waits_for_stalls() && !watch.rule.rule.waits_for_stalls();
                Feed {
                    rule_index: watch.rule_index,
                    events: if is_held_needlessly { events.ignoring_stalls() } else { events },
                    rejects: sifted.side_output(&rejects),
                    about_input: Some(sifted.side_output(&about_input)),
                }
            }));
            sifted.discard();
        }
        Ok(feeds)
    }

    pub(crate) fn clock(&self, rule_index: usize) -> Clock {
        let watches = || {
            self.sources.iter().flat_map(|source| &*source.watches).filter(|it| it.rule_index == rule_index)
        };
        Clock::Live {
            max_delay: watches().map(|watch| watch.source.max_delay()).max().unwrap_or_default(),
            is_endless: watches().all(|watch| watch.meaning.until.is_none()),
            ends: Arc::clone(&self.ends[&rule_index]),
        }
    }

    pub(crate) fn sift_ids(&self) -> Vec<String> {
        self.sources.iter().map(|source| source.id("sift")).collect()
    }

    pub(crate) fn summarise(&self, report: &Report, summary: &mut Summary) {
        for (source, watch) in
            self.sources.iter().flat_map(|source| source.watches.iter().map(move |watch| (source, watch)))
        {
            let (mut tally, counts) = (Tally::default(), report.operator(&source.id("sift")));
            for fate in Fate::ALL {
                let count = counts.and_then(|counts| counts.counters.get(&fate.counter(&watch.rule.name)));
                *tally.of(fate) = count.copied().unwrap_or(0);
            }
            let (name, rule) = (source.label().into(), feed::rule_label(&watch.rule));
            summary.inputs.push(InputSummary {
                name,
                rule,
                lines_above_header: 0,
                guessed_header: false,
                notes: Vec::new(),
                tally,
            });
        }
    }
}

impl Source {
    fn connect(
        watches: Arc<[Watch]>,
        options: &Options,
        (is_new, is_edited): (bool, bool),
        notify: &Notifier,
    ) -> Result<Self> {
        let (watch, state) = (&watches[0], options.state.as_ref());
        let default_group = format!("tidewatch-{}", identity::fingerprint(&watches, &options.purpose));
        let subscription = watch
            .source
            .is_kafka()
            .then(|| kafka::subscription(watch, &default_group, notify))
            .transpose()?;
        let topics =
            subscription.map(|subscription| kafka::connect_patiently(&subscription, notify)).transpose()?;
        if is_new || is_edited {
            for sample in sample::take(&watches, topics.as_ref(), state.map(|state| &*state.folder))? {
                let rule =
                    if sample.rule.is_empty() { String::new() } else { format!(" for {}", sample.rule) };
                sample
                    .doubts
                    .iter()
                    .for_each(|doubt| notify.send(format!("In a sample of the input{rule}, {doubt}")));
            }
        }
        if !is_new && watch.source.from.is_some() && options.is_endless() && !options.is_follower() {
            notify.send("--from is only for a first run. This one goes on from its state.");
        }
        let source = Self { watches, topics };
        if let Some(topics) = source.topics.as_ref().filter(|_| is_new && options.is_endless()) {
            let has_from = source.watches[0].source.from.is_some();
            let has_run_before = kafka::has_run_before(topics, notify)?;
            if has_run_before && has_from {
                notify.send(
                    "This job has run before, as its consumer group shows, but has no state. It starts afresh, as --from says: \
                     earlier open cases are lost, and lines may repeat.",
                );
            } else if has_run_before {
                return Err(Error::Usage(format!(
                    "this job has run before, as its consumer group shows, but its state is not in {}, so its open cases \
                     would be lost. Put the state back, or say where to start afresh with --from: earliest, latest or a time",
                    state.map_or(String::new(), |state| state.folder.display().to_string())
                )));
            }
            if let (before @ 1.., _) = topics.messages_around_start() {
                let (label, advice) = (
                    source.label(),
                    if has_from {
                        ""
                    } else {
                        " To read them, remove the state and start again with --from earliest."
                    },
                );
                notify.send(format!(
                    "{label}: up to {before} message(s) lie before the start, and are not read.{advice}"
                ));
            }
        }
        let warning = source.topics.as_ref().map(|topics| kafka::compaction_warning(topics, &source.watches));
        warning.transpose()?.flatten().inspect(|warning| notify.send(warning));
        if options.is_endless() {
            notify.send(Notice::info(format!("Watching {}.", source.label())));
        }
        Ok(source)
    }

    fn id(&self, kind: &str) -> String {
        operator_id(kind, &self.watches[0].source.name)
    }

    fn label(&self) -> String {
        let inputs = self.watches[0].source.inputs.iter().map(|input| input.display().to_string());
        Vec::from_iter(inputs.map(|input| if input == "-" { "standard input".to_owned() } else { input }))
            .join(", ")
    }

    fn add_to<'job>(&mut self, job: &'job Job, options: &Options, stop: &Stop) -> Result<Stream<'job, Item>> {
        let (id, watermarks, watch) = (self.id("input"), self.watermarks(), &self.watches[0]);
        let mut decoder = Decoder::new(Arc::clone(&self.watches));
        if let Some(topics) = self.topics.take() {
            let source = topics.source(move |message, out| {
                kafka::decode(&mut decoder, message, out);
                Ok(())
            });
            let source =
                watch.meaning.until.into_iter().fold(source, |source, until| source.complete_until(until));
            return Ok(job.source(&id, source, watermarks));
        }
        if watch.source.inputs.iter().any(|input| input.as_os_str() == "-") {
            // Whoever names a state means to go on from it, and other sources' cases may need this one's ends.
            let goes_on =
                options.sources.len() > 1 || options.state.as_ref().is_some_and(|it| !it.is_default);
            let stop = stop.clone();
            let source =
                StdinSource::new(decoder).with_encoding(watch.encoding).holding_at_end_if(move || {
                    if goes_on {
                        stop.request();
                    }
                    stop.is_requested()
                });
            return Ok(job.source(&id, source, watermarks));
        }
        let source = FollowSource::new(&watch.source.inputs, decoder)
            .map_err(|cause| watch.place(Error::Job(cause.into())))?;
        let source = if watch.source.skip_lost { source.skipping_lost_records() } else { source };
        let written = options.output_files.iter().chain(options.state.as_ref().map(|state| &state.folder));
        Ok(job.source(
            &id,
            written.fold(source.with_encoding(watch.encoding), FollowSource::leaving_out),
            watermarks,
        ))
    }

    fn waits_for_stalls(&self) -> bool {
        self.watches.iter().any(|watch| watch.rule.rule.waits_for_stalls() || watch.source.no_quiet)
    }

    fn watermarks(&self) -> Watermarks<Item> {
        let (source, watches) = (&self.watches[0].source, Arc::clone(&self.watches));
        let limits = self.watches.iter().filter_map(|watch| watch.rule.rule.within());
        let mut watermarks = Watermarks::bounded_disorder(source.max_delay())
            .with_largest_jump(limits.fold(LARGEST_JUMP, Duration::min))
            .with_interval(TICK)
            .with_stall_records(move |stall| stall_items(&watches, stall));
        if let Some(max_stall) = if self.waits_for_stalls() { source.max_stall } else { Some(Duration::ZERO) }
        {
            watermarks = watermarks.with_max_stall(max_stall);
        }
        // A series with no key falls silent even if nothing ever comes. Its limit is as long as time need stand still.
        let one_series =
            self.watches.iter().filter(|it| it.is_endless() && it.meaning.formats.selection.is_one_series());
        if let Some(limit) = one_series.filter_map(|watch| watch.rule.rule.within()).min() {
            watermarks = watermarks.starting_after(limit);
        }
        if let Some(grace) = source.grace {
            watermarks = watermarks.with_grace(grace);
        }
        if source.no_quiet { watermarks.without_running_on() } else { watermarks }
    }
}
