//! Lets a program describe its stored values in words, for `explain` and `inspect`.

use crate::codec::Json;

/// Describes a job's state in its users' words. With `()`, which describes nothing, state is shown as it is stored.
#[allow(unused_variables)]
pub trait Glossary: Send + Sync {
    /// Describes a key's `State` in the operator with this id.
    fn state(&self, operator: &str, state: &Json) -> Option<Meaning>;

    /// What users call the operator, such as `Rule unpaid`. An explanation's short answer begins with it.
    fn title(&self, operator: &str) -> Option<String> {
        None
    }

    /// Describes a record that waits for the watermark, such as `a payment`.
    fn record(&self, operator: &str, record: &Json) -> Option<String> {
        None
    }
}

impl Glossary for () {
    fn state(&self, _: &str, _: &Json) -> Option<Meaning> {
        None
    }
}

/// A [`Glossary`]'s description of one key's state: a sentence, and whether the key is open or closed.
#[derive(Clone, Debug)]
pub struct Meaning {
    pub(crate) sentence: String,
    pub(crate) is_closed: bool,
    pub(crate) comes_first: bool,
}

impl Meaning {
    /// Describes a key that waits for something, and whose timers are deadlines.
    pub fn open(sentence: impl Into<String>) -> Self {
        Self { sentence: sentence.into(), is_closed: false, comes_first: false }
    }

    /// Describes a key that is finished and is remembered on purpose. It is no leak, and a timer only removes it.
    pub fn closed(sentence: impl Into<String>) -> Self {
        Self { sentence: sentence.into(), is_closed: true, comes_first: false }
    }

    /// Puts the sentence first in an explanation, which would mislead without it.
    #[must_use]
    pub fn first(self) -> Self {
        Self { comes_first: true, ..self }
    }
}
