//! The cells of either kind of Excel workbook.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader};

use calamine::{Data, DataRef, Reader, Sheet, Xls, Xlsx};

use super::biff::Biff;

/// One that isn't empty.
pub(super) struct Cell<'a> {
    pub(super) row: usize,
    pub(super) column: usize,
    pub(super) value: &'a Data,
    /// Such as `yyyy-mm-dd`. Empty if it is not known.
    pub(super) format: &'a str,
}

type Visit<'a> = &'a mut dyn FnMut(Cell) -> io::Result<()>;

pub(super) trait Book {
    fn sheets(&self) -> &[Sheet];

    /// Gives the cells of the first `rows`, row by row.
    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> io::Result<()>;

    /// The first row, from 0, with a formula that was never worked out. It would read as empty, or as 0.
    fn uncalculated_row(&mut self, sheet: &str) -> io::Result<Option<u32>>;
}

pub(super) struct XlsxBook<'a> {
    pub(super) cells: Xlsx<BufReader<&'a File>>,
    /// Whether a 0 may stand for a formula's missing value, as in XlsxWriter's files.
    pub(super) awaits_calculation: bool,
}

impl Book for XlsxBook<'_> {
    fn sheets(&self) -> &[Sheet] {
        self.cells.sheets_metadata()
    }

    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> io::Result<()> {
        let mut cells = self.cells.worksheet_cells_reader(sheet).map_err(unreadable)?;
        while let Some((cell, style)) = cells.next_cell_with_style_id().map_err(unreadable)? {
            let ((row, column), value) = (cell.get_position(), &Data::from(cell.get_value().clone()));
            let format = cells.styles().get(style).and_then(|it| it.number_format.as_ref());
            let format = format.map_or("", |it| &it.format_code);
            if row as usize >= rows {
                break;
            } else if *value != Data::Empty {
                visit(Cell { row: row as usize, column: column as usize, value, format })?;
            }
        }
        Ok(())
    }

    fn uncalculated_row(&mut self, sheet: &str) -> io::Result<Option<u32>> {
        let mut cells = self.cells.worksheet_cells_reader(sheet).map_err(unreadable)?;
        // By column: its first formula's row, if every formula in it is 0. Among other values, a 0 was worked out too.
        let mut all_zero = BTreeMap::new();
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(unreadable)? {
            let (row, column) = cell.pos;
            match cell.value {
                _ if cell.formula.is_none() => {}
                DataRef::Empty => return Ok(Some(row)),
                DataRef::Int(0) | DataRef::Float(0.0) => _ = all_zero.entry(column).or_insert(Some(row)),
                DataRef::DateTime(time) if time.as_f64() == 0.0 => {
                    _ = all_zero.entry(column).or_insert(Some(row))
                }
                _ => _ = all_zero.insert(column, None),
            }
        }
        Ok(all_zero.into_values().flatten().min().filter(|_| self.awaits_calculation))
    }
}

pub(super) struct XlsBook<'a> {
    pub(super) cells: Xls<BufReader<&'a File>>,
    pub(super) biff: Biff,
}

impl XlsBook<'_> {
    fn index_of(&self, sheet: &str) -> usize {
        self.sheets().iter().position(|it| it.name == sheet).unwrap_or_default()
    }
}

impl Book for XlsBook<'_> {
    fn sheets(&self) -> &[Sheet] {
        self.cells.sheets_metadata()
    }

    fn uncalculated_row(&mut self, sheet: &str) -> io::Result<Option<u32>> {
        Ok(self.biff.uncalculated_row(self.index_of(sheet)))
    }

    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> io::Result<()> {
        let (index, range) = (self.index_of(sheet), self.cells.worksheet_range(sheet).map_err(unreadable)?);
        let (top, left) = range.start().map_or((0, 0), |(top, left)| (top as usize, left as usize));
        let cells = range.used_cells().map(|(row, column, value)| Cell {
            row: top + row,
            column: left + column,
            value,
            format: self.biff.format_of(index, top + row, left + column),
        });
        cells.take_while(|cell| cell.row < rows).try_for_each(visit)
    }
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it can't be read as an Excel workbook: {cause}"))
}
