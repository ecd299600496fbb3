//! The format by which a [`FollowSource`](tidewatch_follow::FollowSource) reads records of a serde type.

use std::cell::RefCell;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tidewatch::Result;
use tidewatch::connector::Unreadable;
use tidewatch_follow::{Format, Piece};
use tidewatch_formats::time::TimeParser;
use tidewatch_formats::{Framing, detect, typed_schema};

use crate::decode::{FileDecoder, Timed, Timestamp};

/// The format of a source that [`FileSource::follow`](crate::FileSource::follow) has made.
pub struct FollowedRecords<T>(pub(crate) Timestamp<T>);

/// One followed file's decoder. A format is given its layout only by shared reference.
pub struct FollowedLayout<T>(RefCell<FileDecoder<T>>);

impl<T> Clone for FollowedRecords<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: DeserializeOwned + Send + 'static> Format for FollowedRecords<T> {
    type Record = Result<T, Unreadable>;
    type Layout = FollowedLayout<T>;

    fn layout(&mut self, _: &str, head: &[u8]) -> Result<Option<(Self::Layout, usize)>> {
        let detected = detect(head, &typed_schema::<T>()?, &TimeParser::new(None, None)?)?;
        let decoder = FileDecoder::new(detected.layout, &self.0)?;
        Ok(Some((FollowedLayout(RefCell::new(decoder)), detected.records_from)))
    }

    fn record_length(&self, layout: &Self::Layout, bytes: &[u8], complete: bool) -> Result<Option<usize>> {
        let decoder = &mut *layout.0.borrow_mut();
        let length = decoder.layout.framing.first_record(bytes, complete).map_err(|broken| {
            format!("the JSON is broken, so the records after it can't be found: {}", broken.cause)
        })?;
        let (None, Framing::Rows { newline, .. }) = (length, decoder.layout.framing) else {
            return Ok(length);
        };
        // If a valid record follows, the row's quote is a stray one. Waiting for it to close would hide that record.
        let Some(first_line) = memchr::memchr(newline, bytes).map(|end| end + 1) else { return Ok(None) };
        let mut has_record = false;
        decoder.decode_all(&bytes[first_line..], ("", 1), |(_, record)| has_record |= record.is_ok())?;
        Ok(has_record.then_some(first_line))
    }

    fn decode(&mut self, layout: &Self::Layout, piece: &Piece, records: &mut Vec<Timed<T>>) -> Result<()> {
        layout.0.borrow_mut().decode_all(piece.bytes, (piece.file, piece.line), |record| records.push(record))
    }
}
