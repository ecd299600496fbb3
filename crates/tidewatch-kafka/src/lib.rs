//! Kafka for [`tidewatch`]: a source that knows when it is caught up, and a sink that is exactly-once.
//!
//! This job copies the orders that are not tests to another topic. It can be killed at any instant and run again.
//!
//! ```no_run
//! use std::time::Duration;
//! use tidewatch::{Job, Watermarks, checkpoint::Checkpoints};
//! use tidewatch_kafka::{Cluster, Draft, KafkaSink, Start, Subscription};
//!
//! let cluster = Cluster::new("localhost:9092");
//! let topics = Subscription::new(cluster.clone(), ["orders"]).from(Start::Earliest).connect()?;
//! let source = topics.source(|message, out| {
//!     if let Some(value) = message.value {
//!         message.emit(out, message.timestamp_or_now(out), String::from_utf8(value.to_vec())?);
//!     }
//!     Ok(())
//! });
//! let sink = KafkaSink::new(cluster, "real-orders", |order: String, draft: &mut Draft| {
//!     draft.value.extend(order.as_bytes());
//!     Ok(())
//! });
//!
//! let job = Job::new().with_checkpoints(Checkpoints::open("state")?);
//! job.source("orders", source, Watermarks::bounded_disorder(Duration::from_secs(5)))
//!     .filter(|order| !order.contains("test"))
//!     .sink_exactly_once("copies", sink);
//! job.run()?;
//! # Ok::<(), tidewatch::Cause>(())
//! ```

#![warn(unreachable_pub)]

// May import: the engine's public API. Each module imports only those in the groups above its own.
mod oidc;
mod util;

mod properties;

mod cluster;
mod errors;
mod message;

mod consumer;
mod topic_id;

mod metadata;

mod admin;

mod sink;
mod source;

mod json;

pub use cluster::Cluster;
pub use json::JsonMessage;
pub use message::{Header, Message, Partition};
pub use sink::{Draft, KafkaSink};
pub use source::{FirstRun, KafkaSource, NotReady, Position, Start, Subscription, Topics};
