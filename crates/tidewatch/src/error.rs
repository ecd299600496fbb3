//! The one error type, and the guard that turns a panic into it.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};

/// Any error at all. Functions, sources and sinks return it, so `?` works on everything in them.
pub type Cause = Box<dyn std::error::Error + Send + Sync>;

/// What user code returns. A failure ends the job with an [`Error`] that says where it happened.
pub type Result<T, E = Cause> = std::result::Result<T, E>;

/// Why a job could not be built, or stopped early.
pub struct Error(Box<Details>);

struct Details {
    operator: Option<String>,
    key: Option<String>,
    cause: Cause,
    kind: ErrorKind,
}

/// What sort of failure an [`Error`] is, and so what can be done about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The job was refused because it doesn't fit its checkpoint, its targets or its peers. Nothing was changed.
    Mismatch,
    /// The cause is marked as [`Transient`]. A job with checkpoints ends with it when its [restarts](crate::Restarts) run out.
    Transient,
    /// A cluster must form again, such as when a process has gone. It does so however often that happens.
    SessionLost,
    /// The job has stopped, finished or failed, so its inbox can't take a record, or a query can't be answered.
    JobEnded,
    /// Anything else.
    Other,
}

/// What the user can do about an [`Error`] or a [`Notice`](crate::Notice). The text says it in words; this lets a program
/// add the name of its own option.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Remedy {
    /// Raise the memory budget, or forget state sooner.
    MoreMemory,
    /// Allow [unclaimed state to be dropped](crate::checkpoint::Checkpoints::dropping_unclaimed_state).
    DropUnclaimedState,
    /// Give a new target, or [allow output to repeat](crate::checkpoint::Checkpoints::repeating_output).
    AllowRepeats,
    /// Make a savepoint of an earlier checkpoint, and start from that.
    EarlierCheckpoint,
    /// Make a savepoint, and start from it with a new target.
    NewTarget,
    /// [Start from](crate::checkpoint::Checkpoints::starting_from) the folder, which is a savepoint.
    StartFromSavepoint,
    /// Give the job a state folder that no other process has open.
    SeparateState,
    /// Run with checkpoints.
    UseCheckpoints,
    /// Resend or discard the [refused records](crate::checkpoint::RefusedRecords).
    HandleRefusedRecords,
    /// Tell the source to skip the records that it has lost.
    SkipLostRecords,
    /// Put the settings in the client's properties file.
    ClientProperties,
}

/// A message that has a remedy.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct WithRemedy(Remedy, String);

impl Remedy {
    /// An error with this message and this remedy, for a function, a source or a sink to return.
    pub fn error(self, message: impl Into<String>) -> Cause {
        WithRemedy(self, message.into()).into()
    }

    /// The remedy that an error was [made with](Self::error), also from within a [`Transient`] or an [`Error`].
    pub fn of(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref::<Error>()) {
            (Some(WithRemedy(remedy, _)), ..) => Some(*remedy),
            (_, Some(Transient(cause)), _) => Self::of(&**cause),
            (.., error) => error?.remedy(),
        }
    }
}

impl Error {
    fn of_kind(kind: ErrorKind, cause: Cause) -> Self {
        Self(Box::new(Details { operator: None, key: None, cause, kind }))
    }

    pub(crate) fn new(cause: impl Into<Cause>) -> Self {
        let cause = cause.into();
        Self::of_kind(if cause.is::<Transient>() { ErrorKind::Transient } else { ErrorKind::Other }, cause)
    }

    pub(crate) fn mismatch(cause: impl Into<Cause>) -> Self {
        Self::of_kind(ErrorKind::Mismatch, cause.into())
    }

    pub(crate) fn session_lost(cause: impl Into<Cause>) -> Self {
        Self::of_kind(ErrorKind::SessionLost, cause.into())
    }

    pub(crate) fn job_ended(cause: impl Into<Cause>) -> Self {
        Self::of_kind(ErrorKind::JobEnded, cause.into())
    }

    /// What sort of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether its kind is [`ErrorKind::Mismatch`].
    pub fn is_mismatch(&self) -> bool {
        self.kind() == ErrorKind::Mismatch
    }

    /// What the user can do about it, if that is known.
    pub fn remedy(&self) -> Option<Remedy> {
        Remedy::of(self.cause())
    }

    pub(crate) fn in_operator(mut self, operator: &str) -> Self {
        self.0.operator = Some(operator.to_owned());
        self
    }

    pub(crate) fn for_key(mut self, key: &impl fmt::Debug) -> Self {
        self.0.key = Some(format!("{key:?}"));
        self
    }

    /// The id of the source, operator or sink that failed.
    pub fn operator(&self) -> Option<&str> {
        self.0.operator.as_deref()
    }

    /// The key that was being handled, as `Debug` prints it.
    pub fn key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// What went wrong. Downcast it to get back the error that user code returned.
    pub fn cause(&self) -> &(dyn std::error::Error + Send + Sync + 'static) {
        &*self.0.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.operator(), self.key()) {
            (Some(operator), Some(key)) => write!(f, "operator `{operator}` failed on key {key}: ")?,
            (Some(operator), None) => write!(f, "operator `{operator}` failed: ")?,
            (None, Some(key)) => write!(f, "failed on key {key}: ")?,
            (None, None) => {}
        }
        self.0.cause.fmt(f)
    }
}

/// The same as `Display`, because this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        // The cause itself is already part of the message.
        self.0.cause.source()
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        cause.downcast().map_or_else(Self::new, |error| *error)
    }
}

/// Marks an error as one that may pass, such as a lost connection. A job with checkpoints then
/// [restarts](crate::Restarts) from the last one. Any other error ends the job.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Transient(Cause);

impl Transient {
    /// Wraps an error: `fetch().map_err(Transient::new)?`.
    pub fn new(cause: impl Into<Cause>) -> Self {
        Self(cause.into())
    }
}

/// The error for a state that the engine should never be in. To pass over one could lose a record or fire a false timer.
#[cold]
pub(crate) fn broken_invariant(what: &str) -> Cause {
    format!("{what}. This is a bug in Tidewatch, and the last checkpoint is unharmed").into()
}

/// Runs code that may call the user's, and returns a panic as an error.
///
/// Unwind safety holds because nothing that the code touched is used after a failure.
#[inline(always)]
pub(crate) fn guarded<T, E: Into<Error>>(call: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(result) => result.map_err(Into::into),
        Err(payload) => Err(Error::new(panic_cause(&*payload))),
    }
}

#[cold]
pub(crate) fn panic_cause(payload: &(dyn Any + Send)) -> Cause {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    format!("panicked: {}", text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")).into()
}
