//! Rejects a manifest that no job could have written, so that its readers can add and index without further checks.

use std::ops::Range;

use super::{Manifest, OutputState};
use crate::error::Result;
use crate::key::KEY_GROUPS;
use crate::state::storage::snapshot::{CollectionsSnapshot, KeyedSnapshot, OperatorSnapshot, StoreSnapshot};
use crate::state::storage::{Files, MAX_COUNT};

/// Sizes and timers are summed over all files and workers, so their limits are low enough that no sum overflows.
const LARGEST_FILE_BYTES: u64 = 1 << 40;
const MOST_TIMERS: u64 = 1 << 48;
const MOST_HANDLES: u32 = 1 << 30;

/// The error says what is wrong.
type Checked = Result<(), &'static str>;

impl Manifest {
    /// `number` is the number in the name of the manifest's file.
    pub(super) fn check(&self, number: u64) -> Checked {
        require(self.number == number, "it has the number of another checkpoint")?;
        check_counts([self.number, self.generation, self.next_epoch.0])?;
        for counts in self.counts.values() {
            check_counts([counts.records, counts.late_records, counts.dropped_late_records])?;
            check_counts([counts.rejected_records, counts.unfired_timers, counts.keys])?;
        }
        let outputs = self.outputs.values().chain(self.peer_outputs.values().flat_map(|it| it.values()));
        for OutputState { committed, start, delivered, refused, .. } in outputs.clone() {
            check_counts([*committed, *delivered, start.mark, start.offset, start.rotations])?;
            let mut sizes = refused.iter().flat_map(|it| [it.records, it.staged_bytes]);
            require(sizes.all(|size| size < LARGEST_FILE_BYTES), "a count is impossible")?;
        }
        for file in self.files().into_iter().chain(outputs.clone().flat_map(OutputState::files)) {
            // Any other name could lead out of the folder.
            let is_valid = Files::parse_name(&file.name).is_some();
            require(is_valid, "it names a file that is no part of a checkpoint")?;
            require(file.bytes < LARGEST_FILE_BYTES, "a file's size is impossible")?;
        }
        for output in outputs {
            let is_valid = output.start.mark.max(output.delivered) <= output.end()
                && output.retained_bytes() <= output.committed;
            require(is_valid, "an output's marks are impossible")?;
        }
        self.parts.values().flatten().try_for_each(check_snapshot)
    }
}

fn check_snapshot(part: &OperatorSnapshot) -> Checked {
    match part {
        OperatorSnapshot::Keyed(part) => check_keyed(part),
        OperatorSnapshot::Broadcast(part) => {
            check_groups(&part.groups)?;
            check_counts([part.received])?;
            part.collections.iter().try_for_each(check_collections)?;
            check_snapshot(&part.data)
        }
        OperatorSnapshot::Source(_)
        | OperatorSnapshot::Unkeyed { .. }
        | OperatorSnapshot::Calls { .. }
        | OperatorSnapshot::Staged(_) => Ok(()),
    }
}

fn check_keyed(part: &KeyedSnapshot) -> Checked {
    check_groups(&part.groups)?;
    check_counts([part.held.arrived])?;
    part.collections.iter().try_for_each(check_collections)?;
    check_state(&part.state)
}

fn check_collections(part: &CollectionsSnapshot) -> Checked {
    check_counts([part.last_number])?;
    let is_valid = part.handles.iter().all(|handle| handle.number < MOST_HANDLES);
    require(is_valid, "a handle's number is impossible")?;
    check_state(&part.nodes)
}

fn check_state(part: &StoreSnapshot) -> Checked {
    let is_valid = part.timers.iter().all(|timers| timers.unsigned_abs() < MOST_TIMERS);
    require(is_valid, "a count of timers is impossible")
}

fn check_groups(groups: &Range<usize>) -> Checked {
    require(groups.start <= groups.end && groups.end <= KEY_GROUPS, "a range of key groups is impossible")
}

fn check_counts(counts: impl IntoIterator<Item = u64>) -> Checked {
    require(counts.into_iter().all(|count| count < MAX_COUNT), "a count is impossible")
}

fn require(holds: bool, otherwise: &'static str) -> Checked {
    if holds { Ok(()) } else { Err(otherwise) }
}
