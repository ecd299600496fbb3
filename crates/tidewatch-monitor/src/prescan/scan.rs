//! The first pass: cuts the inputs into blocks, and finds each block's range of times.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tidewatch_formats::time::{TimeParser, YearlessDays};
use tidewatch_formats::{BlockSplitter, DetectedLayout, Revision};

use super::catalog::{Catalog, Input};
use super::on_threads;
use super::span::{PrescanFindings, SpanFinder};
use crate::decode::{Block, Part};
use crate::error::{Error, Result};
use crate::input::{BlockLocation, BlockReader, InputFile, InputOpener, Pass, Progress, Reading, Spool};
use crate::watch::{ExtractConfig, Watch};

/// Scans the inputs on `threads` threads. If their dates need it, it also sets the order of day and month in `watch`
/// and each input's year, and scans again.
pub(crate) fn scan(
    files: Vec<InputFile>,
    watch: &mut Watch,
    spool: Spool,
    threads: usize,
    progress: &Arc<Progress>,
) -> Result<Catalog> {
    progress.begin(Pass::Scanning, files.iter().map(|file| file.size).sum());
    let unopened = |file| ScanInput { file, detected: OnceLock::new(), splitter: Mutex::new(None) };
    let scan = Scan {
        inputs: files.into_iter().map(unopened).collect(),
        next_input: AtomicUsize::new(0),
        failed: AtomicBool::new(false),
        spool,
        watch,
        progress,
    };
    let by_thread = on_threads(threads, || scan.work().inspect_err(|_| scan.failed.store(true, Relaxed)))?;
    let PrescanFindings { blocks, dates, days, dues } = gather(by_thread);
    // Every input has been opened by now, so each has a layout.
    let inputs = scan.inputs.into_iter().filter_map(|ScanInput { file, detected, .. }| {
        let DetectedLayout { layout, lines_above_header, guessed_header, sheet_note, .. } =
            detected.into_inner()?;
        let notes = sheet_note.into_iter().chain(file.note.clone()).collect();
        Some(Input { file, layout, lines_above_header, guessed_header, notes })
    });
    let mut catalog = Catalog { inputs: inputs.collect(), blocks, spool: scan.spool, dues };

    let (config, order) = (&mut watch.config, dates.resolve().map_err(Error::Usage)?);
    let lacks_years = !days.is_empty() && config.formats.schema.revision != Revision::First;
    if lacks_years {
        assign_years(&mut catalog.inputs, &days, &config.times);
    }
    if order.is_some() || lacks_years {
        config.times.date_order = order.or(config.times.date_order);
        let found = rescan(&catalog, config, threads, progress)?;
        (catalog.blocks, catalog.dues) = (found.blocks, found.dues);
    }
    catalog.blocks.sort_by_key(|block| (block.earliest, block.input, block.number));
    Ok(catalog)
}

fn gather(by_thread: Vec<PrescanFindings>) -> PrescanFindings {
    by_thread.into_iter().fold(PrescanFindings::default(), PrescanFindings::merge)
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
        let note = format!("Its times have no year, so that was taken from {date}; --year gives another.");
        notes.extend(stated.is_none().then_some(note));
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
    watch: &'a Watch,
    progress: &'a Arc<Progress>,
}

impl Scan<'_> {
    /// One thread's work. It takes inputs that no thread has begun, and then helps with the others. An input is cut
    /// under its lock, but its blocks are searched in parallel.
    fn work(&self) -> Result<PrescanFindings> {
        let (mut finder, mut bytes) = (SpanFinder::new(&self.watch.config), Vec::new());
        let count = self.inputs.len();
        let unclaimed =
            std::iter::repeat_with(|| self.next_input.fetch_add(1, Relaxed)).take_while(|&it| it < count);
        for input in unclaimed.chain(0..count) {
            while self.scan_block(input, &mut bytes, &mut finder)? {}
        }
        Ok(finder.into_findings())
    }

    /// Cuts and searches an input's next block, or its next row group. Returns whether there was one.
    fn scan_block(&self, input: usize, bytes: &mut Vec<u8>, finder: &mut SpanFinder) -> Result<bool> {
        let ScanInput { file, detected, splitter } = &self.inputs[input];
        let mut splitter = splitter.lock().unwrap_or_else(PoisonError::into_inner);
        if self.failed.load(Relaxed) {
            return Ok(false);
        }
        let layout = match detected.get() {
            Some(detected) => &detected.layout,
            None => {
                let opened = InputOpener::of(self.watch).open(file, Reading::Whole, self.progress);
                // Flag the failure while the lock is held, because a second try would consume more of a pipe.
                let (opened, found) = opened.inspect_err(|_| self.failed.store(true, Relaxed))?;
                *splitter = Some(opened);
                &detected.get_or_init(|| found).layout
            }
        };
        let Some(mut open) = splitter.take() else { return Ok(false) };
        if let Some(mut group) = open.next_row_group() {
            *splitter = Some(open);
            drop(splitter);
            while !self.failed.load(Relaxed)
                && let Some(row) = group.next(bytes).map_err(|cause| Error::input(&file.name, cause))?
            {
                let location = self.spool.keep(bytes).map_err(|error| Error::input(&file.name, error))?;
                finder.add_block((input, &file.name, layout), location, row, row + 1, bytes)?;
            }
            return Ok(true);
        }
        let cut = open.next(layout.framing, bytes).map_err(|cause| Error::input(&file.name, cause))?;
        let Some(cut) = cut else { return Ok(false) };
        *splitter = Some(open);
        drop(splitter);

        let location = match cut.file_offset {
            Some(offset) => BlockLocation::in_input(offset, bytes),
            None => self.spool.keep(bytes).map_err(|error| Error::input(&file.name, error))?,
        };
        finder.add_block((input, &file.name, layout), location, cut.number, cut.first_line, bytes)?;
        Ok(true)
    }
}

/// Finds the blocks' times again, now that their dates can be read.
fn rescan(
    catalog: &Catalog,
    config: &ExtractConfig,
    threads: usize,
    progress: &Progress,
) -> Result<PrescanFindings> {
    progress.begin(Pass::Scanning, Some(catalog.bytes()));
    let next = AtomicUsize::new(0);
    let by_thread = on_threads(threads, || {
        let (mut finder, mut reader) = (SpanFinder::new(config), BlockReader::default());
        while let Some(block) = catalog.blocks.get(next.fetch_add(1, Relaxed)) {
            let Block { input, location, number, first_line, part, .. } = *block;
            if part != Part::Rest {
                let Input { layout, file, .. } = &catalog.inputs[input];
                let bytes = catalog.read(block, &mut reader)?;
                finder.add_block((input, &file.name, layout), location, number, first_line, bytes)?;
            }
            progress.add(location.length);
        }
        Ok(finder.into_findings())
    })?;
    Ok(gather(by_thread))
}
