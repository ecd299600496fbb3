//! Why bytes could not be read as records.

/// What went wrong, for callers to match on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is wrong in itself, or doesn't fit the input.
    InvalidOption,
}

/// An error with a [kind](ErrorKind), and a message for the user.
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

    pub(crate) fn invalid_option(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::InvalidOption, message: message.into() }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
