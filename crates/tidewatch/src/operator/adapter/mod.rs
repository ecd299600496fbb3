//! The other kinds of function, each written as one of the two that the operators drive. So they are checkpointed,
//! spilled and moved between workers by the same code.

mod broadcast;
mod join;
mod two_inputs;
mod window;

pub(crate) use broadcast::{KeyedListening, Listening};
pub(crate) use join::IntervalJoin;
pub use join::Offset;
pub(crate) use two_inputs::{Connected, KeyedConnected};
pub use window::Windows;
pub(crate) use window::{Aggregated, Contents, EveryRecord, PassOn, Reduced, Windowing};

use crate::api::function::{KeyedContext, SideOutput};
use crate::element::Either;

/// Where the late records of two inputs go.
pub(crate) type LateOutputs<A, B> = (Option<SideOutput<A>>, Option<SideOutput<B>>);

/// Sends a late record to its side output, or gives it back if it has none.
fn divert<A: Send + 'static, B: Send + 'static, K, T>(
    record: Either<A, B>,
    outputs: &LateOutputs<A, B>,
    cx: &mut KeyedContext<K, T>,
) -> Option<Either<A, B>> {
    match (record, outputs) {
        (Either::First(record), (Some(side), _)) => cx.output(side, record),
        (Either::Second(record), (_, Some(side))) => cx.output(side, record),
        (record, _) => return Some(record),
    }
    None
}
