//! Text that the events of one batch share, so that none needs an allocation which another thread would have to free.

use std::ops::Range;
use std::sync::Arc;

use prefetch_index::prefetch_index;

/// One event's part of its batch's text.
#[derive(Clone)]
pub(crate) struct SharedText {
    pub(crate) whole: Arc<[u8]>,
    pub(crate) range: Range<u32>,
}

impl SharedText {
    #[inline(always)]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.whole[self.range.start as usize..self.range.end as usize]
    }

    /// Starts loading the count of shares, which lies just before the text.
    #[inline(always)]
    pub(super) fn prefetch_count(&self) {
        prefetch_index(&self.whole[..], 0);
    }
}

impl From<&[u8]> for SharedText {
    fn from(text: &[u8]) -> Self {
        Self { whole: text.into(), range: 0..text.len() as u32 }
    }
}
