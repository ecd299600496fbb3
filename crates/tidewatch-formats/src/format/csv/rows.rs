//! Reads a table's rows into a batch.

use super::{Columns, Splitter};
use crate::format::slots::{Kind, Slot, Slots, Status};
use crate::framing::after_line_end;
use crate::limits::{MAX_COLUMNS, MAX_RECORD_BYTES, too_wide};
use crate::simd::{Window, equal, find};
use crate::text::trim;
use crate::time;

#[derive(Default)]
pub(crate) struct RowReader {
    pub(crate) splitter: Splitter,
    /// The cells of the current row.
    cells: Vec<Slot>,
}

impl RowReader {
    /// Frames and reads rows from `at` on, until the batch is full or one is unusual. Returns where it stopped.
    pub(in crate::format) fn read_usual(
        &mut self,
        text: &str,
        mut at: usize,
        newline: u8,
        columns: &Columns,
        slots: &mut Slots,
    ) -> usize {
        while at < text.len()
            && !slots.is_full()
            && let Some((end, next)) = self.split_usual(text, at, newline, columns.delimiter, slots)
            && end - at <= MAX_RECORD_BYTES
        {
            let status = self.take_fields(&text[..end], at, columns, slots);
            slots.finish(at..end, status);
            at = next;
        }
        at
    }

    /// Reads the row that is all of `text` from `start` on.
    pub(in crate::format) fn read(
        &mut self,
        text: &str,
        start: usize,
        columns: &Columns,
        slots: &mut Slots,
    ) -> Status {
        self.splitter.split(&text[start..], columns.delimiter);
        self.cells.clear();
        self.splitter.put(start, slots, &mut self.cells);
        self.take_fields(text, start, columns, slots)
    }

    /// Finds the cells of the row at `start`, and returns where it ends and where the next begins. `None` if it has a
    /// byte order mark, a line break in a cell, or a quote that is not around a whole cell.
    #[inline(always)]
    fn split_usual(
        &mut self,
        text: &str,
        start: usize,
        newline: u8,
        delimiter: u8,
        slots: &mut Slots,
    ) -> Option<(usize, usize)> {
        let (bytes, cells) = (text.as_bytes(), &mut self.cells);
        if bytes[start..].starts_with("\u{feff}".as_bytes()) || delimiter == b'"' {
            return None;
        }
        cells.clear();
        let (mut cell_start, mut at) = (start, start);
        while cells.len() <= MAX_COLUMNS {
            let window = Window::at(bytes, at);
            let stops = window.mask(|it| equal(it, newline) | equal(it, b'"'));
            let mut delimiters = window.mask(|it| equal(it, delimiter)) & stops.wrapping_sub(1) & !stops;
            while delimiters != 0 {
                let end = at + delimiters.trailing_zeros() as usize;
                cells.push(Slot::new(Kind::Cell, cell_start..end));
                (cell_start, delimiters) = (end + 1, delimiters & (delimiters - 1));
            }
            at += stops.trailing_zeros() as usize;
            match bytes.get(at) {
                Some(_) if stops == 0 => {}
                Some(b'"') if at > cell_start => return None,
                Some(b'"') => {
                    while bytes.get(at) == Some(&b'"') {
                        let (end, cell) = quoted_cell(text, at, newline, slots)?;
                        cells.push(cell);
                        if bytes.get(end) != Some(&delimiter) {
                            return Some((end, after_line_end(bytes, end, newline)?));
                        }
                        (cell_start, at) = (end + 1, end + 1);
                    }
                }
                _ => {
                    let mut end = at.min(bytes.len());
                    while end > cell_start && bytes[end - 1] == b'\r' {
                        end -= 1;
                    }
                    cells.push(Slot::new(Kind::Cell, cell_start..end));
                    return Some((end, bytes.len().min(at + 1)));
                }
            }
        }
        None
    }

    /// Takes the projected fields from the cells of the row that is all of `text` from `start` on.
    ///
    /// Exports may leave out empty cells at a row's end, or add some. A row that lacks a required cell or has more
    /// values than the header is refused, because its cells may have shifted.
    #[inline(always)]
    fn take_fields(&self, text: &str, start: usize, columns: &Columns, slots: &mut Slots) -> Status {
        let cells = &self.cells[..];
        let cell = |column: usize| cells.get(column).copied().unwrap_or(Slot::EMPTY_CELL);
        slots.begin_with(columns.by_field.iter().map(|column| column.map_or(Slot::MISSING, cell)));
        if columns.keeps_cells {
            slots.slots.extend_from_slice(cells);
        }
        let first = cell(0).range();
        let has_value = cell(0).is(Kind::Cell)
            && first.start < first.end
            && text.as_bytes()[first.start].is_ascii_graphic();
        let is_usual = has_value && cells.len() == columns.width && columns.time_columns.is_empty();
        if is_usual && !columns.is_header(&text[start..]) {
            Status::Valid
        } else {
            self.check(text, start, columns, slots)
        }
    }

    #[inline(never)]
    fn check(&self, text: &str, start: usize, columns: &Columns, slots: &mut Slots) -> Status {
        let (row, cells) = (&text[start..], &self.cells);
        let is_empty_from =
            |column| cells.iter().skip(column).all(|&cell| trim(slots.cell(cell, text)).is_empty());
        if trim(row).is_empty() {
            return Status::Blank;
        } else if cells.len() > MAX_COLUMNS {
            return slots.unreadable(too_wide());
        } else if columns.is_header(row) || is_empty_from(0) {
            return Status::Blank;
        } else if cells.len() < columns.needed || columns.header.is_some() && !is_empty_from(columns.width) {
            return slots.unreadable(format!(
                "{} fields are expected, and the row has {}",
                columns.width,
                cells.len()
            ));
        }
        for &(field, clock) in &columns.time_columns {
            let [date, clock] = [columns.by_field[field], Some(clock)].map(|column| {
                column.and_then(|it| cells.get(it)).map_or("", |&it| trim(slots.cell(it, text)))
            });
            if !time::is_null(date) && !time::is_zero(date) {
                // The `?` makes a date whose time of day is missing unreadable, where it would otherwise read as
                // midnight.
                let joined = [date, " ", if clock.is_empty() { "?" } else { clock }].concat();
                slots.replace(field, &joined);
            }
        }
        Status::Valid
    }
}

/// Where the quoted cell at `open` ends, and its slot. `None` if it is not closed on its line.
#[inline(always)]
fn quoted_cell(text: &str, open: usize, newline: u8, slots: &mut Slots) -> Option<(usize, Slot)> {
    let bytes = text.as_bytes();
    let next_quote = |from| {
        let stop = find(bytes, from, |it| equal(it, b'"') | equal(it, newline));
        (bytes.get(stop) == Some(&b'"')).then_some(stop)
    };
    let (mut from, mut quote) = (open + 1, next_quote(open + 1)?);
    if bytes.get(quote + 1) != Some(&b'"') {
        return Some((quote + 1, Slot::new(Kind::Cell, from..quote)));
    }
    // Two quotes stand for one.
    let start = slots.copied.len();
    while bytes.get(quote + 1) == Some(&b'"') {
        slots.copy(&text[from..=quote]);
        (from, quote) = (quote + 2, next_quote(quote + 2)?);
    }
    Some((quote + 1, Slot::new(Kind::CopiedCell, start..slots.copy(&text[from..quote]).end)))
}
