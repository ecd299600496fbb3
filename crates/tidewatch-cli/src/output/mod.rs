//! A job's outputs. Each filters the rules' lines by outcome, rule and time, encodes them, and writes them to a
//! destination through one of the library's sinks. Files, Kafka, PostgreSQL and webhooks get two-step sinks, which
//! publish a line only after its checkpoint. A finite job's file is written at once, since its lines are a fixed set.
//! A webhook with a style, a template or a group gets its sink from `tidewatch-alerts`.
//!
//! May import: `exit`, `terminal`.

mod csv;
mod csv_cell;
mod destination;
mod encoder;
mod records;
mod since;
mod streams;
mod table;

use std::collections::BTreeMap;

pub use csv::CsvEncoder;
pub use csv_cell::push_cell;
pub use destination::{Credentials, Destination, looks_like_an_address, variable_hint};
pub use encoder::Encoder;
use since::{Since, is_decided_since};
pub use streams::StderrSink;
pub use table::TerminalTable;
use tidewatch::connector::Secret;
use tidewatch::{EventTime, Peers, Stream};
use tidewatch_alerts::{AlertOutput, OptionError, TestReport};
use tidewatch_monitor::{JobSpec, Line, Monitor, Outcome, OutputFormat, OutputOptions, RuleProfile};

/// A destination, with the format and the filters of the lines that it gets.
pub struct Output {
    /// The name of its table in a job file. Empty for a command's.
    pub name: String,
    pub destination: Destination,
    pub format: OutputFormat,
    pub only: Option<Vec<Outcome>>,
    pub rules: Option<Vec<String>>,
    pub since: Option<Since>,
    pub alerts: Option<AlertOutput>,
}

/// What one output takes from the job and its state.
pub struct OutputContext {
    since: Option<EventTime>,
    rules: BTreeMap<String, RuleProfile>,
}

/// Attaches a sink to a stream, once the job is being built.
pub type AddSink = Box<dyn FnOnce(Stream<Line>)>;

impl Output {
    /// An output with no filter. Unless a format is given, a file's extension decides. An error says what is wrong with
    /// the format.
    pub fn new(
        name: String,
        destination: Destination,
        format: Option<OutputFormat>,
    ) -> Result<Self, &'static str> {
        let extension = destination.file().and_then(|path| path.extension()).unwrap_or_default();
        let is_named = |names: &[&str]| names.iter().any(|name| extension.eq_ignore_ascii_case(name));
        let format = match format {
            Some(OutputFormat::Csv) if !destination.is_local() => {
                return Err("CSV is only for a file or a stream");
            }
            Some(format) => format,
            None if is_named(&["csv"]) => OutputFormat::Csv,
            None if is_named(&["xlsx", "xls", "parquet", "tsv", "gz", "zst"]) => {
                return Err(
                    "the file's name says that it is neither JSON Lines nor CSV, and only those are written: name it *.csv or *.jsonl",
                );
            }
            None => OutputFormat::Json,
        };
        Ok(Self { name, destination, format, only: None, rules: None, since: None, alerts: None })
    }

    /// Applies `since`, and the options that make it an output of alerts. Those may change `only`, so set that first.
    pub fn with_options(
        mut self,
        options: &OutputOptions,
        secret: Option<Secret>,
        spec: &JobSpec,
    ) -> Result<Self, OptionError> {
        let since = options.since.as_deref().map(|text| Since::parse(text, spec)).transpose();
        self.since = since.map_err(|cause| OptionError::new("since", cause))?;
        let Some(setting) = options.alert_setting() else { return Ok(self) };
        let Destination::Webhook(webhook) = &self.destination else {
            let (kind, hint) = (self.destination.kind(), variable_hint(options));
            let why = format!("a {setting} is only for a webhook, whose address starts with http(s)://");
            return Err(OptionError::new(setting, format!("{why}, and this output is {kind}{hint}")));
        };
        if let Some(field) = options.group.as_ref().and_then(|it| it.by.as_ref()).filter(|it| !spec.keeps(it))
        {
            return Err(OptionError::new("group", format!("`{field}` must be among the fields of --keep")));
        }
        let rules = spec.rules.iter().filter(|rule| self.takes_rule(&rule.name));
        let is_possible = |it: &Outcome| rules.clone().any(|rule| rule.rule.outcomes().contains(it));
        let possible = Vec::from_iter(Outcome::ALL.iter().copied().filter(is_possible));
        let alerts = AlertOutput::new(webhook.clone(), options, secret, self.only.as_deref(), &possible)?;
        Ok(Self { only: Some(alerts.outcomes().to_vec()), alerts: Some(alerts), ..self })
    }

    /// Call it before the monitor is prepared, which is when the state learns of the job's first start.
    pub fn context(&self, monitor: &mut Monitor) -> OutputContext {
        let profiles = if self.alerts.is_some() { monitor.rule_profiles() } else { Vec::new() };
        let rules = profiles.into_iter().filter(|(name, _)| self.takes_rule(name)).collect();
        OutputContext { since: self.since.map(|since| since.time(monitor)), rules }
    }

    /// The sink of an output of alerts. Any other gets its sink from its destination.
    pub fn alert_sink(&self, context: &OutputContext) -> Option<AddSink> {
        let (alerts, id, rules) = (self.alerts.clone()?, self.id(), context.rules.clone());
        let since = context.since;
        let is_history = move |line: &Line| since.is_some_and(|since| !is_decided_since(line, since));
        Some(Box::new(move |lines| alerts.attach(&id, lines, rules, table::detail, is_history)))
    }

    /// Sends a message that is marked as a test, if it is a webhook, and says what became of that.
    pub fn send_test(&self) -> tidewatch::Result<TestReport> {
        Ok(match (&self.alerts, &self.destination) {
            (Some(alerts), _) => alerts.send_test()?,
            (None, Destination::Webhook(webhook)) => {
                tidewatch_alerts::send_test_line(webhook).map(|()| "it took a test line")?.to_owned().into()
            }
            (None, other) => format!("{}; only a webhook is sent a test", other.check()?).into(),
        })
    }

    /// The kind of destination and format, in words. Checkpoints store this text, so it must not change.
    pub fn kind(&self) -> &'static str {
        match (self.format, &self.destination) {
            (OutputFormat::Csv, Destination::File { .. }) => "a CSV file",
            (OutputFormat::Csv, _) => "a CSV stream",
            (OutputFormat::Json, destination) => destination.kind(),
        }
    }

    /// The operator id of the output's sink. It includes the kind, since each kind stages lines in its own encoding.
    pub fn id(&self) -> String {
        match self.name.as_str() {
            "" => "output".to_owned(),
            name => format!("output {name} ({})", self.kind()),
        }
    }

    /// The ids of what it keeps in the state: its sink's and, with alerts, its groups'.
    pub fn stored_ids(&self) -> impl Iterator<Item = String> + use<> {
        [self.id()].into_iter().chain(self.alerts.as_ref().map(|_| AlertOutput::groups_id(&self.id())))
    }

    pub fn takes_rule(&self, rule: &str) -> bool {
        self.rules.as_ref().is_none_or(|rules| rules.iter().any(|name| name == rule))
    }

    /// The name and the value of each filter that is given.
    fn filters(&self) -> impl Iterator<Item = (&'static str, String)> {
        let only = self.only.as_deref().map(Outcome::names_of);
        let filters = [
            ("only", only),
            ("rules", self.rules.as_ref().map(|rules| rules.join(","))),
            ("since", self.since.map(Since::setting)),
        ];
        filters.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// Adds the filters to the settings on which a cluster must agree, since each process filters its own lines.
    pub fn agree_on(&self, peers: Peers) -> Peers {
        let alerts = self.alerts.iter().map(|alerts| ("style, only and group", alerts.settings()));
        self.filters().chain(alerts).fold(peers, |peers, (name, value)| {
            peers.agreeing_on(&format!("`{name}` of the {}", self.id()), value)
        })
    }

    /// Adds the filters to the settings that the job's lines depend on. Checkpoints store this text.
    pub fn line_settings(&self, of_job: &str) -> String {
        self.filters()
            .fold(of_job.to_owned(), |settings, (name, value)| format!("{settings}; {name} = {value}"))
    }

    /// Puts this output's filters before the sink that `add_sink` attaches.
    pub fn filtered(&self, add_sink: AddSink, context: &OutputContext) -> AddSink {
        // An output of alerts applies `since` itself, since it must know what it has left out.
        let since = context.since.filter(|_| self.alerts.is_none());
        let (only, rules) = (self.only.clone(), self.rules.clone());
        if only.is_none() && rules.is_none() && since.is_none() {
            return add_sink;
        }
        let is_wanted = move |line: &Line| {
            let is_its_rule = |rule: &String| Some(rule.as_str()) == line.rule();
            only.as_ref().is_none_or(|only| only.contains(&line.outcome()))
                && rules.as_ref().is_none_or(|rules| rules.iter().any(is_its_rule))
                && since.is_none_or(|since| is_decided_since(line, since))
        };
        Box::new(|lines| add_sink(lines.filter(is_wanted)))
    }
}

/// Gives every sink all the lines.
pub fn fan_out(mut lines: Stream<Line>, mut sinks: Vec<AddSink>) {
    let Some(last) = sinks.pop() else { return lines.discard() };
    for add_sink in sinks {
        let copies;
        (lines, copies) = lines.fork();
        add_sink(copies);
    }
    last(lines);
}
