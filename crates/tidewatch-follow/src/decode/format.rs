//! How text becomes records.

use std::sync::Arc;

use tidewatch::connector::RecordTime;
use tidewatch::{EventTime, ProcessingTime, Result};

/// Cuts a file's text into records, and decodes them.
pub trait Format: Clone + Send + Sync + 'static {
    /// What it decodes to.
    type Record: Send + 'static;
    /// What was learnt from one file's start, such as its header.
    type Layout: Send + 'static;

    /// Returns the layout and the offset in `head` where records begin, or `None` to be asked again when there is more.
    ///
    /// `head` is the file's start as UTF-8 without a byte-order mark: whole lines only, at least one that isn't blank, up
    /// to about 128 KiB. It is asked again after a resume or a rotation.
    fn layout(&mut self, file: &str, head: &[u8]) -> Result<Option<(Self::Layout, usize)>>;

    /// The length of the first whole record in `bytes`, with its line ending; `None` if more bytes are needed.
    ///
    /// If `complete`, none will follow. Otherwise `bytes` ends with a line ending, so no token in it is cut in two.
    fn record_length(&self, layout: &Self::Layout, bytes: &[u8], complete: bool) -> Result<Option<usize>>;

    /// Adds what one record holds.
    ///
    /// It must have no side effects, because it may be called again for the same record.
    fn decode(
        &mut self,
        layout: &Self::Layout,
        piece: &Piece,
        records: &mut Vec<(RecordTime, Self::Record)>,
    ) -> Result<()>;
}

/// One record's text, and where it is from.
pub struct Piece<'a> {
    /// UTF-8 with the line ending. Bytes that are invalid in the file's encoding are invalid here too.
    pub bytes: &'a [u8],
    /// The file's path, or `standard input`.
    pub file: &'a Arc<str>,
    /// The line on which `bytes` begins, from 1.
    pub line: u64,
    /// The job's wall clock.
    pub now: ProcessingTime,
    /// The [timestamp](tidewatch::connector::SourceOutput::arrival_time) for a record that goes by its arrival.
    pub arrival: EventTime,
    /// The source's event time, if it has one yet.
    pub clock: Option<EventTime>,
}

/// The format with a record on each line. `parse` gets a line without its ending, and returns `None` to pass over it.
///
/// Blank lines are passed over. An error, or a line that isn't valid text, ends the job.
pub fn lines<T: Send + 'static>(
    parse: impl Fn(&str) -> Result<Option<(EventTime, T)>> + Send + Sync + 'static,
) -> impl Format<Record = T> {
    Lines(Arc::new(parse))
}

struct Lines<P>(Arc<P>);

impl<P> Clone for Lines<P> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static, P: Fn(&str) -> Result<Option<(EventTime, T)>> + Send + Sync + 'static> Format
    for Lines<P>
{
    type Record = T;
    type Layout = ();

    fn layout(&mut self, _: &str, _: &[u8]) -> Result<Option<((), usize)>> {
        Ok(Some(((), 0)))
    }

    fn record_length(&self, (): &(), bytes: &[u8], complete: bool) -> Result<Option<usize>> {
        Ok(memchr::memchr(b'\n', bytes).map(|end| end + 1).or(complete.then_some(bytes.len())))
    }

    fn decode(&mut self, (): &(), piece: &Piece, records: &mut Vec<(RecordTime, T)>) -> Result<()> {
        let line = str::from_utf8(piece.bytes)?.trim_end_matches(['\r', '\n']);
        if !line.trim().is_empty() {
            records.extend((self.0)(line)?.map(|(time, record)| (RecordTime::Own(time), record)));
        }
        Ok(())
    }
}
