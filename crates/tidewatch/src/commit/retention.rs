//! Keeps committed output for a while, so that it can be written again to a target that loses it.

use std::time::Duration;

use crate::api::connector::ENDING_BYTES;
use crate::checkpoint::{OutputState, RetainedFile, staged_bytes};
use crate::error::Result;
use crate::state::storage::{FileRef, Files, frame};
use crate::time::ProcessingTime;

/// The limit for each output.
const MOST_RETAINED_BYTES: u64 = 256 << 20;
/// Every manifest names each retained file, and each worker adds one at each checkpoint. So small files are merged.
const MERGED_AT_ONCE: usize = 32;
const SMALL_FILE_BYTES: u64 = 64 << 10;

impl OutputState {
    /// The earliest mark from which the output could be written again.
    pub(super) fn oldest_mark(&self) -> u64 {
        self.committed - self.retained_bytes()
    }

    /// The retained and the waiting files, each with the mark at which it starts.
    pub(super) fn staged_files(&self) -> impl Iterator<Item = (u64, &FileRef)> {
        let files = self.retained.iter().map(|it| &it.file).chain(&self.waiting);
        files.scan(self.oldest_mark(), |mark, file| {
            Some((std::mem::replace(mark, *mark + staged_bytes(file)), file))
        })
    }

    /// The bytes before `mark` in the staged file that it falls in. Empty if that file is no longer kept.
    pub(super) fn bytes_before(&self, mark: u64, files: &Files) -> Result<Vec<u8>> {
        let holding =
            self.staged_files().find(|(from, file)| *from < mark && mark <= from + staged_bytes(file));
        match holding {
            Some((from, file)) => Ok(files.read_whole(file)?[..(mark - from) as usize].to_vec()),
            None => Ok(if mark == self.committed { self.tail.to_vec() } else { Vec::new() }),
        }
    }

    /// Moves `committed`, forward or back, to the start of the staged file that `mark` is in.
    pub(super) fn seek(&mut self, mark: u64, now: ProcessingTime) {
        let before = self.committed;
        while self.committed > mark
            && let Some(RetainedFile { file, .. }) = self.retained.pop_back()
        {
            self.committed -= staged_bytes(&file);
            self.waiting.push_front(file);
        }
        while let Some(file) = self.waiting.pop_front_if(|file| self.committed + staged_bytes(file) <= mark) {
            self.committed += staged_bytes(&file);
            self.retained.push_back(RetainedFile { file, at: now });
        }
        if self.committed != before {
            self.tail.clear();
        }
    }

    pub(super) fn set_tail(&mut self, staged: &[u8]) {
        self.tail = staged[staged.len().saturating_sub(ENDING_BYTES)..].to_vec().into();
    }

    /// Drops old retained files. Call it only when the target has just been seen to have everything.
    pub(super) fn expire(&mut self, retention: Duration, most_files: usize, now: ProcessingTime) {
        self.retained.drain(..self.retained.len().saturating_sub(most_files));
        let mut bytes = self.retained_bytes();
        while let Some(oldest) =
            self.retained.pop_front_if(|it| now.since(it.at) >= retention || bytes > MOST_RETAINED_BYTES)
        {
            bytes -= staged_bytes(&oldest.file);
        }
    }

    /// Merges the newest run of small retained files into a new file, which the next checkpoint must name.
    pub(super) fn merge_retained(&mut self, files: &Files) -> Result<()> {
        let is_small = |it: &&RetainedFile| it.file.bytes < SMALL_FILE_BYTES;
        // Large files may have been committed after the small ones.
        let large_at_end = self.retained.iter().rev().take_while(|it| !is_small(it)).count();
        let to = self.retained.len() - large_at_end;
        let from = to - self.retained.range(..to).rev().take_while(is_small).take(4 * MERGED_AT_ONCE).count();
        if to - from < MERGED_AT_ONCE {
            return Ok(());
        }
        let mut bytes = Files::header();
        frame::append(&mut bytes, |out| {
            let mut merged = self.retained.range(from..to);
            merged.try_for_each(|it| files.read_whole(&it.file).map(|staged| out.extend_from_slice(&staged)))
        })?;
        self.retained[to - 1].file = files.put("output", &bytes)?;
        self.retained.drain(from..to - 1);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn retained_output_is_merged_and_sought_by_mark_and_expires() {
        let (files, start) = (Files::temporary(), ProcessingTime::from_unix_millis(0));
        let mut output = OutputState::default();
        for number in 0..50 {
            let mut bytes = Files::header();
            frame::append(&mut bytes, |out| Ok(out.write_all(&[number, b'\n'])?)).unwrap();
            output.waiting.push_back(files.put("output", &bytes).unwrap());
        }
        output.seek(81, start);
        output.merge_retained(&files).unwrap();
        assert_eq!((output.committed, output.retained.len(), output.end()), (80, 1, 100));
        assert_eq!(output.bytes_before(3, &files).unwrap(), [0, b'\n', 1]);

        output.seek(79, start);
        assert_eq!((output.committed, output.waiting.len(), output.end()), (0, 11, 100));

        let minute = Duration::from_secs(60);
        output.seek(80, start);
        output.seek(100, start + minute);
        output.expire(minute, usize::MAX, start + minute);
        assert_eq!((output.oldest_mark(), output.committed), (80, 100));
        output.expire(minute, 3, start + minute);
        assert_eq!(output.oldest_mark(), 94);
    }
}
