//! The options, checked and compiled: how each rule reads each of its sources.

use std::collections::BTreeMap;
use std::sync::Arc;

use encoding_rs::Encoding;
use tidewatch::{EventTime, Job};
use tidewatch_formats::Revision;
use tidewatch_formats::text::quote;
use tidewatch_formats::time::{TimeError, TimeParser};

use crate::error::{Error, Result};
use crate::options::{Options, Rule, RuleOptions, SourceOptions};
use crate::selection::{ExtractConfig, Formats, Selection};

const LEAST_MEMORY_BYTES: usize = 16_000_000;

/// One rule's reading of one source.
#[derive(Clone)]
pub(crate) struct Watch {
    /// Its place in the options.
    pub(crate) rule_index: usize,
    pub(crate) rule: RuleOptions,
    pub(crate) source: SourceOptions,
    /// As it was written.
    pub(crate) until: Option<String>,
    pub(crate) encoding: &'static Encoding,
    pub(crate) config: ExtractConfig,
    /// Earlier starts open no case, because their ends may lie before where reading began.
    pub(crate) opens_from: Option<EventTime>,
    /// The conditions of the job's first run, by option, if they have been changed since.
    pub(crate) first_conditions: Option<BTreeMap<String, String>>,
}

impl Watch {
    pub(crate) fn all_of(options: &Options) -> Result<Vec<Self>> {
        if options.workers.is_some_and(|workers| !(1..=Job::MAX_WORKERS).contains(&workers)) {
            return Err(Error::Usage(format!("--workers must be from 1 to {}", Job::MAX_WORKERS)));
        }
        if options.memory_bytes.is_some_and(|bytes| bytes < LEAST_MEMORY_BYTES) {
            return Err(Error::Usage("--memory must be at least 16M".to_owned()));
        }
        let mut watches = Vec::new();
        for (rule_index, rule) in options.rules.iter().enumerate() {
            Selection::check(&rule.rule).map_err(|error| error.about(&rule.name, ""))?;
            for source in options.sources.iter().filter(|source| rule.rule.reads(&source.name)) {
                let watch = Self::new(rule_index, rule, source, options);
                watches.push(watch.map_err(|error| error.about(&rule.name, &source.name))?);
            }
        }
        for source in &options.sources {
            check_source(source, options, &watches).map_err(|error| error.about("", &source.name))?;
        }
        if let Some(first) = watches.first() {
            let until =
                options.until.as_deref().map(|text| read_instant("--until", text, &first.config.times));
            let until = until.transpose()?;
            watches.iter_mut().for_each(|watch| watch.config.until = until);
        }
        Ok(watches)
    }

    fn new(rule_index: usize, rule: &RuleOptions, source: &SourceOptions, options: &Options) -> Result<Self> {
        if source.follow && !source.is_kafka() && options.until.is_some() {
            return Err(Error::Usage(
                "--until is for an input that ends, so it can't go with --follow".to_owned(),
            ));
        }
        if rule.rule.is_per_case() && options.is_endless() {
            return Err(Error::Usage(
                "--per-case is for an input that ends, since until then a late end may change a case's row"
                    .to_owned(),
            ));
        }
        if let Some(outcome) = rule.only.iter().flatten().find(|it| !rule.rule.outcomes().contains(it)) {
            return Err(Error::Usage(format!(
                "--per-case writes no {} lines, so --only can't name them",
                outcome.name()
            )));
        }
        let times = TimeParser::new(source.time_zone.as_deref(), source.time_format.as_deref())?
            .with_year(source.year)?;
        let formats = Arc::new(Formats::new(
            Selection::new(rule, source)?,
            source.pattern.as_deref(),
            Revision::Second,
        )?);
        Ok(Self {
            rule_index,
            rule: rule.clone(),
            source: source.clone(),
            until: options.until.clone(),
            encoding: tidewatch_formats::encoding(source.encoding.as_deref())?,
            opens_from: None,
            first_conditions: None,
            config: ExtractConfig {
                formats,
                times,
                until: None,
                wall_clock: now(),
                own_time: EventTime::MIN,
            },
        })
    }

    /// Reads files as the run that began the job did.
    pub(crate) fn keep_to(&mut self, revision: Revision) -> Result<()> {
        let formats = Formats::new(
            Selection::new(&self.rule, &self.source)?,
            self.source.pattern.as_deref(),
            revision,
        )?;
        self.config.formats = Arc::new(formats);
        Ok(())
    }

    /// Unique in the job, and empty for a command's.
    pub(crate) fn name(&self) -> String {
        watch_name(&self.rule, &self.source)
    }

    /// Whether its source is read until the job is stopped.
    pub(crate) fn is_endless(&self) -> bool {
        self.source.is_live() && self.until.is_none()
    }

    /// Whether its source has the rule's ends or cancels.
    pub(crate) fn closes_cases(&self) -> bool {
        let name = &self.source.name;
        matches!(&self.rule.rule, Rule::Deadline(rule) if rule.end.applies_to(name) || rule.cancel.applies_to(name))
    }

    pub(crate) fn place(&self, error: Error) -> Error {
        error.about(&self.rule.name, &self.source.name)
    }
}

fn check_source(source: &SourceOptions, options: &Options, watches: &[Watch]) -> Result<()> {
    let is_stdin = |source: &SourceOptions| source.inputs.iter().any(|input| input.as_os_str() == "-");
    let readers = watches.iter().filter(|watch| watch.source.name == source.name).count();
    let for_kafka = [("--from", source.from.is_some()), ("--group", source.group.is_some())];
    let for_live = [
        ("--max-delay", source.max_delay.is_some()),
        ("--grace", source.grace.is_some()),
        ("--max-stall", source.max_stall.is_some()),
        ("--no-quiet", source.no_quiet),
        ("--skip-lost", source.skip_lost),
    ];
    let given =
        |options: &[(&'static str, bool)]| options.iter().find(|option| option.1).map(|option| option.0);
    let mistake = match (given(&for_kafka), given(&for_live)) {
        _ if readers == 0 => "no rule reads it".to_owned(),
        _ if source.inputs.is_empty() => "it has no input".to_owned(),
        _ if !source.is_live() && options.sources.iter().any(SourceOptions::is_live) => {
            "another source is live, so this one needs --follow".to_owned()
        }
        (Some(option), _) if !source.is_kafka() => format!("{option} is only for a Kafka input"),
        (_, Some(option)) if !source.is_live() => {
            format!("{option} is only for Kafka and --follow: a finite input may be in any order")
        }
        _ if source.is_live() && !source.sheets.is_empty() => {
            "--sheet is for workbooks, which can't be read live".to_owned()
        }
        _ if is_stdin(source) && source.follow && source.inputs.len() > 1 => {
            "with --follow, standard input can't go with other inputs: make it a source of its own in a job file".to_owned()
        }
        _ if is_stdin(source) && options.sources.iter().filter(|other| is_stdin(other)).count() > 1 => {
            "only one source can read standard input".to_owned()
        }
        _ if is_stdin(source) && !source.follow && readers > 1 => {
            "several rules can share standard input only with --follow: save it to a file".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Error::Usage(mistake))
}

pub(crate) fn watch_name(rule: &RuleOptions, source: &SourceOptions) -> String {
    if rule.name.is_empty() { String::new() } else { format!("{}/{}", rule.name, source.name) }
}

/// What checkpoints know an operator by.
pub(crate) fn operator_id(kind: &str, name: &str) -> String {
    if name.is_empty() { kind.to_owned() } else { format!("{kind} {name}") }
}

pub(crate) fn now() -> EventTime {
    EventTime::from_unix_millis(jiff::Timestamp::now().as_millisecond())
}

pub(crate) fn read_instant(option: &str, text: &str, times: &TimeParser) -> Result<EventTime> {
    let text = text.trim();
    match times.read(text) {
        Ok(stamp) => Ok(stamp.time),
        Err(_) if text.eq_ignore_ascii_case("now") => Ok(now()),
        Err(error) => {
            let what = if matches!(error, TimeError::AmbiguousOrder(_)) {
                "must put the year first"
            } else {
                "is not a time"
            };
            let words = if option == "--from" { "earliest or latest" } else { "now" };
            Err(Error::Usage(format!(
                "{option} {} {what}: write one such as 2026-03-01T18:00:00Z, or {words}",
                quote(text)
            )))
        }
    }
}
