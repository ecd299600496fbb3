//! Opens a finite input for the prescan or for a sample, and names it in errors.

use std::sync::Arc;

use encoding_rs::Encoding;
use tidewatch_formats::time::TimeParser;
use tidewatch_formats::{BlockSplitter, DetectedLayout, ErrorKind, FiniteInput, Layout, Revision};

use super::{InputFile, Progress, check_table, table_formats};
use crate::error::{Error, Result};
use crate::watch::{Formats, Watch};

/// A source with more files than this has only so many sampled.
pub(crate) const SAMPLED_FILES: usize = 8;

/// The options that decide how a source's inputs are read.
pub(crate) struct InputOpener<'a> {
    pub(crate) encoding: &'static Encoding,
    pub(crate) formats: &'a Formats,
    pub(crate) times: &'a TimeParser,
}

/// What an input is opened for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    Whole,
    /// Its first blocks, with every field. If it `is_growing`, detection ignores its last line.
    Sample {
        is_growing: bool,
    },
}

impl<'a> InputOpener<'a> {
    pub(crate) fn of(Watch { encoding, config, .. }: &'a Watch) -> Self {
        Self { encoding, formats: &config.formats, times: &config.times }
    }

    /// Returns a splitter that is at the first record.
    pub(crate) fn open(
        &self,
        file: &InputFile,
        reading: Reading,
        progress: &Arc<Progress>,
    ) -> Result<(BlockSplitter, DetectedLayout)> {
        let (name, schema, progress) = (&file.name, &self.formats.schema, Arc::clone(progress));
        let check = |layout: &Layout| check_table(name, layout, &self.formats.selection);
        if schema.revision != Revision::First {
            table_formats::check(file)?;
        }
        let input = FiniteInput {
            path: file.path.as_deref(),
            size: file.size,
            is_growing: reading == Reading::Sample { is_growing: true },
            encoding: self.encoding,
            sheet: file.sheet.as_deref(),
            takes_row_groups: reading == Reading::Whole,
            accepts_sheet: &|layout| check(layout).is_ok(),
            on_read: Box::new(move |bytes| progress.add(bytes)),
        };
        let (splitter, detected) =
            BlockSplitter::open(input, schema, self.times).map_err(|error| match error.kind() {
                ErrorKind::UnknownLayout => Error::Usage(format!("{name}: {error}")),
                _ => Error::input(name, error),
            })?;
        check(&detected.layout)?;
        Ok((splitter, detected))
    }

    /// Shows `visit` one block after another, with its number and its first line, for as long as `visit` returns true.
    /// Returns the file's layout, and the error that cut the reading short, if any.
    pub(crate) fn sample(
        &self,
        file: &InputFile,
        is_growing: bool,
        mut visit: impl FnMut(&Layout, u64, u64, &[u8]) -> bool,
    ) -> Result<(Layout, Option<Error>)> {
        let (mut splitter, detected) = self.open(file, Reading::Sample { is_growing }, &Arc::default())?;
        let (layout, mut block) = (detected.layout, Vec::new());
        loop {
            match splitter.next(layout.framing, &mut block) {
                Ok(Some(info)) if visit(&layout, info.number, info.first_line, &block) => {}
                done => return Ok((layout, done.err().map(|cause| Error::input(&file.name, cause)))),
            }
        }
    }
}
