//! Live [Tidewatch](tidewatch) sources that follow growing files, folders and standard input.
//!
//! [`FollowSource`] reads every record of its files once, through rotations and resumes, with a clock for each
//! named file and each series of files in a folder.
//! [`StdinSource`] reads a pipe. Both take a [`Format`], of which [`lines`] is the simplest:
//!
//! ```no_run
//! use std::time::Duration;
//! use tidewatch::{EventTime, Job, Watermarks};
//! use tidewatch_follow::{FollowSource, lines};
//!
//! let format = lines(|line| {
//!     let (millis, order) = line.split_once(' ').ok_or("it has no time")?;
//!     Ok(Some((EventTime::from_unix_millis(millis.parse()?), order.to_owned())))
//! });
//! let source = FollowSource::new(["logs"], format)?;
//! let job = Job::new();
//! job.source("orders", source, Watermarks::bounded_disorder(Duration::from_secs(5))).print("orders");
//! job.run()?;
//! # Ok::<(), tidewatch::Cause>(())
//! ```
//!
//! The source polls. `discovery` lists the files, the `registry` matches them with those that it knows, and `source` merges each
//! `partition`'s records by event time. A `file` is known by its inode and by hashes of its content, never by its name alone.
//!
//! May import: `tidewatch`, `tidewatch-formats`.

#![warn(unreachable_pub)]

// Each module imports only those in the groups above its own.
mod decode;

mod file;
mod stdin;

mod discovery;
mod partition;

mod registry;

mod source;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use decode::{Format, Piece, lines};
pub use file::names::is_hidden;
pub use registry::FollowPosition;
pub use source::{FollowReader, FollowSource};
pub use stdin::{StdinPosition, StdinReader, StdinSource};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
