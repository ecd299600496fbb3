//! The iterator over a list or a map.

use super::StateScope;
use crate::error::Result;
use crate::state::collection::{HandleId, TreeCursor};

type Decode<'a, T> = Box<dyn Fn(&[u8], &[u8]) -> Result<T> + 'a>;

/// An iterator that reads a list, a map or a window one item at a time, so they need not fit in memory.
///
/// It doesn't borrow the context, so the loop may write outputs and change any state, even the state being read. If
/// that is cleared or replaced, the iterator goes on with the earlier items.
///
/// If an item can't be read, the iterator ends, and the callback fails when it returns, with none of its outputs sent.
pub struct Items<'a, T> {
    pub(super) scope: StateScope<'a>,
    pub(super) id: HandleId,
    /// `None` once the iterator has ended.
    pub(super) cursor: Option<TreeCursor>,
    pub(super) decode: Decode<'a, T>,
}

impl<T> Iterator for Items<'_, T> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let cursor = self.cursor.as_mut()?;
        let next = self.scope.open(self.id).and_then(|mut open| open.next(cursor, &self.decode));
        let next = next.map_err(|cause| self.scope.collections.fail(cause)).ok().flatten();
        if next.is_none() {
            self.cursor = None;
        }
        next
    }
}
