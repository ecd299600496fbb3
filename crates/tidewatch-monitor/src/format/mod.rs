//! Record formats: where records end, and what their fields hold.

mod columns;
mod delimited;
mod detect;
mod every_field;
mod extended_json;
mod folder_fields;
mod foreign;
mod framing;
mod json;
mod json_glance;
mod json_paths;
mod json_shape;
mod parser;
mod pattern;
mod table;
mod values;

use serde::{Deserialize, Serialize};

use crate::selection::FieldId;
use crate::time::YearWindow;

pub(crate) use columns::Columns;
pub(crate) use detect::{detect, detect_sheet};
pub(crate) use every_field::{for_each_record, json_fields};
pub(crate) use framing::{Framing, SHEET_ROW_END};
pub(crate) use parser::{Formats, Glanced, Parsed, Parser};
pub(crate) use table::{SAMPLED_ROWS, resembles_records};
pub(crate) use values::{Value, Values};

/// How files become records. A finite job's positions and keys depend on it, so the job keeps the one that it began with.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Revision {
    /// Release 0.1.0's, whose states name none.
    #[default]
    First,
    Second,
}

/// How one input is written.
pub(crate) struct Layout {
    pub(crate) framing: Framing,
    pub(crate) syntax: Syntax,
    /// The values that its folders' names give to fields, for records that lack those.
    pub(crate) folder_fields: Vec<(FieldId, String)>,
    /// For its times that have no year.
    pub(crate) year_window: Option<YearWindow>,
}

impl Layout {
    pub(crate) fn new(framing: Framing, syntax: Syntax) -> Self {
        Self { framing, syntax, folder_fields: Vec::new(), year_window: None }
    }

    /// Whether it is a table that has this field neither as a column nor in a folder's name.
    pub(crate) fn lacks(&self, field: FieldId) -> bool {
        matches!(&self.syntax, Syntax::Delimited(columns) if columns.of_field[field].is_none())
            && self.folder_fields.iter().all(|(given, _)| *given != field)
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
