//! Record formats: where records end, and what their fields hold.

mod columns;
mod delimited;
mod detect;
mod every_field;
mod framing;
mod json;
mod json_glance;
mod json_paths;
mod json_shape;
mod parser;
mod pattern;
mod values;

pub(crate) use columns::Columns;
pub(crate) use detect::{Detected, SAMPLED_ROWS, detect, detect_sheet, resembles_records};
pub(crate) use every_field::{for_each_record, json_fields};
pub(crate) use framing::{Framing, SHEET_ROW_END};
pub(crate) use parser::{Formats, Parsed, Parser};
pub(crate) use values::{Value, Values};

/// How one input is written.
pub(crate) struct Layout {
    pub(crate) framing: Framing,
    pub(crate) syntax: Syntax,
}

pub(crate) enum Syntax {
    Json,
    Delimited(Columns),
    Pattern,
}
