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
mod table;
mod values;

pub(crate) use columns::Columns;
pub(crate) use detect::{detect, detect_sheet};
pub(crate) use every_field::{for_each_record, json_fields};
pub(crate) use framing::{Framing, SHEET_ROW_END};
pub(crate) use parser::{Formats, Parsed, Parser};
pub(crate) use table::{SAMPLED_ROWS, resembles_records};
pub(crate) use values::{Value, Values};

/// How one input is written.
pub(crate) struct Layout {
    pub(crate) framing: Framing,
    pub(crate) syntax: Syntax,
}

impl Layout {
    pub(crate) fn new(framing: Framing, syntax: Syntax) -> Self {
        Self { framing, syntax }
    }
}

pub(crate) enum Syntax {
    Json,
    Delimited(Columns),
    Pattern,
}

/// What an input's first bytes have shown.
pub(crate) struct Detected {
    pub(crate) layout: Layout,
    /// Where the records begin: after the header, if there is one.
    pub(crate) records_from: usize,
    /// Lines of text above the header, such as a title.
    pub(crate) lines_above_header: usize,
    pub(crate) guessed_header: bool,
    /// Which of a workbook's sheets were left out.
    pub(crate) sheet_note: Option<String>,
}
