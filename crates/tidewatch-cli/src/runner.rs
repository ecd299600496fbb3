//! Runs a job to its end, whether flags or a job file describe it.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use tidewatch::observe::{Observer, count_in_words};
use tidewatch::{Cause, Job, Notifier, Remedy, Restarts, Stop};
use tidewatch_monitor::{Error, JobSpec, Monitor, Outcome, OutputFormat, Progress, RuleGlossary, Summary};
use tracing::Level;

use crate::exit::{DONE_WITH_REJECTS, Exit, STOPPED, io_error, is_closed_pipe, with_hint};
use crate::output::{self, CsvEncoder, Encoder, Output, StderrSink, TerminalTable};
use crate::terminal::{histogram, logs, progress_bar, summary};
use crate::ui;

/// All that a run needs: the monitor's spec, and the parts that are the command's own.
pub struct JobPlan {
    pub spec: JobSpec,
    pub outputs: Vec<Output>,
    pub page: Option<Page>,
    /// Spells the flags in a notice about the options as the user wrote those, which in a job file is as settings.
    pub spell: fn(&str) -> String,
}

/// The web page that a run serves.
pub struct Page {
    pub address: String,
    /// Called once the page is served, with the address at which a browser on this machine finds it.
    pub on_served: Box<dyn FnOnce(String) + Send>,
}

impl Page {
    pub fn at(address: String) -> Self {
        Self { address, on_served: Box::new(drop) }
    }
}

pub fn run(JobPlan { mut spec, outputs, page, spell }: JobPlan) -> Result<Exit, Error> {
    // Huge pages speed up a job that is busy throughout. One that mostly waits would only hold more memory.
    #[cfg(target_os = "linux")]
    if spec.is_endless() {
        _ = rustix::thread::disable_transparent_huge_pages(true);
    }
    spec.output_files =
        outputs.iter().filter_map(|output| Some(output.destination.file()?.to_owned())).collect();
    let inputs = || spec.sources.iter().map(|source| &source.inputs);
    let is_input = |output: &&Output| inputs().any(|inputs| output.destination.is_input_topic(inputs));
    if let Some(output) = outputs.iter().find(is_input) {
        return Err(Error::Usage(format!("the output {} is one of the inputs", output.destination)));
    }
    if inputs().flatten().filter_map(|input| input.to_str()).any(output::looks_like_an_address) {
        let message = "an input is no file, and looks like an address: write kafka://HOST:PORT/TOPIC";
        return Err(Error::Usage(message.to_owned()));
    }
    let peers = spec.state.as_mut().and_then(|state| state.peers.as_mut());
    let is_in_cluster = peers.is_some();
    if let Some(peers) = peers {
        *peers = outputs.iter().fold(peers.clone(), |peers, output| output.agree_on(peers));
        let waits = if peers.index() > 0 { ", and starts once process 0 has" } else { "" };
        let (index, count) = (peers.index(), peers.count());
        logs::log(Level::INFO, &format!("This is process {index} of a cluster of {count}{waits}."));
    }
    let (began, progress) = (Instant::now(), Arc::default());
    let (has_state, is_endless) = (spec.state.is_some(), spec.is_endless());
    let observer = Observer::with_glossary(RuleGlossary);
    let has_bar = !spec.is_live() && !is_in_cluster && !logs::is_json();
    let run = |bar: &ProgressBar| run_job(spec, &outputs, page, spell, &observer, &progress, bar);
    let summary =
        if has_bar { progress_bar::show_during(&progress, run) } else { run(&ProgressBar::hidden()) };
    let summary = summary.map_err(|error| match is_closed_pipe(&error) {
        // Status 0 would keep a service manager from restarting the job.
        true if is_endless => Error::File {
            name: "the output".to_owned(),
            cause: "its reader has closed it, so the job has stopped".to_owned(),
        },
        true => error,
        false => reword_for_output(error, &outputs),
    })?;
    let mut lines = summary::lines(&summary, began.elapsed());
    if io::stderr().is_terminal() && !logs::is_json() {
        lines.extend(summary.completions.iter().flat_map(histogram::lines));
    }
    let set_aside: u64 =
        observer.status().operators.iter().flat_map(|it| &it.target).map(|it| it.set_aside).sum();
    if set_aside > 0 {
        let refused = count_in_words(set_aside, "line");
        let text = format!("Refused by a webhook, and set aside in the state: {refused}");
        lines.push(with_hint(&text, Some(Remedy::HandleRefusedRecords)));
    }
    lines.extend((summary.stopped && has_state).then(|| "Run the same command again to go on.".to_owned()));
    let status = match summary.stopped {
        // A signal is the only way for an endless job to end.
        true if is_endless => 0,
        true => STOPPED,
        false if set_aside > 0 || summary.outcomes.contains_key(&Outcome::Rejected) => DONE_WITH_REJECTS,
        false => 0,
    };
    Ok(Exit { lines, status })
}

/// If the operator that failed is the sink of one of the `outputs`, says so in the user's terms.
fn reword_for_output(error: Error, outputs: &[Output]) -> Error {
    let Error::Job(failure) = &error else { return error };
    let Some(output) = outputs.iter().find(|output| failure.operator() == Some(&output.id())) else {
        return error;
    };
    let message = match failure.cause() {
        cause if cause.is::<io::Error>() => format!("the output could not be written: {cause}"),
        _ if !failure.is_mismatch() => return error,
        cause if output.name.is_empty() => format!("--output doesn't fit the state: {cause}"),
        cause => format!("the {} doesn't fit the state: {cause}", output.id()),
    };
    let message = with_hint(&message, failure.remedy());
    if failure.is_mismatch() { Error::Usage(message) } else { Error::Job(Cause::from(message).into()) }
}

fn run_job(
    spec: JobSpec,
    outputs: &[Output],
    page: Option<Page>,
    spell: fn(&str) -> String,
    observer: &Observer,
    progress: &Arc<Progress>,
    bar: &ProgressBar,
) -> Result<Summary, Error> {
    let (has_state, csv) = (spec.state.is_some(), CsvEncoder::new(&spec));
    let (stderr, table) = (StderrSink(bar.clone()), TerminalTable::new(bar.clone()));
    let serve = |page: &Page| ui::serve(&page.address, observer, ui::expected(&spec, outputs));
    let ui = page.as_ref().map(serve).transpose()?;
    let ui = ui.map(|ui| ui::with_cases(ui, spec.state.as_ref().map(|state| state.folder.clone())));
    let mut monitor = Monitor::new(spec)?;
    if let Some((ui, page)) = ui.as_ref().zip(page) {
        monitor.expect_page();
        stderr.log(Level::INFO, &format!("The page is at http://{}/", ui::local_address(ui)));
        (page.on_served)(ui::local_address(ui));
    }
    let mut new_destinations = Vec::new();
    for output @ Output { name, destination, .. } in outputs {
        let is_known = monitor.has_written_to(&output.id());
        let is_input = destination.file().is_some_and(|path| monitor.reads(path));
        if let Some(why) = destination.why_unwritable(is_input, is_known) {
            let what = if name.is_empty() { "--output".to_owned() } else { format!("the output {name}:") };
            return Err(Error::Usage(format!("{what} {destination} {why}")));
        }
        new_destinations.extend((!is_known || monitor.is_from_savepoint()).then_some(destination));
    }
    let (early_stderr, early_observer) = (stderr.clone(), observer.clone());
    let notify_early = Notifier::new(move |notice| {
        let mut notice = notice.clone();
        notice.text = spell(&notice.text);
        early_observer.add_notice(&notice.text);
        early_stderr.notify(&notice);
    });
    monitor.notices().iter().for_each(|notice| notify_early.send(notice));
    let csv_for = |output: &Output| {
        matches!(output.format, OutputFormat::Csv)
            .then(|| pin_columns(&csv, output, &mut monitor, &notify_early))
    };
    let csv_encoders = Vec::from_iter(outputs.iter().map(csv_for));
    let contexts = Vec::from_iter(outputs.iter().map(|output| output.context(&mut monitor)));
    let line_settings = monitor.line_settings();
    let prepared = monitor.prepare(progress, &notify_early)?;
    new_destinations.into_iter().try_for_each(|destination| destination.clear())?;
    let sink = |((output, csv), context): ((&Output, Option<CsvEncoder>), _)| {
        let encoder = csv.map_or(Encoder::Json, |csv| Encoder::Csv(csv.with_fields(prepared.kept_names())));
        let unstaged = line_settings.as_deref().map(|of_job| output.line_settings(of_job));
        let sink = || output.destination.sink(output.id(), encoder, has_state, unstaged, &table);
        Ok(output.filtered(output.alert_sink(context).map_or_else(|| bar.suspend(sink), Ok)?, context))
    };
    let sinks = outputs.iter().zip(csv_encoders).zip(&contexts).map(sink).collect::<Result<_, Error>>()?;
    // Until here a signal may simply kill the process, since there is nothing to checkpoint or to clean up.
    let stop = Stop::on_signals().map_err(io_error)?;
    let restarts = Restarts::back_off(Duration::from_secs(1), Duration::from_secs(10))
        .at_most(usize::MAX, Duration::from_secs(60));
    let notices = stderr.clone();
    let job =
        Job::new().with_restarts(restarts).with_notifier(Notifier::new(move |notice| notices.notify(notice)));
    let job = if ui.is_some() || has_state { job.with_observer(observer) } else { job };
    let summary = prepared.run(job, &stop, |streams| {
        output::fan_out(streams.lines, sinks);
        streams.rejects_left_out.into_iter().for_each(|rejects| rejects.sink("rejects", stderr.clone()));
    });
    table.finish().map_err(io_error)?;
    summary
}

/// A CSV output that has begun keeps its optional columns, since its header and its staged rows have them.
fn pin_columns(csv: &CsvEncoder, output: &Output, monitor: &mut Monitor, notify: &Notifier) -> CsvEncoder {
    let columns = monitor.optional_columns(&output.id(), csv.wanted_optional());
    for name in csv.wanted_optional().iter().filter(|&name| !columns.iter().any(|it| it == name)) {
        let output = &output.destination;
        notify.send(format!("{output} began without the column {name}, and keeps the columns that it has."));
    }
    csv.clone().with_optional(&columns)
}
