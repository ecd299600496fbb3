//! Opens an input, and works out how it is written.

use std::io;
use std::sync::Arc;

use encoding_rs::Encoding;

use super::decode::Text;
use super::{Cutter, Origin, table_formats};
use crate::error::{Error, Result};
use crate::format::{Detected, Formats, Layout, Revision, detect, detect_sheet, resembles_records};
use crate::progress::Progress;
use crate::time::TimeReader;

/// What the options say of how inputs are read.
pub(crate) struct Opener<'a> {
    pub(crate) encoding: &'static Encoding,
    pub(crate) formats: &'a Formats,
    pub(crate) times: &'a TimeReader,
    /// Refuses a layout that the options don't fit, given its input's name.
    pub(crate) check: &'a dyn Fn(&str, &Layout) -> Result<()>,
}

impl Opener<'_> {
    /// The cutter is at the first record. A file that `is_growing` may end anywhere, so its last line is not looked at.
    pub(crate) fn open(
        &self,
        origin: &Origin,
        is_growing: bool,
        progress: &Arc<Progress>,
    ) -> Result<(Cutter, Detected)> {
        let (name, selection) = (&origin.name, &self.formats.selection);
        let misfit = |cause: &dyn std::fmt::Display| Error::Usage(format!("{name}: {cause}"));
        let revision = self.formats.revision;
        if revision != Revision::First {
            table_formats::check(origin)?;
        }
        let fits = |head: &[u8]| {
            resembles_records(head, selection, self.times)
                || !selection.events.is_empty()
                    && detect_sheet(head, selection, self.times)
                        .is_ok_and(|it| (self.check)(name, &it.layout).is_ok())
        };
        let mut text = Text::open(origin, self.encoding, &fits, revision, progress).map_err(|error| {
            match error.kind() {
                io::ErrorKind::InvalidInput => misfit(&error),
                _ => Error::input(name, error),
            }
        })?;
        let (is_sheet, sheet_note, mut cutter) = (text.is_sheet, text.sheet_note.take(), Cutter::new(text));
        let head = match cutter.head() {
            Ok(head) if is_growing && !is_sheet => {
                &head[..memchr::memrchr2(b'\n', b'\r', head).map_or(0, |end| end + 1)]
            }
            Err(_) if is_growing => &[],
            head => head.map_err(|cause| Error::input(name, cause))?,
        };
        let detected = match is_sheet {
            true => detect_sheet(head, selection, self.times),
            false => detect(head, self.formats.has_pattern(), selection, self.times),
        };
        let mut detected = detected.map_err(|cause| misfit(&cause))?;
        origin.path.iter().for_each(|path| detected.layout.add_folder_fields(path, self.formats));
        (self.check)(name, &detected.layout)?;
        cutter.skip(detected.records_from, detected.layout.framing);
        Ok((cutter, Detected { sheet_note, ..detected }))
    }
}
