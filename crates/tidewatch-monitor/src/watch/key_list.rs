//! The keys that `--expect` lists, as one process knows them.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use compact_str::CompactString;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// One version of the list.
#[derive(Default)]
pub(crate) struct KeyList {
    /// Each key once, in order, with its own limit.
    pub(crate) rows: Vec<(CompactString, Option<Duration>)>,
}

impl KeyList {
    /// `None` if the key is not listed, and otherwise its own limit.
    pub(crate) fn get(&self, key: &str) -> Option<Option<Duration>> {
        self.rows.binary_search_by(|row| row.0.as_str().cmp(key)).ok().map(|index| self.rows[index].1)
    }

    /// Text that differs if any key or limit does.
    pub(crate) fn fingerprint(&self) -> String {
        let hash = self.rows.iter().fold(0, |hash, (key, limit)| {
            xxh3_64_with_seed(key.as_bytes(), hash ^ limit.map_or(0, |it| !(it.as_millis() as u64)))
        });
        format!("{} keys ({hash:016x})", self.rows.len())
    }

    pub(crate) fn shortest_limit(&self) -> Option<Duration> {
        self.rows.iter().filter_map(|row| row.1).min()
    }
}

/// The list's latest version, which a live job replaces when the file changes.
#[derive(Default)]
pub(crate) struct ExpectedKeys(RwLock<Arc<KeyList>>);

impl ExpectedKeys {
    pub(crate) fn current(&self) -> Arc<KeyList> {
        Arc::clone(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn replace(&self, list: KeyList) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(list);
    }
}
