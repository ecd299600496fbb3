//! Bytes to records for [Tidewatch](tidewatch). The monitors and the follow sources read their input through this
//! crate. **Its API is not yet stable.**
//!
//! Bytes become a record in four steps:
//!
//! 1. Decompression ([`Compression`]) and transcoding ([`encoding()`]) give UTF-8 text. An Excel workbook ([`BinaryFormat`])
//!    is converted to text too, with the cargo feature `workbooks`.
//! 2. [`detect`] infers the input's [`Layout`] from the start of that text: its format, delimiter and header.
//! 3. The layout's [`Framing`] finds where each record ends, without parsing it.
//! 4. A [`Parser`] finds the fields of a [`Projection`] in a [`Batch`] of records, and a [`time::TimeReader`] reads their
//!    times. Or else a [`TypedDecoder`] reads each record into a serde type.
//!
//! [`BlockSplitter::open`] runs the first three steps for an input that ends. A followed file is transcoded a line at a
//! time by a [`LineDecoder`], and a Kafka message needs only the last step. So does Parquet, with the feature `parquet`:
//! each [`RowGroup`] turns the columns in use into blocks that already say where their fields are. With the features
//! `avro` and `protobuf`, the module `datum` makes such a block of a message, and an Avro file is converted to JSON Lines.
//!
//! # Adding a format
//!
//! For a text format, working in `format/`:
//!
//! 1. Write a module like `pattern/mod.rs`, which fills one record's slots and lists the members of its JSON.
//! 2. Add a [`Syntax`] variant, and call the module from each `match` that the compiler then refuses.
//! 3. Recognise the format in `detect.rs`. If its records are not lines, add a [`Framing`] variant too.
//! 4. Look at what the compiler won't show: `Parser::recover` and, in `tidewatch-monitor`, `prescan/validate.rs` and
//!    `infer/sample.rs`, which ask whether fields vary by record, and `source/live/kafka.rs`, whose messages skip detection.
//! 5. Describe the format in `docs/reference/command/input.md`.
//!
//! For a binary format, write a module in `binary/` that converts a file to JSON Lines, and put it behind a cargo
//! feature. Add a [`BinaryFormat`] variant with its signature, and remove that from `format/unsupported.rs`.

#![warn(unreachable_pub)]

// Each module imports only those in the groups above its own.
pub mod limits;
mod simd;
pub mod text;

mod error;

mod panics;
mod scalars;

mod compression;
mod encoding;
mod framing;
mod projection;
pub mod time;

mod format;

#[cfg(any(feature = "avro", feature = "protobuf"))]
pub mod datum;

mod binary;

mod finite;

pub use binary::{BinaryFormat, RowGroup, in_temporary_folder};
pub use compression::{Compression, check_expansion};
pub use encoding::{LineDecoder, encoding};
pub use error::{Error, ErrorKind};
pub use finite::{BlockInfo, BlockSplitter, FiniteInput};
pub use format::{
    Batch, Columns, Computation, DetectedLayout, Header, Layout, Parsed, Parser, Peeked, Row, Schema, Syntax,
    TypedDecoder, Value, detect, for_each_record, json_fields, typed_schema,
};
pub use framing::{BrokenJson, Frame, Framing};
pub use panics::is_catching_panic;
pub use projection::{Field, FieldId, FieldUse, Projection, Revision};
