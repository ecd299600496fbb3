//! Bytes to records for [Tidewatch](tidewatch): decompression, transcoding, framing, record formats and times.
//!
//! The API of this crate is not yet stable.

#![allow(missing_docs)]

mod error;
pub mod limits;
pub mod text;

mod projection;
pub mod time;

mod format;

mod input;

pub use error::{Error, ErrorKind};
pub use format::{
    Columns, DetectedLayout, Framing, Layout, Parsed, Parser, Peeked, Revision, Schema, Syntax, Value,
    Values, detect, detect_sheet, for_each_record, json_fields, resembles_records,
};
pub use input::{
    BinaryFormat, BlockSplitter, Compression, RawInput, TextStream, check_expansion, encoding,
    in_temporary_folder,
};
pub use projection::{Field, FieldId, FieldUse, Projection};
