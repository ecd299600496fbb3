//! What a source, finite or live, hands to one rule.

mod finite;
mod live;

use std::sync::Arc;

use tidewatch::{Job, SideOutput, Stream};

pub(crate) use self::finite::Finite;
pub(crate) use self::live::Live;
pub use self::live::{SourceCheck, check};
use crate::event::Event;
use crate::outcome::Line;
use crate::spec::RuleOptions;
use crate::watch::operator_id;

pub(crate) struct RuleInput<'job> {
    pub(crate) rule_index: usize,
    pub(crate) events: Stream<'job, Event>,
    pub(crate) rejects: Stream<'job, Line>,
    /// From a live source: the lines about its stalls.
    pub(crate) about_input: Option<Stream<'job, Line>>,
}

/// A side output's name must live for ever. A process builds one job, so that is a few bytes.
pub(crate) fn side_output<T: Send + 'static>(job: &Job, kind: &str, name: &str) -> SideOutput<T> {
    job.side_output(operator_id(kind, name).leak())
}

/// The `rule` of its lines, which a command's don't have.
pub(crate) fn rule_label(rule: &RuleOptions) -> Option<Arc<str>> {
    (!rule.name.is_empty()).then(|| rule.name.as_str().into())
}
