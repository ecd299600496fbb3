//! Splits a row of CSV, TSV or their like into cells.

use std::ops::Range;

use csv_core::{ReaderBuilder, Terminator};
use memchr::{memchr, memchr_iter};

use crate::format::slots::{Kind, Slot, Slots};
use crate::limits::MAX_COLUMNS;

/// Holds the cells of the row that it split last, and reuses its buffers.
#[derive(Default)]
pub(crate) struct Splitter {
    reader: Option<(u8, Box<csv_core::Reader>)>,
    cells: Vec<Range<usize>>,
    /// The cells' text, if the row had quotes to take out.
    unquoted: Option<String>,
    ends: Vec<usize>,
}

impl Splitter {
    /// Stops just past [`MAX_COLUMNS`], so that the caller can refuse the row.
    pub(crate) fn split(&mut self, row: &str, delimiter: u8) {
        self.cells.clear();
        let mut start = 0;
        let quotes = memchr_iter(b'"', row.as_bytes()).count();
        // In TSV, a quote with no partner is only text.
        if quotes == 0 || delimiter == b'\t' && quotes % 2 == 1 {
            self.unquoted = None;
            for end in memchr_iter(delimiter, row.as_bytes()).chain([row.len()]).take(MAX_COLUMNS + 1) {
                self.cells.push(std::mem::replace(&mut start, end + 1)..end);
            }
            return;
        }
        // The row is already framed, so the terminator is a byte that text never has.
        let build =
            || Box::new(ReaderBuilder::new().delimiter(delimiter).terminator(Terminator::Any(0xFF)).build());
        self.reader.take_if(|(built_for, _)| *built_for != delimiter);
        let (_, reader) = self.reader.get_or_insert_with(|| (delimiter, build()));
        reader.reset();
        let mut text = self.unquoted.take().unwrap_or_default().into_bytes();
        text.resize(row.len() + 1, 0);
        self.ends.resize(memchr_iter(delimiter, row.as_bytes()).count().min(MAX_COLUMNS) + 1, 0);
        let (_, _, written, ended) = reader.read_record(row.as_bytes(), &mut text, &mut self.ends);
        text.truncate(written);
        for &end in self.ends[..ended].iter().chain([&written]) {
            self.cells.push(std::mem::replace(&mut start, end)..end);
        }
        // Only ASCII quotes and delimiters were taken out, so it is still text.
        self.unquoted = Some(String::from_utf8(text).unwrap_or_default());
    }

    pub(crate) fn width(&self) -> usize {
        self.cells.len()
    }

    /// A cell of `row`, which was split last.
    #[inline]
    pub(crate) fn cell<'a>(&'a self, row: &'a str, column: usize) -> Option<&'a str> {
        self.unquoted.as_deref().unwrap_or(row).get(self.cells.get(column)?.clone())
    }

    /// The slots of the cells. The row, which was split last, begins at `start` in its batch's text.
    pub(super) fn put(&self, start: usize, slots: &mut Slots, cells: &mut Vec<Slot>) {
        let (kind, start) = match &self.unquoted {
            Some(text) => (Kind::CopiedCell, slots.copy(text).start),
            None => (Kind::Cell, start),
        };
        cells.extend(self.cells.iter().map(|cell| Slot::new(kind, start + cell.start..start + cell.end)));
    }

    pub(crate) fn cells<'a>(&'a self, row: &'a str) -> impl Iterator<Item = &'a str> {
        (0..self.width()).filter_map(move |column| self.cell(row, column))
    }
}

/// Finds one cell without splitting the row. `Err` if the row has quotes, and so must be split in full.
#[inline]
pub(crate) fn peek_cell(row: &[u8], delimiter: u8, column: usize) -> Result<Option<&[u8]>, ()> {
    if memchr(b'"', row).is_some() {
        return Err(());
    }
    let mut ends = memchr_iter(delimiter, row);
    let start = column.checked_sub(1).map_or(Some(0), |before| ends.nth(before).map(|end| end + 1));
    Ok(start.map(|start| &row[start..ends.next().unwrap_or(row.len())]))
}
