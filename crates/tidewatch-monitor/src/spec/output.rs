//! The options of an output. The command turns them into a sink.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::Deserialize;
use tidewatch_formats::time::parse_duration;

use super::value;

/// A command's `--output` and the flags that go with it, or an `[output.NAME]` table.
#[derive(Args, Default, Deserialize)]
#[command(next_help_heading = "Output", next_display_order = 300)]
#[serde(deny_unknown_fields)]
pub struct OutputOptions {
    /// A file, kafka://HOST:PORT/TOPIC, postgres://USER@HOST/DATABASE or a webhook's URL [default: standard output, as a table on a terminal]
    #[arg(long = "output", value_name = "TARGET")]
    #[serde(deserialize_with = "Option::deserialize")]
    pub to: Option<PathBuf>,
    /// How a file or standard output is written [default: csv for a file named *.csv, and otherwise json]
    #[arg(long, value_name = "FORMAT")]
    pub format: Option<OutputFormat>,
    /// Replace the --output file if it isn't empty
    #[arg(long, requires = "to")]
    #[serde(skip)]
    pub overwrite: bool,
    /// The names of the outcomes that go to this output. `--only` filters at the rule instead.
    #[arg(skip)]
    #[serde(default, deserialize_with = "value::optional_list")]
    pub only: Option<Vec<String>>,
    /// The names of the rules whose lines go to this output.
    #[arg(skip)]
    #[serde(default, deserialize_with = "value::optional_list")]
    pub rules: Option<Vec<String>>,
    /// A properties file for the Kafka producer. A command uses its source's.
    #[arg(skip)]
    pub kafka_config: Option<PathBuf>,
    /// The PostgreSQL table, which is made if it is missing [default: tidewatch_outcomes]
    #[arg(long, value_name = "NAME", requires = "to")]
    pub table: Option<String>,
    /// A reference to PostgreSQL's password. Secrets take any TOML value, since a type error would quote them.
    #[arg(skip)]
    pub password: Option<toml::Value>,
    /// A reference to the key that signs a webhook's requests.
    #[arg(skip)]
    pub secret: Option<toml::Value>,
    /// A table of a webhook's HTTP headers.
    #[arg(skip)]
    pub headers: Option<toml::Value>,
    /// How long one request may take [default: 10s]
    #[arg(long = "webhook-timeout", value_name = "DURATION", value_parser = parse_duration, requires = "to")]
    #[serde(default, deserialize_with = "value::duration")]
    pub timeout: Option<Duration>,
}

/// How lines are encoded in a file or a stream.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "clap would print them in --help")]
pub enum OutputFormat {
    Json,
    Csv,
}
