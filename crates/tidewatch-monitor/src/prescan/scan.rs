//! The first pass: cuts the inputs into blocks, and finds each block's range of times.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use encoding_rs::Encoding;
use tidewatch_formats::time::{TimeParser, YearlessDays};
use tidewatch_formats::{BlockSplitter, DetectedLayout, Layout, Revision};

use super::catalog::{Catalog, Input};
use super::span::{SpanFinder, TimeEvidence};
use super::threads::on_threads;
use crate::decode::{Block, Part};
use crate::error::{Error, Result};
use crate::infer::check_table;
use crate::input::{BlockLocation, BlockReader, InputFile, InputOpener, Pass, Progress, Spool};
use crate::watch::Formats;

/// Scans the inputs on `threads` threads. If their dates need it, it also sets the order of day and month in `times`
/// and each input's year, and scans again.
pub(crate) fn scan(
    files: Vec<InputFile>,
    encoding: &'static Encoding,
    formats: &Arc<Formats>,
    times: &mut TimeParser,
    threads: usize,
    progress: &Arc<Progress>,
) -> Result<Catalog> {
    progress.begin(Pass::Scanning, files.iter().map(|file| file.size).sum());
    let scan = Scan {
        inputs: files
            .into_iter()
            .map(|file| ScanInput { file, detected: OnceLock::new(), splitter: Mutex::new(None) })
            .collect(),
        next_input: AtomicUsize::new(0),
        failed: AtomicBool::new(false),
        spool: Spool::default(),
        encoding,
        formats,
        times,
        progress,
    };
    let (blocks, evidence) =
        gather(on_threads(threads, || scan.work().inspect_err(|_| scan.failed.store(true, Relaxed)))?);
    // Every input has been opened by now, so each has a layout.
    let inputs = scan.inputs.into_iter().filter_map(|ScanInput { file, detected, .. }| {
        let DetectedLayout { layout, lines_above_header, guessed_header, sheet_note, .. } =
            detected.into_inner()?;
        let notes = sheet_note.into_iter().chain(file.note.clone()).collect();
        Some(Input { file, layout, lines_above_header, guessed_header, notes })
    });
    let mut catalog = Catalog { inputs: inputs.collect(), blocks, spool: scan.spool, dues: evidence.dues };

    let order = evidence.dates.resolve().map_err(Error::Usage)?;
    let lacks_years = !evidence.days.is_empty() && formats.schema.revision != Revision::First;
    if lacks_years {
        assign_years(&mut catalog.inputs, &evidence.days, times);
    }
    if order.is_some() || lacks_years {
        times.date_order = order.or(times.date_order);
        let (blocks, evidence) = rescan(&catalog, formats, times, threads, progress)?;
        (catalog.blocks, catalog.dues) = (blocks, evidence.dues);
    }
    catalog.blocks.sort_by_key(|block| (block.earliest, block.input, block.number));
    Ok(catalog)
}

fn gather(by_thread: Vec<(Vec<Block>, TimeEvidence)>) -> (Vec<Block>, TimeEvidence) {
    let (mut blocks, mut evidence) = (Vec::new(), TimeEvidence::default());
    for (more_blocks, more_evidence) in by_thread {
        blocks.extend(more_blocks);
        evidence.merge(more_evidence);
    }
    (blocks, evidence)
}

/// Dates the times that have no year. With `--year`, all inputs together begin in it. Otherwise each ends by its file's
/// date.
fn assign_years(inputs: &mut [Input], days: &BTreeMap<usize, YearlessDays>, times: &TimeParser) {
    let mut all = YearlessDays::default();
    days.values().for_each(|days| all.merge(days));
    let stated = times.year_start.map(|year_start| all.beginning_in(year_start));
    for (&index, days) in days {
        let Input { layout, file, notes, .. } = &mut inputs[index];
        layout.year_window = Some(stated.unwrap_or_else(|| days.ending_by(file.modified)));
        let date = if file.size.is_some() { "the file's date" } else { "today's date" };
        notes.extend(stated.is_none().then(|| {
            format!("Its times have no year, so that was taken from {date}; --year gives another.")
        }));
    }
}

struct ScanInput {
    file: InputFile,
    detected: OnceLock<DetectedLayout>,
    /// `None` before the input is opened and after its end, so that few files are open at once.
    splitter: Mutex<Option<BlockSplitter>>,
}

struct Scan<'a> {
    inputs: Vec<ScanInput>,
    next_input: AtomicUsize,
    failed: AtomicBool,
    spool: Spool,
    encoding: &'static Encoding,
    formats: &'a Arc<Formats>,
    times: &'a TimeParser,
    progress: &'a Arc<Progress>,
}

impl Scan<'_> {
    /// One thread's work. It takes inputs that no thread has begun, and then helps with the others. An input is cut
    /// under its lock, but its blocks are searched in parallel.
    fn work(&self) -> Result<(Vec<Block>, TimeEvidence)> {
        let (mut blocks, mut bytes) = (Vec::new(), Vec::new());
        let mut finder = SpanFinder::new(self.formats, self.times);
        let count = self.inputs.len();
        let unclaimed =
            std::iter::repeat_with(|| self.next_input.fetch_add(1, Relaxed)).take_while(|&it| it < count);
        for input in unclaimed.chain(0..count) {
            while !self.failed.load(Relaxed)
                && let Some(block) = self.next_block(input, &mut bytes, &mut finder)?
            {
                blocks.extend(block);
            }
        }
        Ok((blocks, finder.evidence))
    }

    fn next_block(
        &self,
        input: usize,
        bytes: &mut Vec<u8>,
        finder: &mut SpanFinder,
    ) -> Result<Option<impl Iterator<Item = Block> + use<>>> {
        let ScanInput { file, detected, splitter } = &self.inputs[input];
        let mut splitter = splitter.lock().unwrap_or_else(PoisonError::into_inner);
        let layout = match detected.get() {
            Some(detected) => &detected.layout,
            None if self.failed.load(Relaxed) => return Ok(None),
            None => {
                // Flag the failure while the lock is held, because a second try would consume more of a pipe.
                let (opened, found) = self.open(file).inspect_err(|_| self.failed.store(true, Relaxed))?;
                *splitter = Some(opened);
                &detected.get_or_init(|| found).layout
            }
        };
        let Some(mut open) = splitter.take() else { return Ok(None) };
        let cut = open.next(layout.framing, bytes).map_err(|cause| Error::input(&file.name, cause))?;
        let Some(cut) = cut else { return Ok(None) };
        *splitter = Some(open);
        drop(splitter);

        let location = match cut.file_offset {
            Some(offset) => BlockLocation::in_input(offset, bytes),
            None => self.spool.keep(bytes).map_err(|error| Error::input(&file.name, error))?,
        };
        let span = finder.span(input, layout, bytes, cut.first_line);
        let span = span.map_err(|cause| Error::input(&file.name, cause))?;
        Ok(Some(Block::listings(input, location, cut.number, cut.first_line, span)))
    }

    fn open(&self, file: &InputFile) -> Result<(BlockSplitter, DetectedLayout)> {
        let Self { encoding, formats, times, .. } = *self;
        let check = |name: &str, layout: &Layout| check_table(name, layout, &formats.selection);
        InputOpener { encoding, formats, times, check: &check }.open(file, false, self.progress)
    }
}

/// Finds the blocks' times again, now that their dates can be read.
fn rescan(
    catalog: &Catalog,
    formats: &Arc<Formats>,
    times: &TimeParser,
    threads: usize,
    progress: &Progress,
) -> Result<(Vec<Block>, TimeEvidence)> {
    progress.begin(Pass::Scanning, Some(catalog.bytes()));
    let next = AtomicUsize::new(0);
    let by_thread = on_threads(threads, || {
        let (mut finder, mut reader, mut blocks) =
            (SpanFinder::new(formats, times), BlockReader::default(), Vec::new());
        while let Some(block) = catalog.blocks.get(next.fetch_add(1, Relaxed)) {
            let Block { input, location, number, first_line, part, .. } = *block;
            if part != Part::Rest {
                let Input { layout, file, .. } = &catalog.inputs[input];
                let span = finder.span(input, layout, catalog.read(block, &mut reader)?, first_line);
                let span = span.map_err(|cause| Error::input(&file.name, cause))?;
                blocks.extend(Block::listings(input, location, number, first_line, span));
            }
            progress.add(block.location.length);
        }
        Ok((blocks, finder.evidence))
    })?;
    Ok(gather(by_thread))
}
