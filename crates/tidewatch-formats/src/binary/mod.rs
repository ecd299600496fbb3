//! Excel workbooks and Parquet, which can't be read as a stream.
//!
//! Each file is converted to text in a compressed temporary file: a sheet to CSV, and Parquet to JSON Lines. Detection,
//! framing and parsing then treat it like any text input.
//!
//! May import: `error`, `limits`, `text`, `compression`, `framing`, `projection`, `format`.

#![cfg_attr(not(feature = "workbooks"), allow(unused, reason = "the features share these helpers"))]

#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "workbooks")]
mod workbook;

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::panic::{self, AssertUnwindSafe};

use crate::error::{ErrorKind, Result};
use crate::projection::Revision;

/// Which sheet of a workbook to read.
pub(crate) struct SheetChoice<'a> {
    pub(crate) name: Option<&'a str>,
    /// Used if there is no name: whether a sheet that starts with these rows may hold the records.
    pub(crate) fits: &'a dyn Fn(&[u8]) -> bool,
}

/// A file format that needs random access, and is converted to text before it is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BinaryFormat {
    /// An Excel workbook from 2007 on, or any other zip archive.
    Xlsx,
    /// An older Excel workbook, or any other compound file.
    Xls,
    /// An Apache Parquet file.
    Parquet,
}

impl BinaryFormat {
    /// Recognises the format by the file's first bytes.
    pub fn of(start: &[u8]) -> Option<Self> {
        match start {
            [b'P', b'K', 3, 4, ..] => Some(Self::Xlsx),
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Some(Self::Xls),
            // 0x15 starts the Thrift header of a page or the footer. Text that starts with `PAR1` has no such byte.
            [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Self::Parquet),
            _ => None,
        }
    }

    /// Whether it is one of Excel's formats.
    pub fn is_workbook(self) -> bool {
        self != Self::Parquet
    }

    /// Converts the file. Also returns a note for the user if sheets were left out.
    pub(crate) fn to_text(
        self,
        file: File,
        sheet: &SheetChoice,
        revision: Revision,
    ) -> Result<(impl Read + Send + use<>, Option<String>)> {
        let copy = tempfile::tempfile().map_err(in_temporary_folder)?;
        let mut encoder = BufWriter::new(zstd::Encoder::new(copy, -1)?);
        let convert =
            || match self {
                #[cfg(feature = "workbooks")]
                Self::Xlsx | Self::Xls => workbook::write_csv(self, &file, sheet, revision, &mut encoder),
                #[cfg(feature = "parquet")]
                Self::Parquet => parquet::write_json_lines(file, revision, &mut encoder).map(|()| None),
                #[cfg(not(all(feature = "parquet", feature = "workbooks")))]
                _ => Err(ErrorKind::Unsupported
                    .error("its format needs the cargo feature `parquet` or `workbooks`")),
            };
        let note = catch_panic(convert)?;
        let finished = encoder.into_inner().map_err(io::Error::from).and_then(zstd::Encoder::finish);
        let mut copy = finished.map_err(in_temporary_folder)?;
        copy.rewind()?;
        Ok((zstd::Decoder::new(copy)?, note))
    }
}

thread_local!(static IS_CATCHING_PANIC: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is converting a [`BinaryFormat`], so that a panic on it will be returned as an error.
///
/// The libraries for workbooks and Parquet panic on some damaged files. A program's panic hook can call this to avoid
/// printing those panics.
pub fn is_catching_panic() -> bool {
    IS_CATCHING_PANIC.get()
}

fn catch_panic<T>(read: impl FnOnce() -> Result<T>) -> Result<T> {
    IS_CATCHING_PANIC.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    IS_CATCHING_PANIC.set(false);
    result.unwrap_or_else(|_| {
        Err(ErrorKind::Malformed.error("it is damaged, or holds a type of value that can't be read"))
    })
}

/// Rewords an error of a temporary file, so that it names the folder and says how to choose another.
pub fn in_temporary_folder(error: io::Error) -> io::Error {
    let folder = std::env::temp_dir();
    io::Error::other(format!("its temporary copy in {} failed (TMPDIR moves it): {error}", folder.display()))
}

fn put(out: &mut impl Write, bytes: &[u8]) -> Result<()> {
    Ok(out.write_all(bytes).map_err(in_temporary_folder)?)
}

/// Formats a float. From `rounded_from` up it may have lost digits, so it gets an exponent as in a spreadsheet, which
/// keeps it from being taken for a key.
fn number_text(number: f64, rounded_from: f64) -> String {
    if number.abs() < rounded_from { number.to_string() } else { format!("{number:E}").replace('E', "E+") }
}
