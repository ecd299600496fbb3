//! How large an input's parts may be. Each limit is far above real use, and bounds the memory that bad input can take.

pub(crate) use crate::input::check_expansion;

pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// A record that is longer still ends the run, since reading past it would take too much memory.
pub const LONGEST_SKIPPED_RECORD: usize = 2 * MAX_RECORD_BYTES;
pub const MOST_COLUMNS: usize = 65_536;
/// As many as one sheet can have. An `.xls` is held whole, with its empty cells.
pub const MOST_XLS_CELLS: usize = 65_536 * 256;
/// Each cell of an `.xls` gets a copy of a text that the file has only once.
pub const MOST_XLS_TEXT: u64 = 256 << 20;
/// A page is unpacked whole. Writers aim at 1 MiB, and DuckDB at up to 100.
pub const LARGEST_PARQUET_PAGE: u64 = 256 << 20;
/// The JSON parser's own limit.
pub const DEEPEST_NESTING: usize = 200;

/// `what` starts the sentence, such as "it is".
pub fn too_long(what: &str) -> String {
    format!("{what} longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20)
}

pub fn too_deep() -> String {
    format!("it is nested deeper than the limit of {DEEPEST_NESTING} levels")
}

pub fn too_wide() -> String {
    format!("it has more than the limit of {MOST_COLUMNS} columns")
}
