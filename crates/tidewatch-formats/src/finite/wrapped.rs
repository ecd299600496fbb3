//! Reads a file that is one JSON object as the array inside it. The array may be of any size.

use std::sync::Arc;

use super::BlockSplitter;
use crate::error::{ErrorKind, Result};
use crate::format::Schema;
use crate::format::wrapped::{FirstValue, find_array};
use crate::framing::{BrokenJson, Framing};
use crate::limits::MAX_RECORD_BYTES;

/// The object around the array that is being read.
pub(super) struct Wrapper {
    /// Its text up to the array.
    before: Vec<u8>,
    schema: Arc<Schema>,
}

impl BlockSplitter {
    /// If the input is such an object, moves to the start of its array and returns true.
    pub(super) fn enter_wrapped_array(&mut self, schema: &Arc<Schema>) -> Result<bool> {
        self.extend_pending()?;
        loop {
            match FirstValue::of(self.pending()) {
                FirstValue::Other => return Ok(false),
                FirstValue::OnlyObject if self.has_ended() => break,
                FirstValue::Unfinished if self.has_ended() => return Ok(false),
                _ if self.pending().len() > MAX_RECORD_BYTES => break,
                _ => self.extend_pending()?,
            }
        }
        let found = find_array(self.pending(), schema).map_err(|why| ErrorKind::UnknownLayout.error(why))?;
        let Some(offset) = found else { return Ok(false) };
        let before = self.pending()[..offset].to_vec();
        self.skip(offset, Framing::JsonArray);
        self.wrapper = Some(Wrapper { before, schema: Arc::clone(schema) });
        Ok(true)
    }

    /// Reads what follows the array, and refuses it if that may hold records too.
    pub(super) fn finish_wrapper(&mut self, Wrapper { before, schema }: Wrapper) -> Result<()> {
        while !self.has_ended() && self.pending().len() <= MAX_RECORD_BYTES {
            self.extend_pending()?;
        }
        let rest = [&before[..], b"[", &self.take_pending()].concat();
        let has_fields = !schema.projection.fields.is_empty();
        let problem = match FirstValue::of(&rest) {
            FirstValue::OnlyObject if has_fields && find_array(&rest, &schema) != Ok(None) => {
                "another of its arrays has the options' fields too"
            }
            FirstValue::OnlyObject if self.has_ended() => return Ok(()),
            _ => "what follows the array is not just the end of that object",
        };
        Err(ErrorKind::Malformed
            .error(format!("its records are in an array inside an object, but {problem}")))
    }
}

/// The length of the whole items at the start of `bytes`, and whether the array closes there.
pub(super) fn whole_items(bytes: &[u8], complete: bool) -> Result<(usize, bool), BrokenJson> {
    let mut end = 0;
    loop {
        let gap = bytes[end..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
        if bytes.get(end + gap) == Some(&b']') {
            return Ok((end, true));
        }
        match Framing::JsonArray.frame(bytes, end, complete)? {
            Some(frame) => end = frame.next,
            None if complete => {
                return Err(BrokenJson {
                    offset: bytes.len(),
                    cause: "the array is never closed".to_owned(),
                });
            }
            None => return Ok((end, false)),
        }
    }
}
