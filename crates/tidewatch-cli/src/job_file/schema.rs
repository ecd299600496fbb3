//! What a job file may say. Settings have the names of the command's options.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_untagged::UntaggedEnumVisitor;
use tidewatch_monitor::{Condition, parse_duration};

use crate::output::Format;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub state: Option<PathBuf>,
    pub checkpoint_every: Option<Parsed<Duration>>,
    pub workers: Option<usize>,
    pub memory: Option<Parsed<usize>>,
    pub until: Option<Instant>,
    pub ui: Option<String>,
    pub peers: Option<Texts>,
    #[serde(default)]
    pub source: BTreeMap<String, Source>,
    #[serde(default)]
    pub deadline: BTreeMap<String, Deadline>,
    #[serde(default)]
    pub silence: BTreeMap<String, Silence>,
    #[serde(default)]
    pub output: BTreeMap<String, Output>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub input: Texts,
    pub key: Option<String>,
    pub time: Option<String>,
    pub keep: Option<Texts>,
    pub pattern: Option<String>,
    pub time_zone: Option<String>,
    pub time_format: Option<String>,
    pub year: Option<u16>,
    pub encoding: Option<String>,
    pub sheet: Option<Texts>,
    #[serde(default)]
    pub follow: bool,
    pub max_delay: Option<Parsed<Duration>>,
    pub grace: Option<Parsed<Duration>>,
    pub max_stall: Option<Parsed<Duration>>,
    #[serde(default)]
    pub no_quiet: bool,
    pub from: Option<Instant>,
    pub group: Option<String>,
    pub kafka_config: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Deadline {
    pub start: Trigger,
    pub end: Trigger,
    pub cancel: Option<Trigger>,
    pub key: Option<String>,
    pub within: Option<Parsed<Duration>>,
    pub due: Option<String>,
    pub remember: Option<Parsed<Duration>>,
    #[serde(default)]
    pub repeat: bool,
    #[serde(default)]
    pub per_case: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Silence {
    pub source: Option<String>,
    #[serde(rename = "where")]
    pub condition: Option<Parsed<Condition>>,
    pub key: Option<String>,
    pub within: Parsed<Duration>,
    pub remember: Option<Parsed<Duration>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    pub to: PathBuf,
    pub format: Option<Format>,
    pub only: Option<Texts>,
    pub rules: Option<Texts>,
    pub kafka_config: Option<PathBuf>,
    pub table: Option<String>,
    pub password: Option<toml::Value>,
    pub secret: Option<toml::Value>,
    pub headers: Option<toml::Value>,
    pub timeout: Option<Parsed<Duration>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TriggerTable {
    pub source: Option<String>,
    #[serde(rename = "where")]
    pub condition: Option<Parsed<Condition>>,
    pub time: Option<String>,
}

/// A condition, or a table.
pub struct Trigger(pub TriggerTable);

/// One string, or a list of them.
pub struct Texts(pub Vec<String>);

/// A string, or one of TOML's own dates and times.
pub struct Instant(pub String);

/// A value that is written as the command takes it.
pub struct Parsed<T>(pub T);

pub trait Written: Sized {
    const EXAMPLE: &str;

    fn parse(text: &str) -> Result<Self, String>;
}

impl Written for Duration {
    const EXAMPLE: &str = "a duration with its unit, in quotes, such as \"30m\"";

    fn parse(text: &str) -> Result<Self, String> {
        parse_duration(text).map_err(|error| error.to_string())
    }
}

impl Written for usize {
    const EXAMPLE: &str = "a size with its unit, in quotes, such as \"4G\"";

    fn parse(text: &str) -> Result<Self, String> {
        crate::args::size(text).map_err(str::to_owned)
    }
}

impl Written for Condition {
    const EXAMPLE: &str = "a condition such as \"type=pay\"";

    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

impl<'de, T: Written> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting(T::EXAMPLE)
            .string(|text| T::parse(text).map(Self).map_err(Error::custom))
            .deserialize(deserializer)
    }
}

impl<'de> Deserialize<'de> for Trigger {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let advice = |cause| {
            Error::custom(format!("{cause}; for all the records of a source, write {{ source = \"NAME\" }}"))
        };
        UntaggedEnumVisitor::new()
            .expecting("a condition such as \"type=pay\", or a table such as { source = \"payments\" }")
            .string(|text| {
                let condition = Some(Parsed(text.parse::<Condition>().map_err(advice)?));
                Ok(Self(TriggerTable { condition, ..TriggerTable::default() }))
            })
            .map(|table| table.deserialize().map(Self))
            .deserialize(deserializer)
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a string, or a list of strings")
            .string(|text| Ok(Self(vec![text.to_owned()])))
            .seq(|list| list.deserialize().map(Self))
            .deserialize(deserializer)
    }
}

impl<'de> Deserialize<'de> for Instant {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        UntaggedEnumVisitor::new()
            .expecting("a time such as \"2026-03-01T18:00:00Z\"")
            .string(|text| Ok(Self(text.to_owned())))
            .map(|time| time.deserialize().map(|time: toml::value::Datetime| Self(time.to_string())))
            .deserialize(deserializer)
    }
}
