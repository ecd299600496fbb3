//! Sources and sinks: the traits, and the built-in ones.
//!
//! A [`Source`] is read in partitions, whose positions are checkpointed. A [`Sink`] gets each record at least once. A
//! [`TwoStepSink`] gets each exactly once, because its output is published only after the checkpoint that covers it.
//! A job whose lines are a fixed set can write a file sooner, with [`FileSink::unstaged`].

mod collector;
mod file;
mod iter;
mod lines;
mod list;
mod print;
mod replay;
mod rotated;
mod sink;
mod sink_context;
mod source;
mod source_output;
mod two_step;
mod unreadable;

pub use crate::util::retry::{Backoff, Reminder};
pub use crate::util::secret::Secret;
pub use collector::Collector;
pub(crate) use file::FilePublisher;
pub use file::FileSink;
pub use iter::{IterReader, IterSource};
pub use lines::{LineSink, LineWriter};
pub use list::{ListReader, ListSource};
pub use print::PrintSink;
pub use replay::ItemsRead;
pub(crate) use rotated::{ENDING_BYTES, FileEnd};
pub use sink::{Sink, SinkWriter};
pub(crate) use sink_context::WriteProbe;
pub use sink_context::{Fault, Refusal, SinkContext};
pub use source::{ReadStatus, SharedPosition, Source, SourceReader};
pub(crate) use source_output::PartitionTime;
pub use source_output::{RecordTime, SourceOutput};
pub(crate) use two_step::Acknowledged;
pub use two_step::{Publisher, TwoStepSink};
pub use unreadable::Unreadable;
