//! The job that decides a surveyed input's outcomes.

use std::sync::{Arc, Mutex, PoisonError};

use compact_str::CompactString;
use tidewatch::checkpoint::Checkpoints;
use tidewatch::{EventTime, Job, ProcessContext, ProcessFunction, Report, SideOutput, Stream, Watermarks};

use crate::clock_stop::{ClockStop, StopReason};
use crate::error::Result;
use crate::event::{Event, Kind};
use crate::extract::Meaning;
use crate::options::{Options, Rule};
use crate::outcome::{Line, Outcome};
use crate::progress::{Pass, Progress};
use crate::rule::{Deadline, Only, Silence};
use crate::source::{BlockSource, Reading};
use crate::summary::{InputSummary, Summary, Tally};
use crate::survey::Catalog;

// Checkpoints know the operators by these ids.
const SIFT: &str = "sift";
const DEADLINE: &str = "deadline";
const SILENCE: &str = "silence";

/// A monitor whose options are known to fit its inputs.
pub struct Surveyed {
    pub(crate) options: Options,
    pub(crate) catalog: Catalog,
    pub(crate) meaning: Meaning,
    pub(crate) clock_stop: Option<ClockStop>,
    pub(crate) checkpoints: Option<Checkpoints>,
    pub(crate) workers: usize,
    pub(crate) partitions: usize,
    pub(crate) progress: Arc<Progress>,
}

/// A monitor's output, for the caller to give sinks to.
pub struct Streams<'job> {
    /// The lines that `--only` lets through. One key's decisions come in order, on one worker.
    pub lines: Stream<'job, Line>,
    /// The rejects, if `--only` leaves them out.
    pub rejects_left_out: Option<Stream<'job, Line>>,
}

impl Surveyed {
    /// Decides every outcome. `job` is an empty one, which may have its own stop and notices.
    pub fn run(self, job: Job, add_sinks: impl FnOnce(Streams)) -> Result<Summary> {
        let mut job = job.with_workers(self.workers);
        if let Some(checkpoints) = self.checkpoints {
            job = job.with_checkpoints(checkpoints);
        }
        if let Some(bytes) = self.options.memory_bytes {
            job = job.with_memory(bytes);
        }
        self.progress.begin(Pass::Deciding, Some(self.catalog.bytes()));
        let source = BlockSource {
            tallies: Arc::new(Mutex::new(vec![Tally::default(); self.catalog.inputs.len()])),
            catalog: Arc::new(self.catalog),
            meaning: self.meaning,
            partitions: self.partitions,
            progress: self.progress,
        };
        // With no stop there are no events either.
        let stop = self
            .clock_stop
            .clone()
            .unwrap_or(ClockStop { time: EventTime::MIN, reason: StopReason::LatestRecord });
        add_sinks(build(&job, source.clone(), self.options, stop));
        Ok(summarise(&job.run()?, &source, self.clock_stop))
    }
}

fn build(job: &Job, source: BlockSource, options: Options, stop: ClockStop) -> Streams<'_> {
    let (rejects, only) = (job.side_output("rejects"), Only(options.only));
    let events = job.source("input", source, Watermarks::from_source()).process(SIFT, Sift { rejects });
    let (rejects, wants_rejects) = (events.side_output(&rejects), only.wants(Outcome::Rejected));
    let keyed = events.key_by(|event| CompactString::from(event.text.key()));
    let decisions = match options.rule {
        Rule::Deadline(rule) => keyed.process_in_time_order(DEADLINE, Deadline::new(&rule, stop, only)),
        Rule::Silence(rule) => keyed.process_in_time_order(SILENCE, Silence { rule, stop, only }),
    };
    match wants_rejects {
        true => Streams { lines: decisions.union(rejects), rejects_left_out: None },
        false => Streams { lines: decisions, rejects_left_out: Some(rejects) },
    }
}

fn summarise(report: &Report, source: &BlockSource, clock_stop: Option<ClockStop>) -> Summary {
    let tallies = source.tallies.lock().unwrap_or_else(PoisonError::into_inner);
    let inputs = source.catalog.inputs.iter().zip(&*tallies).map(|(input, &tally)| InputSummary {
        name: Arc::clone(&input.origin.name),
        lines_above_header: input.lines_above_header,
        guessed_header: input.guessed_header,
        tally,
    });
    let count = |outcome: &Outcome| {
        let mut operators = [SIFT, DEADLINE, SILENCE].into_iter().filter_map(|id| report.operator(id));
        operators.find_map(|counts| Some((*outcome, *counts.counters.get(outcome.name())?)))
    };
    let is_idle = |kind| {
        !report.was_stopped() && kind != Kind::SignOfLife && !tallies.iter().any(|it| it.has_matched(kind))
    };
    let events = source.meaning.formats.selection.events.iter();
    Summary {
        stopped: report.was_stopped(),
        inputs: inputs.collect(),
        outcomes: Outcome::OF_DEADLINE.iter().chain(Outcome::OF_SILENCE).filter_map(count).collect(),
        matched_nothing: events.filter(|event| is_idle(event.kind)).map(|event| event.option).collect(),
        clock_stop,
    }
}

/// Sends rejects their own way.
struct Sift {
    rejects: SideOutput<Line>,
}

impl ProcessFunction for Sift {
    type In = Reading;
    type Out = Event;

    fn process_element(&self, reading: Reading, cx: &mut ProcessContext<Event>) -> tidewatch::Result<()> {
        match reading {
            Reading::Event(event) => cx.collect(event),
            Reading::Rejected(rejection) => {
                cx.count(Outcome::Rejected.name());
                cx.output(&self.rejects, Line::Rejection(rejection));
            }
        }
        Ok(())
    }
}
