//! A job over inputs that end: each is surveyed first, which gives exact watermarks and where the clock stops.

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tidewatch::{EventTime, Job, ProcessContext, ProcessFunction, SideOutput, Watermarks};
use tidewatch_formats::Revision;

use self::source::{BlockSource, Reading};
use crate::clock_stop::{ClockStop, StopReason};
use crate::error::Result;
use crate::event::{Event, Kind};
use crate::feed::{self, Feed};
use crate::input::InputFile;
use crate::outcome::Line;
use crate::progress::{Pass, Progress};
use crate::resume::Stored;
use crate::rule::Clock;
use crate::selection::{EventSelector, Test};
use crate::summary::{InputSummary, Summary};
use crate::survey::{self, Leaders};
use crate::watch::{Watch, now, operator_id};

pub(crate) struct Finite {
    sources: Vec<(Watch, BlockSource)>,
    /// By rule. None if no record has a time.
    stops: BTreeMap<usize, ClockStop>,
    pub(crate) workers: usize,
}

impl Finite {
    /// Notes in `stored` what a later run must find again, or checks it against what an earlier run noted.
    pub(crate) fn survey(
        inputs: Vec<(Watch, Vec<InputFile>)>,
        (threads, asked_workers): (usize, Option<usize>),
        processes: usize,
        carries_whole_records: bool,
        stored: &mut Stored,
        progress: &Arc<Progress>,
    ) -> Result<Self> {
        let mut scanned = Vec::new();
        for (mut watch, origins) in inputs {
            let Watch { encoding, meaning, .. } = &mut watch;
            let catalog =
                survey::scan(origins, encoding, &meaning.formats, &mut meaning.times, threads, progress);
            scanned.push((catalog.map_err(|error| watch.place(error))?, watch));
        }
        // One worker is quicker on a small input, and its lines come in order of time.
        let megabytes = scanned.iter().map(|(catalog, _)| catalog.bytes() >> 20).sum::<u64>() as usize;
        let workers = asked_workers.unwrap_or(threads.min(1 + megabytes));
        let rules: Vec<_> = scanned.iter().map(|(_, watch)| watch.rule_index).collect();
        let (mut sources, mut leaders) = (Vec::new(), BTreeMap::<_, (Leaders, _)>::new());
        for (mut catalog, mut watch) in scanned {
            // The clock is read only now, because a pipe may have taken hours to end.
            let recorded = stored.of(&watch).note_inputs(
                &catalog,
                now(),
                (workers * processes).min(catalog.blocks.len()),
            )?;
            watch.meaning.wall_clock = recorded.wall_clock;
            if watch.meaning.formats.schema.revision != Revision::First {
                survey::check_conditions(&catalog, &watch.meaning).map_err(|error| watch.place(error))?;
            }
            survey::settle_due_days(&mut catalog, &mut watch.meaning).map_err(|error| watch.place(error))?;
            let is_alone = rules.iter().filter(|&&rule| rule == watch.rule_index).count() == 1;
            let found = survey::examine(&catalog, &watch.meaning, threads, is_alone)
                .map_err(|error| watch.place(error))?;
            leaders
                .entry(watch.rule_index)
                .or_insert((Leaders::default(), watch.meaning.until))
                .0
                .merge(found);
            let source = BlockSource {
                positions: Arc::default(),
                with_untimed_ends: catalog.blocks_with_untimed_ends(&watch.meaning).into(),
                catalog: Arc::new(catalog),
                meaning: watch.meaning.clone(),
                partitions: recorded.partitions,
                carries_whole_records,
                progress: Arc::clone(progress),
            };
            sources.push((watch, source));
        }
        let stops = leaders.into_iter().filter_map(|(rule, (leaders, until))| {
            Some((
                rule,
                until.map(|time| ClockStop { time, reason: StopReason::Until }).or_else(|| leaders.stop())?,
            ))
        });
        progress.begin(Pass::Deciding, Some(sources.iter().map(|(_, source)| source.catalog.bytes()).sum()));
        Ok(Self { stops: stops.collect(), sources, workers })
    }

    pub(crate) fn feeds<'job>(&self, job: &'job Job) -> Vec<Feed<'job>> {
        let feed = |(watch, source): &(Watch, BlockSource)| {
            let (name, rule) = (watch.name(), feed::rule_label(&watch.rule));
            let rejects = feed::side_output(job, "rejects", &name);
            let events = job
                .source(&operator_id("input", &name), source.clone(), Watermarks::from_source())
                .process(&operator_id("sift", &name), Sift { rejects, rule });
            Feed {
                rule_index: watch.rule_index,
                rejects: events.side_output(&rejects),
                events,
                about_input: None,
            }
        };
        self.sources.iter().map(feed).collect()
    }

    pub(crate) fn clock(&self, rule_index: usize) -> Clock {
        // With no stop there are no events either.
        let never_began = ClockStop { time: EventTime::MIN, reason: StopReason::LatestRecord };
        Clock::StopsAt(self.stops.get(&rule_index).cloned().unwrap_or(never_began))
    }

    /// For each input, the names in its outcomes' `event`, if the headers or patterns tell.
    pub(crate) fn kept_names(&self) -> Option<Vec<Vec<String>>> {
        let of_inputs = self.sources.iter().flat_map(|(watch, source)| {
            // An empty file has no format.
            let catalog = &source.catalog;
            let filled = BTreeSet::from_iter(catalog.blocks.iter().map(|block| block.input));
            filled
                .into_iter()
                .map(|input| watch.meaning.formats.schema.kept_names(Some(&catalog.inputs[input].layout)))
        });
        of_inputs.collect()
    }

    pub(crate) fn sift_ids(&self) -> Vec<String> {
        self.sources.iter().map(|(watch, _)| operator_id("sift", &watch.name())).collect()
    }

    pub(crate) fn summarise(&self, summary: &mut Summary) {
        for (watch, source) in &self.sources {
            let tallies = source.tallies();
            let of_rule = |what: &str| {
                if watch.rule.name.is_empty() {
                    what.to_owned()
                } else {
                    format!("{what} of {}", watch.rule.name)
                }
            };
            summary.inputs.extend(source.catalog.inputs.iter().zip(&tallies).map(|(input, &tally)| {
                InputSummary {
                    name: Arc::clone(&input.origin.name),
                    rule: feed::rule_label(&watch.rule),
                    lines_above_header: input.lines_above_header,
                    guessed_header: input.guessed_header,
                    notes: input.notes.clone(),
                    tally,
                }
            }));
            let is_idle = |event: &EventSelector| {
                let is_every_record = event.kind == Kind::SignOfLife && matches!(event.test, Test::Always);
                !summary.stopped && !is_every_record && !tallies.iter().any(|it| it.has_matched(event.kind))
            };
            let events = watch.meaning.formats.selection.events.iter();
            let idle: Vec<_> =
                events.filter(|event| is_idle(event)).map(|event| of_rule(event.option)).collect();
            summary.matched_nothing.extend(idle);
        }
        for (&rule_index, stop) in &self.stops {
            let watch = self.sources.iter().find(|(watch, _)| watch.rule_index == rule_index);
            summary
                .clock_stops
                .push((watch.and_then(|(watch, _)| feed::rule_label(&watch.rule)), stop.clone()));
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
