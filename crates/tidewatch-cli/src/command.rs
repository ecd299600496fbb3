//! From the arguments of `deadline` and `silence` to the work that they ask for.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use tidewatch::connector::Secret;
use tidewatch_monitor::{
    DeadlineRule, Error, Options, Rule, RuleOptions, SilenceRule, SourceOptions, Trigger,
};

use crate::args::{CommonArgs, DeadlineArgs, RuleArgs, SilenceArgs};
use crate::ending::with_options;
use crate::output::{Output, Remote, Target};
use crate::run::Work;

pub fn work(args: RuleArgs) -> Result<Work, Error> {
    match args {
        RuleArgs::Deadline(args) => deadline(*args),
        RuleArgs::Silence(args) => silence(*args),
    }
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
    };
    with_common(
        RuleOptions { key: args.key, only: args.only, ..Rule::Deadline(Box::new(rule)).into() },
        args.time,
        args.common,
    )
}

fn silence(args: SilenceArgs) -> Result<Work, Error> {
    let rule =
        SilenceRule { source: None, condition: args.condition, within: args.within, remember: args.remember };
    with_common(
        RuleOptions { key: args.key, only: args.only, ..Rule::Silence(rule).into() },
        args.time,
        args.common,
    )
}

fn with_common(rule: RuleOptions, time: Option<String>, args: CommonArgs) -> Result<Work, Error> {
    let target = target(&args)?;
    let source = SourceOptions {
        name: String::new(),
        inputs: args.inputs,
        key: None,
        time,
        pattern: args.pattern,
        time_zone: args.time_zone,
        time_format: args.time_format,
        encoding: args.encoding,
        keep: args.keep,
        follow: args.follow,
        max_delay: args.max_delay,
        grace: args.grace,
        no_quiet: args.no_quiet,
        from: args.from,
        group: args.group,
        kafka_config: args.kafka_config,
        skip_lost: args.state.skip_lost,
    };
    let (workers, memory_bytes) = (args.resources.workers, args.resources.memory);
    let mut options = Options {
        sources: vec![source],
        rules: vec![rule],
        until: args.until,
        workers,
        memory_bytes,
        purpose: target.purpose(),
        ..Options::default()
    };
    let default_folder =
        || options.is_endless().then(|| default_state(&options, &target, args.output.as_deref())).transpose();
    options.state = args.state.settle(default_folder, Some(target.kind()))?;
    Ok(Work {
        options,
        ui: args.resources.ui,
        outputs: vec![Output { name: String::new(), target, only: None, rules: None }],
    })
}

fn target(args: &CommonArgs) -> Result<Target, Error> {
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
    match target.map_err(|cause| Error::Usage(with_options(&format!("--output: {cause}"))))? {
        Target::Stream(None) if io::stdout().is_terminal() => Ok(Target::Terminal),
        target if args.table.is_some() && !matches!(target, Target::Postgres(..)) => {
            Err(Error::Usage("--table is only for a PostgreSQL output".to_owned()))
        }
        target => Ok(target),
    }
}

/// The same command finds the same folder, from any working folder.
fn default_state(options: &Options, target: &Target, output: Option<&Path>) -> Result<PathBuf, Error> {
    let home = dirs::state_dir().or_else(dirs::data_local_dir);
    let home = home
        .ok_or_else(|| Error::Usage("there is no home folder for the open cases: give --state".to_owned()))?;
    let output = match target {
        Target::File { path, .. } => std::path::absolute(path).unwrap_or_default().display().to_string(),
        // Only its host is ever shown, and one host may have several.
        Target::Webhook(_) => output.unwrap_or(Path::new("")).display().to_string(),
        target => target.to_string(),
    };
    Ok(home.join("tidewatch").join(options.fingerprint(&output)?))
}
