//! Reads what calamine doesn't expose of an `.xls`: its cells' number formats, whether its formulas were ever
//! calculated, and the total size of its text. These come from its BIFF records, which Microsoft's MS-XLS describes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufReader, Read};

use super::unreadable;
use crate::compression::check_expansion;
use crate::error::{Error, ErrorKind, Result};

const FORMULA: u16 = 0x0006;
const EOF: u16 = 0x000A;
const FILE_PASS: u16 = 0x002F;
const CONTINUE: u16 = 0x003C;
const BOUND_SHEET: u16 = 0x0085;
const MUL_RK: u16 = 0x00BD;
const XF: u16 = 0x00E0;
const SST: u16 = 0x00FC;
const LABEL_SST: u16 = 0x00FD;
const RECALC_ID: u16 = 0x01C1;
const NUMBER: u16 = 0x0203;
const RK: u16 = 0x027E;
const FORMAT: u16 = 0x041E;
const BOF: u16 = 0x0809;

/// calamine gives each cell its own copy of a string that the file stores once, so their total is limited.
const MAX_XLS_TEXT: u64 = 256 << 20;
const BIFF8: u16 = 0x0600;
/// The only built-in format with both a date and a time of day.
const BUILT_IN_DATE_TIME: (u16, &str) = (22, "m/d/yy h:mm");

#[derive(Default)]
pub(super) struct Biff {
    /// Number formats by id.
    formats: HashMap<u16, String>,
    /// The id of each cell style's format.
    styles: Vec<u16>,
    sheets: Vec<SheetInfo>,
    /// Whether there is a `RECALC_ID` record, which Excel writes once it has calculated the formulas.
    was_calculated: bool,
}

#[derive(Default)]
struct SheetInfo {
    /// The style of each numeric cell, by row and column.
    styles: HashMap<(u16, u16), u16>,
    first_formula_row: Option<u16>,
    /// Whether a formula has a value other than the zero or empty string that libraries write as a placeholder.
    has_formula_value: bool,
    text_bytes: u64,
}

impl Biff {
    /// Refuses a workbook whose text would fill memory.
    pub(super) fn read(file: &File, size: u64) -> Result<Self> {
        let stream = workbook_stream(file)?;
        let (mut biff, mut offsets, mut text_bytes) = (Self::default(), Vec::new(), Vec::new());
        biff.formats.insert(BUILT_IN_DATE_TIME.0, BUILT_IN_DATE_TIME.1.to_owned());
        let (mut globals, mut is_biff8) = (records(&stream).peekable(), true);
        while let Some((kind, data)) = globals.next() {
            match kind {
                BOF => is_biff8 = word(data, 0) == Some(BIFF8),
                FORMAT => biff.formats.extend(number_format(data, is_biff8)),
                XF => biff.styles.push(word(data, 2).unwrap_or_default()),
                BOUND_SHEET => offsets.extend(double_word(data, 0)),
                RECALC_ID => biff.was_calculated = true,
                SST => {
                    let more = std::iter::from_fn(|| globals.next_if(|it| it.0 == CONTINUE).map(|it| it.1));
                    let mut table = SharedStrings { part: data.get(8..).unwrap_or_default(), more };
                    text_bytes = Vec::from_iter(std::iter::from_fn(|| table.next_length()));
                }
                FILE_PASS if word(data, 0) != Some(0) => return Err(protected()),
                EOF => break,
                _ => {}
            }
        }
        let (mut all_text, mut unread) = (0, stream.len());
        for offset in offsets {
            let (sheet, length) = SheetInfo::read(stream.get(offset..).unwrap_or_default(), &text_bytes);
            unread = unread.checked_sub(length).ok_or_else(|| unreadable("its sheets overlap"))?;
            all_text += sheet.text_bytes;
            biff.sheets.push(sheet);
        }
        check_expansion(size, all_text)?;
        if all_text > MAX_XLS_TEXT {
            return Err(ErrorKind::LimitExceeded.error(format!(
                "its cells hold more text than the limit of {} MiB: save it as .xlsx",
                MAX_XLS_TEXT >> 20
            )));
        }
        Ok(biff)
    }

    /// A cell's number format. Empty if it is unknown.
    pub(super) fn format_of(&self, sheet: usize, row: usize, column: usize) -> &str {
        let known = || {
            let style =
                self.sheets.get(sheet)?.styles.get(&(row.try_into().ok()?, column.try_into().ok()?))?;
            self.formats.get(self.styles.get(usize::from(*style))?)
        };
        known().map_or("", String::as_str)
    }

    pub(super) fn uncalculated_row(&self, sheet: usize) -> Option<u32> {
        let sheet = self.sheets.get(sheet).filter(|it| !self.was_calculated && !it.has_formula_value)?;
        sheet.first_formula_row.map(u32::from)
    }
}

impl SheetInfo {
    /// Returns the sheet and how many bytes of `stream` it takes. `text_bytes` has each shared string's length.
    fn read(stream: &[u8], text_bytes: &[u64]) -> (Self, usize) {
        let (mut sheet, mut length, mut depth) = (Self::default(), 0, 0);
        for (kind, data) in records(stream) {
            length += 4 + data.len();
            match kind {
                // A chart has records of its own inside the sheet's.
                BOF => depth += 1,
                EOF if depth <= 1 => break,
                EOF => depth -= 1,
                _ if depth <= 1 => _ = sheet.add_record(kind, data, text_bytes),
                _ => {}
            }
        }
        (sheet, length)
    }

    fn add_record(&mut self, kind: u16, data: &[u8], text_bytes: &[u64]) -> Option<()> {
        let (row, column) = (word(data, 0)?, word(data, 2)?);
        match kind {
            LABEL_SST => self.text_bytes += text_bytes.get(double_word(data, 6)?)?,
            NUMBER | RK | FORMULA => _ = self.styles.insert((row, column), word(data, 4)?),
            MUL_RK => {
                for (column, cell) in (column..=u16::MAX).zip(data[4..].chunks_exact(6)) {
                    self.styles.insert((row, column), word(cell, 0)?);
                }
            }
            _ => {}
        }
        if kind == FORMULA {
            self.first_formula_row.get_or_insert(row);
            self.has_formula_value |=
                !matches!(data.get(6..14)?, [0, 0, 0, 0, 0, 0, 0, 0] | [3, .., 0xFF, 0xFF]);
        }
        Some(())
    }
}

/// Walks the shared string table, which continues in a new record wherever one is full.
struct SharedStrings<'a, I> {
    part: &'a [u8],
    more: I,
}

impl<'a, I: Iterator<Item = &'a [u8]>> SharedStrings<'a, I> {
    /// The next string's length in the file, which is within a factor of two of its length as UTF-8.
    fn next_length(&mut self) -> Option<u64> {
        let (mut characters, mut flags, mut bytes) = (self.number(2)?, self.number(1)?, 0);
        let style_runs = if flags & 0x08 == 0 { 0 } else { self.number(2)? };
        let phonetic_bytes = if flags & 0x04 == 0 { 0 } else { self.number(4)? };
        loop {
            let width = 1 + (flags & 0x01);
            let here = characters.min(self.part.len() / width);
            (self.part, bytes, characters) =
                (&self.part[here * width..], bytes + here * width, characters - here);
            if characters == 0 {
                break;
            }
            // A string that continues in the next record repeats its flags there.
            self.part = self.more.next()?;
            flags = self.number(1)?;
        }
        (0..style_runs * 4 + phonetic_bytes).try_for_each(|_| self.number(1).map(drop))?;
        Some(bytes as u64)
    }

    fn number(&mut self, bytes: usize) -> Option<usize> {
        (0..bytes).try_fold(0, |number, place| {
            while self.part.is_empty() {
                self.part = self.more.next()?;
            }
            Some(number | usize::from(*self.part.split_off_first()?) << (8 * place))
        })
    }
}

fn workbook_stream(file: &File) -> Result<Vec<u8>> {
    let mut container = cfb::CompoundFile::open(BufReader::new(file)).map_err(unreadable)?;
    let Some(name) = ["Workbook", "Book"].into_iter().find(|name| container.is_stream(name)) else {
        return Err(match container.is_stream("EncryptedPackage") {
            true => protected(),
            false => ErrorKind::Unsupported
                .error("it is an Office document, but no workbook: export its records as CSV"),
        });
    };
    let mut stream = Vec::new();
    container.open_stream(name).and_then(|mut it| it.read_to_end(&mut stream)).map_err(unreadable)?;
    Ok(stream)
}

fn protected() -> Error {
    ErrorKind::Unsupported.error("it is a workbook that a password protects: save it without one")
}

/// Each record's type and data, up to a truncated record.
fn records(mut stream: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (kind, length) = (word(stream, 0)?, word(stream, 2)?);
        Some((kind, &stream.split_off(..4 + usize::from(length))?[4..]))
    })
}

/// A number format's id and text. Only its zeros and time separators matter, so no code page is applied.
fn number_format(data: &[u8], is_biff8: bool) -> Option<(u16, String)> {
    let text = data.get(if is_biff8 { 5 } else { 3 }..)?;
    let text = match is_biff8 && data[4] & 0x01 == 1 {
        true => encoding_rs::UTF_16LE.decode_without_bom_handling(text).0,
        false => encoding_rs::mem::decode_latin1(text),
    };
    Some((word(data, 0)?, text.into_owned()))
}

fn word(data: &[u8], at: usize) -> Option<u16> {
    data.get(at..)?.first_chunk().copied().map(u16::from_le_bytes)
}

fn double_word(data: &[u8], at: usize) -> Option<usize> {
    data.get(at..)?.first_chunk().map(|&bytes| u32::from_le_bytes(bytes) as usize)
}
