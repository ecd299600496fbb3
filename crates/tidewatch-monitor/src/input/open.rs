//! Opens an input, and works out how it is written.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use encoding_rs::Encoding;
use tidewatch_formats::time::TimeParser;
use tidewatch_formats::{
    BlockSplitter, DetectedLayout, Layout, RawInput, Revision, TextStream, detect, detect_sheet,
    resembles_records,
};

use super::{InputFile, table_formats};
use crate::error::{Error, Result};
use crate::input::Progress;
use crate::selection::Formats;

/// What the options say of how inputs are read.
pub(crate) struct InputOpener<'a> {
    pub(crate) encoding: &'static Encoding,
    pub(crate) formats: &'a Formats,
    pub(crate) times: &'a TimeParser,
    /// Refuses a layout that the options don't fit, given its input's name.
    pub(crate) check: &'a dyn Fn(&str, &Layout) -> Result<()>,
}

impl InputOpener<'_> {
    /// The cutter is at the first record. A file that `is_growing` may end anywhere, so its last line is not looked at.
    pub(crate) fn open(
        &self,
        origin: &InputFile,
        is_growing: bool,
        progress: &Arc<Progress>,
    ) -> Result<(BlockSplitter, DetectedLayout)> {
        let (name, selection) = (&origin.name, &self.formats.schema.projection);
        let misfit = |cause: &dyn std::fmt::Display| Error::Usage(format!("{name}: {cause}"));
        let revision = self.formats.schema.revision;
        if revision != Revision::First {
            table_formats::check(origin)?;
        }
        let fits = |head: &[u8]| {
            resembles_records(head, selection, self.times)
                || !selection.record_times.is_empty()
                    && detect_sheet(head, selection, self.times)
                        .is_ok_and(|it| (self.check)(name, &it.layout).is_ok())
        };
        let raw: Box<dyn Read + Send> = match &origin.path {
            Some(path) => Box::new(
                File::open(path)
                    .map_err(|error| Error::input(name, error))?
                    .take(origin.size.unwrap_or(u64::MAX)),
            ),
            None => Box::new(io::stdin()),
        };
        let input = RawInput {
            bytes: Box::new(ProgressReader(raw, Arc::clone(progress))),
            regular_file: origin.path.as_deref().filter(|_| origin.size.is_some()),
            encoding: self.encoding,
            sheet: origin.sheet.as_deref(),
        };
        let mut text = TextStream::open(input, &fits, revision).map_err(|error| match error.kind() {
            io::ErrorKind::InvalidInput => misfit(&error),
            _ => Error::input(name, error),
        })?;
        let (is_sheet, sheet_note, mut splitter) =
            (text.is_sheet, text.sheet_note.take(), BlockSplitter::new(text));
        let head = match splitter.head() {
            Ok(head) if is_growing && !is_sheet => {
                &head[..memchr::memrchr2(b'\n', b'\r', head).map_or(0, |end| end + 1)]
            }
            Err(_) if is_growing => &[],
            head => head.map_err(|cause| Error::input(name, cause))?,
        };
        let detected = match is_sheet {
            true => detect_sheet(head, selection, self.times),
            false => detect(head, &self.formats.schema, self.times),
        };
        let mut detected = detected.map_err(|cause| misfit(&cause))?;
        origin.path.iter().for_each(|path| detected.layout.add_folder_fields(path, &self.formats.schema));
        (self.check)(name, &detected.layout)?;
        splitter.skip(detected.records_from, detected.layout.framing);
        Ok((splitter, DetectedLayout { sheet_note, ..detected }))
    }
}

/// Adds the bytes that are read to a run's progress.
struct ProgressReader(Box<dyn Read + Send>, Arc<Progress>);

impl Read for ProgressReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| self.1.add(read))
    }
}
