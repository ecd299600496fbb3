//! Where records come from and where they go: the traits, and the built-in sources and sinks.

mod collector;
mod iter;
mod lines;
mod print;
mod sink;
mod source;

pub use collector::Collector;
pub use iter::{IterReader, IterSource};
pub use lines::{LineSink, LineWriter};
pub use print::PrintSink;
pub use sink::{Sink, SinkWriter};
pub(crate) use source::PartitionTime;
pub use source::{ReadStatus, Source, SourceOutput, SourceReader};
