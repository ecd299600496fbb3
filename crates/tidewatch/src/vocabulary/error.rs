//! The one error type, and the guard that turns a panic into it.

use std::any::Any;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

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
    mismatch: bool,
}

impl Error {
    pub(crate) fn new(cause: impl Into<Cause>) -> Self {
        Self(Box::new(Details { operator: None, key: None, cause: cause.into(), mismatch: false }))
    }

    pub(crate) fn mismatch(cause: impl Into<Cause>) -> Self {
        let mut error = Self::new(cause);
        error.0.mismatch = true;
        error
    }

    /// Whether the job was refused because it doesn't fit its checkpoint. Nothing was changed.
    pub fn is_mismatch(&self) -> bool {
        self.0.mismatch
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

/// A cluster must form again, such as when a process has gone. It does so however often that happens.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Regroup(pub(crate) String);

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
