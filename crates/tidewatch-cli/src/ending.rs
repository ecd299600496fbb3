//! How the command ends: its last words and its exit status.

use std::io;

use tidewatch::{Cause, Remedy};
use tidewatch_monitor::Error;

pub const FAILED: u8 = 1;
pub const WRONG_USAGE: u8 = 2;
pub const DONE_WITH_REJECTS: u8 = 3;
pub const STOPPED: u8 = 130;

/// The last lines for standard error, and the exit status.
pub type Ending = (Vec<String>, u8);

pub fn job_error(error: io::Error) -> Error {
    Error::Job(Cause::from(error).into())
}

pub fn is_closed_pipe(error: &Error) -> bool {
    let Error::Job(error) = error else { return false };
    error.cause().downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

pub fn explain(error: &Error) -> Ending {
    match describe(error) {
        (_, 0) => (Vec::new(), 0),
        (message, status) => (format!("error: {message}").lines().map(str::to_owned).collect(), status),
    }
}

pub fn describe(error: &Error) -> (String, u8) {
    let error = match error {
        // Whoever reads the output has all that they want.
        _ if is_closed_pipe(error) => return (String::new(), 0),
        Error::Usage(message) => return (message.clone(), WRONG_USAGE),
        Error::About { error, .. } => return describe(error),
        Error::File { .. } => return (error.to_string(), FAILED),
        Error::Job(error) => error,
    };
    // Some options turn out not to fit only when a followed file has its first line.
    if let Some(inner) = error.cause().downcast_ref() {
        return describe(inner);
    }
    // The job's other operators mean nothing to someone who only ran a command.
    let output = error.operator().filter(|id| id.starts_with("output"));
    let output = output.map(|id| if id == "output" { "--output".to_owned() } else { format!("the {id}") });
    let message = match (error.cause().downcast_ref::<io::Error>(), output) {
        (Some(cause), Some(_)) => format!("the output could not be written: {cause}"),
        (_, Some(output)) if error.is_mismatch() => {
            format!("{output} doesn't fit the state: {}", error.cause())
        }
        _ => error.cause().to_string(),
    };
    (with_options(&message, error.remedy()), if error.is_mismatch() { WRONG_USAGE } else { FAILED })
}

/// Adds the options that the library's remedy comes down to.
pub fn with_options(message: &str, remedy: Option<Remedy>) -> String {
    let options = match remedy {
        None => return message.to_owned(),
        // The library's message ends with the name of its own method.
        Some(Remedy::DropUnclaimedState) => {
            return message.replace("`Checkpoints::dropping_unclaimed_state`", "--drop-unclaimed");
        }
        Some(Remedy::MoreMemory) => "see --memory and --remember",
        Some(Remedy::AllowRepeats) => "see --overwrite and --allow-repeats",
        Some(Remedy::EarlierCheckpoint) => {
            "see `tidewatch savepoint --checkpoint`, --from-savepoint and --state"
        }
        Some(Remedy::NewTarget) => "see `tidewatch savepoint` and --from-savepoint",
        Some(Remedy::StartFromSavepoint) => "see --from-savepoint",
        Some(Remedy::SkipLostRecords) => "see --skip-lost",
        Some(Remedy::SeparateState) => {
            "a second job needs its own --state, and a cluster's process its own --index"
        }
        Some(Remedy::HandleRefusedRecords) => "see `tidewatch refused`",
        Some(Remedy::UseCheckpoints) => "see --state",
        Some(Remedy::ClientProperties) => "see --kafka-config",
    };
    format!("{} ({options})", message.trim_end_matches('.'))
}
