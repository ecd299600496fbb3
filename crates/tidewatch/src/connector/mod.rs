//! Where records come from and where they go: the traits, and the built-in sources and sinks.

mod collector;
mod file;
mod iter;
mod lines;
mod list;
mod print;
mod sink;
mod source;
mod two_step;

pub use collector::Collector;
pub use file::FileSink;
pub use iter::{IterReader, IterSource};
pub use lines::{LineSink, LineWriter};
pub use list::{ListReader, ListSource};
pub use print::PrintSink;
pub use sink::{Sink, SinkWriter};
pub(crate) use source::PartitionTime;
pub use source::{ReadStatus, Source, SourceOutput, SourceReader};
pub use two_step::{Publisher, TwoStepSink};
