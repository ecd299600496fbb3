//! The `tidewatch` command.

mod args;
mod human;
mod progress_bar;
mod sinks;
mod summary;
mod table;
mod target;

use std::io;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use clap::Parser;
use indicatif::ProgressBar;
use tidewatch::connector::{FileSink, LineSink};
use tidewatch::{Cause, Job, Stop, Stream};
use tidewatch_monitor::{Error, Line, Monitor, Options, Outcome, Progress, Summary};

use crate::args::{Cli, Request};
use crate::sinks::{LinesWithIds, StandardError, as_json};
use crate::table::Table;
use crate::target::Target;

/// Records are allocated on one worker and freed on another, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;
const DONE_WITH_REJECTS: u8 = 3;
const STOPPED: u8 = 130;

/// Checkpoints know the sink by this id.
const OUTPUT: &str = "output";

/// The last lines for standard error, and the exit status.
type Ending = (Vec<String>, u8);

type AddSink<'a> = Box<dyn FnOnce(Stream<Line>) + 'a>;

fn main() -> ExitCode {
    let ended = match Request::from(Cli::parse()) {
        Request::Monitor(options, target) => monitor(*options, target),
        Request::Savepoint(args) => tidewatch::checkpoint::savepoint(&args.state, &args.to, args.checkpoint)
            .map(|number| (vec![format!("Copied checkpoint {number} to {}.", args.to.display())], 0))
            .map_err(Error::Job),
    };
    let (lines, status) = ended.unwrap_or_else(explain);
    lines.iter().for_each(|line| StandardError(ProgressBar::hidden()).say(line));
    ExitCode::from(status)
}

fn monitor(options: Options, target: Target) -> Result<Ending, Error> {
    let (began, progress, has_state) = (Instant::now(), Arc::default(), options.state.is_some());
    let summary = progress_bar::show_during(&progress, |bar| run(options, target, &progress, bar))?;
    let mut lines = summary::lines(&summary, began.elapsed());
    lines.extend((summary.stopped && has_state).then(|| "Run the same command again to go on.".to_owned()));
    let done = if summary.outcomes.contains_key(&Outcome::Rejected) { DONE_WITH_REJECTS } else { 0 };
    Ok((lines, if summary.stopped { STOPPED } else { done }))
}

fn run(
    options: Options,
    target: Target,
    progress: &Arc<Progress>,
    bar: &ProgressBar,
) -> Result<Summary, Error> {
    let (has_state, stderr, table) =
        (options.state.is_some(), StandardError(bar.clone()), Table::new(bar.clone()));
    let monitor = Monitor::new(options)?;
    target.check(&monitor)?;
    monitor.notices().iter().for_each(|notice| stderr.say(notice));
    let owns_output = monitor.is_resuming() && !monitor.is_from_savepoint();
    let surveyed = monitor.survey(progress)?;
    if !owns_output {
        target.clear()?;
    }
    let add_sink: AddSink = match target {
        Target::Terminal => Box::new(|lines| lines.sink(OUTPUT, table.clone())),
        Target::File { path, .. } => {
            Box::new(|lines| lines.sink_exactly_once(OUTPUT, FileSink::new(path, as_json)))
        }
        Target::Stream(path) => match target::open_stream(path.as_deref())? {
            stream if has_state => {
                Box::new(|lines| lines.sink_exactly_once(OUTPUT, LinesWithIds::new(stream)))
            }
            stream => Box::new(|lines| lines.sink(OUTPUT, LineSink::new(stream, as_json))),
        },
    };
    // Until here a signal may simply kill the process, since there is nothing to save or to clean up.
    let (stop, notices) = (Stop::on_signals().map_err(job_error)?, stderr.clone());
    let job = Job::new().with_stop(stop).with_notices(move |notice| notices.say(&with_options(notice)));
    let summary = surveyed.run(job, |streams| {
        add_sink(streams.lines);
        streams.rejects_left_out.into_iter().for_each(|rejects| rejects.sink("rejects", stderr.clone()));
    });
    table.finish().map_err(job_error)?;
    summary
}

fn job_error(error: io::Error) -> Error {
    Error::Job(Cause::from(error).into())
}

fn explain(error: Error) -> Ending {
    let (message, status) = match error {
        Error::Usage(message) => {
            return (format!("error: {message}").lines().map(str::to_owned).collect(), WRONG_USAGE);
        }
        Error::Job(error) => {
            // The job's operators mean nothing to someone who only ran a command.
            let message = match error.cause().downcast_ref::<io::Error>() {
                // Whoever reads the output has all that they want.
                Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => return (Vec::new(), 0),
                Some(cause) => format!("the output could not be written: {cause}"),
                None if error.is_mismatch() && error.operator() == Some(OUTPUT) => {
                    format!("--output doesn't fit the state: {}", error.cause())
                }
                None => error.cause().to_string(),
            };
            (with_options(&message), if error.is_mismatch() { WRONG_USAGE } else { FAILED })
        }
        error => (error.to_string(), FAILED),
    };
    (vec![format!("error: {message}")], status)
}

/// Adds the options that the library's advice comes down to.
fn with_options(message: &str) -> String {
    let advice = [
        ("more memory", "see --memory and --remember"),
        ("output may repeat", "see --overwrite and --allow-repeats"),
        ("savepoint of checkpoint", "see `tidewatch savepoint --checkpoint`, --from-savepoint and --state"),
        ("make a savepoint", "see `tidewatch savepoint` and --from-savepoint"),
        ("is a savepoint", "see --from-savepoint"),
    ];
    let options = advice.into_iter().find(|(words, _)| message.contains(words));
    options.map_or_else(
        || message.to_owned(),
        |(_, options)| format!("{} ({options})", message.trim_end_matches('.')),
    )
}
