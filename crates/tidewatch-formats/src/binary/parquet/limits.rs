//! Refuses a Parquet row or page that would fill memory, before the `parquet` crate builds it.
//!
//! A list that repeats one value takes no room in the file, so neither the file's size nor its metadata reveals it.

use std::collections::HashMap;
use std::error::Error;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{ChunkReader, Length, RowGroupReader};
use parquet::schema::types::ColumnDescriptor;

use crate::limits::{MAX_RECORD_BYTES, MAX_SKIPPED_BYTES, too_long};

/// A page is decompressed whole. Most writers aim at 1 MiB, and DuckDB at up to 100.
const MAX_PAGE_BYTES: u64 = 256 << 20;
/// As JSON, each value takes at least a digit and a comma.
const MAX_ROW_VALUES: usize = MAX_RECORD_BYTES / "0,".len();
/// The `parquet` crate's default.
pub(super) const MAX_BATCH_ROWS: usize = 1024;
/// A shorter list adds too little to its row to be worth counting.
const MIN_COUNTED_BYTES: usize = 1 << 10;
/// The names that writers give to the inner parts of lists and maps, which JSON doesn't show.
const WRAPPERS: [&str; 10] =
    ["list", "element", "item", "array", "array_element", "bag", "key_value", "map", "key", "value"];

/// An exceeded limit, which travels through the `parquet` crate as the source of its error.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum LimitError {
    #[error("{}", too_long("it has a row"))]
    Row,
    #[error("it has a page larger than the limit of {} MiB: leave out its longest values", MAX_PAGE_BYTES >> 20)]
    Page,
}

impl LimitError {
    /// The limit that caused `error`, if one did.
    pub(super) fn source_of(error: &ParquetError) -> Option<Self> {
        let cause = error.source()?;
        let inner = || cause.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref();
        cause.downcast_ref().or_else(inner).copied()
    }
}

impl From<LimitError> for ParquetError {
    fn from(limit: LimitError) -> Self {
        Self::External(Box::new(limit))
    }
}

/// Measures every row's lists and maps, in the top-level columns that are read. Returns how many rows can be decoded at
/// once in bounded memory.
pub(super) fn batch_rows(group: &dyn RowGroupReader, is_read: impl Fn(usize) -> bool) -> Result<usize> {
    let (schema, mut longest_row, mut row_bytes) =
        (group.metadata().schema_descr(), 1, HashMap::<usize, usize>::new());
    for (index, column) in schema.columns().iter().enumerate() {
        if column.max_rep_level() > 0 && is_read(schema.get_column_root_idx(index)) {
            let pages = Box::new(BoundedLists {
                pages: group.get_column_page_reader(index)?,
                level_bits: column.max_rep_level().ilog2() + 1,
                values_in_row: 0,
            });
            let bytes_per_value = min_json_bytes(column);
            let mut add_row = |row, values: usize, text_bytes: usize| {
                let bytes = values.saturating_mul(bytes_per_value).saturating_add(text_bytes);
                if bytes >= MIN_COUNTED_BYTES {
                    let total = row_bytes.entry(row).or_default();
                    *total = total.saturating_add(bytes);
                    longest_row = longest_row.max(*total);
                }
                if longest_row > MAX_SKIPPED_BYTES { Err(LimitError::Row.into()) } else { Ok(()) }
            };
            match get_column_reader(column.clone(), pages) {
                ColumnReader::BoolColumnReader(it) => measure(it, |_| 0, &mut add_row),
                ColumnReader::Int32ColumnReader(it) => measure(it, |_| 0, &mut add_row),
                ColumnReader::Int64ColumnReader(it) => measure(it, |_| 0, &mut add_row),
                ColumnReader::Int96ColumnReader(it) => measure(it, |_| 0, &mut add_row),
                ColumnReader::FloatColumnReader(it) => measure(it, |_| 0, &mut add_row),
                ColumnReader::DoubleColumnReader(it) => measure(it, |_| 0, &mut add_row),
                ColumnReader::ByteArrayColumnReader(it) => measure(it, |value| value.len(), &mut add_row),
                ColumnReader::FixedLenByteArrayColumnReader(it) => {
                    measure(it, |value| value.len(), &mut add_row)
                }
            }?;
        }
    }
    Ok((MAX_RECORD_BYTES / 4 / longest_row).clamp(1, MAX_BATCH_ROWS))
}

/// The JSON bytes that a value takes besides its text: a comma, a digit or quote, and in a struct its name.
fn min_json_bytes(column: &ColumnDescriptor) -> usize {
    let in_list = column.path().parts().iter().skip(1).skip_while(|it| !WRAPPERS.contains(&it.as_str()));
    let names = in_list.filter(|it| !WRAPPERS.contains(&it.as_str()));
    "0,".len() + names.map(|name| name.len() + r#""":"#.len()).sum::<usize>()
}

/// Gives `add_row` each row's number, its count of values, and their bytes of text.
fn measure<T: DataType>(
    mut column: ColumnReaderImpl<T>,
    text_bytes: impl Fn(&T::T) -> usize,
    add_row: &mut dyn FnMut(usize, usize, usize) -> Result<()>,
) -> Result<()> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for row in 0.. {
        match column.read_records(1, Some(&mut definitions), Some(&mut repetitions), &mut values)? {
            (_, _, 0) => break,
            (_, _, levels) => add_row(row, levels, values.iter().map(&text_bytes).sum())?,
        }
        definitions.clear();
        repetitions.clear();
        values.clear();
    }
    Ok(())
}

/// A column's pages, which fail once a row has too many values. The `parquet` crate would decode that row whole.
struct BoundedLists {
    pages: Box<dyn PageReader>,
    level_bits: u32,
    /// Counted across pages, since a row may continue in the next one.
    values_in_row: usize,
}

impl BoundedLists {
    /// Reads repetition levels in Parquet's hybrid of runs and packed bits. Damage is left for the library to report.
    fn count(&mut self, mut levels: &[u8], mut left: usize) -> Result<()> {
        let bits = self.level_bits as usize;
        while let Some(header) = varint(&mut levels).filter(|_| left > 0) {
            let (count, is_packed) = ((header >> 1) as usize, header & 1 == 1);
            let length = if is_packed { count.saturating_mul(bits) } else { bits.div_ceil(8) };
            let run;
            (run, levels) = levels.split_at(length.min(levels.len()));
            let count = left.min(if is_packed { run.len() * 8 / bits } else { count });
            left -= count;
            if is_packed {
                for value in 0..count {
                    let is_set = |bit: usize| run[bit / 8] >> (bit % 8) & 1 == 1;
                    self.add((value * bits..(value + 1) * bits).any(is_set), 1)?;
                }
            } else if count > 0 {
                self.add(run.iter().any(|&byte| byte != 0), count)?;
            }
        }
        Ok(())
    }

    /// A level of zero begins a row, and any other continues it.
    fn add(&mut self, continues_row: bool, count: usize) -> Result<()> {
        self.values_in_row = if continues_row { self.values_in_row + count } else { 1 };
        if self.values_in_row > MAX_ROW_VALUES { Err(LimitError::Row.into()) } else { Ok(()) }
    }
}

impl PageReader for BoundedLists {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = self.pages.get_next_page()?;
        match &page {
            Some(Page::DataPage { buf, num_values, rep_level_encoding: Encoding::RLE, .. }) => {
                // Skip the length that precedes the levels.
                self.count(buf.get(size_of::<u32>()..).unwrap_or_default(), *num_values as usize)?;
            }
            Some(Page::DataPageV2 { buf, num_values, .. }) => self.count(buf, *num_values as usize)?,
            // In the obsolete encoding, each level takes room in the page.
            _ => {}
        }
        Ok(page)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for BoundedLists {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

/// A file that refuses a page whose header states too large a size. The `parquet` crate doesn't expose page headers,
/// but it reads each through a new [`HeaderReader`], which checks it.
///
/// It reads by offset, so that threads can share it.
pub(super) struct BoundedPages {
    file: Arc<File>,
    size: u64,
}

impl BoundedPages {
    pub(super) fn new(file: File, size: u64) -> Self {
        Self { file: Arc::new(file), size }
    }
}

impl Length for BoundedPages {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for BoundedPages {
    type T = HeaderReader;

    fn get_read(&self, offset: u64) -> Result<HeaderReader> {
        Ok(HeaderReader {
            bytes: BufReader::new(FileAt { file: Arc::clone(&self.file), offset }),
            is_checked: false,
        })
    }

    fn get_bytes(&self, offset: u64, length: usize) -> Result<Bytes> {
        let available = self.size.saturating_sub(offset);
        if length as u64 > available {
            return Err(ParquetError::EOF(format!("Expected to read {length} bytes, read only {available}")));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes.into())
    }
}

struct FileAt {
    file: Arc<File>,
    offset: u64,
}

impl Read for FileAt {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&read| self.offset += read as u64)
    }
}

pub(super) struct HeaderReader {
    bytes: BufReader<FileAt>,
    /// The check waits for the first read, since the `parquet` crate also asks for readers that it never uses.
    is_checked: bool,
}

impl Read for HeaderReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // In Thrift's compact form: the page's type and its unpacked size, each marked 0x15 and doubled.
        if !std::mem::replace(&mut self.is_checked, true)
            && let [0x15, 0 | 4 | 6, 0x15, size @ ..] = self.bytes.fill_buf()?
            && varint(&mut &*size).is_some_and(|doubled| doubled / 2 > MAX_PAGE_BYTES)
        {
            return Err(io::Error::other(LimitError::Page));
        }
        self.bytes.read(buffer)
    }
}

/// Takes an unsigned LEB128 number from the start of `bytes`.
fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|&byte| byte < 0x80)? + 1;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().rev().fold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f)))
}
