//! A record that a target has refused.

/// A record that the target will not take, however often it is tried. See
/// [`SinkContext::set_aside`](super::SinkContext::set_aside).
#[derive(Clone, Debug)]
pub struct Refusal {
    /// Where the record starts in the sink's output.
    pub position: u64,
    /// The record as it was staged.
    pub staged: Vec<u8>,
    /// The record as people read it.
    pub text: String,
    /// Its key, if it has one.
    pub key: Option<String>,
    /// What the target answered, on one line and with no secret.
    pub answer: String,
    /// What the answer blames.
    pub fault: Fault,
}

/// What a [`Refusal`] blames. It decides how soon the job takes the target to refuse everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This record alone, such as its size.
    Record,
    /// Either the record or the target's settings.
    Unknown,
    /// Probably the target's address or permissions.
    Target,
}
