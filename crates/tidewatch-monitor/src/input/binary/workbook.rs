//! One sheet of an Excel workbook as a table, with a line for each of its rows.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};

use calamine::{Data, ExcelDateTime, Reader, SheetType, SheetVisible, Xls, Xlsx};

use super::{number_text, put};
use crate::format::{SAMPLED_ROWS, SHEET_ROW_END};
use crate::limits::{MOST_COLUMNS, check_expansion, too_wide};
use crate::text::{Loose, list, quote};

/// Excel keeps 15 digits.
const ROUNDED_FROM: f64 = 1e15;
const DAYS_TO_YEAR_10000: f64 = 2_957_004.0;

/// Which sheet of a workbook to read.
pub(crate) struct SheetChoice<'a> {
    pub(crate) name: Option<&'a str>,
    /// With no name: whether a sheet that starts with these rows has the fields that the options use.
    pub(crate) fits: &'a dyn Fn(&[u8]) -> bool,
}

type Visit<'a> = &'a mut dyn FnMut(usize, usize, &Data) -> io::Result<()>;

trait Book {
    /// Gives the row, column and value of each cell that isn't empty, row by row, in the first `rows`.
    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> io::Result<()>;
}

impl Book for Xlsx<BufReader<&File>> {
    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> io::Result<()> {
        let mut cells = self.worksheet_cells_reader(sheet).map_err(unreadable)?;
        while let Some(cell) = cells.next_cell().map_err(unreadable)? {
            match (cell.get_position(), Data::from(cell.get_value().clone())) {
                ((row, _), _) if row as usize >= rows => break,
                (_, Data::Empty) => {}
                ((row, column), value) => visit(row as usize, column as usize, &value)?,
            }
        }
        Ok(())
    }
}

impl Book for Xls<BufReader<&File>> {
    fn visit(&mut self, sheet: &str, rows: usize, visit: Visit) -> io::Result<()> {
        let range = self.worksheet_range(sheet).map_err(unreadable)?;
        let (top, left) = range.start().unwrap_or_default();
        let cells =
            range.used_cells().map(|(row, column, it)| (top as usize + row, left as usize + column, it));
        cells.take_while(|cell| cell.0 < rows).try_for_each(|(row, column, value)| visit(row, column, value))
    }
}

pub(super) fn write_xlsx(file: &File, choice: &SheetChoice, out: &mut impl Write) -> io::Result<()> {
    let size = file.metadata()?.len();
    check_archive(file, size)?;
    write_chosen(Xlsx::new(BufReader::new(file)).map_err(unreadable)?, choice, size, out)
}

pub(super) fn write_xls(file: &File, choice: &SheetChoice, out: &mut impl Write) -> io::Result<()> {
    write_chosen(Xls::new(BufReader::new(file)).map_err(unreadable)?, choice, file.metadata()?.len(), out)
}

/// The library holds some parts whole, and stops reading others before their checksum.
fn check_archive(file: &File, size: u64) -> io::Result<()> {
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

fn unreadable(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("it can't be read as an Excel workbook: {cause}"))
}

fn write_chosen<'a>(
    mut book: impl Book + Reader<BufReader<&'a File>>,
    choice: &SheetChoice,
    size: u64,
    out: &mut impl Write,
) -> io::Result<()> {
    let sheets =
        Vec::from_iter(book.sheets_metadata().iter().filter(|it| it.typ == SheetType::WorkSheet).cloned());
    let misfit = |message: String| io::Error::new(io::ErrorKind::InvalidInput, message);
    if let Some(wanted) = choice.name {
        let sheet = sheets.iter().find(|sheet| Loose::new(wanted).matches(&sheet.name)).ok_or_else(|| {
            let names = list(sheets.iter().map(|sheet| quote(&sheet.name)));
            misfit(format!("--sheet {} is not one of its sheets, which are: {names}", quote(wanted)))
        })?;
        return write_sheet(&mut book, &sheet.name, usize::MAX, size, out);
    }
    let (mut fitting, mut filled) = (Vec::new(), Vec::new());
    for sheet in sheets.iter().filter(|sheet| sheet.visible == SheetVisible::Visible) {
        let mut head = Vec::new();
        write_sheet(&mut book, &sheet.name, SAMPLED_ROWS, size, &mut head)?;
        filled.extend((!head.is_empty()).then_some(&sheet.name));
        fitting.extend((!head.is_empty() && (choice.fits)(&head)).then_some(&sheet.name));
    }
    if fitting.len() > 1 {
        let names = list(fitting.iter().map(|name| quote(name)));
        return Err(misfit(format!(
            "its sheets {names} could all be meant: give --sheet for each one to read"
        )));
    }
    // One that doesn't fit is read all the same, for the message that lists its fields.
    let chosen = fitting.first().or(filled.first()).copied().or(sheets.first().map(|sheet| &sheet.name));
    chosen.map_or(Ok(()), |name| write_sheet(&mut book, name, usize::MAX, size, out))
}

fn write_sheet(
    book: &mut impl Book,
    sheet: &str,
    rows: usize,
    size: u64,
    out: &mut impl Write,
) -> io::Result<()> {
    // A date is midnight in a column that has times of day, and otherwise the whole day. That matters to `--due`.
    let (mut width, mut has_clock) = (0, BTreeSet::new());
    book.visit(sheet, rows, &mut |_, column, value| {
        width = width.max(column + 1);
        has_clock
            .extend(matches!(value, Data::DateTime(time) if time.as_f64().fract() != 0.0).then_some(column));
        if width > MOST_COLUMNS { Err(io::Error::other(too_wide())) } else { Ok(()) }
    })?;
    let mut builder = csv::WriterBuilder::new();
    builder.terminator(csv::Terminator::Any(SHEET_ROW_END)).buffer_capacity(256);
    let (mut cells, mut row_at, mut line, mut written) = (vec![String::new(); width], 0, Vec::new(), 0);
    let mut end_row = |cells: &mut [String]| {
        line.clear();
        builder.from_writer(&mut line).write_record(&*cells)?;
        cells.iter_mut().for_each(String::clear);
        written += line.len() as u64;
        check_expansion(size, written).and_then(|()| put(out, &line))
    };
    book.visit(sheet, rows, &mut |row, column, value| {
        if row < row_at {
            return Err(unreadable("its rows are out of order"));
        }
        (std::mem::replace(&mut row_at, row)..row).try_for_each(|_| end_row(&mut cells))?;
        cells[column] = text_of(value, has_clock.contains(&column));
        Ok(())
    })?;
    if width > 0 { end_row(&mut cells) } else { Ok(()) }
}

fn text_of(value: &Data, has_clock: bool) -> String {
    match value {
        Data::Float(number) => number_text(*number, ROUNDED_FROM),
        Data::DateTime(time) => time_text(time, has_clock),
        other => other.to_string(),
    }
}

fn time_text(time: &ExcelDateTime, has_clock: bool) -> String {
    let days = time.as_f64();
    if time.is_duration() {
        return format!("{}s", (days * 86_400_000.0).round() / 1000.0);
    } else if !(0.0..DAYS_TO_YEAR_10000).contains(&days) {
        // As Excel shows it. The bare number would pass for a Unix time.
        return format!("### ({days})");
    }
    let (year, month, day, hour, minute, second, millis) = time.to_ymd_hms_milli();
    let fraction = if millis == 0 { String::new() } else { format!(".{millis:03}") };
    let (date, clock) =
        (format!("{year}-{month:02}-{day:02}"), format!("{hour:02}:{minute:02}:{second:02}{fraction}"));
    match () {
        () if days < 1.0 => clock,
        () if has_clock => format!("{date} {clock}"),
        () => date,
    }
}
