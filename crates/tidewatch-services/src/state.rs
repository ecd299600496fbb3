//! What tests look for in a job's state folder.

use std::path::Path;

/// The number of the newest checkpoint in a local folder, or 0.
pub fn newest_checkpoint(folder: &Path) -> u64 {
    let names = std::fs::read_dir(folder).into_iter().flatten().map(|file| file.unwrap().file_name());
    names.filter_map(|name| name.to_str()?.strip_prefix("checkpoint-")?.parse().ok()).max().unwrap_or(0)
}
