//! Names that keep tests apart on a shared server.

use std::hash::{BuildHasher, RandomState};

/// Returns `prefix`, an underscore and 16 random hexadecimal digits, to name a topic, group or table.
pub fn unique_name(prefix: &str) -> String {
    format!("{prefix}_{:016x}", RandomState::new().hash_one(()))
}
