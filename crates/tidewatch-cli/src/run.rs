//! Runs a monitor, whether a command or a job file describes it.

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;
use tidewatch::observe::{Observer, count_in_words};
use tidewatch::{Job, Notice, NoticeKind, Notifier, Remedy, Restarts, Stop};
use tidewatch_monitor::{Error, Monitor, Options, Outcome, Progress, RuleGlossary, Summary};
use tracing::Level;

use crate::ending::{DONE_WITH_REJECTS, Ending, STOPPED, is_closed_pipe, job_error, with_options};
use crate::output::{self, Csv, Form, Format, Output, StandardError, Table};
use crate::page;
use crate::terminal::{histogram, logs, progress_bar, summary};

/// Everything that a run is asked to do.
pub struct Work {
    pub options: Options,
    pub outputs: Vec<Output>,
    pub ui: Option<String>,
}

pub fn monitor(mut work: Work) -> Result<Ending, Error> {
    // Huge pages speed up a job that is busy throughout. One that mostly waits would only hold more memory.
    #[cfg(target_os = "linux")]
    if work.options.is_endless() {
        _ = rustix::thread::disable_transparent_huge_pages(true);
    }
    work.options.output_files =
        work.outputs.iter().filter_map(|output| Some(output.target.file()?.to_owned())).collect();
    let inputs = || work.options.sources.iter().map(|source| &source.inputs);
    if let Some(output) =
        work.outputs.iter().find(|output| inputs().any(|inputs| output.target.is_among(inputs)))
    {
        return Err(Error::Usage(format!("the output {} is one of the inputs", output.target)));
    }
    if inputs().flatten().filter_map(|input| input.to_str()).any(output::looks_like_an_address) {
        return Err(Error::Usage(
            "an input is no file, and looks like an address: write kafka://HOST:PORT/TOPIC".to_owned(),
        ));
    }
    let peers = work.options.state.as_mut().and_then(|state| state.peers.as_mut());
    let is_in_cluster = peers.is_some();
    if let Some(peers) = peers {
        *peers = work.outputs.iter().fold(peers.clone(), |peers, output| output.agree_on(peers));
        let waits = if peers.index() > 0 { ", and starts once process 0 has" } else { "" };
        logs::say(
            Level::INFO,
            &format!("This is process {} of a cluster of {}{waits}.", peers.index(), peers.count()),
        );
    }
    let (began, progress) = (Instant::now(), Arc::default());
    let (has_state, is_endless) = (work.options.state.is_some(), work.options.is_endless());
    let observer = Observer::with_glossary(RuleGlossary);
    let summary = match work.options.is_live() || is_in_cluster || logs::is_json() {
        true => run(work, &observer, &progress, &ProgressBar::hidden()),
        false => progress_bar::show_during(&progress, |bar| run(work, &observer, &progress, bar)),
    };
    let summary = summary.map_err(|error| match is_endless && is_closed_pipe(&error) {
        // Status 0 would keep a service manager from starting it again.
        true => Error::File {
            name: "the output".to_owned(),
            cause: "its reader has closed it, so the job has stopped".to_owned(),
        },
        false => error,
    })?;
    let mut lines = summary::lines(&summary, began.elapsed());
    if io::stderr().is_terminal() && !logs::is_json() {
        lines.extend(summary.completions.iter().flat_map(histogram::lines));
    }
    let set_aside: u64 =
        observer.status().operators.iter().flat_map(|it| &it.target).map(|it| it.set_aside).sum();
    lines.extend((set_aside > 0).then(|| {
        with_options(
            &format!(
                "Refused by a webhook, and set aside in the state: {}",
                count_in_words(set_aside, "line")
            ),
            Some(Remedy::HandleRefusedRecords),
        )
    }));
    lines.extend((summary.stopped && has_state).then(|| "Run the same command again to go on.".to_owned()));
    let status = match summary.stopped {
        // That is the only way for such a job to end.
        true if is_endless => 0,
        true => STOPPED,
        false if set_aside > 0 || summary.outcomes.contains_key(&Outcome::Rejected) => DONE_WITH_REJECTS,
        false => 0,
    };
    Ok((lines, status))
}

fn run(
    Work { options, outputs, ui }: Work,
    observer: &Observer,
    progress: &Arc<Progress>,
    bar: &ProgressBar,
) -> Result<Summary, Error> {
    let (has_state, stderr, table) =
        (options.state.is_some(), StandardError(bar.clone()), Table::new(bar.clone()));
    let ui =
        ui.map(|address| page::serve(&address, observer, page::expected(&options, &outputs))).transpose()?;
    let csv = Csv::new(&options);
    let mut monitor = Monitor::new(options)?;
    if ui.is_some() {
        monitor.expect_page();
    }
    ui.as_ref()
        .inspect(|ui| stderr.say(Level::INFO, &format!("The page is at http://{}/", page::reached_at(ui))));
    let mut new_targets = Vec::new();
    for output @ Output { name, target, .. } in &outputs {
        let is_known = monitor.has_written_to(&output.id());
        if let Some(why) = target.misfit(target.file().is_some_and(|path| monitor.reads(path)), is_known) {
            let what = if name.is_empty() { "--output".to_owned() } else { format!("the output {name}:") };
            return Err(Error::Usage(format!("{what} {target} {why}")));
        }
        new_targets.extend((!is_known || monitor.is_from_savepoint()).then_some(target));
    }
    let (early_stderr, early_observer) = (stderr.clone(), observer.clone());
    let notify_early = Notifier::new(move |notice| {
        early_observer.add_notice(&notice.text);
        say_notice(&early_stderr, notice);
    });
    monitor.notices().iter().for_each(|notice| notify_early.send(notice));
    let mut forms = Vec::new();
    for output in &outputs {
        forms.push(match output.format {
            Format::Csv => Form::Csv(settle_columns(&csv, output, &mut monitor, &notify_early)),
            Format::Json => Form::Json,
        });
    }
    let prepared = monitor.prepare(progress, &notify_early)?;
    new_targets.into_iter().try_for_each(|target| target.clear())?;
    let sink = |(output, form): (&Output, Form)| {
        let form =
            if let Form::Csv(csv) = form { Form::Csv(csv.with_fields(prepared.kept_names())) } else { form };
        Ok(output.filtered(bar.suspend(|| output.target.sink(output.id(), form, has_state, &table))?))
    };
    let sinks = outputs.iter().zip(forms).map(sink).collect::<Result<_, Error>>()?;
    // Until here a signal may simply kill the process, since there is nothing to save or to clean up.
    let stop = Stop::on_signals().map_err(job_error)?;
    let for_ever = Restarts::back_off(Duration::from_secs(1), Duration::from_secs(10))
        .at_most(usize::MAX, Duration::from_secs(60));
    let notices = stderr.clone();
    let job = Job::new()
        .with_restarts(for_ever)
        .with_notifier(Notifier::new(move |notice| say_notice(&notices, notice)));
    let job = if ui.is_some() || has_state { job.with_observer(observer) } else { job };
    let summary = prepared.run(job, &stop, |streams| {
        output::fan_out(streams.lines, sinks);
        streams.rejects_left_out.into_iter().for_each(|rejects| rejects.sink("rejects", stderr.clone()));
    });
    table.finish().map_err(job_error)?;
    summary
}

fn say_notice(stderr: &StandardError, notice: &Notice) {
    let level = if notice.kind == NoticeKind::Info { Level::INFO } else { Level::WARN };
    stderr.say(level, &with_options(&notice.text, notice.remedy));
}

/// A CSV output that has begun keeps its optional columns, since its header and its staged rows have them.
fn settle_columns(csv: &Csv, output: &Output, monitor: &mut Monitor, notify: &Notifier) -> Csv {
    let columns = monitor.optional_columns(&output.id(), csv.wanted_optional());
    for name in csv.wanted_optional().iter().filter(|&name| !columns.iter().any(|it| it == name)) {
        notify.send(format!(
            "{} began without the column {name}, and keeps the columns that it has.",
            output.target
        ));
    }
    csv.clone().with_optional(&columns)
}
