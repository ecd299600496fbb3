//! A monitor up to its first outcome: check the options, find the inputs, survey them.

use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::thread::available_parallelism;

use encoding_rs::Encoding;
use tidewatch::checkpoint::Checkpoints;
use tidewatch::{EventTime, Job};

use crate::error::{Error, Result};
use crate::extract::Meaning;
use crate::format::Formats;
use crate::input::{self, Origin};
use crate::job::Surveyed;
use crate::options::{Options, State};
use crate::progress::Progress;
use crate::resume::{Identity, Recorded, Version};
use crate::selection::Selection;
use crate::survey;
use crate::text::quote;
use crate::time::{TimeError, TimeReader};

const LEAST_MEMORY_BYTES: usize = 16_000_000;

/// A monitor whose options are valid and whose inputs exist. Nothing has been read yet.
pub struct Monitor {
    options: Options,
    origins: Vec<Origin>,
    encoding: &'static Encoding,
    formats: Arc<Formats>,
    times: TimeReader,
    until: Option<EventTime>,
    checkpoints: Option<Checkpoints>,
    /// What the first run recorded, if this one resumes.
    recorded: Option<Recorded>,
    notices: Vec<String>,
}

impl Monitor {
    /// Checks the options, finds the inputs, and opens and locks the state.
    pub fn new(options: Options) -> Result<Self> {
        if options.workers.is_some_and(|workers| !(1..=Job::MAX_WORKERS).contains(&workers)) {
            return Err(Error::Usage(format!("--workers must be from 1 to {}", Job::MAX_WORKERS)));
        }
        if options.memory_bytes.is_some_and(|bytes| bytes < LEAST_MEMORY_BYTES) {
            return Err(Error::Usage("--memory must be at least 16M".to_owned()));
        }
        let times = TimeReader::new(options.time_zone.as_deref(), options.time_format.as_deref())?;
        let mut monitor = Self {
            formats: Arc::new(Formats::new(Selection::new(&options)?, options.pattern.as_deref())?),
            until: options.until.as_deref().map(|text| read_until(text.trim(), &times)).transpose()?,
            encoding: input::encoding(options.encoding.as_deref())?,
            origins: input::find(&options.inputs, options.state.as_ref().map(|state| &*state.folder))?,
            checkpoints: options.state.as_ref().map(open_state).transpose()?,
            recorded: None,
            notices: Vec::new(),
            options,
            times,
        };
        if let Some(checkpoints) =
            monitor.checkpoints.as_ref().filter(|checkpoints| checkpoints.is_resuming())
        {
            let foreign = || Error::Usage("--state holds the state of another program".to_owned());
            checkpoints.attachment::<Version>().ok().flatten().ok_or_else(foreign)?.check()?;
            let recorded: Recorded = checkpoints.attachment()?.ok_or_else(foreign)?;
            monitor.notices.push(match checkpoints.is_finished() {
                true => {
                    "This job has already finished. Only lines that it had not yet written follow.".to_owned()
                }
                false if checkpoints.is_from_savepoint() => "Starting from the savepoint.".to_owned(),
                false => "Resuming from the last checkpoint.".to_owned(),
            });
            recorded.check_options(&Identity::of(&monitor.options), &mut monitor.notices)?;
            monitor.origins = recorded.same_inputs(monitor.origins, &mut monitor.notices)?;
            (monitor.until, monitor.recorded) = (recorded.until, Some(recorded));
        }
        Ok(monitor)
    }

    /// Whether the file at `path` is one of the inputs, under whatever name.
    pub fn reads(&self, path: &Path) -> bool {
        self.origins.iter().any(|origin| origin.is_file(path))
    }

    /// Whether it goes on from a checkpoint, and so has output already.
    pub fn is_resuming(&self) -> bool {
        self.recorded.is_some()
    }

    /// Whether it goes on from a savepoint, and so may be given a new output.
    pub fn is_from_savepoint(&self) -> bool {
        self.checkpoints.as_ref().is_some_and(Checkpoints::is_from_savepoint)
    }

    /// What the user should know about resuming, such as that `--within` has changed.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Makes the first pass over the inputs. Every option that doesn't fit them is found here, before any output.
    pub fn survey(mut self, progress: &Arc<Progress>) -> Result<Surveyed> {
        let threads = self
            .options
            .workers
            .unwrap_or(available_parallelism().map_or(1, NonZero::get).min(Job::MAX_WORKERS));
        let catalog =
            survey::scan(self.origins, self.encoding, &self.formats, &mut self.times, threads, progress)?;
        self.recorded.iter().try_for_each(|recorded| recorded.check_content(&catalog))?;
        // One worker is quicker on a small input, and its lines come in order of time.
        let workers = self.options.workers.unwrap_or(threads.min(1 + (catalog.bytes() >> 20) as usize));
        // The clock is read only now, because a pipe may have taken hours to end.
        let (wall_clock, partitions) = match &self.recorded {
            Some(recorded) => (recorded.wall_clock, recorded.partitions),
            None => (now(), workers.min(catalog.blocks.len())),
        };
        if let Some(checkpoints) = &mut self.checkpoints {
            checkpoints.attach(&Recorded::new(
                Identity::of(&self.options),
                &catalog,
                wall_clock,
                self.until,
                partitions,
            ))?;
        }
        let meaning = Meaning { formats: self.formats, times: self.times, until: self.until, wall_clock };
        Ok(Surveyed {
            clock_stop: survey::examine(&catalog, &meaning, threads)?,
            options: self.options,
            checkpoints: self.checkpoints,
            progress: Arc::clone(progress),
            workers,
            partitions,
            catalog,
            meaning,
        })
    }
}

fn open_state(state: &State) -> Result<Checkpoints> {
    let mut checkpoints = Checkpoints::open(&state.folder)?.every(state.every);
    if let Some(savepoint) = &state.savepoint {
        checkpoints = checkpoints.starting_from(savepoint)?;
    }
    Ok(if state.may_repeat { checkpoints.repeating_output() } else { checkpoints })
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
