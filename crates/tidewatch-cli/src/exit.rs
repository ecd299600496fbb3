//! How the command ends: its closing lines, the hints in its errors, and its exit status.

use std::io;
use std::path::Path;

use tidewatch::{Cause, Remedy};
use tidewatch_monitor::Error;

pub const FAILED: u8 = 1;
pub const WRONG_USAGE: u8 = 2;
pub const DONE_WITH_REJECTS: u8 = 3;
pub const STOPPED: u8 = 130;

/// The closing lines for standard error, and the exit status.
#[derive(Default)]
pub struct Exit {
    pub lines: Vec<String>,
    pub status: u8,
}

impl Exit {
    pub fn line(line: String, status: u8) -> Self {
        Self { lines: vec![line], status }
    }

    pub fn of_error(error: &Error) -> Self {
        let (message, status) = describe(error);
        if status == 0 {
            return Self::default();
        }
        Self { lines: format!("error: {message}").lines().map(str::to_owned).collect(), status }
    }
}

pub fn io_error(error: impl Into<io::Error>) -> Error {
    Error::Job(Cause::from(error.into()).into())
}

pub fn file_error(path: &Path, cause: &io::Error) -> Error {
    Error::File { name: path.display().to_string(), cause: cause.to_string() }
}

pub fn is_closed_pipe(error: &Error) -> bool {
    let Error::Job(error) = error else { return false };
    error.cause().downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

/// An error's message and exit status. The engine's operator ids are left out, since they mean nothing to the user.
pub fn describe(error: &Error) -> (String, u8) {
    let error = match error {
        // The output's reader, such as `head`, has all that it wants.
        _ if is_closed_pipe(error) => return (String::new(), 0),
        Error::Usage(_) | Error::StateMismatch { .. } => return (error.to_string(), WRONG_USAGE),
        Error::About { error, .. } => return describe(error),
        Error::File { .. } => return (error.to_string(), FAILED),
        Error::Job(error) => error,
    };
    // Some options turn out not to fit only when a followed file has its first line.
    if let Some(inner) = error.cause().downcast_ref() {
        return describe(inner);
    }
    let status = if error.is_mismatch() { WRONG_USAGE } else { FAILED };
    (with_hint(&error.cause().to_string(), error.remedy()), status)
}

/// Adds to a message the flags or subcommands that carry out the library's remedy.
pub fn with_hint(message: &str, remedy: Option<Remedy>) -> String {
    let options = match remedy {
        // The library's message ends with the name of its own method, which the flag replaces.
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
        _ => return message.to_owned(),
    };
    format!("{} ({options})", message.trim_end_matches('.'))
}
