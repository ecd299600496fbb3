//! Follows an output file that has been renamed, or copied and truncated, as logrotate does.
//!
//! Marks keep counting through all the files, and [`FileStart`] says at which mark the current one starts. At a
//! rotation the job must find the mark at which the rotated files end. It has two sources for that:
//!
//! - The rotated file, if it can be found and read. It also shows which lines `copytruncate` lost between its copying
//!   and its truncating, and those are written again.
//! - What the job knows that it has written: from memory while it runs, and from a [`SyncHint`] after a crash.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::retrying_publisher::RetryingPublisher;
use crate::api::connector::{ENDING_BYTES, FileEnd};
use crate::checkpoint::{FileStart, OutputState, staged_bytes};
use crate::error::Result;
use crate::state::storage::{FileRef, Files};
use crate::time::ProcessingTime;

/// A file's modification time comes from a coarser clock than ours, or from a file server's.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

impl FileStart {
    pub(super) fn offset_of(&self, mark: u64) -> u64 {
        self.offset + mark.saturating_sub(self.mark)
    }

    /// The mark at the end of a file of this length. `None` if the file ends within its header.
    pub(super) fn mark_at(&self, length: u64) -> Option<u64> {
        Some(self.mark + length.checked_sub(self.offset)?)
    }

    /// The mark of the file's first line, which follows a header of this length.
    fn first_line_mark(&self, header_bytes: u64) -> u64 {
        self.mark_at(header_bytes).unwrap_or(self.mark)
    }

    /// No rotated copy of the file can have been modified before this.
    pub(super) fn earliest_change(&self) -> SystemTime {
        let began = self.at.map_or(0, |at| at.unix_millis());
        UNIX_EPOCH + Duration::from_millis(began.max(0).unsigned_abs()).saturating_sub(CLOCK_SLACK)
    }

    /// Of the `bytes` that start at `mark`, those that belong in the current file, with their offset there.
    pub(super) fn clip<'a>(&self, mark: u64, bytes: &'a [u8]) -> (u64, &'a [u8]) {
        (self.offset_of(mark), &bytes[self.mark.saturating_sub(mark).min(bytes.len() as u64) as usize..])
    }
}

/// Names the last staged file that has been synced to an output file. A checkpoint records that only a second later.
#[derive(Serialize, Deserialize)]
struct SyncHint {
    version: u32,
    rotations: u64,
    last: String,
}

impl SyncHint {
    const VERSION: u32 = 1;

    /// The mark after the file that the hint names, if that is further than `output` knows.
    fn read(client: &RetryingPublisher, output: &OutputState, files: &Files) -> Option<u64> {
        let json = files.with_path(&hint_file_name(client), |disk, path| disk.read_current(path)).ok()?;
        let it: Self = serde_json::from_slice(&json).ok()?;
        let (from, file) = output.staged_files().find(|(_, file)| file.name == it.last)?;
        // A later rotation may have found that the last lines were lost.
        let is_current = it.version == Self::VERSION && it.rotations >= output.start.rotations;
        Some(from + staged_bytes(file)).filter(|&mark| is_current && mark > output.committed)
    }
}

pub(super) fn hint_file_name(client: &RetryingPublisher) -> String {
    let owner = format!("{} {} {:?}", client.context.mark_name, client.context.process, client.factory.file);
    format!("progress-{:016x}", xxh3_64(owner.as_bytes()))
}

pub(super) fn write_sync_hint(client: &RetryingPublisher, start: &FileStart, last: &FileRef, files: &Files) {
    let hint = SyncHint { version: SyncHint::VERSION, rotations: start.rotations, last: last.name.clone() };
    // An error is ignored. If the disk fails, the next checkpoint says so.
    _ = files
        .with_path(&hint_file_name(client), |disk, path| disk.replace(path, &serde_json::to_vec(&hint)?));
}

/// A rotation that has been detected, and where the new file starts.
pub(super) struct Rotation {
    start: FileStart,
    at: ProcessingTime,
    /// Whether anything but the file's being empty shows that it was rotated.
    pub(super) has_evidence: bool,
    /// Whether the job's earlier lines were found in a rotated file, or the job has already begun the new one.
    pub(super) is_found: bool,
    caveat: &'static str,
}

impl Rotation {
    /// At a start: checks a file that is not as the checkpoint left it, or is blank. `None` if it was not rotated.
    pub(super) fn at_start(
        client: &mut RetryingPublisher,
        output: &OutputState,
        files: &Files,
    ) -> Result<Option<Self>> {
        if output.file != client.factory.file || client.publisher.as_file().is_none() {
            return Ok(None);
        }
        let hinted = SyncHint::read(client, output, files);
        let known = hinted.unwrap_or(output.committed).max(output.start.mark);
        let rotated = RotatedFiles::find(client, output, known, files)?;
        let Some(file) = client.publisher.as_file() else { return Ok(None) };
        let (header, has_evidence) = (file.header_bytes(), rotated.is_read || hinted.is_some());
        if file.is_blank()? {
            let caveat = match rotated.is_read || rotated.end_mark == output.end() {
                true => "",
                false => {
                    " The old file could not be read, and may end with some of the lines that come next."
                }
            };
            let first_line = output.start.first_line_mark(header);
            let had_lines = rotated.end_mark > first_line || has_evidence || !output.tail.is_empty();
            let is_rotated = had_lines || file.length()? < output.start.offset_of(output.committed);
            let rotation = Self::at(rotated.end_mark, header, client, output);
            let is_found = rotated.is_read;
            return Ok(is_rotated.then_some(Self { has_evidence, is_found, caveat, ..rotation }));
        }
        // The job may have begun the new file, and crashed before a checkpoint recorded that.
        let current = file.end()?;
        let waiting = output.staged_files().map(|(mark, _)| mark).filter(|&mark| mark >= output.committed);
        for mark in [rotated.end_mark].into_iter().chain(waiting) {
            let start = FileStart { mark, offset: header, ..output.start };
            if end_mark_of(&current, &start, output, files)?.is_some() {
                return Ok(Some(Self::at(mark, header, client, output)));
            }
        }
        Ok(None)
    }

    /// Checks a file whose length has changed under the job, which had written up to the mark `known`.
    pub(super) fn while_running(
        client: &mut RetryingPublisher,
        output: &OutputState,
        known: u64,
        files: &Files,
    ) -> Result<Option<Self>> {
        let Some(file) = client.publisher.as_file() else { return Ok(None) };
        if !file.is_blank()? {
            return Ok(None);
        }
        let (header, was_truncated) = (file.header_bytes(), file.is_same_file());
        let rotated = RotatedFiles::find(client, output, known, files)?;
        let first_line = output.start.first_line_mark(header);
        let (end_mark, caveat) = match () {
            () if rotated.is_read || !was_truncated || known == output.oldest_mark() => {
                (rotated.end_mark, "")
            }
            // The copy was made before the file's first line was written.
            () if rotated.is_newest_blank && first_line >= output.oldest_mark() => (first_line, ""),
            () => (
                known,
                " Its copy could not be read, so any line written between the copying and the truncating is lost. \
                 Rotate it by renaming, or keep the newest copy beside it, plain or in gzip.",
            ),
        };
        Ok(Some(Self { caveat, ..Self::at(end_mark, header, client, output) }))
    }

    pub(super) fn at(mark: u64, offset: u64, client: &RetryingPublisher, old: &OutputState) -> Self {
        let (rotations, at) = (old.start.rotations + 1, client.context.clock.now());
        let start = FileStart { mark, offset, rotations, at: Some(at) };
        Self { start, at, has_evidence: true, is_found: true, caveat: "" }
    }

    /// Writes the new file's header, and notifies the user.
    pub(super) fn begin_file(&self, client: &mut RetryingPublisher) -> Result<()> {
        if client.publisher.mark()? == Some(0) {
            client.publisher.adopt()?;
            client.publisher.sync()?;
        }
        let file = client.factory.file.as_deref().unwrap_or_default();
        let notice = format!("{file} has been rotated, and the output goes on in a new file.{}", self.caveat);
        client.context.notify(notice);
        Ok(())
    }

    pub(super) fn apply_to(&self, output: &mut OutputState) {
        output.seek(self.start.mark, self.at);
        output.retained.clear();
        output.tail.clear();
        output.start = self.start;
    }
}

/// What the rotated files, which came before the current one, hold.
struct RotatedFiles {
    /// The mark up to which they have whole lines.
    end_mark: u64,
    /// Whether that mark was read from the files. Otherwise it is what the job knew.
    is_read: bool,
    is_newest_blank: bool,
}

impl RotatedFiles {
    fn find(client: &mut RetryingPublisher, output: &OutputState, known: u64, files: &Files) -> Result<Self> {
        let mut rotated = Self { end_mark: known, is_read: false, is_newest_blank: false };
        let has_choice = output.oldest_mark() < output.end();
        let Some(file) = client.publisher.as_file().filter(|_| has_choice) else { return Ok(rotated) };
        let (header, since) = (file.header_bytes(), output.start.earliest_change());
        // A file with only a header could be any of the job's files.
        let end_mark = |copy: &FileEnd, start: &FileStart| match copy.length > header {
            true => end_mark_of(copy, start, output, files),
            false => Ok(None),
        };
        // An error stops the search, and is met again below.
        let mut copies =
            file.rotated_copies(since, |copy| !matches!(end_mark(copy, &output.start), Ok(None)));
        rotated.is_newest_blank = copies.first().is_some_and(|copy| copy.length <= header);
        if let Some(mark) = copies.last().map(|copy| end_mark(copy, &output.start)).transpose()?.flatten() {
            (rotated.end_mark, rotated.is_read) = (mark, true);
            copies.pop();
        }
        // The file may have been rotated more than once since the checkpoint.
        for copy in copies.iter().rev() {
            let start = FileStart { mark: rotated.end_mark, offset: header, ..output.start };
            if let Some(mark) = end_mark(copy, &start)? {
                (rotated.end_mark, rotated.is_read) = (mark, true);
            }
        }
        Ok(rotated)
    }
}

/// The mark after a file's last whole line, if the file has some of the output and began at `start`.
fn end_mark_of(
    file: &FileEnd,
    start: &FileStart,
    output: &OutputState,
    files: &Files,
) -> Result<Option<u64>> {
    let is_possible = |mark: &u64| *mark > start.mark && (output.oldest_mark()..=output.end()).contains(mark);
    let Some(mark) = start.mark_at(file.length).filter(is_possible) else { return Ok(None) };
    let before = output.bytes_before(mark, files)?;
    let (_, written) = start.clip(mark.saturating_sub(before.len() as u64), &before);
    let cut_short = written.iter().rev().take_while(|&&byte| byte != b'\n').count();
    let fits = file.ending.ends_with(&written[written.len().saturating_sub(ENDING_BYTES)..]);
    Ok(fits.then_some(mark - cut_short as u64))
}
