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
    /// Leave out what was decided before this time, or with `now` before the job's first start
    #[arg(long, value_name = "TIME")]
    #[serde(default, deserialize_with = "value::instant")]
    pub since: Option<String>,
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
    /// Send alerts to the webhook in this service's own form
    #[arg(long, value_name = "SERVICE", requires = "to")]
    pub style: Option<Style>,
    /// A Jinja template for the JSON of each alert, such as '{"content": "{{ summary }}"}'
    #[arg(long, value_name = "TEMPLATE", requires = "to")]
    pub body: Option<String>,
    /// How a webhook makes one message of many alerts.
    #[command(flatten)]
    pub group: Option<GroupOptions>,
}

impl OutputOptions {
    /// The first setting that is given of those that make it an output of alerts.
    pub fn alert_setting(&self) -> Option<&'static str> {
        let given =
            [("style", self.style.is_some()), ("body", self.body.is_some()), ("group", self.group.is_some())];
        given.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }
}

/// An output's `group`.
#[derive(Args, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { by = \"site\", wait = \"30s\" }")]
pub struct GroupOptions {
    /// Make one message of the alerts whose records have the same value in this field
    #[arg(long = "group-by", value_name = "FIELD", requires = "to")]
    pub by: Option<String>,
    /// How long a group collects alerts; 0s sends each by itself [default: 30s with --group-by; a chat groups only floods]
    #[arg(long = "group-wait", value_name = "DURATION", value_parser = parse_duration, requires = "to")]
    #[serde(default, deserialize_with = "value::duration")]
    pub wait: Option<Duration>,
}

/// A service that takes alerts in a form of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "clap would print them in --help")]
pub enum Style {
    Slack,
    Pagerduty,
    Alertmanager,
    Dingtalk,
    Feishu,
}

impl Style {
    /// Whether the output's secret is the service's own key, and so signs nothing as Standard Webhooks does.
    pub fn has_own_secret(self) -> bool {
        matches!(self, Self::Pagerduty | Self::Dingtalk | Self::Feishu)
    }
}

/// How lines are encoded in a file or a stream.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
#[expect(missing_docs, reason = "clap would print them in --help")]
pub enum OutputFormat {
    #[value(alias = "jsonl")]
    #[serde(alias = "jsonl")]
    Json,
    Csv,
}
