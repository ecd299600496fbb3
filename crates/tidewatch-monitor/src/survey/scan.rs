//! The quick first pass: cuts the inputs into blocks, and notes each block's span of time.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use encoding_rs::Encoding;

use super::catalog::{Block, Catalog, Input, Part};
use super::misfit;
use super::span::SpanFinder;
use super::threads::on_threads;
use crate::error::{Error, Result};
use crate::format::{Detected, Formats, Layout};
use crate::input::{BlockReader, Cutter, Opener, Origin, Place, Spool};
use crate::progress::{Pass, Progress};
use crate::time::{DateEvidence, TimeReader};

/// Also settles the order of day and month in `times`, if the input has dates that need it.
pub(crate) fn scan(
    origins: Vec<Origin>,
    encoding: &'static Encoding,
    formats: &Arc<Formats>,
    times: &mut TimeReader,
    threads: usize,
    progress: &Arc<Progress>,
) -> Result<Catalog> {
    progress.begin(Pass::Scanning, origins.iter().map(|origin| origin.size).sum());
    let scan = Scan {
        inputs: origins
            .into_iter()
            .map(|origin| Reading { origin, detected: OnceLock::new(), cutter: Mutex::new(None) })
            .collect(),
        next_input: AtomicUsize::new(0),
        failed: AtomicBool::new(false),
        spool: Spool::default(),
        encoding,
        formats,
        times,
        progress,
    };
    let (mut blocks, mut evidence) = (Vec::new(), DateEvidence::default());
    for (more_blocks, more_evidence) in
        on_threads(threads, || scan.work().inspect_err(|_| scan.failed.store(true, Relaxed)))?
    {
        blocks.extend(more_blocks);
        evidence.merge(more_evidence);
    }
    // Every input has been opened by now, so each has a layout.
    let inputs = scan.inputs.into_iter().filter_map(|Reading { origin, detected, .. }| {
        let Detected { layout, lines_above_header, guessed_header, sheet_note, .. } =
            detected.into_inner()?;
        Some(Input { origin, layout, lines_above_header, guessed_header, sheet_note })
    });
    let mut catalog = Catalog { inputs: inputs.collect(), blocks, spool: scan.spool };

    if let Some(order) = evidence.settle().map_err(Error::Usage)? {
        times.date_order = Some(order);
        catalog.blocks = rescan(&catalog, formats, times, threads, progress)?;
    }
    catalog.blocks.sort_by_key(|block| (block.earliest, block.input, block.number));
    Ok(catalog)
}

struct Reading {
    origin: Origin,
    detected: OnceLock<Detected>,
    /// `None` before the input is opened and after its end, so that few files are open at once.
    cutter: Mutex<Option<Cutter>>,
}

struct Scan<'a> {
    inputs: Vec<Reading>,
    next_input: AtomicUsize,
    failed: AtomicBool,
    spool: Spool,
    encoding: &'static Encoding,
    formats: &'a Arc<Formats>,
    times: &'a TimeReader,
    progress: &'a Arc<Progress>,
}

impl Scan<'_> {
    /// A thread takes inputs that nobody has begun, and then helps with the others'. Only cutting is one at a time.
    fn work(&self) -> Result<(Vec<Block>, DateEvidence)> {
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
        let Reading { origin, detected, cutter } = &self.inputs[input];
        let mut cutter = cutter.lock().unwrap_or_else(PoisonError::into_inner);
        let layout = match detected.get() {
            Some(detected) => &detected.layout,
            None if self.failed.load(Relaxed) => return Ok(None),
            None => {
                // Flagged while the lock is held, because a second try would read on in a pipe.
                let (opened, found) = self.open(origin).inspect_err(|_| self.failed.store(true, Relaxed))?;
                *cutter = Some(opened);
                &detected.get_or_init(|| found).layout
            }
        };
        let Some(mut open) = cutter.take() else { return Ok(None) };
        let Some(cut) =
            open.next(layout.framing, bytes).map_err(|cause| Error::input(&origin.name, cause))?
        else {
            return Ok(None);
        };
        *cutter = Some(open);
        drop(cutter);

        let place = match cut.file_offset {
            Some(offset) => Place::in_input(offset, bytes),
            None => self.spool.keep(bytes).map_err(|error| Error::input(&origin.name, error))?,
        };
        let span =
            finder.span(layout, bytes, cut.first_line).map_err(|cause| Error::input(&origin.name, cause))?;
        Ok(Some(Block::listings(input, place, cut.number, cut.first_line, span)))
    }

    fn open(&self, origin: &Origin) -> Result<(Cutter, Detected)> {
        let Self { encoding, formats, times, .. } = *self;
        let check = |name: &str, layout: &Layout| misfit::check_table(name, layout, &formats.selection);
        Opener { encoding, formats, times, check: &check }.open(origin, false, self.progress)
    }
}

/// Finds the spans again, now that the dates can be read.
fn rescan(
    catalog: &Catalog,
    formats: &Arc<Formats>,
    times: &TimeReader,
    threads: usize,
    progress: &Progress,
) -> Result<Vec<Block>> {
    progress.begin(Pass::Scanning, Some(catalog.bytes()));
    let next = AtomicUsize::new(0);
    let by_thread = on_threads(threads, || {
        let (mut finder, mut reader, mut blocks) =
            (SpanFinder::new(formats, times), BlockReader::default(), Vec::new());
        while let Some(block) = catalog.blocks.get(next.fetch_add(1, Relaxed)) {
            if block.part != Part::Rest {
                let Input { layout, origin, .. } = &catalog.inputs[block.input];
                let span = finder.span(layout, catalog.read(block, &mut reader)?, block.first_line);
                let span = span.map_err(|cause| Error::input(&origin.name, cause))?;
                blocks.extend(Block::listings(
                    block.input,
                    block.place,
                    block.number,
                    block.first_line,
                    span,
                ));
            }
            progress.add(block.place.length);
        }
        Ok(blocks)
    })?;
    Ok(by_thread.into_iter().flatten().collect())
}
