//! Where the outcomes go.

mod csv;
mod form;
mod records;
mod streams;
mod table;
mod target;

pub use csv::Csv;
pub use form::{Form, Format};
pub use streams::StandardError;
pub use table::Table;
pub use target::{Remote, Target, looks_like_an_address};
use tidewatch::{Peers, Stream};
use tidewatch_monitor::{Line, Outcome};

/// A target, and the lines that it gets.
pub struct Output {
    /// Empty for a command's.
    pub name: String,
    pub target: Target,
    pub format: Format,
    pub only: Option<Vec<Outcome>>,
    pub rules: Option<Vec<String>>,
}

pub type AddSink = Box<dyn FnOnce(Stream<Line>)>;

impl Output {
    /// One that takes every line. An error says what is wrong with its format.
    pub fn new(name: String, target: Target, format: Option<Format>) -> Result<Self, &'static str> {
        let extension = target.file().and_then(|path| path.extension());
        let format = match format {
            Some(Format::Csv) if !matches!(target, Target::File { .. } | Target::Stream(_)) => {
                return Err("CSV is only for a file or a stream");
            }
            Some(format) => format,
            None if extension.is_some_and(|it| it.eq_ignore_ascii_case("csv")) => Format::Csv,
            None if extension.is_some_and(|it| {
                ["xlsx", "xls", "parquet", "tsv", "gz", "zst"]
                    .iter()
                    .any(|name| it.eq_ignore_ascii_case(name))
            }) =>
            {
                return Err(
                    "the file's name says that it is neither JSON Lines nor CSV, and only those are written: name it *.csv or *.jsonl",
                );
            }
            None => Format::Json,
        };
        Ok(Self { name, target, format, only: None, rules: None })
    }

    /// Checkpoints record this.
    pub fn kind(&self) -> &'static str {
        match (self.format, &self.target) {
            (Format::Csv, Target::File { .. }) => "a CSV file",
            (Format::Csv, _) => "a CSV stream",
            (Format::Json, target) => target.kind(),
        }
    }

    /// What checkpoints know its sink by. Each kind of target stages lines in its own form.
    pub fn id(&self) -> String {
        match self.name.as_str() {
            "" => "output".to_owned(),
            name => format!("output {name} ({})", self.kind()),
        }
    }

    pub fn takes_rule(&self, rule: &str) -> bool {
        self.rules.as_ref().is_none_or(|rules| rules.iter().any(|name| name == rule))
    }

    /// Each process of a cluster decides which of its own lines go here.
    pub fn agree_on(&self, peers: Peers) -> Peers {
        let only = self.only.as_deref().map(Outcome::names_of);
        let filters = [("only", only), ("rules", self.rules.as_ref().map(|rules| rules.join(",")))];
        let given = filters.into_iter().filter_map(|(name, value)| Some((name, value?)));
        given.fold(peers, |peers, (name, value)| {
            peers.agreeing_on(&format!("`{name}` of the {}", self.id()), value)
        })
    }

    /// `add_sink` is for its target.
    pub fn filtered(&self, add_sink: AddSink) -> AddSink {
        let (only, rules) = (self.only.clone(), self.rules.clone());
        if only.is_none() && rules.is_none() {
            return add_sink;
        }
        Box::new(|lines| {
            add_sink(lines.filter(move |line| {
                only.as_ref().is_none_or(|only| only.contains(&line.outcome()))
                    && rules
                        .as_ref()
                        .is_none_or(|rules| rules.iter().any(|rule| Some(rule.as_str()) == line.rule()))
            }));
        })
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
