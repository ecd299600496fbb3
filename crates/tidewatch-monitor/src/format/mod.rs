//! Record formats: where records end, and what their fields hold.

mod columns;
mod delimited;
mod detect;
mod framing;
mod json;
mod json_glance;
mod json_paths;
mod json_shape;
mod parser;
mod pattern;
mod values;

pub(crate) use columns::Columns;
pub(crate) use detect::{Detected, detect};
pub(crate) use framing::{Framing, LONGEST_RECORD};
pub(crate) use json::field_names as json_field_names;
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
