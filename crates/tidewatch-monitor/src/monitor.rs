//! A monitor from its options to its summary: find the inputs, survey them, run the job.

use std::num::NonZero;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::available_parallelism;

use compact_str::CompactString;
use encoding_rs::Encoding;
use tidewatch::connector::Sink;
use tidewatch::{EventTime, Job, ProcessContext, ProcessFunction, SideOutput, Watermarks};

use crate::clock_stop::{ClockStop, StopReason};
use crate::counting::{Counting, Totals};
use crate::error::{Error, Result};
use crate::event::{Event, Kind};
use crate::extract::Meaning;
use crate::format::Formats;
use crate::input::{self, Origin};
use crate::options::{Options, Rule};
use crate::outcome::{Line, Rejection};
use crate::progress::{Pass, Progress};
use crate::rule::{Deadline, Silence};
use crate::selection::Selection;
use crate::source::{BlockSource, Reading};
use crate::summary::{InputSummary, Summary, Tally};
use crate::survey::{self, Catalog};
use crate::text::quote;
use crate::time::{TimeError, TimeReader};

/// A monitor whose options are valid and whose inputs exist. Nothing has been read yet.
pub struct Monitor {
    rule: Rule,
    origins: Vec<Origin>,
    encoding: &'static Encoding,
    formats: Arc<Formats>,
    times: TimeReader,
    until: Option<EventTime>,
    workers: Option<usize>,
}

impl Monitor {
    /// Checks the options and finds the inputs.
    pub fn new(options: Options) -> Result<Self> {
        if options.workers.is_some_and(|workers| !(1..=Job::MAX_WORKERS).contains(&workers)) {
            return Err(Error::Usage(format!("--workers must be from 1 to {}", Job::MAX_WORKERS)));
        }
        let times = TimeReader::new(options.time_zone.as_deref(), options.time_format.as_deref())?;
        Ok(Self {
            formats: Arc::new(Formats::new(Selection::new(&options)?, options.pattern.as_deref())?),
            until: options.until.as_deref().map(|text| read_until(text.trim(), &times)).transpose()?,
            encoding: input::encoding(options.encoding.as_deref())?,
            origins: input::find(&options.inputs)?,
            rule: options.rule,
            workers: options.workers,
            times,
        })
    }

    /// Whether the file at `path` is one of the inputs, under whatever name.
    pub fn reads(&self, path: &Path) -> bool {
        self.origins.iter().any(|origin| origin.is_file(path))
    }

    /// Makes the first pass over the inputs. Every option that doesn't fit them is found here, before any output.
    pub fn survey(mut self, progress: &Arc<Progress>) -> Result<Surveyed> {
        let threads =
            self.workers.unwrap_or(available_parallelism().map_or(1, NonZero::get).min(Job::MAX_WORKERS));
        let catalog =
            survey::scan(self.origins, self.encoding, &self.formats, &mut self.times, threads, progress)?;
        // Read only now, because a pipe may have taken hours to end.
        let meaning =
            Meaning { formats: self.formats, times: self.times, until: self.until, wall_clock: now() };
        Ok(Surveyed {
            clock_stop: survey::examine(&catalog, &meaning, threads)?,
            // One worker is quicker on a small input, and its lines come in order of time.
            workers: self.workers.unwrap_or(threads.min(1 + (catalog.bytes() >> 20) as usize)),
            rule: self.rule,
            progress: Arc::clone(progress),
            catalog,
            meaning,
        })
    }
}

fn now() -> EventTime {
    EventTime::from_unix_millis(jiff::Timestamp::now().as_millisecond())
}

fn read_until(text: &str, times: &TimeReader) -> Result<EventTime> {
    match times.read(text) {
        Ok(stamp) => Ok(stamp.time),
        Err(_) if text.eq_ignore_ascii_case("now") => Ok(now()),
        Err(error) => {
            let what = if matches!(error, TimeError::Unsettled(_)) {
                "must put the year first"
            } else {
                "is not a time"
            };
            Err(Error::Usage(format!(
                "--until {} {what}: write one such as 2026-03-01T18:00:00Z, or now",
                quote(text)
            )))
        }
    }
}

/// A monitor whose options are known to fit its inputs.
pub struct Surveyed {
    rule: Rule,
    catalog: Catalog,
    meaning: Meaning,
    clock_stop: Option<ClockStop>,
    workers: usize,
    progress: Arc<Progress>,
}

impl Surveyed {
    /// Decides every outcome and writes it to `sink`. One key's decisions come in order, through one writer.
    pub fn run(self, sink: impl Sink<Line>) -> Result<Summary> {
        self.progress.begin(Pass::Deciding, Some(self.catalog.bytes()));
        let tallies = Arc::new(Mutex::new(vec![Tally::default(); self.catalog.inputs.len()]));
        let (catalog, totals, sink) = (Arc::new(self.catalog), Totals::default(), Arc::new(sink));
        let counting = || Counting { sink: Arc::clone(&sink), totals: Arc::clone(&totals) };
        let formats = Arc::clone(&self.meaning.formats);
        let source = BlockSource {
            catalog: Arc::clone(&catalog),
            meaning: self.meaning,
            partitions: self.workers.min(catalog.blocks.len()),
            tallies: Arc::clone(&tallies),
            progress: self.progress,
        };
        // With no stop there are no events either.
        let stop = self
            .clock_stop
            .clone()
            .unwrap_or(ClockStop { time: EventTime::MIN, reason: StopReason::LatestRecord });

        let job = Job::new().with_workers(self.workers);
        let rejects = job.side_output("rejects");
        let events = job.source("input", source, Watermarks::from_source()).process("sift", Sift { rejects });
        events.side_output(&rejects).sink("rejects", counting());
        let keyed = events.key_by(|event| CompactString::from(event.text.key()));
        let decisions = match self.rule {
            Rule::Deadline(rule) => keyed.process_in_time_order("deadline", Deadline::new(&rule, stop)),
            Rule::Silence(rule) => keyed.process_in_time_order("silence", Silence { rule, stop }),
        };
        decisions.sink("output", counting());
        job.run()?;

        let tallies = tallies.lock().unwrap_or_else(PoisonError::into_inner);
        let inputs = catalog.inputs.iter().zip(&*tallies).map(|(input, &tally)| InputSummary {
            name: Arc::clone(&input.origin.name),
            lines_above_header: input.lines_above_header,
            guessed_header: input.guessed_header,
            tally,
        });
        let outcomes = totals.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let matched = |kind| tallies.iter().any(|tally| tally.has_matched(kind));
        let idle = formats
            .selection
            .events
            .iter()
            .filter(|event| event.kind != Kind::SignOfLife && !matched(event.kind));
        let matched_nothing = idle.map(|event| event.option).collect();
        Ok(Summary { matched_nothing, inputs: inputs.collect(), outcomes, clock_stop: self.clock_stop })
    }
}

/// Sends rejects their own way.
struct Sift {
    rejects: SideOutput<Box<Rejection>>,
}

impl ProcessFunction for Sift {
    type In = Reading;
    type Out = Event;

    fn process_element(&self, reading: Reading, cx: &mut ProcessContext<Event>) -> tidewatch::Result<()> {
        match reading {
            Reading::Event(event) => cx.collect(event),
            Reading::Rejected(rejection) => cx.output(&self.rejects, rejection),
        }
        Ok(())
    }
}
