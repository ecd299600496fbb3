//! Seeing into a job: its figures, and why a key's timer has not fired.
//!
//! ```
//! use std::time::Duration;
//! use tidewatch::observe::{Observer, Why};
//! use tidewatch::{connector::IterSource, *};
//!
//! struct Remind;
//!
//! impl KeyedProcessFunction for Remind {
//!     type Key = u32;
//!     type In = u32;
//!     type Out = ();
//!     type State = ();
//!
//!     fn process_element(&self, _: u32, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
//!         cx.register_timer(cx.processing_time() + Duration::from_secs(3600));
//!         Ok(())
//!     }
//! }
//!
//! let (observer, stop, (orders, received)) = (Observer::new(), Stop::new(), std::sync::mpsc::channel());
//! let job = Job::new().with_observer(&observer).with_stop(stop.clone());
//! job.source("orders", IterSource::live(received, |_| EventTime::from_unix_millis(0)), Watermarks::in_order())
//!     .key_by(|&order| order)
//!     .process("remind", Remind)
//!     .discard();
//! let running = std::thread::spawn(move || job.run());
//!
//! orders.send(7)?;
//! while observer.explain("7")?.answer.why != Why::NotDue {}
//! println!("{}", observer.explain("7")?);
//! stop.request();
//! # running.join().unwrap()?;
//! # Ok::<(), Cause>(())
//! ```
//!
//! The crate `tidewatch-ui` serves all this as a web page and as Prometheus metrics. A job with checkpoints needs no
//! observer for [`explain`], which reads its folder.

// A thread (`reporter`) queries the workers each second and adds up their metrics (`aggregator`).
// May import: `worker`, `checkpoint`, `metrics`, `state`, `time`, `codec`, `util`.

mod aggregator;
mod explain;
mod observer;
mod query;
mod remote;
mod reporter;
mod search;
mod status;
mod status_file;
mod upcoming;

pub(crate) use self::remote::{RemoteProcesses, Reply};
pub use explain::{Explanation, Finding, Reason, Wait, Why, explain};
pub use observer::Observer;
pub(crate) use reporter::start_reporting;
pub use status::{
    Callback, CheckpointStatus, Gauge, Input, KeyedStatus, OperatorKind, OperatorStatus, Phase, Status,
    TargetStatus, Totals, Turn, WorkerStatus,
};
pub use upcoming::Upcoming;

pub use crate::codec::Json;
pub use crate::metrics::view::{Clock, CollectionView, Glossary, HeldView, KeyView, Meaning, TimerView};
pub use crate::metrics::{EndlessTimer, HotKey, Note, PartitionState, PartitionStatus};
pub use crate::time::timer::ByClock;
pub use crate::util::display::{count_in_words, duration_in_words};
