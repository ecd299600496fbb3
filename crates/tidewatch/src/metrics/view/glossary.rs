//! What a program's stored values mean.

use crate::codec::Json;

/// Puts a job's state into its users' words. Without one, state is shown as it is stored. `()` knows nothing.
pub trait Glossary: Send + Sync {
    /// What a key's `State` means in the operator with this id.
    fn state(&self, operator: &str, state: &Json) -> Option<Meaning>;

    /// What a record is that waits for the watermark, such as `a payment`.
    fn record(&self, operator: &str, record: &Json) -> Option<String> {
        let _ = (operator, record);
        None
    }
}

impl Glossary for () {
    fn state(&self, _: &str, _: &Json) -> Option<Meaning> {
        None
    }
}

/// What one key's state means.
#[derive(Clone, Debug)]
pub struct Meaning {
    pub(crate) sentence: String,
    pub(crate) is_closed: bool,
    pub(crate) comes_first: bool,
}

impl Meaning {
    /// The key waits for something, and its timers are deadlines.
    pub fn open(sentence: impl Into<String>) -> Self {
        Self { sentence: sentence.into(), is_closed: false, comes_first: false }
    }

    /// The key is done with, and is remembered on purpose. So it is no leak, and a timer only forgets it.
    pub fn closed(sentence: impl Into<String>) -> Self {
        Self { sentence: sentence.into(), is_closed: true, comes_first: false }
    }

    /// Makes the sentence open the answer, which would mislead without it.
    #[must_use]
    pub fn first(self) -> Self {
        Self { comes_first: true, ..self }
    }
}
