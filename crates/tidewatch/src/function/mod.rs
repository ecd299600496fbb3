//! The traits that users implement, and the contexts that their callbacks get.

mod context;
mod keyed;
mod locals;
mod output;
mod unkeyed;

pub use context::{Context, ProcessContext};
pub(crate) use context::{Environment, Moment};
pub use keyed::{EndOfInput, KeyedProcessFunction};
pub use locals::WorkerContext;
pub use output::SideOutput;
pub(crate) use output::{Outputs, SideOpener};
pub use unkeyed::ProcessFunction;

#[cfg(doctest)]
mod compile_errors;
