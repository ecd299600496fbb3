//! Keyed state, timers, watermarks and side outputs, for programs that must notice what did not happen in time.
//!
//! The model is Apache Flink's `ProcessFunction`; a job is a few threads in your own program. This one reports
//! sensors that go quiet for more than five seconds:
//!
//! ```
//! use std::time::Duration;
//! use tidewatch::connector::{Collector, IterSource};
//! use tidewatch::*;
//!
//! const QUIET: TimerName = TimerName::new("quiet");
//!
//! struct Silence;
//!
//! impl KeyedProcessFunction for Silence {
//!     type Key = char;
//!     type In = (char, i64);
//!     type Out = String;
//!     type State = u32;
//!
//!     fn process_element(&self, _: Self::In, readings: &mut Option<u32>, cx: &mut Context<Self>) -> Result<()> {
//!         *readings.get_or_insert(0) += 1;
//!         cx.set_timer(QUIET, cx.timestamp() + Duration::from_secs(5));
//!         Ok(())
//!     }
//!
//!     fn on_timer(&self, _: Timer, readings: &mut Option<u32>, cx: &mut Context<Self>) -> Result<()> {
//!         cx.collect(format!("{} went quiet after {} readings", cx.key(), readings.take().unwrap_or(0)));
//!         Ok(())
//!     }
//!
//!     fn end_of_input(&self) -> EndOfInput {
//!         EndOfInput::StopClock
//!     }
//! }
//!
//! let readings = [('a', 0), ('b', 1000), ('a', 2000), ('b', 5000), ('b', 9000)];
//! let source = IterSource::new(readings, |reading| EventTime::from_unix_millis(reading.1));
//! let alerts = Collector::new();
//!
//! let job = Job::new();
//! job.source("readings", source, Watermarks::in_order())
//!     .key_by(|reading| reading.0)
//!     .process_in_time_order("silence", Silence)
//!     .sink("alerts", alerts.clone());
//! job.run()?;
//!
//! assert_eq!(alerts.take(), ["a went quiet after 2 readings"]);
//! # Ok::<(), Error>(())
//! ```
//!
//! Start at [`Job`] and [`KeyedProcessFunction`]. [`ValueState`] introduces the state handles, and [`Stream`] and
//! [`KeyedStream`] lead to two inputs, broadcast, windows and asynchronous calls. Sources and sinks are in [`connector`],
//! the harnesses are in [`testing`], and [`observe`] tells why a timer has not fired. Inside a service, use
//! [`Job::inbox`], [`Stream::outbox`] and [`Job::spawn`].

#![warn(unreachable_pub)]

// Each module imports only those above it. `docs/internals/architecture.md` is the map.
mod error;
mod notice;

mod util;

mod codec;
mod report;
mod topology;

mod key;
mod peers;

mod time;

mod state;

mod metrics;

mod api;

mod operator;

pub mod checkpoint;

mod commit;

mod worker;

pub mod observe;

mod coordinator;

mod cluster;

mod service;

mod job;

#[cfg(feature = "testing")]
pub mod testing;

pub use api::connector;
pub use codec::Data;
pub use error::{Cause, Error, ErrorKind, Remedy, Result, Transient};
pub use notice::{Notice, NoticeKind, Notifier};
pub use operator::{Offset, Windows};
pub use state::collection::{Codec, Ttl};

pub use api::function::{
    AllRecords, BroadcastContext, BroadcastProcessFunction, CoProcessFunction, Context, EndOfInput,
    JoinContext, KeyedBroadcastContext, KeyedBroadcastProcessFunction, KeyedCoProcessFunction, KeyedContext,
    KeyedProcessFunction, ProcessAllWindowFunction, ProcessContext, ProcessFunction, ProcessJoinFunction,
    ProcessWindowFunction, SideOutput, Window, WindowContext, WorkerContext,
};
#[cfg(feature = "async")]
pub use api::function::{AsyncFunction, Calls};
pub use api::handle::{
    AggregateFunction, AggregatingState, BroadcastState, HasState, Items, ListState, MapState,
    ReadsBroadcast, ReducingState, StateHandle, StateScope, States, ValueState, WritesBroadcast,
};
pub use api::query::Answer;
pub use coordinator::{Estimate, Restarts, Stop};
pub use job::{
    BroadcastConnectedStream, BroadcastStream, ConnectedStreams, CountWindows, Job, JoinedStreams,
    KeyedBroadcastConnectedStream, KeyedClosures, KeyedConnectedStreams, KeyedStream, Stream, WindowClosure,
    WindowedStream,
};
pub use key::Key;
pub use peers::Peers;
pub use report::{Counts, Report};
pub use service::{Delivery, Inbox, Outbox, Running, Sent, StateReader};
pub use time::rfc3339;
pub use time::timer::{Timer, TimerName};
pub use time::watermark::{Stall, WatermarkGenerator, Watermarks};
pub use time::{Epoch, EventTime, ProcessingTime, TimeDomain, TimerTime};
pub use topology::Worker;

/// Runs the program in the repository's README.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;

/// Compiles the programs in the guide.
#[cfg(all(doctest, feature = "async"))]
#[doc = include_str!("../../../docs/reference/library/functions.md")]
struct Guide;

/// Runs or compiles those of the other pages.
#[cfg(doctest)]
#[doc = include_str!("../../../README.zh-CN.md")]
#[doc = include_str!("../../../docs/reference/library/service.md")]
#[doc = include_str!("../../../docs/reference/library/checkpoints.md")]
struct Manual;
