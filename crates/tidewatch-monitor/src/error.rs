//! The monitors' error type. Its variant says who can mend the fault, which the command turns into an exit status.

use std::fmt::Display;

pub(crate) const ONE_RECORD: &str = "the input is one record. If the records are in an array inside it, name that with --each; \
                                     pandas writes them with `orient=\"records\"`";

/// Why a monitor could not start or finish.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The options are wrong, or don't fit the input. Nothing has been written.
    #[error("{0}")]
    Usage(String),
    /// The options or the inputs differ from those that the state was made with. Nothing has been written.
    #[error("{cause}. {undo}, or start afresh with another --state and --output")]
    StateMismatch {
        /// What differs.
        cause: String,
        /// How to undo the difference, such as "Change it back".
        undo: &'static str,
    },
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
        /// The flag of the option at fault, such as `--max-delay`, if the error names it as a value.
        option: Option<&'static str>,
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
            error => Self::About {
                rule: rule.to_owned(),
                source_name: source.to_owned(),
                option: None,
                error: Box::new(error),
            },
        }
    }

    /// Names the option at fault in an error [about](Self::about) a job file's rule or source.
    pub(crate) fn at(mut self, flag: impl Into<Option<&'static str>>) -> Self {
        if let Self::About { option, .. } = &mut self {
            *option = flag.into();
        }
        self
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::Usage(message.to_string())
    }

    pub(crate) fn input(name: impl Display, cause: impl Display) -> Self {
        Self::File { name: name.to_string(), cause: cause.to_string() }
    }
}

/// For errors about the options. Those about an input go through `Error::input`, which names it.
impl From<tidewatch_formats::Error> for Error {
    fn from(error: tidewatch_formats::Error) -> Self {
        Self::Usage(error.to_string())
    }
}

/// For a connector's errors, which keep their [`Remedy`](tidewatch::Remedy).
impl From<tidewatch::Cause> for Error {
    fn from(cause: tidewatch::Cause) -> Self {
        Self::Job(cause.into())
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
