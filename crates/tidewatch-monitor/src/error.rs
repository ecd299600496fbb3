//! Why a monitor stopped, and whose turn it is to act.

use std::fmt::Display;

/// Why a monitor could not start or finish.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options are wrong, or don't fit the input. Nothing has been written.
    #[error("{0}")]
    Usage(String),
    /// A file could not be read or written.
    #[error("{name}: {cause}")]
    File {
        /// The file, as the user named it.
        name: String,
        /// What went wrong.
        cause: String,
    },
    /// The job failed while it ran.
    #[error(transparent)]
    Job(#[from] tidewatch::Error),
}

impl Error {
    pub(crate) fn input(name: impl Display, cause: impl Display) -> Self {
        Self::File { name: name.to_string(), cause: cause.to_string() }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
