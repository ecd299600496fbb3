//! Why a monitor stopped, and whose turn it is to act.

use std::fmt::Display;

pub(crate) const ONE_RECORD: &str = "the input is one record. If the records are inside it, take them out first, as with \
                                     `jq -c '.data[]'`; pandas writes them with `orient=\"records\"`";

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
    /// Something is wrong with one rule or one source of a job file, or with how that rule reads that source.
    #[error("{error}")]
    About {
        /// The rule's name, or empty.
        rule: String,
        /// The source's name, or empty.
        source_name: String,
        /// What is wrong.
        error: Box<Self>,
    },
    /// The job failed while it ran.
    #[error(transparent)]
    Job(#[from] tidewatch::Error),
}

impl Error {
    pub(crate) fn about(self, rule: &str, source: &str) -> Self {
        match self {
            _ if rule.is_empty() && source.is_empty() => self,
            Self::About { .. } => self,
            error => {
                Self::About { rule: rule.to_owned(), source_name: source.to_owned(), error: Box::new(error) }
            }
        }
    }

    pub(crate) fn input(name: impl Display, cause: impl Display) -> Self {
        Self::File { name: name.to_string(), cause: cause.to_string() }
    }
}

/// For errors about the options. Those about an input go through [`Error::input`], which names it.
impl From<tidewatch_formats::Error> for Error {
    fn from(error: tidewatch_formats::Error) -> Self {
        Self::Usage(error.to_string())
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
