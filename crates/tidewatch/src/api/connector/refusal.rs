//! A record that a target has refused.

/// A record that the target will not take, however often it is tried. See
/// [`SinkContext::set_aside`](super::SinkContext::set_aside).
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The record's byte position in the sink's output.
    pub position: u64,
    /// The record as it was staged.
    pub staged: Vec<u8>,
    /// The record as text, for messages.
    pub text: String,
    /// The record's key, if it has one.
    pub key: Option<String>,
    /// The target's error message, on one line and with no secret in it.
    pub answer: String,
    /// Whether the record or the target is at fault.
    pub fault: Fault,
}

/// The likely cause of a [`Refusal`]. It decides how soon the job concludes that the target refuses everything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This record alone, such as its size.
    Record,
    /// Either the record or the target's settings.
    Unknown,
    /// Probably the target's address or permissions.
    Target,
}
