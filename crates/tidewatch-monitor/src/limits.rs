//! How large an input's parts may be. Each limit is far above real use, and bounds the memory that bad input can take.

pub(crate) use tidewatch_follow::check_expansion;

pub(crate) const LONGEST_RECORD: usize = 16 << 20;
/// A record that is longer still ends the run, since reading past it would take too much memory.
pub(crate) const LONGEST_SKIPPED_RECORD: usize = 2 * LONGEST_RECORD;
pub(crate) const LONGEST_KEY: usize = 64 << 10;
pub(crate) const MOST_COLUMNS: usize = 65_536;
/// As many as one sheet can have. An `.xls` is held whole, with its empty cells.
pub(crate) const MOST_XLS_CELLS: usize = 65_536 * 256;
/// Each cell of an `.xls` gets a copy of a text that the file has only once.
pub(crate) const MOST_XLS_TEXT: u64 = 256 << 20;
/// A page is unpacked whole. Writers aim at 1 MiB, and DuckDB at up to 100.
pub(crate) const LARGEST_PARQUET_PAGE: u64 = 256 << 20;
/// The JSON parser's own limit.
pub(crate) const DEEPEST_NESTING: usize = 200;

/// `what` starts the sentence, such as "it is".
pub(crate) fn too_long(what: &str) -> String {
    format!("{what} longer than the limit of {} MiB", LONGEST_RECORD >> 20)
}

pub(crate) fn too_deep() -> String {
    format!("it is nested deeper than the limit of {DEEPEST_NESTING} levels")
}

pub(crate) fn too_wide() -> String {
    format!("it has more than the limit of {MOST_COLUMNS} columns")
}
