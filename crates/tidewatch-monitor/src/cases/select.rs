//! Picks one page out of millions of cases, in one pass and in memory for that page alone.

use regex::bytes::{Regex, RegexBuilder};

use super::query::{CaseFilter, Cursor};
use crate::error::{Error, Result};

const LONGEST_SEARCH_BYTES: usize = 1000;

/// Keeps the items with the earliest cursors after a given one.
pub(super) struct Earliest<T> {
    limit: usize,
    after: Option<Cursor>,
    /// The first cursor that is known not to fit on the page.
    beyond: Option<Cursor>,
    items: Vec<(Cursor, T)>,
}

impl<T> Earliest<T> {
    pub(super) fn new(limit: usize, after: Option<Cursor>) -> Self {
        Self { limit, after, beyond: None, items: Vec::new() }
    }

    #[inline]
    pub(super) fn has_room_for(&self, cursor: Cursor) -> bool {
        self.beyond.is_none_or(|beyond| cursor < beyond) && self.after < Some(cursor)
    }

    pub(super) fn add(&mut self, cursor: Cursor, item: T) {
        self.items.push((cursor, item));
        // Trimming only now and then keeps the cost constant for each item.
        if self.items.len() > self.limit.saturating_mul(2) {
            self.trim();
        }
    }

    fn trim(&mut self) {
        if self.items.len() > self.limit {
            self.beyond = Some(self.items.select_nth_unstable_by_key(self.limit, |item| item.0).1.0);
            self.items.truncate(self.limit);
        }
    }

    /// The page in no order and, if more items follow it, its last cursor.
    pub(super) fn finish(mut self) -> (Vec<(Cursor, T)>, Option<Cursor>) {
        self.trim();
        let last = self.beyond.and_then(|_| self.items.iter().map(|item| item.0).max());
        (self.items, last)
    }
}

/// A text to look for, in capitals or not.
pub(super) struct Search(Regex);

impl Search {
    pub(super) fn of(filter: &CaseFilter) -> Result<Option<Self>> {
        let Some(text) = filter.search.as_deref().map(str::trim).filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        if text.len() > LONGEST_SEARCH_BYTES {
            return Err(Error::Usage(format!(
                "the text to search for is over the limit of {LONGEST_SEARCH_BYTES} bytes"
            )));
        }
        let regex = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
        Ok(Some(Self(regex.map_err(Error::usage)?)))
    }

    #[inline]
    pub(super) fn is_in(&self, bytes: &[u8]) -> bool {
        self.0.is_match(bytes)
    }
}
