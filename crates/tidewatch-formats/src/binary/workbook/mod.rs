//! Converts one sheet of an Excel workbook to CSV: the sheet that is named, or else the only one that fits.

mod biff;
mod cells;
mod sheet;
mod xlsx_archive;

use std::fs::File;
use std::io::{BufReader, Write};

use calamine::{Reader, Sheet, SheetType, SheetVisible, Xls, XlsOptions, Xlsx};

use self::biff::Biff;
use self::cells::{Workbook, XlsWorkbook, XlsxWorkbook};
use self::sheet::write_sheet;
use super::{BinaryFormat, SheetChoice};
use crate::error::{Error, ErrorKind, Result};
use crate::format::SAMPLED_ROWS;
use crate::projection::Revision;
use crate::text::{Caseless, list, quote};

/// As many as one sheet can have. An `.xls` is held in memory whole, with its empty cells.
const MAX_XLS_CELLS: usize = 65_536 * 256;

/// Returns a note for the user if sheets were left out.
pub(super) fn write_csv(
    format: BinaryFormat,
    file: &File,
    choice: &SheetChoice,
    revision: Revision,
    out: &mut impl Write,
) -> Result<Option<String>> {
    let size = file.metadata()?.len();
    if format == BinaryFormat::Xlsx {
        let needs_recalculation = xlsx_archive::check(file, size)? && revision != Revision::First;
        let cells = Xlsx::new(BufReader::new(file)).map_err(unreadable)?;
        return write_chosen(XlsxWorkbook { cells, needs_recalculation }, choice, size, out);
    }
    let biff = if revision == Revision::First { Biff::default() } else { Biff::read(file, size)? };
    let mut options = XlsOptions::default();
    options.max_cells = MAX_XLS_CELLS;
    let cells = Xls::new_with_options(BufReader::new(file), options).map_err(|cause| match cause {
        calamine::XlsError::CellLimitExceeded { .. } => ErrorKind::LimitExceeded
            .error(format!("its sheets span more than the limit of {MAX_XLS_CELLS} cells: save it as .xlsx")),
        other => unreadable(other),
    })?;
    write_chosen(XlsWorkbook { cells, biff }, choice, size, out)
}

fn write_chosen(
    mut book: impl Workbook,
    choice: &SheetChoice,
    size: u64,
    out: &mut impl Write,
) -> Result<Option<String>> {
    let sheets = Vec::from_iter(book.sheets().iter().filter(|it| it.typ == SheetType::WorkSheet).cloned());
    let (mut fitting, mut filled) = (Vec::new(), Vec::new());
    for sheet in sheets.iter().filter(|_| choice.name.is_none()) {
        let mut head = Vec::new();
        write_sheet(&mut book, &sheet.name, SAMPLED_ROWS, size, &mut head)?;
        if !head.is_empty() {
            filled.push((sheet, head.len()));
            fitting.extend((sheet.visible == SheetVisible::Visible && (choice.fits)(&head)).then_some(sheet));
        }
    }
    let refuse = |message: String| Err(ErrorKind::UnknownLayout.error(message));
    let chosen = match (choice.name, &fitting[..]) {
        (Some(wanted), _)
            if let Some(sheet) = sheets.iter().find(|it| Caseless::new(wanted).matches(&it.name)) =>
        {
            sheet
        }
        (Some(wanted), _) => {
            let (wanted, all) = (quote(wanted), names(&sheets));
            return refuse(format!("--sheet {wanted} is not one of its sheets, which are: {all}"));
        }
        (None, [_, _, ..]) => {
            let all = names(fitting);
            return refuse(format!("its sheets {all} could all be meant: give --sheet for each one to read"));
        }
        (None, [only]) => only,
        // No sheet fits. Read the fullest, so that the caller's error can list its fields.
        (None, []) => {
            let fullest = filled.iter().max_by_key(|(_, bytes)| bytes).map(|(sheet, _)| *sheet);
            fullest.or(sheets.first()).ok_or_else(|| unreadable("it has no sheet"))?
        }
    };
    if let Some(row) = book.uncalculated_row(&chosen.name)? {
        let row = u64::from(row) + 1;
        return refuse(format!(
            "a formula in row {row} has no saved value: open the workbook in a spreadsheet, and save it again"
        ));
    }
    write_sheet(&mut book, &chosen.name, usize::MAX, size, out)?;
    let others =
        Vec::from_iter(filled.into_iter().map(|(sheet, _)| sheet).filter(|it| it.name != chosen.name));
    Ok((!others.is_empty())
        .then(|| format!("Its sheet {} was read, and not {}.", quote(&chosen.name), names(others))))
}

fn names<'a>(sheets: impl IntoIterator<Item = &'a Sheet>) -> String {
    list(sheets.into_iter().map(|sheet| quote(&sheet.name)))
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    ErrorKind::Malformed.error(format!("it can't be read as an Excel workbook: {cause}"))
}
