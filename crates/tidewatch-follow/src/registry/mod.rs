//! Tracks all of a source's files through rotation, so that each record is read exactly once.
//!
//! A file can be renamed, copied or linked from any followed path to any other, so all partitions share one
//! [`FileRegistry`]. A *scan* reconciles it with the file system. A new file is compared with the known ones before its
//! first record is emitted, and turns out to be new, a copy or a successor. A file that has gone with no successor is a
//! loss.
//!
//! May import: `decode`, `file`, `discovery`, `partition`.

mod checkpoint;
mod losses;
mod rotations;
mod scan;
mod unfinished;

pub use checkpoint::FollowPosition;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::io;
use std::path::PathBuf;

use tidewatch::ProcessingTime;

use self::losses::loss_notice;
use crate::decode::Format;
use crate::discovery::Lister;
use crate::file::{
    FileState, Fingerprint, FollowedFile, ReadResult, Relation, StartIndex, TrackingId, best_match,
};
use crate::partition::{Partitions, StoredSeries};

/// The most files to keep open. It is well below the 256 descriptors that macOS allows a process by default.
const MAX_OPEN: usize = 64;

/// The files that a source follows, and those that have gone but are still remembered.
pub(crate) struct FileRegistry<F: Format> {
    pub(crate) lister: Lister,
    pub(crate) files: BTreeMap<TrackingId, FollowedFile<F>>,
    pub(crate) starts: StartIndex,
    pub(crate) partitions: Partitions,
    /// Notices for the user, which the next read sends.
    pub(crate) notices: Vec<String>,
    next_id: TrackingId,
    /// The files that are open, in the order of opening.
    open: VecDeque<TrackingId>,
    /// Hashes of the starts of the rotations that existed before the job's first start.
    history: HashSet<u64>,
    /// The files that have gone or been succeeded. Their parked copies must be examined again.
    lost_originals: HashSet<TrackingId>,
    /// The files whose entries the next checkpoint must delete.
    removed: Vec<TrackingId>,
    stored_series: Option<StoredSeries>,
    skips_lost: bool,
    /// The live paths for which the user has had a notice that the file was replaced with no copy.
    reported_replaced: HashSet<PathBuf>,
}

impl<F: Format> FileRegistry<F> {
    /// The files that are unread or unfinished, each with its partition and whether it can be read now.
    pub(crate) fn active_files(&mut self, now: ProcessingTime) -> Vec<(TrackingId, usize, bool)> {
        self.unpark_copies();
        let mut active = Vec::new();
        for (&id, file) in &mut self.files {
            let is_unread = file.state == FileState::Unread && !file.needs_check;
            if is_unread && file.stat().size == 0 {
                file.park(FileState::Drained, now);
            } else if is_unread || file.unfinished.is_some() {
                active.push((id, self.partitions.find_or_add(&file.live_path, &mut self.notices), is_unread));
            }
        }
        active
    }

    /// The files that have not gone.
    pub(crate) fn present(&self) -> impl Iterator<Item = &FollowedFile<F>> {
        self.files.values().filter(|file| !file.is_gone())
    }

    pub(crate) fn park(&mut self, id: TrackingId, state: FileState, now: ProcessingTime) {
        if let Some(file) = self.files.get_mut(&id) {
            file.park(state, now);
        }
    }

    pub(crate) fn unread_mut(&mut self, id: TrackingId) -> Option<&mut FollowedFile<F>> {
        self.files.get_mut(&id).filter(|file| file.state == FileState::Unread)
    }

    /// Parks the file if it is a rotation from before the job's first start.
    pub(crate) fn skip_if_history(&mut self, id: TrackingId, now: ProcessingTime) -> ReadResult<()> {
        let Some(file) = self.files.get_mut(&id).filter(|file| file.may_be_history()) else { return Ok(()) };
        if !self.history.is_empty() && self.history.contains(&file.content.start_hash()?) {
            file.park(FileState::History, now);
        }
        Ok(())
    }

    /// Gives up on an unreadable file if it only lies beside a named one, since old rotations often have another owner.
    /// Returns whether it did.
    pub(crate) fn skip_unreadable(&mut self, id: TrackingId, why: &io::Error, now: ProcessingTime) -> bool {
        let Some(file) = self.files.get_mut(&id).filter(|file| file.may_be_history()) else { return false };
        file.park(FileState::History, now);
        self.notices.push(format!("{} can't be read, and is passed over: {why}", file.name()));
        true
    }

    /// Call this after a file may have been opened. It closes another one if [`MAX_OPEN`] would be exceeded.
    pub(crate) fn note_use(&mut self, id: TrackingId) {
        if self.open.contains(&id) || !self.files.get(&id).is_some_and(|file| file.content.is_open()) {
            return;
        }
        self.open.retain(|id| self.files.get(id).is_some_and(|file| file.content.is_open()));
        if self.open.len() >= MAX_OPEN {
            // Prefer to keep a rotated file, which may not be found again, and a compressed one, slow to reopen.
            let is_worth_keeping = |file: &FollowedFile<F>| {
                file.state == FileState::Unread && (file.is_rotated || file.content.is_decompressing())
            };
            let worth = |&index: &usize| self.files.get(&self.open[index]).map(is_worth_keeping);
            let least = (0..self.open.len()).min_by_key(worth);
            if let Some(file) = least.and_then(|index| self.files.get_mut(&self.open.remove(index)?)) {
                file.content.close();
            }
        }
        self.open.push_back(id);
    }

    /// Compares a file with the known ones before it emits the record that ends at `first`, and returns whether it may
    /// emit that. If not, it has become a copy or a successor, and other files' states may have changed too.
    pub(crate) fn check_if_new(
        &mut self,
        id: TrackingId,
        first: Fingerprint,
        now: ProcessingTime,
    ) -> ReadResult<bool> {
        let Some(mut new) = self.files.remove(&id) else { return Ok(false) };
        let mut left_open = None;
        let best = best_match(&mut new, first, &self.starts, &mut self.files, now, &mut left_open);
        if let Ok(Some((relation, old))) = best {
            match relation {
                Relation::Shortened => {}
                Relation::Rewriting => new.park(FileState::Rewriting, now),
                Relation::Copy | Relation::ShortCopy => new.park(FileState::CopyOf(old), now),
                Relation::Successor(_) => self.take_over(id, &mut new, old),
            }
        }
        self.files.insert(id, new);
        left_open.into_iter().for_each(|id| self.note_use(id));
        Ok(matches!(best?, None | Some((Relation::Shortened, _))))
    }

    /// Makes `new` the successor of `related`: it gets that file's progress and, if that has gone, its live path.
    fn take_over(&mut self, id: TrackingId, new: &mut FollowedFile<F>, related: TrackingId) {
        let Some(old) = self.files.get_mut(&related) else { return };
        new.starts().for_each(|start| _ = self.starts.remove(&(start, id)));
        new.replace_progress(old.replace_progress(None));
        for fingerprint in new.starts() {
            self.starts.remove(&(fingerprint, related));
            self.starts.insert((fingerprint, id));
        }
        if old.is_gone() {
            let lost = old.unread_to.unwrap_or(0).saturating_sub(new.content.known_length());
            if lost > 0 {
                self.notices.push(loss_notice(old, lost));
            }
            if !self.lister.is_named(&new.live_path) || new.is_rotated {
                new.is_rotated |= new.live_path != old.live_path;
                new.is_latest = old.is_latest || !new.is_rotated;
                new.live_path.clone_from(&old.live_path);
            }
            self.remove(related);
        }
        self.lost_originals.insert(related);
    }

    fn unpark_copies(&mut self) {
        let originals = std::mem::take(&mut self.lost_originals);
        let is_copy = |state| matches!(state, FileState::CopyOf(id) if originals.contains(&id));
        if !originals.is_empty() {
            self.files.values_mut().filter(|file| is_copy(file.state)).for_each(FollowedFile::unpark);
        }
    }

    fn add(&mut self, file: FollowedFile<F>) {
        self.starts.extend(file.starts().map(|start| (start, self.next_id)));
        self.files.insert(self.next_id, file);
        self.next_id += 1;
    }

    fn remove(&mut self, id: TrackingId) {
        let Some(file) = self.files.remove(&id) else { return };
        file.starts().for_each(|start| _ = self.starts.remove(&(start, id)));
        self.removed.extend(file.stored.map(|_| id));
    }
}
