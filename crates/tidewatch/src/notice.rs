//! What a job tells its user while it runs.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::error::{Cause, Remedy};

/// Something that the user should know, and that doesn't end the job. Any text converts into a warning.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notice {
    /// What has happened.
    pub kind: NoticeKind,
    /// The partition, operator or sink that it has happened to, for the kinds that say so.
    pub subject: Option<String>,
    /// The notice in words.
    pub text: String,
    /// What the user can do about it.
    pub remedy: Option<Remedy>,
}

/// What a [`Notice`] is about. All but `Info` are logged as warnings, including the end of a trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum NoticeKind {
    /// All is well.
    Info,
    /// The job is going back to its last checkpoint, or waits until it can.
    Restarting,
    /// The subject, a live partition, has stalled.
    PartitionStalled,
    /// The subject, a partition that had stalled, is sending again.
    PartitionResumed,
    /// The target of the subject, a sink, can't be reached and is being retried.
    TargetUnreachable,
    /// The target of the subject, a sink, is reached again.
    TargetRecovered,
    /// The target of the subject, a sink, has refused records.
    RecordsRefused,
    /// The subject, an operator, has nearly as many keys as the memory budget can index.
    MemoryShort,
    /// In the subject, a keyed function, a timer keeps setting itself again.
    EndlessTimer,
    /// Anything else that is wrong, was wrong, or may be.
    Warning,
}

impl Notice {
    /// A notice of the kind [`NoticeKind::Info`].
    pub fn info(text: impl Into<String>) -> Self {
        Self { kind: NoticeKind::Info, ..Self::warning(text, None) }
    }

    /// A warning, with a remedy or with `None`.
    pub fn warning(text: impl Into<String>, remedy: impl Into<Option<Remedy>>) -> Self {
        Self { kind: NoticeKind::Warning, subject: None, text: text.into(), remedy: remedy.into() }
    }

    /// The same notice, as one of this kind about this partition, operator or sink.
    #[must_use]
    pub fn about(self, kind: NoticeKind, subject: impl Into<String>) -> Self {
        Self { kind, subject: Some(subject.into()), ..self }
    }

    /// An error as a value that can be kept, cloned and sent. [`to_error`](Self::to_error) is the way back.
    pub fn of_error(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::warning(error.to_string(), Remedy::of(error))
    }

    /// An error with this text and remedy.
    pub fn to_error(&self) -> Cause {
        self.remedy.map_or_else(|| self.text.as_str().into(), |remedy| remedy.error(&self.text))
    }

    /// The same notice, with `context` before its text.
    pub(crate) fn prefixed(self, context: impl fmt::Display) -> Self {
        Self { text: format!("{context}{}", self.text), ..self }
    }
}

impl<T: AsRef<str>> From<T> for Notice {
    fn from(text: T) -> Self {
        Self::warning(text.as_ref(), None)
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Where notices go. By default they are events of [`tracing`], or lines on standard error if nothing takes those.
#[derive(Clone)]
pub struct Notifier(Arc<dyn Fn(&Notice) + Send + Sync>);

impl Notifier {
    /// Gives each notice to `take`, on the thread that sends it.
    pub fn new(take: impl Fn(&Notice) + Send + Sync + 'static) -> Self {
        Self(Arc::new(take))
    }

    /// Tells the user something.
    pub fn send(&self, notice: impl Into<Notice>) {
        (self.0)(&notice.into());
    }
}

impl Default for Notifier {
    fn default() -> Self {
        Self::new(|notice| match notice.kind {
            _ if !tracing::enabled!(target: "tidewatch", tracing::Level::WARN) => {
                _ = writeln!(std::io::stderr(), "tidewatch: {notice}")
            }
            NoticeKind::Info => tracing::info!(target: "tidewatch", "{notice}"),
            _ => tracing::warn!(target: "tidewatch", "{notice}"),
        })
    }
}
