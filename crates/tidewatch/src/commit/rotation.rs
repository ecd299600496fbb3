//! Goes on with an output file that has been renamed, or copied and truncated, as logrotate does.
//!
//! Marks keep counting through all the files, and [`FileStart`] says at which mark the current one starts. The question at a
//! rotation is how far the earlier files go. There are two sources for that:
//!
//! - The rotated file, if it can be found and read. It also shows the lines that `copytruncate` lost between its copying and
//!   its truncating, which are then written again.
//! - What the job knows to have written: in memory while it runs, and after a crash from a small file in the state.

use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::publisher::RetryingPublisher;
use super::retention::staged_bytes;
use crate::api::connector::{ENDING_BYTES, FileEnd};
use crate::checkpoint::{FileStart, Output, StateFolder};
use crate::error::Result;
use crate::state::storage::{FileRef, Files};
use crate::time::ProcessingTime;

/// A file's time comes from a coarser clock than ours, or from a file server's.
const CLOCK_SLACK: Duration = Duration::from_secs(2);

impl FileStart {
    pub(super) fn offset_of(&self, mark: u64) -> u64 {
        self.offset + mark.saturating_sub(self.mark)
    }

    /// `None` if a file of this length ends before its first record.
    pub(super) fn mark_at(&self, length: u64) -> Option<u64> {
        Some(self.mark + length.checked_sub(self.offset)?)
    }

    /// Of the bytes at `mark`, those that are in this file, with their offset there.
    pub(super) fn clip<'a>(&self, mark: u64, bytes: &'a [u8]) -> (u64, &'a [u8]) {
        (self.offset_of(mark), &bytes[self.mark.saturating_sub(mark).min(bytes.len() as u64) as usize..])
    }
}

/// The last staged file that has been synced to an output file. A checkpoint records that only a second later.
#[derive(Serialize, Deserialize)]
struct Progress {
    version: u32,
    rotations: u64,
    last: String,
}

impl Progress {
    const VERSION: u32 = 1;

    fn file_name(link: &RetryingPublisher) -> String {
        let owner = format!("{} {} {:?}", link.context.mark_name, link.context.process, link.factory.file);
        format!("progress-{:016x}", xxh3_64(owner.as_bytes()))
    }

    /// The mark that it stands for, if that is news to `output`.
    fn read(link: &RetryingPublisher, output: &Output, files: &Files) -> Option<u64> {
        let json = files.act(&Self::file_name(link), |disk, path| disk.read_current(path)).ok()?;
        let it: Self = serde_json::from_slice(&json).ok()?;
        let (from, file) = output.staged_files().find(|(_, file)| file.name == it.last)?;
        // A later rotation may have found that the last lines were lost.
        let is_current = it.version == Self::VERSION && it.rotations >= output.start.rotations;
        Some(from + staged_bytes(file)).filter(|&mark| is_current && mark > output.published)
    }
}

pub(super) fn note_progress(
    link: &RetryingPublisher,
    start: &FileStart,
    last: &FileRef,
    folder: &StateFolder,
) {
    let progress =
        Progress { version: Progress::VERSION, rotations: start.rotations, last: last.name.clone() };
    // Only a hint. If the disk fails, the next checkpoint says so.
    _ = folder
        .files
        .act(&Progress::file_name(link), |disk, path| disk.replace(path, &serde_json::to_vec(&progress)?));
}

pub(super) struct Rotation {
    start: FileStart,
    at: ProcessingTime,
    /// Whether anything but the file's being empty shows that it was rotated.
    pub(super) is_traced: bool,
    /// Whether the job's earlier lines were found in another file, or it has begun the new one.
    pub(super) is_found: bool,
    remark: &'static str,
}

impl Rotation {
    /// For a file that is not as the checkpoint left it, or that had no line then. `None` if it was not rotated.
    pub(super) fn while_down(
        link: &mut RetryingPublisher,
        output: &Output,
        files: &Files,
    ) -> Result<Option<Self>> {
        if output.file != link.factory.file || link.publisher.as_file().is_none() {
            return Ok(None);
        }
        let noted = Progress::read(link, output, files);
        let known = noted.unwrap_or(output.published).max(output.start.mark);
        let earlier = Earlier::find(link, output, known, files)?;
        let Some(file) = link.publisher.as_file() else { return Ok(None) };
        let (header, is_traced) = (file.header_bytes(), earlier.is_read || noted.is_some());
        if file.is_blank()? {
            let remark = match earlier.is_read || earlier.reach == output.end() {
                true => "",
                false => {
                    " The old file could not be read, and may end with some of the lines that come next."
                }
            };
            let had_lines = earlier.reach > output.start.mark || is_traced || !output.tail.is_empty();
            let is_rotated = had_lines || file.length()? < output.start.offset_of(output.published);
            let rotation = Self::at(earlier.reach, header, link, output, is_traced, remark);
            return Ok(is_rotated.then_some(Self { is_found: earlier.is_read, ..rotation }));
        }
        // The job has begun the new file, and did not live to record it.
        let current = file.end()?;
        let waiting = output.staged_files().map(|(mark, _)| mark).filter(|&mark| mark >= output.published);
        for mark in [earlier.reach].into_iter().chain(waiting) {
            if reach_of(&current, &FileStart { mark, offset: header, ..output.start }, output, files)?
                .is_some()
            {
                return Ok(Some(Self::at(mark, header, link, output, true, "")));
            }
        }
        Ok(None)
    }

    /// For a file that has not the length that the job left it with, having written up to `known`.
    pub(super) fn while_running(
        link: &mut RetryingPublisher,
        output: &Output,
        known: u64,
        files: &Files,
    ) -> Result<Option<Self>> {
        let Some(file) = link.publisher.as_file() else { return Ok(None) };
        if !file.is_blank()? {
            return Ok(None);
        }
        let (header, was_truncated) = (file.header_bytes(), file.is_the_one_last_written());
        let earlier = Earlier::find(link, output, known, files)?;
        let first_line = output.start.mark_at(header).unwrap_or(output.start.mark);
        let (reach, remark) = match () {
            () if earlier.is_read || !was_truncated || known == output.oldest_mark() => (earlier.reach, ""),
            // The copy was made before the file's first line.
            () if earlier.is_newest_blank && first_line >= output.oldest_mark() => (first_line, ""),
            () => (
                known,
                " Its copy could not be read, so any line written between the copying and the truncating is lost. \
                 Rotate it by renaming, or keep the newest copy beside it, plain or in gzip.",
            ),
        };
        Ok(Some(Self::at(reach, header, link, output, true, remark)))
    }

    fn at(
        mark: u64,
        offset: u64,
        link: &RetryingPublisher,
        old: &Output,
        is_traced: bool,
        remark: &'static str,
    ) -> Self {
        let (rotations, at) = (old.start.rotations + 1, link.context.clock.now());
        Self {
            start: FileStart { mark, offset, rotations, at: Some(at) },
            at,
            is_traced,
            is_found: true,
            remark,
        }
    }

    /// Gives the new file its header, and tells the user.
    pub(super) fn begin_file(&self, link: &mut RetryingPublisher) -> Result<()> {
        if link.publisher.mark()? == Some(0) {
            link.publisher.adopt()?;
            link.publisher.sync()?;
        }
        let file = link.factory.file.as_deref().unwrap_or_default();
        link.context
            .notify(format!("{file} has been rotated, and the output goes on in a new file.{}", self.remark));
        Ok(())
    }

    pub(super) fn apply_to(&self, output: &mut Output) {
        output.seek(self.start.mark, self.at);
        output.retained.clear();
        output.tail.clear();
        output.start = self.start;
    }
}

/// What the files before the current one hold.
struct Earlier {
    /// The mark up to which they have whole lines.
    reach: u64,
    /// Whether that was read from them.
    is_read: bool,
    is_newest_blank: bool,
}

impl Earlier {
    fn find(link: &mut RetryingPublisher, output: &Output, known: u64, files: &Files) -> Result<Self> {
        let mut earlier = Self { reach: known, is_read: false, is_newest_blank: false };
        let has_choice = output.oldest_mark() < output.end();
        let Some(file) = link.publisher.as_file().filter(|_| has_choice) else { return Ok(earlier) };
        let (header, began) = (file.header_bytes(), output.start.at.map_or(0, |at| at.unix_millis()));
        let since =
            UNIX_EPOCH + Duration::from_millis(began.max(0).unsigned_abs()).saturating_sub(CLOCK_SLACK);
        // A file with only a header could be any of the job's files.
        let reach = |copy: &FileEnd, start: &FileStart| match copy.length > header {
            true => reach_of(copy, start, output, files),
            false => Ok(None),
        };
        // An error stops the search, and is met again below.
        let mut copies = file.rotated_copies(since, |copy| !matches!(reach(copy, &output.start), Ok(None)));
        earlier.is_newest_blank = copies.first().is_some_and(|copy| copy.length <= header);
        if let Some(mark) = copies.last().map(|copy| reach(copy, &output.start)).transpose()?.flatten() {
            (earlier.reach, earlier.is_read) = (mark, true);
            copies.pop();
        }
        // The file may have been rotated more than once since the checkpoint.
        for copy in copies.iter().rev() {
            if let Some(mark) =
                reach(copy, &FileStart { mark: earlier.reach, offset: header, ..output.start })?
            {
                (earlier.reach, earlier.is_read) = (mark, true);
            }
        }
        Ok(earlier)
    }
}

/// The mark after a file's last whole line, if the file has some of the output and began at `start`.
fn reach_of(file: &FileEnd, start: &FileStart, output: &Output, files: &Files) -> Result<Option<u64>> {
    let is_possible = |mark: &u64| *mark > start.mark && (output.oldest_mark()..=output.end()).contains(mark);
    let Some(mark) = start.mark_at(file.length).filter(is_possible) else { return Ok(None) };
    let before = output.bytes_before(mark, files)?;
    let (_, written) = start.clip(mark.saturating_sub(before.len() as u64), &before);
    let cut_short = written.iter().rev().take_while(|&&byte| byte != b'\n').count();
    let fits = file.ending.ends_with(&written[written.len().saturating_sub(ENDING_BYTES)..]);
    Ok(fits.then_some(mark - cut_short as u64))
}
