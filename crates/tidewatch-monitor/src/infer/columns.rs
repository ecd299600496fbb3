//! Sampled records with all their fields, held by column, for when no rule says yet which fields matter.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use tidewatch_formats::time::{DateOrder, DateOrderDetector, TimeError, TimeParser, YearWindow};
use tidewatch_formats::{BinaryFormat, Revision, Syntax, for_each_record, in_temporary_folder};

use super::arrays;
use super::column::Column;
use crate::error::{Error, Result};
use crate::input::{self, InputFile, InputOpener, SAMPLED_FILES};
use crate::spec::SourceOptions;
use crate::watch::{Formats, Selection, now};

pub(super) const MOST_FIELDS: usize = 500;
const MOST_CELLS: usize = 2_000_000;
const MOST_ROWS: usize = 48_000;
/// Consecutive first blocks show whole cases. Every so many later ones add values that come only there, as ends may.
const FIRST_BLOCKS: usize = 64;
const LATER_STRIDE: usize = 64;
const MOST_BLOCKS: usize = 1_024;
const MOST_PIPED_BYTES: u64 = 32 << 20;

/// The files to sample. They can be read more than once, as when a pattern is tried on them.
pub(super) struct SampledFiles {
    /// Each with whether it is only the start of a pipe.
    files: Vec<(InputFile, bool)>,
    are_all: bool,
}

impl SampledFiles {
    pub(super) fn of(source: &SourceOptions) -> Result<Self> {
        let all =
            [input::find(&source.inputs, &source.sheets, None)?, input::sample_tables(source)?].concat();
        let are_all = all.len() <= SAMPLED_FILES;
        let files = all.into_iter().take(SAMPLED_FILES).map(|file| match file.size {
            Some(_) => Ok((file, false)),
            None => copy_start(&file).map_err(|error| Error::input(&file.name, error)),
        });
        Ok(Self { files: files.collect::<Result<_>>()?, are_all })
    }
}

/// Copies the start of a pipe to a temporary file, and says whether more follows.
fn copy_start(pipe: &InputFile) -> io::Result<(InputFile, bool)> {
    let mut bytes: Box<dyn Read> = match &pipe.path {
        Some(path) => Box::new(File::open(path)?),
        None => Box::new(io::stdin()),
    };
    let (mut copy, mut start) = (tempfile::NamedTempFile::new().map_err(in_temporary_folder)?, Vec::new());
    bytes.by_ref().take(8).read_to_end(&mut start)?;
    // A workbook or a Parquet file has its index at its end.
    let most = if BinaryFormat::of(&start).is_some() { u64::MAX } else { MOST_PIPED_BYTES };
    let size = io::copy(&mut start.chain(bytes).take(most), &mut copy)?;
    let path = Some(copy.path().to_owned());
    Ok((InputFile { path, size: Some(size), _temporary: Some(Arc::new(copy)), ..pipe.clone() }, size == most))
}

#[derive(Default)]
pub(super) struct ColumnSample {
    pub(super) rows: usize,
    /// The rows from the start of a file, where no record between two others is missing.
    pub(super) first_rows: Vec<usize>,
    pub(super) is_whole: bool,
    pub(super) columns: Vec<Column>,
    by_name: HashMap<String, usize>,
    /// If the first file was read as a table, which is what any text passes for: its first lines.
    pub(super) table: Option<TableText>,
    pub(super) has_other_bytes: bool,
}

pub(super) struct TableText {
    pub(super) has_header: bool,
    pub(super) text: String,
}

impl ColumnSample {
    /// Its columns hold no times until [`Self::read_times`].
    pub(super) fn take(sampled: &SampledFiles, source: &SourceOptions) -> Result<Self> {
        let formats = Formats::new(Selection::default(), source.pattern.as_deref(), Revision::Second)?;
        let encoding = tidewatch_formats::encoding(source.encoding.as_deref())?;
        let opener = InputOpener { encoding, formats: &formats, times: &time_parser(source)? };
        let (file_count, mut cells) = (sampled.files.len(), 0);
        let mut sample = Self { is_whole: sampled.are_all, ..Self::default() };
        for (index, (file, is_cut)) in sampled.files.iter().enumerate() {
            let (layout, failure) = opener.sample(file, false, |layout, number, _, block| {
                // In thirds of one file's share. Two are for its start.
                let used =
                    (cells * 3 * file_count / MOST_CELLS).max(sample.rows * 3 * file_count / MOST_ROWS);
                let number = number as usize;
                let is_early = number == 0 || number < FIRST_BLOCKS / file_count && used < 3 * index + 2;
                sample.is_whole &= is_early;
                if let (Syntax::Delimited(columns), 0, 0) = (&layout.syntax, index, number) {
                    let text = String::from_utf8_lossy(block).into_owned();
                    sample.table = Some(TableText { has_header: columns.header.is_some(), text });
                }
                if is_early || number.is_multiple_of(LATER_STRIDE) {
                    sample.has_other_bytes |= str::from_utf8(block).is_err();
                    for_each_record(&formats.schema, layout, block, |fields| {
                        arrays::for_each_item(fields, source.each.as_deref(), &mut |fields, of_item| {
                            // One block may be a whole array, of any length.
                            if cells < 2 * MOST_CELLS {
                                cells += fields.len();
                                sample.first_rows.extend(is_early.then_some(sample.rows));
                                sample.add(fields, of_item);
                            } else {
                                sample.is_whole = false;
                            }
                        });
                    });
                }
                is_early || number < MOST_BLOCKS / file_count && used < 3 * (index + 1)
            })?;
            if source.each.is_some() && matches!(layout.syntax, Syntax::Delimited(_)) {
                return Err(Error::Usage(format!(
                    "--each is for JSON, Avro and Parquet, and {} is a table",
                    file.name
                )));
            }
            failure.filter(|_| !is_cut).map_or(Ok(()), Err)?;
            sample.is_whole &= !is_cut;
        }
        for column in &mut sample.columns {
            column.is_of_table = sample.table.is_some();
            column.find_shape();
        }
        Ok(sample)
    }

    /// The first `of_item` fields are an array item's own.
    fn add(&mut self, fields: &[(String, String)], of_item: usize) {
        for (index, (name, value)) in fields.iter().enumerate() {
            let mut column = self.by_name.get(name).copied();
            if column.is_none() && self.columns.len() < MOST_FIELDS {
                column = Some(*self.by_name.entry(name.clone()).or_insert(self.columns.len()));
                self.columns.push(Column::new(name, index < of_item));
            }
            if let Some(column) = column.filter(|_| !value.is_empty()) {
                self.columns[column].put(self.rows, value);
            }
        }
        self.rows += 1;
    }

    pub(super) fn read_times(&mut self, times: &TimeParser) {
        self.columns.iter_mut().for_each(|column| column.read_times(times));
        // Beside a real time, a number with no telling name is more likely an id or a counter.
        if self.columns.iter().any(|it| it.holds_times() && !it.is_bare_number()) {
            self.columns.iter_mut().filter(|it| it.is_bare_number()).for_each(|it| it.times.clear());
        }
    }
}

pub(super) fn time_parser(source: &SourceOptions) -> Result<TimeParser> {
    let mut times = TimeParser::new(source.time_zone.as_deref(), source.time_format.as_deref())?;
    // Any year shows which fields are times.
    times.year_window = Some(YearWindow::written_at(now()));
    Ok(times)
}

/// What these columns show of the order of day and month. `times` must not have an order from other columns.
pub(super) fn date_order<'a>(
    columns: impl IntoIterator<Item = &'a Column>,
    times: &TimeParser,
) -> Result<Option<DateOrder>, String> {
    let mut evidence = DateOrderDetector::default();
    for text in unordered_dates(columns) {
        if let Err(TimeError::AmbiguousOrder(date)) = times.read(text) {
            evidence.observe(date, text);
        }
    }
    evidence.resolve()
}

/// The orders under which all the dates can be read.
pub(super) fn possible_orders(columns: &[Column], times: &TimeParser) -> Vec<DateOrder> {
    let is_unordered = |text: &&str| matches!(times.read(text), Err(TimeError::AmbiguousOrder(_)));
    let dates = Vec::from_iter(unordered_dates(columns).filter(is_unordered));
    let reads_all = |order: &DateOrder| {
        let mut times = times.clone();
        times.date_order = Some(*order);
        dates.iter().all(|text| times.read(text).is_ok())
    };
    [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd].into_iter().filter(reads_all).collect()
}

/// The values that may be dates such as `1/3/26`. A version such as `1.2.10` would pass for one.
fn unordered_dates<'a>(columns: impl IntoIterator<Item = &'a Column>) -> impl Iterator<Item = &'a str> {
    let values = columns.into_iter().flat_map(|column| &column.values).map(|(text, _)| text.as_str());
    values.filter(|text| {
        text.starts_with(|it: char| it.is_ascii_digit()) && (text.len() >= 8 || text.contains('/'))
    })
}
