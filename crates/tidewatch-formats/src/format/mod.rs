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

use crate::projection::FieldId;
use crate::time::YearWindow;

pub use columns::Columns;
pub use detect::{detect, detect_sheet};
pub use every_field::{for_each_record, json_fields};
pub use framing::{Framing, SHEET_ROW_END};
pub use parser::{Parsed, Parser, Peeked, Schema};
pub use table::{SAMPLED_ROWS, resembles_records};
pub use values::{Value, Values};

/// How files become records. A finite job's positions and keys depend on it, so the job keeps the one that it began with.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Revision {
    /// Release 0.1.0's, whose states name none.
    #[default]
    First,
    Second,
}

/// How one input is written.
pub struct Layout {
    pub framing: Framing,
    pub syntax: Syntax,
    /// The values that its folders' names give to fields, for records that lack those.
    pub folder_fields: Vec<(FieldId, String)>,
    /// For its times that have no year.
    pub year_window: Option<YearWindow>,
}

impl Layout {
    pub fn new(framing: Framing, syntax: Syntax) -> Self {
        Self { framing, syntax, folder_fields: Vec::new(), year_window: None }
    }

    /// Whether it is a table that has this field neither as a column nor in a folder's name.
    pub fn lacks(&self, field: FieldId) -> bool {
        matches!(&self.syntax, Syntax::Delimited(columns) if columns.by_field[field].is_none())
            && self.folder_fields.iter().all(|(given, _)| *given != field)
    }
}

pub enum Syntax {
    Json,
    Delimited(Columns),
    Pattern,
}

/// What an input's first bytes have shown.
pub struct DetectedLayout {
    pub layout: Layout,
    /// Where the records begin: after the header, if there is one.
    pub records_from: usize,
    /// Lines of text above the header, such as a title.
    pub lines_above_header: usize,
    pub guessed_header: bool,
    /// Which of a workbook's sheets were left out.
    pub sheet_note: Option<String>,
}

impl DetectedLayout {
    fn without_header(layout: Layout) -> Self {
        Self { layout, records_from: 0, lines_above_header: 0, guessed_header: false, sheet_note: None }
    }
}
