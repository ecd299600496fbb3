//! `tidewatch deadline` and `tidewatch silence`: a job of one source, one rule and one output, described by flags.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use tidewatch::connector::Secret;
use tidewatch::{Notifier, Remedy};
use tidewatch_monitor::{
    DeadlineRule, Error, JobOptions, JobSpec, Outcome, OutputOptions, Rule, RuleKind, SilenceRule,
    SourceOptions, StateSpec,
};
use tracing::Level;

use super::{help, propose};
use crate::exit::{Exit, with_hint};
use crate::output::{Credentials, Destination, Output};
use crate::runner::{self, JobPlan, Page};
use crate::terminal::logs;

#[derive(Subcommand)]
pub enum Monitor {
    /// Find cases that started and did not end in time
    #[command(after_help = help::DEADLINE_EXAMPLES, arg_required_else_help = true)]
    #[command(mut_arg("only", |arg| arg.value_parser(one_of(Outcome::OF_DEADLINE))))]
    Deadline {
        #[command(flatten)]
        rule: Box<DeadlineRule>,
        #[command(flatten)]
        common: Box<CommonArgs>,
    },
    /// Find keys that stopped sending
    #[command(after_help = help::SILENCE_EXAMPLES, arg_required_else_help = true)]
    #[command(mut_arg("only", |arg| arg.value_parser(one_of(Outcome::OF_SILENCE))))]
    Silence {
        #[command(flatten)]
        rule: Box<SilenceRule>,
        #[command(flatten)]
        common: Box<CommonArgs>,
    },
}

#[derive(Args)]
pub struct CommonArgs {
    /// Write only these outcomes [default: all but input_stalled and input_resumed; with --style, --body or a group, the alerts]
    #[arg(long, value_name = "OUTCOME,...", value_delimiter = ',', value_parser = one_of(Outcome::ALL))]
    #[arg(help_heading = "Output", display_order = 100)]
    only: Option<Vec<Outcome>>,
    /// The instant up to which the input is complete, or `now`; Kafka is then read only to its current end
    #[arg(long, value_name = "TIME", help_heading = "Input", display_order = 101)]
    until: Option<String>,
    #[command(flatten)]
    source: SourceOptions,
    #[command(flatten)]
    output: OutputOptions,
    #[command(flatten)]
    job: JobOptions,
}

fn one_of(outcomes: &'static [Outcome]) -> impl TypedValueParser<Value = Outcome> {
    PossibleValuesParser::new(outcomes.iter().map(|outcome| outcome.name())).try_map(|name| {
        outcomes.iter().copied().find(|outcome| outcome.name() == name).ok_or("unknown outcome")
    })
}

pub fn run(args: Monitor) -> Result<Exit, Error> {
    let (rule, common) = args.into_parts();
    if rule.is_blank() && common.source.time.is_none() && !common.source.is_live() {
        let kind = if matches!(rule, Rule::Deadline(_)) { RuleKind::Deadline } else { RuleKind::Silence };
        let source = SourceOptions { skip_lost: common.job.skip_lost, ..common.source };
        return propose::run(&source, kind);
    }
    runner::run(plan(rule, common)?)
}

impl Monitor {
    pub fn into_parts(self) -> (Rule, CommonArgs) {
        match self {
            Self::Deadline { rule, common } => (Rule::Deadline(rule), *common),
            Self::Silence { rule, common } => (Rule::Silence(rule), *common),
        }
    }
}

pub fn plan(rule: Rule, common: CommonArgs) -> Result<JobPlan, Error> {
    let CommonArgs { only, until, source, output, job } = common;
    let options = OutputOptions { kafka_config: source.kafka_config.clone(), ..output };
    let mut job = JobOptions { until, source: [(String::new(), source)].into(), ..job };
    match rule {
        Rule::Deadline(rule) => job.deadline = [(String::new(), rule)].into(),
        Rule::Silence(rule) => job.silence = [(String::new(), rule)].into(),
    }
    let mut spec = job.lower();
    let mut output = self::output(&options, only, &spec)?;
    // The one rule writes just what the one output takes, so that needs no filter of its own.
    (spec.rules[0].only, spec.purpose) = (output.only.take(), output.destination.purpose());
    let peers = job.cluster(None).map_err(|error| Error::Usage(error.to_string()))?;
    let state = job.state(&spec, peers, || default_state(&spec, &job, &output.destination, &options))?;
    spec.state = state.map(|state| StateSpec { output_kind: Some(output.kind()), ..state });
    Ok(JobPlan { spec, outputs: vec![output], page: job.ui.map(Page::at), spell: str::to_owned })
}

fn output(options: &OutputOptions, only: Option<Vec<Outcome>>, spec: &JobSpec) -> Result<Output, Error> {
    let from_environment = |name| std::env::var(name).ok().filter(|value| !value.is_empty()).map(Secret::new);
    let authorization = from_environment("TIDEWATCH_WEBHOOK_AUTHORIZATION");
    let secret = from_environment("TIDEWATCH_WEBHOOK_SECRET");
    let credentials = Credentials {
        password: None,
        secret: secret.clone(),
        headers: Vec::from_iter(authorization.map(|value| ("Authorization".to_owned(), value))),
    };
    let destination = Destination::new(options, credentials, Path::new(""))
        .map_err(|cause| Error::Usage(with_hint(&format!("--output: {cause}"), Remedy::of(&*cause))))?;
    let is_for_terminal = matches!(destination, Destination::Stream(None))
        && io::stdout().is_terminal()
        && options.format.is_none();
    if options.table.is_some() && !is_for_terminal && !matches!(destination, Destination::Postgres(..)) {
        return Err(Error::Usage("--table is only for a PostgreSQL output".to_owned()));
    }
    let destination = if is_for_terminal { Destination::Terminal } else { destination };
    let output = Output::new(String::new(), destination, options.format)
        .map_err(|why| Error::Usage(format!("--output: {why}")))?;
    Output { only, ..output }.with_options(options, secret, spec).map_err(|error| {
        Error::Usage(match error.setting {
            // Its message names the flag.
            "since" => error.message,
            "secret" => format!("TIDEWATCH_WEBHOOK_SECRET: {error}"),
            "group" => format!("--group-by or --group-wait: {error}"),
            "to" => format!("--output: {error}"),
            flag => format!("--{flag}: {error}"),
        })
    })
}

/// The state folder of a live command with no `--state`. The same command finds the same one from any working folder.
fn default_state(
    spec: &JobSpec,
    job: &JobOptions,
    destination: &Destination,
    options: &OutputOptions,
) -> Result<PathBuf, Error> {
    let home = dirs::state_dir().or_else(dirs::data_local_dir);
    let home = home
        .ok_or_else(|| Error::Usage("there is no home folder for the open cases: give --state".to_owned()))?;
    let output = match (destination, &options.to) {
        (Destination::File { path, .. }, _) => {
            std::path::absolute(path).unwrap_or_default().display().to_string()
        }
        // A webhook displays only its host, and one host may have several webhooks.
        (Destination::Webhook(_), Some(url)) => url.display().to_string(),
        _ => destination.to_string(),
    };
    let notifier = Notifier::new(|notice| logs::log(Level::WARN, &notice.text));
    spec.default_folder(&home.join("tidewatch"), &output, job.from_savepoint.is_some(), &notifier)
}
