//! What a typed source gives in place of a record that it can't read.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::RecordTime;
use crate::time::EventTime;
use crate::util::display::{on_one_line, shortened};

/// The most that is kept of an unreadable record.
const MAX_RAW_BYTES: usize = 64 << 10;
const MAX_REASON_CHARACTERS: usize = 500;

/// A record that doesn't fit its type, or has no time. [`Stream::split_errors`](crate::Stream::split_errors) puts these
/// in a stream of their own.
///
/// It moves no watermark, and is stamped [`EventTime::MIN`], which stands for no time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unreadable {
    /// Where the record is, such as a file and a line.
    pub position: String,
    /// What is wrong with it.
    pub reason: String,
    /// Its first 64 KiB, as text.
    pub raw: String,
}

impl Unreadable {
    /// For a source of your own: gives a record its own time or, if it was not decoded or has none, says why.
    pub fn or_timed<T>(
        decoded: Result<T, impl fmt::Display>,
        timestamp: impl FnOnce(&T) -> Option<EventTime>,
        position: impl FnOnce() -> String,
        raw: &[u8],
    ) -> (RecordTime, Result<T, Self>) {
        let reason = match decoded.map(|record| (timestamp(&record), record)) {
            Ok((Some(time), record)) => return (RecordTime::Own(time), Ok(record)),
            Ok((None, _)) => "it has no time".to_owned(),
            Err(reason) => shortened(reason.to_string(), MAX_REASON_CHARACTERS),
        };
        let raw = String::from_utf8_lossy(&raw[..raw.len().min(MAX_RAW_BYTES)]).into_owned();
        (RecordTime::Unknown, Err(Self { position: position(), reason, raw }))
    }
}

/// The position and the reason, on one line.
impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&on_one_line(format!("{}: {}", self.position, self.reason)))
    }
}

impl std::error::Error for Unreadable {}
