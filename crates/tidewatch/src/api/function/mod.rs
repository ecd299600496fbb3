//! The function traits, the contexts that their callbacks get, and what backs a context: the operator's `Environment`
//! and, for keyed functions, its `KeyedBackend`.

#[cfg(feature = "async")]
mod asynchronous;
mod backend;
mod broadcast;
mod context;
mod environment;
pub(crate) mod hooks;
mod join;
mod keyed;
mod named_values;
mod no_timers;
mod output;
mod two_inputs;
mod unkeyed;
mod window;
mod worker_context;

#[cfg(feature = "async")]
pub use asynchronous::{AsyncFunction, Calls};
pub(crate) use backend::KeyedBackend;
pub use broadcast::{
    BroadcastContext, BroadcastProcessFunction, KeyedBroadcastContext, KeyedBroadcastProcessFunction,
};
pub use context::{KeyedContext, ProcessContext};
pub(crate) use environment::{CallbackTime, Environment};
pub use join::{JoinContext, ProcessJoinFunction};
pub use keyed::{Context, EndOfInput, KeyedProcessFunction};
pub use output::SideOutput;
pub(crate) use output::{LateOutput, Outputs, SideOutputSpec};
pub use two_inputs::{CoProcessFunction, KeyedCoProcessFunction};
pub use unkeyed::ProcessFunction;
pub use window::{AllRecords, ProcessAllWindowFunction, ProcessWindowFunction, Window, WindowContext};
pub use worker_context::WorkerContext;

#[cfg(doctest)]
mod compile_errors;
