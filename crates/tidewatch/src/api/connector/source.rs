//! The source traits.

use super::SourceOutput;
use crate::codec::Data;
use crate::error::Result;

/// An input made of partitions, each of which is read in order by one worker and has its own watermark.
#[allow(unused_variables)]
pub trait Source: Send + Sync + 'static {
    /// The type of the records.
    type Record: Send + 'static;
    /// How far a partition has been read, such as an offset. Checkpoints store it.
    type Position: Data;
    /// The reader of one partition.
    type Reader: SourceReader<Record = Self::Record, Position = Self::Position>;

    /// The number of partitions. A live source may gain some, so it is asked before each read and must not block.
    fn partitions(&self) -> Result<usize>;

    /// A stable name under which checkpoints store a partition's position, if its number may change between runs.
    fn partition_name(&self, partition: usize) -> Option<String> {
        None
    }

    /// What the page, the metrics and notices call a partition. It must differ between partitions. It is never stored, so a
    /// source can gain one without losing its positions.
    fn display_name(&self, partition: usize) -> Option<String> {
        self.partition_name(partition)
    }

    /// For a live source with several topics: the number of a partition's topic, from 0, which must be the same in every
    /// process. A topic's partitions share their producers, so a stall is also judged by the topic's pace.
    fn topic_number(&self, partition: usize) -> Option<usize> {
        None
    }

    /// Whether the input is still being written. The [watermarks](crate::Watermarks) of a live source also follow the
    /// wall clock, so its readers must return [`CaughtUp`](ReadStatus::CaughtUp) only when they are sure of it.
    fn is_live(&self) -> bool {
        false
    }

    /// Opens a partition, numbered from 0, on the worker that will read it.
    ///
    /// With a position, the reader must go on with the record after it.
    fn open(&self, partition: usize, after: Option<Self::Position>) -> Result<Self::Reader>;

    /// Opens a partition that was created after the job first started. It must be read from its beginning, wherever the
    /// other partitions began.
    fn open_new(&self, partition: usize) -> Result<Self::Reader> {
        self.open(partition, None)
    }

    /// Derives a position for `partition`, which the checkpoint lacks, from a stored partition that the source no
    /// longer has. It is for a source that now divides its input in another way.
    ///
    /// The first `Some` is used, with the stored partition's event time. It is an error if all are `None`.
    fn split_position(
        &self,
        stored_name: Option<&str>,
        stored: &Self::Position,
        partition: usize,
    ) -> Option<Self::Position> {
        None
    }

    /// Where a first run starts in a partition, if that depends on when it is asked, such as a topic's end. In a
    /// cluster, process 0 decides it for all processes.
    fn first_position(&self, partition: usize) -> Option<Self::Position> {
        None
    }

    /// Called with the partitions' positions once a checkpoint is durable, say to commit offsets. It must not block.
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
    /// Restores the checkpoint's entries, in order. Called at each start and restart, before any partition is opened.
    ///
    /// A first start has no entries. A checkpoint with no shared position gives the positions of its partitions.
    fn restore(&self, entries: Vec<P>) -> Result<()>;

    /// The entries that have changed since the last call, with `None` for a removed one. With `all`, every entry.
    fn changes(&self, all: bool) -> Vec<(u64, Option<P>)>;
}

/// Reads one partition of a [`Source`].
pub trait SourceReader: 'static {
    /// The type of the records.
    type Record;
    /// The source's [`Position`](Source::Position).
    type Position;

    /// Emits the records that are at hand, up to a few thousand, and says whether there are more.
    ///
    /// It must not wait for input, because the worker's other partitions and its timers would wait too.
    fn read(&mut self, out: &mut SourceOutput<Self::Record>) -> Result<ReadStatus>;

    /// The position after the last record emitted.
    fn position(&self) -> Self::Position;

    /// About how many records are still to read (the consumer lag), if known without blocking. It is only displayed.
    fn backlog(&self) -> Option<u64> {
        None
    }

    /// How many bytes the server keeps only for this reader, as for a replication slot. It is only displayed.
    fn retained_bytes(&self) -> Option<u64> {
        None
    }

    /// Whether the server is known to be unreachable, even if no read has failed yet. It is only displayed.
    fn is_cut_off(&self) -> bool {
        false
    }
}

/// Whether a partition has more records after a [`read`](SourceReader::read).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadStatus {
    /// More can be read now.
    More,
    /// No record is ready, but more may already exist: a fetch is under way, or a transaction is open. The watermark
    /// waits for this partition.
    Behind,
    /// The server can't be reached. The watermark waits and, on a live source, goes on waiting for a [grace
    /// period](crate::Watermarks::with_grace) afterwards. Return it at least once for each outage, even a past one.
    Unreachable,
    /// Nothing more exists for now. Only then can a partition become idle, or its time advance without records.
    CaughtUp,
    /// Nothing more will ever come.
    Ended,
}
