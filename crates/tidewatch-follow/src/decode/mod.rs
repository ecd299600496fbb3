//! Turns a growing stream of bytes into records, for followed files and standard input alike.
//!
//! `text` transcodes whole lines to UTF-8, and keeps track of their offsets in the input. `records` has the user's [`Format`]
//! frame and decode them. An unfinished record is held until more bytes arrive, so every position is a record's boundary.
//!
//! May import: no other module.

mod format;
mod records;
mod text;

pub use format::{Format, Piece, lines};
pub(crate) use records::{Decoder, HEAD_BYTES, RECORDS_PER_READ, RecordReader};
pub(crate) use text::{FINGERPRINT_BYTES, TextPosition};
