//! Runs a monitor, whether a command or a job file describes it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use tidewatch::{Job, Restarts, Stop};
use tidewatch_monitor::{Error, Monitor, Options, Outcome, Progress, Summary};

use crate::ending::{DONE_WITH_REJECTS, Ending, STOPPED, job_error, with_options};
use crate::output::{self, Output, StandardError, Table};
use crate::{progress_bar, summary};

/// Everything that a run is asked to do.
pub struct Work {
    pub options: Options,
    pub outputs: Vec<Output>,
}

pub fn monitor(mut work: Work) -> Result<Ending, Error> {
    work.options.output_files =
        work.outputs.iter().filter_map(|output| Some(output.target.file()?.to_owned())).collect();
    let (began, progress) = (Instant::now(), Arc::default());
    let (has_state, is_endless) = (work.options.state.is_some(), work.options.is_endless());
    let summary = match work.options.is_live() {
        true => run(work, &progress, &ProgressBar::hidden()),
        false => progress_bar::show_during(&progress, |bar| run(work, &progress, bar)),
    }?;
    let mut lines = summary::lines(&summary, began.elapsed());
    lines.extend((summary.stopped && has_state).then(|| "Run the same command again to go on.".to_owned()));
    let status = match summary.stopped {
        // That is the only way for such a job to end.
        true if is_endless => 0,
        true => STOPPED,
        false if summary.outcomes.contains_key(&Outcome::Rejected) => DONE_WITH_REJECTS,
        false => 0,
    };
    Ok((lines, status))
}

fn run(
    Work { options, outputs }: Work,
    progress: &Arc<Progress>,
    bar: &ProgressBar,
) -> Result<Summary, Error> {
    let (has_state, stderr, table) =
        (options.state.is_some(), StandardError(bar.clone()), Table::new(bar.clone()));
    let monitor = Monitor::new(options)?;
    let mut new_targets = Vec::new();
    for output @ Output { name, target, .. } in &outputs {
        let is_known = monitor.has_written_to(&output.id());
        if let Some(why) = target.misfit(target.file().is_some_and(|path| monitor.reads(path)), is_known) {
            let what = if name.is_empty() { "--output".to_owned() } else { format!("the output {name}:") };
            return Err(Error::Usage(format!("{what} {target} {why}")));
        }
        new_targets.extend((!is_known || monitor.is_from_savepoint()).then_some(target));
    }
    monitor.notices().iter().for_each(|notice| stderr.say(notice));
    let notify = |stderr: StandardError| move |notice: &str| stderr.say(&with_options(notice));
    let surveyed = monitor.survey(progress, notify(stderr.clone()))?;
    new_targets.into_iter().try_for_each(|target| target.clear())?;
    let sink = |output: &Output| Ok(output.filtered(output.target.sink(output.id(), has_state, &table)?));
    let sinks = outputs.iter().map(sink).collect::<Result<_, Error>>()?;
    // Until here a signal may simply kill the process, since there is nothing to save or to clean up.
    let stop = Stop::on_signals().map_err(job_error)?;
    let for_ever = Restarts::back_off(Duration::from_secs(1), Duration::from_secs(10))
        .at_most(usize::MAX, Duration::from_secs(60));
    let job = Job::new().with_restarts(for_ever).with_notices(notify(stderr.clone()));
    let summary = surveyed.run(job, &stop, |streams| {
        output::fan_out(streams.lines, sinks);
        streams.rejects_left_out.into_iter().for_each(|rejects| rejects.sink("rejects", stderr.clone()));
    });
    table.finish().map_err(job_error)?;
    summary
}
