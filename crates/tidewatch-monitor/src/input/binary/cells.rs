//! The cells of either kind of Excel workbook.

use std::fs::File;
use std::io::{self, BufReader, Read};

use calamine::{Data, DataRef, Reader, Xls, Xlsx};

use crate::limits::check_expansion;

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
    /// Gives the cells of the first `rows`, row by row.
    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> io::Result<()>;

    /// The first row, from 0, with a formula that was never worked out. It would read as empty.
    fn uncalculated_row(&mut self, _sheet: &str) -> io::Result<Option<u32>> {
        Ok(None)
    }
}

impl Book for Xlsx<BufReader<&File>> {
    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> io::Result<()> {
        let mut cells = self.worksheet_cells_reader(sheet).map_err(unreadable)?;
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
        let mut cells = self.worksheet_cells_reader(sheet).map_err(unreadable)?;
        while let Some(cell) = cells.next_cell_with_formula_metadata().map_err(unreadable)? {
            if cell.formula.is_some() && cell.value == DataRef::Empty {
                return Ok(Some(cell.pos.0));
            }
        }
        Ok(None)
    }
}

impl Book for Xls<BufReader<&File>> {
    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> io::Result<()> {
        let range = self.worksheet_range(sheet).map_err(unreadable)?;
        let (top, left) = range.start().map_or((0, 0), |(top, left)| (top as usize, left as usize));
        let cells = range.used_cells().map(|(row, column, value)| Cell {
            row: top + row,
            column: left + column,
            value,
            format: "",
        });
        cells.take_while(|cell| cell.row < rows).try_for_each(visit)
    }
}

/// The library holds some parts whole, and stops reading others before their checksum.
pub(super) fn check_archive(file: &File, size: u64) -> io::Result<()> {
    let (mut archive, mut unpacked) = (zip::ZipArchive::new(BufReader::new(file)).map_err(unreadable)?, 0);
    if archive.index_for_name("xl/workbook.xml").is_none() {
        return Err(io::Error::other(
            "it is a zip archive, but no .xlsx workbook: unpack it, or save it as .xlsx or CSV",
        ));
    }
    for index in 0..archive.len() {
        let mut part = archive.by_index(index).map_err(unreadable)?;
        while let read @ 1.. =
            io::copy(&mut part.by_ref().take(1 << 20), &mut io::sink()).map_err(unreadable)?
        {
            unpacked += read;
            check_expansion(size, unpacked)?;
        }
    }
    Ok(())
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it can't be read as an Excel workbook: {cause}"))
}
