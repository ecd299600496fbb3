//! A job over inputs that end: each is surveyed first, which gives exact watermarks and where the clock stops.

mod blocks;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidewatch::{EventTime, Job, ProcessContext, ProcessFunction, SideOutput, Watermarks};
use tidewatch_formats::Revision;

use self::blocks::{BlockSource, Reading};
use crate::error::Result;
use crate::event::{Event, Kind};
use crate::input::{InputFile, Pass, Progress};
use crate::outcome::Line;
use crate::prescan::{self, ClockStop, ClockStopFinder, StopReason};
use crate::resume::StoredJob;
use crate::rule::RuleClock;
use crate::selection::{EventSelector, Predicate};
use crate::source::RuleInput;
use crate::summary::{InputSummary, Summary};
use crate::watch::{Watch, now, operator_id};

/// The finite inputs of a job, prescanned and ready to be read.
pub(crate) struct Finite {
    sources: Vec<(Watch, BlockSource)>,
    /// By rule index. A rule has none if no record has a time.
    stops: BTreeMap<usize, ClockStop>,
    pub(crate) workers: usize,
}

impl Finite {
    /// Prescans each input. It records in `stored` what a resumed run must find again, or checks it against that
    /// record.
    ///
    /// `threads` is for the prescan, and `asked_workers` is `--workers`.
    pub(crate) fn prescan(
        inputs: Vec<(Watch, Vec<InputFile>)>,
        (threads, asked_workers): (usize, Option<usize>),
        processes: usize,
        carries_whole_records: bool,
        stored: &mut StoredJob,
        progress: &Arc<Progress>,
    ) -> Result<Self> {
        let mut scanned = Vec::new();
        for (mut watch, origins) in inputs {
            let Watch { encoding, config, .. } = &mut watch;
            let catalog =
                prescan::scan(origins, encoding, &config.formats, &mut config.times, threads, progress);
            scanned.push((catalog.map_err(|error| watch.place(error))?, watch));
        }
        // One worker is quicker on a small input, and its lines come in order of time.
        let megabytes = scanned.iter().map(|(catalog, _)| catalog.bytes() >> 20).sum::<u64>() as usize;
        let workers = asked_workers.unwrap_or(threads.min(1 + megabytes));
        let rules: Vec<_> = scanned.iter().map(|(_, watch)| watch.rule_index).collect();
        let (mut sources, mut finders) = (Vec::new(), BTreeMap::<_, (ClockStopFinder, _)>::new());
        for (mut catalog, mut watch) in scanned {
            // The wall clock is read only now, because a pipe may have taken hours to end.
            let recorded = stored.of(&watch).record_inputs(
                &catalog,
                now(),
                (workers * processes).min(catalog.blocks.len()),
            )?;
            watch.config.wall_clock = recorded.wall_clock;
            if watch.config.formats.schema.revision != Revision::First {
                prescan::check_conditions(&catalog, &watch.config).map_err(|error| watch.place(error))?;
            }
            prescan::detect_due_days(&mut catalog, &mut watch.config).map_err(|error| watch.place(error))?;
            let is_alone = rules.iter().filter(|&&rule| rule == watch.rule_index).count() == 1;
            let found = prescan::validate(&catalog, &watch.config, threads, is_alone)
                .map_err(|error| watch.place(error))?;
            finders
                .entry(watch.rule_index)
                .or_insert((ClockStopFinder::default(), watch.config.until))
                .0
                .merge(found);
            let source = BlockSource {
                positions: Arc::default(),
                with_untimed_ends: catalog.blocks_with_untimed_ends(&watch.config).into(),
                catalog: Arc::new(catalog),
                config: watch.config.clone(),
                partitions: recorded.partitions,
                carries_whole_records,
                progress: Arc::clone(progress),
            };
            sources.push((watch, source));
        }
        let stops = finders.into_iter().filter_map(|(rule, (finders, until))| {
            Some((
                rule,
                until.map(|time| ClockStop { time, reason: StopReason::Until }).or_else(|| finders.stop())?,
            ))
        });
        progress.begin(Pass::Deciding, Some(sources.iter().map(|(_, source)| source.catalog.bytes()).sum()));
        Ok(Self { stops: stops.collect(), sources, workers })
    }

    pub(crate) fn rule_inputs<'job>(&self, job: &'job Job) -> Vec<RuleInput<'job>> {
        let feed = |(watch, source): &(Watch, BlockSource)| {
            let (name, rule) = (watch.name(), crate::source::rule_label(&watch.rule));
            let rejects = crate::source::side_output(job, "rejects", &name);
            let events = job
                .source(&operator_id("input", &name), source.clone(), Watermarks::from_source())
                .process(&operator_id("sift", &name), Sift { rejects, rule });
            RuleInput {
                rule_index: watch.rule_index,
                rejects: events.side_output(&rejects),
                events,
                about_input: None,
            }
        };
        self.sources.iter().map(feed).collect()
    }

    pub(crate) fn clock(&self, rule_index: usize) -> RuleClock {
        // With no stop there are no events either, so any instant will do.
        let never_began = ClockStop { time: EventTime::MIN, reason: StopReason::LatestRecord };
        RuleClock::StopsAt(self.stops.get(&rule_index).cloned().unwrap_or(never_began))
    }

    /// For each input, the field names in its lines' `event`, if the headers or the patterns show them.
    pub(crate) fn kept_names(&self) -> Option<Vec<Vec<String>>> {
        let of_inputs = self.sources.iter().flat_map(|(watch, source)| {
            // An empty file has no format.
            let catalog = &source.catalog;
            let filled = BTreeSet::from_iter(catalog.blocks.iter().map(|block| block.input));
            filled
                .into_iter()
                .map(|input| watch.config.formats.schema.kept_names(Some(&catalog.inputs[input].layout)))
        });
        of_inputs.collect()
    }

    pub(crate) fn router_ids(&self) -> Vec<String> {
        self.sources.iter().map(|(watch, _)| operator_id("sift", &watch.name())).collect()
    }

    pub(crate) fn summarise(&self, summary: &mut Summary) {
        for (watch, source) in &self.sources {
            let counts_by_input = source.counts_by_input();
            let of_rule = |what: &str| {
                if watch.rule.name.is_empty() {
                    what.to_owned()
                } else {
                    format!("{what} of {}", watch.rule.name)
                }
            };
            summary.inputs.extend(source.catalog.inputs.iter().zip(&counts_by_input).map(
                |(input, &counts)| InputSummary {
                    name: Arc::clone(&input.origin.name),
                    rule: crate::source::rule_label(&watch.rule),
                    lines_above_header: input.lines_above_header,
                    guessed_header: input.guessed_header,
                    notes: input.notes.clone(),
                    counts,
                },
            ));
            let is_idle = |event: &EventSelector| {
                let is_every_record =
                    event.kind == Kind::SignOfLife && matches!(event.predicate, Predicate::Always);
                !summary.stopped
                    && !is_every_record
                    && !counts_by_input.iter().any(|it| it.has_matched(event.kind))
            };
            let events = watch.config.selection().events.iter();
            let idle: Vec<_> =
                events.filter(|event| is_idle(event)).map(|event| of_rule(event.option)).collect();
            summary.matched_nothing.extend(idle);
        }
        for (&rule_index, stop) in &self.stops {
            let watch = self.sources.iter().find(|(watch, _)| watch.rule_index == rule_index);
            summary
                .clock_stops
                .push((watch.and_then(|(watch, _)| crate::source::rule_label(&watch.rule)), stop.clone()));
        }
    }
}

/// Sends rejects their own way.
struct Sift {
    rejects: SideOutput<Line>,
    rule: Option<Arc<str>>,
}

impl ProcessFunction for Sift {
    type In = Reading;
    type Out = Event;

    fn process_element(&self, reading: Reading, cx: &mut ProcessContext<Event>) -> tidewatch::Result<()> {
        match reading {
            Reading::Event(event) => cx.collect(event),
            Reading::Rejected(mut rejection) => {
                rejection.rule.clone_from(&self.rule);
                cx.reject_of(rejection.key.as_deref(), || rejection.in_words());
                cx.output(&self.rejects, Line::Rejection(rejection));
            }
        }
        Ok(())
    }
}
