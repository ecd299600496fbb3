//! The two monitors with a file of JSON lines as their only output, for work on speed: it builds in a fraction of the
//! time that the command takes. It has the command's options, and `bench/stages.py` runs it.

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Parser};
use tidewatch::connector::FileSink;
use tidewatch::observe::Observer;
use tidewatch::{Job, Notifier, Result, Stop};
use tidewatch_monitor::{DeadlineRule, JobOptions, Line, Monitor, Outcome, SilenceRule, SourceOptions};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
enum Command {
    Deadline {
        #[command(flatten)]
        rule: Box<DeadlineRule>,
        #[command(flatten)]
        common: Common,
    },
    Silence {
        #[command(flatten)]
        rule: Box<SilenceRule>,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
struct Common {
    #[arg(long)]
    output: PathBuf,
    #[arg(long, value_delimiter = ',', value_parser = outcome)]
    only: Option<Vec<Outcome>>,
    #[arg(long)]
    until: Option<String>,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    job: JobOptions,
}

fn outcome(name: &str) -> Result<Outcome, &'static str> {
    Outcome::ALL.iter().copied().find(|outcome| outcome.name() == name).ok_or("unknown outcome")
}

fn main() -> Result<()> {
    let (Common { output, only, until, source, mut job }, deadline, silence) = match Command::parse() {
        Command::Deadline { rule, common } => (common, Some(rule), None),
        Command::Silence { rule, common } => (common, None, Some(rule)),
    };
    (job.until, job.source) = (until, [(String::new(), source)].into());
    job.deadline.extend(deadline.map(|rule| (String::new(), rule)));
    job.silence.extend(silence.map(|rule| (String::new(), rule)));
    let mut spec = job.lower();
    spec.rules[0].only = only;
    spec.state = job.state(&spec, job.cluster(None)?, || Ok(output.with_extension("state")))?;
    // As in the command, a job with a state is observed.
    let job = if spec.state.is_some() { Job::new().with_observer(&Observer::default()) } else { Job::new() };
    let monitor = Monitor::new(spec)?;
    let settings = monitor.line_settings();
    let prepared = monitor.prepare(&Arc::default(), &Notifier::default())?;
    let mut sink = FileSink::new(output, |line: &Line, out: &mut Vec<u8>| {
        line.write_json(out);
        Ok(())
    });
    if let Some(settings) = settings {
        sink = sink.unstaged(settings);
    }
    let summary = prepared.run(job, &Stop::on_signals()?, |streams| {
        streams.lines.sink_exactly_once("output", sink);
        streams.rejects_left_out.into_iter().for_each(|rejects| rejects.discard());
    })?;
    println!("{:?}", summary.outcomes);
    Ok(())
}
