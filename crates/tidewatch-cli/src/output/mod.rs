//! A job's outputs. Each filters the rules' lines by outcome and by rule, encodes them, and writes them to a
//! destination through one of the library's sinks. Files, Kafka, PostgreSQL and webhooks get two-step sinks, which
//! publish a line only after its checkpoint. A finite job's file is written at once, since its lines are a fixed set.
//!
//! May import: `exit`, `terminal`.

mod csv;
mod csv_cell;
mod destination;
mod encoder;
mod records;
mod streams;
mod table;

pub use csv::CsvEncoder;
pub use destination::{Credentials, Destination, looks_like_an_address};
pub use encoder::Encoder;
pub use streams::StderrSink;
pub use table::TerminalTable;
use tidewatch::{Peers, Stream};
use tidewatch_monitor::{Line, Outcome, OutputFormat};

/// A destination, with the format and the filters of the lines that it gets.
pub struct Output {
    /// The name of its table in a job file. Empty for a command's.
    pub name: String,
    pub destination: Destination,
    pub format: OutputFormat,
    pub only: Option<Vec<Outcome>>,
    pub rules: Option<Vec<String>>,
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
        Ok(Self { name, destination, format, only: None, rules: None })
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

    pub fn takes_rule(&self, rule: &str) -> bool {
        self.rules.as_ref().is_none_or(|rules| rules.iter().any(|name| name == rule))
    }

    /// The name and the value of each filter that is given.
    fn filters(&self) -> impl Iterator<Item = (&'static str, String)> {
        let only = self.only.as_deref().map(Outcome::names_of);
        let filters = [("only", only), ("rules", self.rules.as_ref().map(|rules| rules.join(",")))];
        filters.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }

    /// Adds the filters to the settings on which a cluster must agree, since each process filters its own lines.
    pub fn agree_on(&self, peers: Peers) -> Peers {
        self.filters().fold(peers, |peers, (name, value)| {
            peers.agreeing_on(&format!("`{name}` of the {}", self.id()), value)
        })
    }

    /// Adds the filters to the settings that the job's lines depend on. Checkpoints store this text.
    pub fn line_settings(&self, of_job: &str) -> String {
        self.filters()
            .fold(of_job.to_owned(), |settings, (name, value)| format!("{settings}; {name} = {value}"))
    }

    /// Puts this output's filters before the sink that `add_sink` attaches.
    pub fn filtered(&self, add_sink: AddSink) -> AddSink {
        let (only, rules) = (self.only.clone(), self.rules.clone());
        if only.is_none() && rules.is_none() {
            return add_sink;
        }
        let is_wanted = move |line: &Line| {
            let is_its_rule = |rule: &String| Some(rule.as_str()) == line.rule();
            only.as_ref().is_none_or(|only| only.contains(&line.outcome()))
                && rules.as_ref().is_none_or(|rules| rules.iter().any(is_its_rule))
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
