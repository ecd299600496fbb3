//! Excel workbooks and Parquet. Each is written out as text, so that all that follows is the same as for a text file.

mod arrow_schema;
mod biff;
mod cells;
mod parquet;
mod parquet_limits;
mod sheet;
mod workbook;
mod xlsx_archive;

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

pub(crate) use workbook::SheetChoice;

use crate::format::Revision;

/// The formats that can't be read from start to end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BinaryFormat {
    Xlsx,
    Xls,
    Parquet,
}

impl BinaryFormat {
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [b'P', b'K', 3, 4, ..] => Some(Self::Xlsx),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Self::Xls),
            // A page's or the footer's first field follows, where a text that starts so has a letter or a delimiter.
            [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Self::Parquet),
            _ => None,
        }
    }

    pub fn is_workbook(self) -> bool {
        self != Self::Parquet
    }

    /// A workbook's sheet as rows, or Parquet as JSON Lines; and a note on the choice of sheet.
    pub(super) fn to_text(
        self,
        file: File,
        sheet: &SheetChoice,
        revision: Revision,
    ) -> io::Result<(impl Read + Send + use<>, Option<String>)> {
        let copy = tempfile::tempfile().map_err(in_temporary_folder)?;
        let mut packer = BufWriter::new(zstd::Encoder::new(copy, -1)?);
        let note = without_panics(|| match self {
            Self::Xlsx => workbook::write_xlsx(&file, sheet, revision, &mut packer),
            Self::Xls => workbook::write_xls(&file, sheet, revision, &mut packer),
            Self::Parquet => parquet::write_json_lines(file, revision, &mut packer).map(|()| None),
        })?;
        let finished = packer.into_inner().map_err(io::Error::from).and_then(zstd::Encoder::finish);
        let mut copy = finished.map_err(in_temporary_folder)?;
        copy.rewind()?;
        Ok((zstd::Decoder::new(copy)?, note))
    }
}

/// Both libraries panic on some damaged files.
fn without_panics<T>(read: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    thread_local!(static IS_EXPECTED: Cell<bool> = const { Cell::new(false) });
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_EXPECTED.get() {
                usual(panic);
            }
        }));
    });
    IS_EXPECTED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    IS_EXPECTED.set(false);
    result.unwrap_or_else(|_| {
        Err(io::Error::other("it is damaged, or holds a type of value that can't be read"))
    })
}

pub fn in_temporary_folder(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    io::Error::other(format!("its temporary copy in {} failed (TMPDIR moves it): {error}", folder.display()))
}

fn put(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(bytes).map_err(in_temporary_folder)
}

/// A number from `rounded_from` up may have lost digits. It is written as a spreadsheet shows it, and so is no key.
fn number_text(number: f64, rounded_from: f64) -> String {
    if number.abs() < rounded_from { number.to_string() } else { format!("{number:E}").replace('E', "E+") }
}
