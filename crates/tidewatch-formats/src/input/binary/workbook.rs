//! Opens an Excel workbook, and settles which of its sheets is meant.

use std::fs::File;
use std::io::{self, BufReader, Write};

use calamine::{Reader, Sheet, SheetType, SheetVisible, Xls, XlsOptions, Xlsx};

use super::biff::Biff;
use super::cells::{Book, XlsBook, XlsxBook, unreadable};
use super::sheet::write_sheet;
use super::xlsx_archive;
use crate::format::{Revision, SAMPLED_ROWS};
use crate::limits::MOST_XLS_CELLS;
use crate::text::{Caseless, list, quote};

/// Which sheet of a workbook to read.
pub(crate) struct SheetChoice<'a> {
    pub(crate) name: Option<&'a str>,
    /// With no name: whether a sheet that starts with these rows may hold the records.
    pub(crate) fits: &'a dyn Fn(&[u8]) -> bool,
}

/// Each returns what the user should know of the choice, if one was made.
pub(super) fn write_xlsx(
    file: &File,
    choice: &SheetChoice,
    revision: Revision,
    out: &mut impl Write,
) -> io::Result<Option<String>> {
    let size = file.metadata()?.len();
    let awaits_calculation = xlsx_archive::check(file, size)? && revision != Revision::First;
    let cells = Xlsx::new(BufReader::new(file)).map_err(unreadable)?;
    write_chosen(XlsxBook { cells, awaits_calculation }, choice, size, out)
}

pub(super) fn write_xls(
    file: &File,
    choice: &SheetChoice,
    revision: Revision,
    out: &mut impl Write,
) -> io::Result<Option<String>> {
    let size = file.metadata()?.len();
    let biff = if revision == Revision::First { Biff::default() } else { Biff::read(file, size)? };
    let mut options = XlsOptions::default();
    options.max_cells = MOST_XLS_CELLS;
    let cells = Xls::new_with_options(BufReader::new(file), options).map_err(|cause| match cause {
        calamine::XlsError::CellLimitExceeded { .. } => io::Error::other(format!(
            "its sheets span more than the limit of {MOST_XLS_CELLS} cells: save it as .xlsx"
        )),
        other => unreadable(other),
    })?;
    write_chosen(XlsBook { cells, biff }, choice, size, out)
}

fn write_chosen(
    mut book: impl Book,
    choice: &SheetChoice,
    size: u64,
    out: &mut impl Write,
) -> io::Result<Option<String>> {
    let sheets = Vec::from_iter(book.sheets().iter().filter(|it| it.typ == SheetType::WorkSheet).cloned());
    let (mut fitting, mut filled) = (Vec::new(), Vec::new());
    for sheet in sheets.iter().filter(|_| choice.name.is_none()) {
        let mut head = Vec::new();
        write_sheet(&mut book, &sheet.name, SAMPLED_ROWS, size, &mut head)?;
        filled.extend((!head.is_empty()).then_some((sheet, head.len())));
        fitting.extend(
            (!head.is_empty() && sheet.visible == SheetVisible::Visible && (choice.fits)(&head))
                .then_some(sheet),
        );
    }
    let chosen = match (choice.name, &fitting[..]) {
        (Some(wanted), _) => {
            sheets.iter().find(|sheet| Caseless::new(wanted).matches(&sheet.name)).ok_or_else(|| {
                misfit(format!(
                    "--sheet {} is not one of its sheets, which are: {}",
                    quote(wanted),
                    names(&sheets)
                ))
            })?
        }
        (None, [_, _, ..]) => {
            return Err(misfit(format!(
                "its sheets {} could all be meant: give --sheet for each one to read",
                names(fitting)
            )));
        }
        (None, [only]) => only,
        // The fullest is read all the same, for the message that lists its fields.
        (None, []) => {
            let fullest = filled.iter().max_by_key(|(_, bytes)| bytes).map(|(sheet, _)| *sheet);
            fullest.or(sheets.first()).ok_or_else(|| unreadable("it has no sheet"))?
        }
    };
    if let Some(row) = book.uncalculated_row(&chosen.name)? {
        let row = u64::from(row) + 1;
        return Err(misfit(format!(
            "a formula in row {row} has no saved value: open the workbook in a spreadsheet, and save it again"
        )));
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

/// Its kind says that this is the user's to settle, and no failure to read.
fn misfit(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}
