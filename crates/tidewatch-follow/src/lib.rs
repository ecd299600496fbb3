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

#![warn(unreachable_pub)]

// Each module imports only those in the groups above its own.
mod format;
mod text;
mod unpack;

mod content;
mod records;

mod names;
mod series;

mod position;
mod stdin;

mod listing;
mod log;
mod partitions;

mod copies;
mod pace;

mod table;

mod follower;

mod reader;

mod source;

pub use format::{Format, Piece, lines};
pub use names::is_hidden;
pub use position::FollowPosition;
pub use reader::FollowReader;
pub use source::FollowSource;
pub use stdin::{StdinPosition, StdinReader, StdinSource};

/// Compiles the program in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/follow.md")]
struct Manual;
