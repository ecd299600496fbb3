//! A [Tidewatch](tidewatch) source that reads JSON Lines and CSV files into a serde type.
//!
//! [`FileSource`] reads files to their end, or [follows](FileSource::follow) them as they grow:
//!
//! ```no_run
//! use std::time::Duration;
//! use tidewatch::{EventTime, Job, Watermarks};
//! use tidewatch_files::FileSource;
//!
//! #[derive(Debug, serde::Deserialize)]
//! struct Order {
//!     id: String,
//!     #[serde(with = "tidewatch::rfc3339")]
//!     at: EventTime,
//! }
//!
//! let job = Job::new();
//! let source = FileSource::new(["orders.csv"], |order: &Order| order.at);
//! let watermarks = Watermarks::bounded_disorder(Duration::from_secs(5));
//! let (orders, unreadable) = job.source("orders", source, watermarks).split_errors();
//! orders.print("order");
//! unreadable.print("unreadable");
//! job.run()?;
//! # Ok::<(), tidewatch::Cause>(())
//! ```
//!
//! May import: `tidewatch`, `tidewatch-formats`, `tidewatch-follow`.

#![warn(unreachable_pub)]

// Each module imports only those above it.
mod decode;

mod followed;

mod finite;

pub use finite::{FilePosition, FileReader, FileSource};
pub use followed::FollowedRecords;

/// Runs or compiles the programs in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/reference/library/files.md")]
struct Manual;
