//! Builds and runs the dataflow: each source's events go to their rules, and the rules' lines to the caller's sinks.

use std::collections::{BTreeMap, HashSet};

use tidewatch::checkpoint::Checkpoints;
use tidewatch::{Job, Stop, Stream};

use super::report::summarise;
use crate::error::{Error, Result};
use crate::event::KeyedEvent;
use crate::outcome::{Line, Outcome};
use crate::rule::{Deadline, LineWriter, PerCase, RuleClock, Silence};
use crate::source::{Finite, Live, RuleInput, rule_label};
use crate::spec::{JobSpec, Rule, RuleOptions, SourceOptions};
use crate::summary::Summary;
use crate::watch::operator_id;

pub(crate) enum Sources {
    Finite(Finite),
    Live(Live),
}

/// A monitor whose options are known to fit its inputs, and which is ready to run.
pub struct Prepared {
    pub(crate) options: JobSpec,
    pub(crate) inputs: Sources,
    pub(crate) checkpoints: Option<Checkpoints>,
    pub(crate) kept_names: Option<Vec<Vec<String>>>,
}

/// A monitor's output, for the caller to give sinks to.
pub struct Streams<'job> {
    /// The lines that `--only` lets through. One key's decisions come in order, on one worker.
    pub lines: Stream<'job, Line>,
    /// The rejects, if `--only` leaves them out.
    pub rejects_left_out: Option<Stream<'job, Line>>,
}

impl Prepared {
    /// The field names that a line's `event` can have, if they are known before the records are. Of names that differ
    /// between inputs only in their letter case, the first is given.
    pub fn kept_names(&self) -> Option<Vec<&str>> {
        let mut all = Vec::<&str>::new();
        for names in self.kept_names.as_ref()? {
            let own = HashSet::<_>::from_iter(names.iter().map(String::as_str));
            let known = HashSet::<_>::from_iter(all.clone());
            let others = HashSet::<_>::from_iter(known.difference(&own).map(|name| name.to_lowercase()));
            let is_new = |name: &&str| !known.contains(name) && !others.contains(&name.to_lowercase());
            all.extend(names.iter().map(String::as_str).filter(is_new));
        }
        Some(all)
    }

    /// Decides every outcome, or as many as it can until `stop`. `job` has no operators yet, but may have a notifier or
    /// an observer.
    pub fn run(self, job: Job, stop: &Stop, add_sinks: impl FnOnce(Streams)) -> Result<Summary> {
        let Self { options, mut inputs, checkpoints, .. } = self;
        let mut job = job.with_stop(stop.clone());
        let workers = if let Sources::Finite(it) = &inputs { Some(it.workers) } else { options.workers };
        if let Some(workers) = workers {
            job = job.with_workers(workers);
        }
        let is_known = |rule| checkpoints.as_ref().is_some_and(|it| it.counts(&rule_id(rule)).is_some());
        let was_resumed = options.rules.iter().any(is_known);
        if let Some(checkpoints) = checkpoints {
            job = job.with_checkpoints(checkpoints);
        }
        if let Some(bytes) = options.memory_bytes {
            job = job.with_memory(bytes);
        }
        let rule_inputs = match &mut inputs {
            Sources::Finite(finite) => finite.rule_inputs(&job),
            Sources::Live(live) => live.rule_inputs(&job, &options, stop)?,
        };
        add_sinks(build(rule_inputs, &options, &inputs).ok_or_else(|| Error::usage("there is no rule"))?);
        let summary = Summary { was_resumed, ..summarise(&job.run()?, &options, &inputs) };
        // A finished state in a default folder would make the same command do nothing for ever after.
        if let Some(state) = options.state.as_ref().filter(|state| state.is_default && !summary.stopped) {
            std::fs::remove_dir_all(&state.folder)
                .map_err(|error| Error::input(state.folder.display(), error))?;
        }
        Ok(summary)
    }
}

/// Connects the sources to the rules. `None` if there is no rule.
fn build<'job>(streams: Vec<RuleInput<'job>>, options: &JobSpec, inputs: &Sources) -> Option<Streams<'job>> {
    let (mut by_rule, mut lines, mut left_out) = (BTreeMap::<_, Vec<_>>::new(), Vec::new(), Vec::new());
    for RuleInput { rule_index, events, rejects, about_input } in streams {
        lines.extend(about_input);
        by_rule.entry(rule_index).or_default().push(events);
        let is_written = options.rules[rule_index].writes(Outcome::Rejected);
        if is_written { lines.push(rejects) } else { left_out.push(rejects) }
    }
    for (rule_index, events) in by_rule {
        let clock = match inputs {
            Sources::Finite(finite) => finite.clock(rule_index),
            Sources::Live(live) => live.clock(rule_index),
        };
        let events = events.into_iter().reduce(Stream::union)?;
        lines.push(decide(events, &options.rules[rule_index], &options.sources, clock));
    }
    let union = |streams: Vec<Stream<'job, Line>>| streams.into_iter().rev().reduce(Stream::union);
    Some(Streams { lines: union(lines)?, rejects_left_out: union(left_out) })
}

/// Adds one rule's operators to the job.
fn decide<'job>(
    events: Stream<'job, KeyedEvent>,
    options: &RuleOptions,
    sources: &[SourceOptions],
    clock: RuleClock,
) -> Stream<'job, Line> {
    let (id, keyed) = (rule_id(options), events.key_by_first());
    let writer = LineWriter::new(options.only.as_deref(), rule_label(options));
    let sources = sources.iter().filter(|source| options.rule.reads(&source.name));
    let keep = kept_fields(sources.clone());
    match &options.rule {
        Rule::Deadline(rule) if rule.per_case => {
            let cases = LineWriter::new(Some(Outcome::OF_CASES), None);
            keyed
                .process_in_time_order(&id, Deadline::new(rule, keep, clock, cases))
                .flat_map(|line| if let Line::Decision(decision) = line { Some(decision) } else { None })
                .key_by(|decision| decision.key.clone())
                .process(&per_case_id(options), PerCase(writer))
        }
        Rule::Deadline(rule) => keyed.process_in_time_order(&id, Deadline::new(rule, keep, clock, writer)),
        Rule::Silence(rule) => {
            let has_one_series = rule.key.is_none() && sources.clone().any(|source| source.key.is_none());
            keyed.process_in_time_order(&id, Silence::new(rule, has_one_series, keep, clock, writer))
        }
    }
}

/// The fields that any of a rule's live sources keeps. `None` if all are kept, or if the sources are finite, since
/// `--keep` then can't change.
fn kept_fields<'a>(sources: impl Iterator<Item = &'a SourceOptions>) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for source in sources {
        for name in source.keep.as_ref().filter(|_| source.is_live())? {
            all.extend((!all.contains(name)).then(|| name.clone()));
        }
    }
    Some(all)
}

pub(crate) fn rule_id(options: &RuleOptions) -> String {
    operator_id(options.rule.name(), &options.name)
}

pub(super) fn per_case_id(options: &RuleOptions) -> String {
    operator_id("cases", &options.name)
}
