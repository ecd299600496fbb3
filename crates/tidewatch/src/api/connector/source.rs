//! The source traits.

use super::SourceOutput;
use crate::codec::Data;
use crate::error::Result;

/// An input made of partitions, each of which is read in order by one worker and has its own watermark.
#[allow(unused_variables)]
pub trait Source: Send + Sync + 'static {
    /// The records that it gives.
    type Record: Send + 'static;
    /// How far a partition has been read.
    type Position: Data;
    /// Reads one partition.
    type Reader: SourceReader<Record = Self::Record, Position = Self::Position>;

    /// How many partitions it has. A live source is asked again before each read, and may have gained some, so it must
    /// answer at once.
    fn partitions(&self) -> Result<usize>;

    /// What a checkpoint knows a partition by, if its number may be another in the next run.
    fn partition_name(&self, partition: usize) -> Option<String> {
        None
    }

    /// For a live source with several topics: the number of a partition's topic, from 0, which must be the same in every
    /// process. A topic's partitions share their producers, so a stall is also judged by the topic's pace.
    fn topic_number(&self, partition: usize) -> Option<usize> {
        None
    }

    /// Whether records are still being written to it. Its [watermarks](crate::Watermarks) then go by the wall clock too, so
    /// its readers must say [`CaughtUp`](ReadStatus::CaughtUp) only when they know it.
    fn is_live(&self) -> bool {
        false
    }

    /// Opens a partition, numbered from 0, on the worker that will read it.
    ///
    /// With a position, the reader must go on with the record after it.
    fn open(&self, partition: usize, after: Option<Self::Position>) -> Result<Self::Reader>;

    /// Opens a partition that has come into being since the job first started. All of it must be read, wherever the
    /// others began.
    fn open_new(&self, partition: usize) -> Result<Self::Reader> {
        self.open(partition, None)
    }

    /// For a source that has come to divide its input in another way: where a partition goes on that has no position in the
    /// checkpoint, given the name and the position of a stored partition that the source no longer has.
    ///
    /// The first answer is used, with that stored partition's time. A stored partition that no answer takes up is an error.
    fn split_position(
        &self,
        stored_name: Option<&str>,
        stored: &Self::Position,
        partition: usize,
    ) -> Option<Self::Position> {
        None
    }

    /// Where a first run starts in a partition, if that depends on when it is asked, such as a topic's end. In a cluster,
    /// process 0 settles it for all.
    fn first_position(&self, partition: usize) -> Option<Self::Position> {
        None
    }

    /// Gets each partition's position when a checkpoint has become durable, such as to tell a server. It must not block.
    fn on_checkpoint(&self, positions: Vec<(usize, Self::Position)>) {}

    /// For a source whose partitions can't be read apart, such as files that may be renamed from one partition to another.
    ///
    /// One worker then reads all its partitions, and they may differ from run to run.
    fn shared_position(&self) -> Option<&dyn SharedPosition<Self::Position>> {
        None
    }
}

/// A position that all the partitions of a [`Source`] share. It is made of numbered entries, and a checkpoint writes only those
/// that have changed, so it may be large.
pub trait SharedPosition<P> {
    /// Gets the checkpoint's entries in order, each time that the job starts or restarts, before any partition is opened.
    ///
    /// A first start has none. From a checkpoint with no shared position, they are the positions of its partitions.
    fn restore(&self, entries: Vec<P>) -> Result<()>;

    /// The entries that have changed since the last call, with `None` for one that is removed; or `all` that there are.
    fn changes(&self, all: bool) -> Vec<(u64, Option<P>)>;
}

/// Reads one partition of a [`Source`].
pub trait SourceReader: 'static {
    /// The records that it gives.
    type Record;
    /// How far it has read.
    type Position;

    /// Emits the records that are at hand, up to a few thousand, and says whether there are more.
    ///
    /// It must not wait for input, because the worker's other partitions and its timers would wait too.
    fn read(&mut self, out: &mut SourceOutput<Self::Record>) -> Result<ReadStatus>;

    /// The position after the last record emitted.
    fn position(&self) -> Self::Position;

    /// About how many records are still to read, if it knows without waiting. It is only shown.
    fn backlog(&self) -> Option<u64> {
        None
    }

    /// Whether its server is known not to answer, although its reads may not have come to that yet. It too is only shown.
    fn is_cut_off(&self) -> bool {
        false
    }
}

/// What a partition has left after a read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadStatus {
    /// More can be read now.
    More,
    /// Nothing is at hand, but more may already exist: a fetch is under way, or a transaction is open.
    /// Time waits for this partition.
    Behind,
    /// The server can't be reached. Time waits and, on a live source, for a [grace period](crate::Watermarks::with_grace)
    /// from the next other status. Say it at least once for each outage, also for one that was over before this read.
    Unreachable,
    /// Nothing more exists for now. Only then can a partition become idle, or time run on without its records.
    CaughtUp,
    /// Nothing more will ever come.
    Ended,
}
