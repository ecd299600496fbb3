//! Why bytes could not be read as records.

use std::io;

use crate::text::quote;

/// The cause of an [`Error`], for callers to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is invalid whatever the input, such as an unknown time zone.
    InvalidOption,
    /// The start of the input shows no layout that the options can read, such as XML or an ambiguous column.
    UnknownLayout,
    /// A container holds something that can't be read, such as an encrypted workbook.
    Unsupported,
    /// The input is damaged or truncated, so that its later records can't be found.
    Malformed,
    /// The input exceeds a limit that bounds the memory or time it can take.
    LimitExceeded,
    /// Reading, decompressing or writing a temporary copy failed.
    Io,
}

/// An error's kind and message. The message calls the input "it", so the caller puts the input's name first.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid_option(option: &str, value: &str, problem: impl std::fmt::Display) -> Self {
        ErrorKind::InvalidOption.error(format!("{option} {} {problem}", quote(value)))
    }
}

impl ErrorKind {
    pub(crate) fn error(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into() }
    }
}

/// Recovers an error of this crate that has passed through a reader.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| match error.kind() {
            // flate2 reports a bad gzip header so.
            io::ErrorKind::InvalidInput => ErrorKind::UnknownLayout.error(error.to_string()),
            _ => ErrorKind::Io.error(error.to_string()),
        })
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
