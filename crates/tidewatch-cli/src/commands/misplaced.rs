//! Explains an argument that is right for another subcommand. Clap would suggest a similar spelling, or passing it as a
//! value, and neither is what the user meant.

use std::path::Path;

use clap::Command;
use clap::error::{ContextKind, ContextValue, Error, ErrorKind};
use tidewatch_formats::text::quote;
use tidewatch_monitor::Outcome;

use crate::terminal::human;

/// Clap's error, or one that names the real cause.
pub fn explain(error: Error, parser: &Command) -> Error {
    match cause(&error, parser) {
        Some(cause) => Error::raw(error.kind(), human::printable(&cause) + "\n"),
        None => error,
    }
}

fn cause(error: &Error, parser: &Command) -> Option<String> {
    let context = |kind| match error.get(kind) {
        Some(ContextValue::String(text)) => Some(text.as_str()),
        _ => None,
    };
    let used = std::env::args_os()
        .skip(1)
        .fold(parser, |it, word| it.find_subcommand(word).unwrap_or(it))
        .get_name();
    match error.kind() {
        ErrorKind::UnknownArgument => of_option(context(ContextKind::InvalidArg)?, used, parser),
        ErrorKind::InvalidValue if context(ContextKind::InvalidArg)?.starts_with("--only") => {
            let value = context(ContextKind::InvalidValue)?;
            let (other, outcomes) = match used {
                "deadline" => ("silence", Outcome::OF_SILENCE),
                _ => ("deadline", Outcome::OF_DEADLINE),
            };
            let ContextValue::Strings(own) = error.get(ContextKind::ValidValue)? else { return None };
            outcomes.iter().any(|it| it.name() == value).then(|| {
                format!(
                    "`{value}` is an outcome of `tidewatch {other}`. Those of `{used}` are: {}",
                    own.join(", ")
                )
            })
        }
        ErrorKind::InvalidSubcommand => {
            let word = context(ContextKind::InvalidSubcommand).filter(|it| Path::new(it).is_file())?;
            Some(format!(
                "{} is a file, and a subcommand must come before it: `deadline` or `silence` for records, or `run` for a job file",
                quote(word)
            ))
        }
        _ => None,
    }
}

fn of_option(flag: &str, used: &str, parser: &Command) -> Option<String> {
    let has_it = |name: &&str| {
        let mut options = parser.find_subcommand(name).into_iter().flat_map(Command::get_arguments);
        options.any(|it| it.get_long().is_some_and(|long| flag.strip_prefix("--") == Some(long)))
    };
    let owner = ["deadline", "silence"].into_iter().find(has_it).filter(|&owner| owner != used)?;
    let advice = match (used, flag) {
        ("deadline", "--where") => {
            "To watch only some cases, put the test in --start, such as --start \"(type = 'create' and region = 'EU')\""
        }
        ("deadline", "--remind") => "For a reminder before a deadline, give --warn",
        ("deadline", _) => {
            "`silence` finds keys that stopped sending, and `deadline` cases that did not end in time"
        }
        ("silence", "--start" | "--end") => {
            "To choose the records that count as a sign of life, give --where"
        }
        ("silence", "--start-time" | "--end-time") => "Name the time field with --time",
        ("silence", "--warn") => "For reminders while a key stays silent, give --remind",
        ("silence", _) => {
            "`deadline` finds cases that did not end in time, and `silence` keys that stopped sending"
        }
        ("run" | "check", _) => "With a job file, it is a setting in that file",

        _ => return None,
    };
    Some(format!("{flag} is an option of `tidewatch {owner}`, and not of `{used}`. {advice}"))
}
