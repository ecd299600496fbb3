//! From the arguments of `deadline` and `silence` to the work that they ask for.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use tidewatch::connector::Secret;
use tidewatch_monitor::{
    DeadlineRule, Error, Options, Rule, RuleKind, RuleOptions, SilenceRule, SourceOptions, Trigger,
};
use tracing::Level;

use crate::args::{CommonArgs, DeadlineArgs, RuleArgs, SilenceArgs};
use crate::ending::with_options;
use crate::output::{Output, Remote, Target};
use crate::run::Work;
use crate::terminal::logs;

pub fn work(args: RuleArgs) -> Result<Work, Error> {
    match args {
        RuleArgs::Deadline(args) => deadline(*args),
        RuleArgs::Silence(args) => silence(*args),
    }
}

/// The input, if it is finite and no option says what its fields mean; its monitor; and whether the limit is given.
pub fn without_rule(args: &RuleArgs) -> Option<(SourceOptions, RuleKind, bool)> {
    let (names_a_field, common, rule_kind, within) = match args {
        RuleArgs::Deadline(it) => {
            let fields = [&it.key, &it.time, &it.start_time, &it.end_time, &it.cancel_time, &it.due];
            let has_condition = [&it.start, &it.end, &it.cancel].iter().any(|condition| condition.is_some());
            (
                has_condition || it.repeat || fields.iter().any(|it| it.is_some()),
                &it.common,
                RuleKind::Deadline,
                it.within,
            )
        }
        RuleArgs::Silence(it) => (
            it.key.is_some() || it.time.is_some() || it.condition.is_some(),
            &it.common,
            RuleKind::Silence,
            it.within,
        ),
    };
    let source = source(common, None);
    (!names_a_field && !source.is_live()).then_some((source, rule_kind, within.is_some()))
}

fn deadline(args: DeadlineArgs) -> Result<Work, Error> {
    let trigger = |condition, time| Trigger { source: None, condition, time };
    let rule = DeadlineRule {
        start: trigger(args.start, args.start_time),
        end: trigger(args.end, args.end_time),
        cancel: trigger(args.cancel, args.cancel_time),
        within: args.within,
        due: args.due,
        remember: args.remember,
        repeat: args.repeat,
        per_case: args.per_case,
    };
    with_common(
        RuleOptions { key: args.key, only: args.only, ..Rule::Deadline(Box::new(rule)).into() },
        args.time,
        args.common,
    )
}

fn silence(args: SilenceArgs) -> Result<Work, Error> {
    let within = args
        .within
        .ok_or_else(|| Error::Usage("give the limit with --within, such as --within 5m".to_owned()))?;
    let rule = SilenceRule { source: None, condition: args.condition, within, remember: args.remember };
    with_common(
        RuleOptions { key: args.key, only: args.only, ..Rule::Silence(rule).into() },
        args.time,
        args.common,
    )
}

fn with_common(rule: RuleOptions, time: Option<String>, args: CommonArgs) -> Result<Work, Error> {
    let (source, output) = (source(&args, time), output(&args)?);
    let (workers, memory_bytes) = (args.resources.workers, args.resources.memory);
    let mut options = Options {
        sources: vec![source],
        rules: vec![rule],
        until: args.until,
        workers,
        memory_bytes,
        purpose: output.target.purpose(),
        ..Options::default()
    };
    let is_from_savepoint = args.state.from_savepoint.is_some();
    let default_folder = || {
        options
            .is_endless()
            .then(|| default_state(&options, &output.target, args.output.as_deref(), is_from_savepoint))
            .transpose()
    };
    options.state = args.state.settle(default_folder, Some(output.kind()))?;
    Ok(Work { options, ui: args.resources.ui, outputs: vec![output] })
}

fn source(args: &CommonArgs, time: Option<String>) -> SourceOptions {
    SourceOptions {
        name: String::new(),
        inputs: args.inputs.clone(),
        key: None,
        time,
        sheets: args.sheet.clone(),
        pattern: args.pattern.clone(),
        time_zone: args.time_zone.clone(),
        time_format: args.time_format.clone(),
        year: args.year,
        encoding: args.encoding.clone(),
        keep: args.keep.clone(),
        follow: args.follow,
        max_delay: args.max_delay,
        grace: args.grace,
        max_stall: args.max_stall,
        no_quiet: args.no_quiet,
        from: args.from.clone(),
        group: args.group.clone(),
        kafka_config: args.kafka_config.clone(),
        skip_lost: args.state.skip_lost,
    }
}

fn output(args: &CommonArgs) -> Result<Output, Error> {
    let from_environment = |name| std::env::var(name).ok().filter(|value| !value.is_empty()).map(Secret::new);
    let remote = Remote {
        kafka_config: args.kafka_config.clone(),
        table: args.table.clone(),
        password: None,
        secret: from_environment("TIDEWATCH_WEBHOOK_SECRET"),
        headers: Vec::from_iter(
            from_environment("TIDEWATCH_WEBHOOK_AUTHORIZATION").map(|it| ("Authorization".to_owned(), it)),
        ),
        timeout: args.webhook_timeout,
    };
    let target =
        Target::new(args.output.as_deref().unwrap_or(Path::new("-")), Path::new(""), args.overwrite, remote);
    let target = match target.map_err(|cause| {
        Error::Usage(with_options(&format!("--output: {cause}"), tidewatch::Remedy::of(&*cause)))
    })? {
        Target::Stream(None) if io::stdout().is_terminal() && args.format.is_none() => Target::Terminal,
        target if args.table.is_some() && !matches!(target, Target::Postgres(..)) => {
            return Err(Error::Usage("--table is only for a PostgreSQL output".to_owned()));
        }
        target => target,
    };
    Output::new(String::new(), target, args.format).map_err(|why| Error::Usage(format!("--output: {why}")))
}

/// The same command finds the same folder, from any working folder.
fn default_state(
    options: &Options,
    target: &Target,
    output: Option<&Path>,
    is_from_savepoint: bool,
) -> Result<PathBuf, Error> {
    let home = dirs::state_dir().or_else(dirs::data_local_dir);
    let home = home
        .ok_or_else(|| Error::Usage("there is no home folder for the open cases: give --state".to_owned()))?;
    let output = match target {
        Target::File { path, .. } => std::path::absolute(path).unwrap_or_default().display().to_string(),
        // Only its host is ever shown, and one host may have several.
        Target::Webhook(_) => output.unwrap_or(Path::new("")).display().to_string(),
        target => target.to_string(),
    };
    options.default_folder(
        &home.join("tidewatch"),
        &output,
        is_from_savepoint,
        &tidewatch::Notifier::new(|notice| logs::say(Level::WARN, &notice.text)),
    )
}
