//! One interface to the cells of `.xlsx` and `.xls` workbooks.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;

use calamine::{Data, DataRef, Reader, Sheet, Xls, Xlsx};

use super::biff::Biff;
use super::unreadable;
use crate::error::Result;

/// A cell that isn't empty.
pub(super) struct Cell<'a> {
    pub(super) row: usize,
    pub(super) column: usize,
    pub(super) value: &'a Data,
    /// Its number format, such as `yyyy-mm-dd`. Empty if it is unknown.
    pub(super) format: &'a str,
}

type Visit<'a> = &'a mut dyn FnMut(Cell) -> Result<()>;

pub(super) trait Workbook {
    fn sheets(&self) -> &[Sheet];

    /// Visits the cells of the first `rows`, row by row.
    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> Result<()>;

    /// The first row, from 0, with a formula that was never calculated. That would be misread as empty, or as 0.
    fn uncalculated_row(&mut self, sheet: &str) -> Result<Option<u32>>;
}

pub(super) struct XlsxWorkbook<'a> {
    pub(super) cells: Xlsx<BufReader<&'a File>>,
    /// Whether a 0 may stand for a formula's missing value, as in XlsxWriter's files.
    pub(super) needs_recalculation: bool,
}

impl Workbook for XlsxWorkbook<'_> {
    fn sheets(&self) -> &[Sheet] {
        self.cells.sheets_metadata()
    }

    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> Result<()> {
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

    fn uncalculated_row(&mut self, sheet: &str) -> Result<Option<u32>> {
        let mut cells = self.cells.worksheet_cells_reader(sheet).map_err(unreadable)?;
        // By column, the first formula's row if every formula in it is 0. Among other values, a 0 is a real result.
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
        Ok(all_zero.into_values().flatten().min().filter(|_| self.needs_recalculation))
    }
}

pub(super) struct XlsWorkbook<'a> {
    pub(super) cells: Xls<BufReader<&'a File>>,
    pub(super) biff: Biff,
}

impl XlsWorkbook<'_> {
    fn index_of(&self, sheet: &str) -> usize {
        self.sheets().iter().position(|it| it.name == sheet).unwrap_or_default()
    }
}

impl Workbook for XlsWorkbook<'_> {
    fn sheets(&self) -> &[Sheet] {
        self.cells.sheets_metadata()
    }

    fn uncalculated_row(&mut self, sheet: &str) -> Result<Option<u32>> {
        Ok(self.biff.uncalculated_row(self.index_of(sheet)))
    }

    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> Result<()> {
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
