//! The lines that an unstaged output file has from before a crash, and that the job will produce again.

use xxhash_rust::xxh3::xxh3_128;

use crate::error::Result;
use crate::state::storage::{FileRef, Files, frame};

/// In place of an epoch: the line has not come again.
const NOT_YET: u32 = u32::MAX;
const HASH_BYTES: usize = 12;

/// A multiset of lines, in 16 bytes for each.
#[derive(Default)]
pub(super) struct AwaitedLines {
    /// The top 96 bits of a line's hash, above the epoch of this attempt in which it came again. They are sorted by
    /// hash, and equal lines that have come are before those that have not.
    entries: Vec<u128>,
    not_yet: usize,
    /// The start of the file's last line, if a crash has cut that short and no line has come to complete it.
    pub(super) torn: Vec<u8>,
    /// The file that has exactly these entries.
    saved: Option<FileRef>,
}

fn entry_of(line: &[u8]) -> u128 {
    xxh3_128(line) | u128::from(NOT_YET)
}

impl AwaitedLines {
    pub(super) fn load(file: Option<&FileRef>, files: &Files) -> Result<Self> {
        let stored = file.map(|file| files.read_whole(file)).transpose()?;
        let hashes = stored.as_deref().unwrap_or_default().as_chunks::<HASH_BYTES>().0;
        let entry = |hash: &[u8; HASH_BYTES]| {
            let mut bytes = [u8::MAX; 16];
            bytes[..HASH_BYTES].copy_from_slice(hash);
            u128::from_be_bytes(bytes)
        };
        let entries = Vec::from_iter(hashes.iter().map(entry));
        Ok(Self { not_yet: entries.len(), entries, ..Self::default() })
    }

    /// Adds the lines in the next piece of the file. What follows the last line break is `torn`.
    pub(super) fn add(&mut self, mut text: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', text) {
            self.torn.extend_from_slice(&text[..=end]);
            self.entries.push(entry_of(&self.torn));
            self.torn.clear();
            (self.not_yet, text) = (self.not_yet + 1, &text[end + 1..]);
        }
        self.torn.extend_from_slice(text);
    }

    /// Must come between the last `add` and the first `take`.
    pub(super) fn sort(&mut self) {
        self.entries.sort_unstable();
    }

    /// How many lines have not come again, whole or torn.
    pub(super) fn count(&self) -> usize {
        self.not_yet + usize::from(!self.torn.is_empty())
    }

    /// Whether the line, with its line break, is awaited. If so, it is awaited once less.
    pub(super) fn take(&mut self, line: &[u8], epoch: u32) -> bool {
        let wanted = entry_of(line);
        let at = self.entries.partition_point(|&entry| entry < wanted);
        let Some(entry) = self.entries.get_mut(at).filter(|entry| **entry == wanted) else { return false };
        *entry -= u128::from(NOT_YET - epoch);
        self.not_yet -= 1;
        true
    }

    /// The file for a checkpoint of the first `epochs`. A line that came in a later epoch is awaited after a restore.
    pub(super) fn save(&mut self, epochs: u32, files: &Files) -> Result<Option<FileRef>> {
        let before = self.entries.len();
        self.entries.retain(|&entry| entry as u32 >= epochs);
        if self.entries.is_empty() {
            (self.entries, self.saved) = (Vec::new(), None);
        } else if self.saved.is_none() || self.entries.len() < before {
            let mut bytes = Files::header();
            frame::append(&mut bytes, |out| {
                self.entries
                    .iter()
                    .for_each(|entry| out.extend_from_slice(&entry.to_be_bytes()[..HASH_BYTES]));
                Ok(())
            })?;
            self.saved = Some(files.put("output", &bytes)?);
        }
        Ok(self.saved.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_lines_are_counted_and_a_checkpoint_keeps_those_that_came_after_it() {
        let (files, mut lines) = (Files::temporary(), AwaitedLines::default());
        ["a\nb", "\na\na\n", "to", "rn"].iter().for_each(|text| lines.add(text.as_bytes()));
        lines.sort();
        assert_eq!((lines.count(), &lines.torn[..]), (5, &b"torn"[..]));
        assert!(lines.take(b"a\n", 1) && lines.take(b"a\n", 0) && !lines.take(b"c\n", 0));

        let mut restored = AwaitedLines::load(lines.save(1, &files).unwrap().as_ref(), &files).unwrap();
        let taken = ["a\n", "a\n", "a\n", "b\n"].map(|line| restored.take(line.as_bytes(), 0));
        assert_eq!((taken, restored.count()), ([true, true, false, true], 0));
        assert_eq!(restored.save(1, &files).unwrap(), None);
    }
}
