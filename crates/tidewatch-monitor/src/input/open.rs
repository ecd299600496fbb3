//! Opens a finite input for a monitor, and names it in errors.

use std::sync::Arc;

use encoding_rs::Encoding;
use tidewatch_formats::time::TimeParser;
use tidewatch_formats::{BlockSplitter, DetectedLayout, ErrorKind, FiniteInput, Layout, Revision};

use super::{InputFile, table_formats};
use crate::error::{Error, Result};
use crate::input::Progress;
use crate::watch::Formats;

/// The options that decide how a source's inputs are read.
pub(crate) struct InputOpener<'a> {
    pub(crate) encoding: &'static Encoding,
    pub(crate) formats: &'a Formats,
    pub(crate) times: &'a TimeParser,
    /// Given an input's name and layout, refuses a layout that lacks the fields which the options name.
    pub(crate) check: &'a dyn Fn(&str, &Layout) -> Result<()>,
}

impl InputOpener<'_> {
    /// Returns a splitter that is at the first record. If the file `is_growing`, detection ignores its last line.
    pub(crate) fn open(
        &self,
        file: &InputFile,
        is_growing: bool,
        progress: &Arc<Progress>,
    ) -> Result<(BlockSplitter, DetectedLayout)> {
        let (name, schema, progress) = (&file.name, &self.formats.schema, Arc::clone(progress));
        if schema.revision != Revision::First {
            table_formats::check(file)?;
        }
        let input = FiniteInput {
            path: file.path.as_deref(),
            size: file.size,
            is_growing,
            encoding: self.encoding,
            sheet: file.sheet.as_deref(),
            accepts_sheet: &|layout| (self.check)(name, layout).is_ok(),
            on_read: Box::new(move |bytes| progress.add(bytes)),
        };
        let (splitter, detected) =
            BlockSplitter::open(input, schema, self.times).map_err(|error| match error.kind() {
                ErrorKind::UnknownLayout => Error::Usage(format!("{name}: {error}")),
                _ => Error::input(name, error),
            })?;
        (self.check)(name, &detected.layout)?;
        Ok((splitter, detected))
    }
}
