//! Which segments to compact.

use super::{FEW_SEGMENTS, Log, SLICE_ENTRIES, Segment};
use crate::error::Result;
use crate::key::KeyHash;
use crate::state::store::segment::{self, EntryPos};

/// Compaction starts when dead entries take half as much as the live ones, plus up to this much.
const MAX_SLACK_BYTES: u64 = 256 << 20;

impl Log {
    /// The live entries of the next segment to compact, if there is one.
    pub(in crate::state::store) fn entries_to_rewrite(&mut self) -> Result<Vec<(KeyHash, EntryPos)>> {
        self.record_deaths()?;
        if self.to_compact.is_empty() {
            self.to_compact = self.choose_segments();
        }
        let Some(number) = self.to_compact.pop() else { return Ok(Vec::new()) };
        let Segment { stored, dead, .. } = &self.segments[number];
        let index = segment::read_index(&self.context.files, stored, number)?.into_iter();
        let live = index.filter(|&(hash, pos, _)| segment::is_live(stored, dead, hash, pos.ordinal()));
        Ok(live.map(|(hash, pos, _)| (hash, pos)).collect())
    }

    /// The segment with the most garbage, if much of the log is dead; or else the smallest ones, if there are many.
    fn choose_segments(&self) -> Vec<usize> {
        let file_bytes = self.context.tuning.file_bytes as u64;
        let small_files = self.context.tuning.small_files;
        // A small segment is less than a slice in both bytes and entries, or merging would never end.
        let small_bytes = file_bytes / if self.segments.len() > 2 * FEW_SEGMENTS { 4 } else { 16 };
        let is_small =
            |it: &Segment| it.live_bytes < small_bytes && it.entries - it.dead.len() < SLICE_ENTRIES / 4;
        let (mut bytes, mut live_bytes, mut small) = (0, 0, 0);
        for (_, segment) in self.segments.iter() {
            (bytes, live_bytes) = (bytes + segment.bytes, live_bytes + segment.live_bytes);
            small += usize::from(is_small(segment));
        }
        let mut chosen = Vec::new();
        // Most entries die if they are left a little longer, and a small log can afford to wait for that.
        let slack = (2 * live_bytes).min(MAX_SLACK_BYTES).max(file_bytes);
        if bytes > live_bytes + live_bytes / 2 + slack {
            chosen.extend(self.segments.iter().min_by_key(|(_, it)| (it.live_bytes << 10) / it.bytes));
        } else if small > small_files {
            chosen.extend(self.segments.iter().filter(|(_, segment)| is_small(segment)));
            chosen.sort_by_key(|(_, segment)| segment.live_bytes);
            chosen.truncate(small_files / 2 + 1);
        }
        chosen.into_iter().map(|(number, _)| number).collect()
    }
}
