//! The function for streams with no key.

use super::ProcessContext;
use super::hooks::open_and_close;
use crate::error::Result;

/// Handles records one by one, with side outputs but with no state or timers, which need a key.
///
/// It runs on the workers that its input is on: after a source with one partition, that is one worker.
#[allow(unused_variables)]
#[diagnostic::on_unimplemented(note = "for a keyed function, call `key_by` before `process`")]
pub trait ProcessFunction: Sized + Send + Sync + 'static {
    /// The type of the input records.
    type In: Send + 'static;
    /// The records of the main output.
    type Out: Send + 'static;

    /// Handles one record.
    fn process_element(&self, record: Self::In, cx: &mut ProcessContext<Self::Out>) -> Result<()>;

    open_and_close!();
}
