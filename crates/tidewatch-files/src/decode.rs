//! What finite and followed files share: from a framed record to a timed value, or to why there is none.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use tidewatch::connector::{RecordTime, Unreadable};
use tidewatch::{EventTime, Result};
use tidewatch_formats::{Frame, Layout, TypedDecoder};

pub(crate) type Timestamp<T> = Arc<dyn Fn(&T) -> Option<EventTime> + Send + Sync>;
pub(crate) type Timed<T> = (RecordTime, Result<T, Unreadable>);

/// Decodes the records of one file.
pub(crate) struct FileDecoder<T> {
    pub(crate) layout: Layout,
    decoder: TypedDecoder<T>,
    timestamp: Timestamp<T>,
}

impl<T: DeserializeOwned> FileDecoder<T> {
    pub(crate) fn new(layout: Layout, timestamp: &Timestamp<T>) -> Result<Self> {
        Ok(Self { decoder: TypedDecoder::new(&layout)?, layout, timestamp: Arc::clone(timestamp) })
    }

    /// Calls `emit` with each record of `text`, which begins on `first_line` of `file`.
    pub(crate) fn decode_all(
        &mut self,
        text: &[u8],
        (file, first_line): (&str, u64),
        mut emit: impl FnMut(Timed<T>),
    ) -> Result<()> {
        let (mut line, mut counted) = (first_line, 0);
        for frame in self.layout.framing.records(text) {
            let Frame { record, .. } = &frame;
            let position = || {
                let before = &text[std::mem::replace(&mut counted, record.start)..record.start];
                line += memchr::memchr_iter(self.layout.framing.newline(), before).count() as u64;
                format!("{file}, line {line}")
            };
            if let Some(decoded) = self.decoder.decode(&self.layout, text, &frame)? {
                emit(Unreadable::or_timed(decoded, &*self.timestamp, position, &text[record.clone()]));
            }
        }
        Ok(())
    }
}
