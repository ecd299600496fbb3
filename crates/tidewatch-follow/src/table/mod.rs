//! All the logs that are followed, and those that are remembered.

mod look;
mod losses;
mod search;
mod stored;
mod waiting;

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::io;
use std::path::PathBuf;

use tidewatch::ProcessingTime;

use self::losses::loss_notice;
use crate::content::{Mark, Step};
use crate::copies::{self, Kinship, Starts};
use crate::format::Format;
use crate::listing::Lister;
use crate::log::{Log, LogId, State};
use crate::partitions::Partitions;
use crate::position::{Progress, StoredSeries};

/// Well below the 256 descriptors that macOS allows a process by default.
const MOST_OPEN: usize = 64;

pub(crate) struct Table<F: Format> {
    pub(crate) lister: Lister,
    pub(crate) logs: BTreeMap<LogId, Log<F>>,
    pub(crate) starts: Starts,
    pub(crate) partitions: Partitions,
    /// For the reader to pass on.
    pub(crate) notices: Vec<String>,
    next_id: LogId,
    /// The logs whose files are open, in the order of opening.
    open: VecDeque<LogId>,
    history: HashSet<u64>,
    /// The logs that have gone or been succeeded, and whose copies have yet to be woken.
    vacated: HashSet<LogId>,
    /// The logs that the last checkpoint has, and the table doesn't.
    removed: Vec<LogId>,
    stored_series: Option<StoredSeries>,
    skips_lost: bool,
    /// The homes whose files the user knows to be replaced with no copy.
    told_replaced: HashSet<PathBuf>,
}

impl<F: Format> Table<F> {
    /// The logs that are unread or unfinished, each with its partition and whether it can be read.
    pub(crate) fn active_logs(&mut self, now: ProcessingTime) -> Vec<(LogId, usize, bool)> {
        self.wake_copies();
        let mut active = Vec::new();
        for (&id, log) in &mut self.logs {
            let is_unread = log.state == State::Unread && !log.needs_check;
            if is_unread && log.content.stamp().size == 0 {
                log.rest(State::Drained, now);
            } else if is_unread || log.unfinished.is_some() {
                active.push((id, self.partitions.find_or_add(&log.home, &mut self.notices), is_unread));
            }
        }
        active
    }

    pub(crate) fn file_count(&self) -> usize {
        self.logs.values().filter(|log| !log.is_gone()).count()
    }

    pub(crate) fn rest(&mut self, id: LogId, state: State, now: ProcessingTime) {
        if let Some(log) = self.logs.get_mut(&id) {
            log.rest(state, now);
        }
    }

    /// Whether the log was rotated away before the first start, and so is not to be read.
    pub(crate) fn is_history(&mut self, id: LogId) -> Step<bool> {
        match self.logs.get_mut(&id) {
            Some(log) if log.is_beside && log.progress.is_none() && !self.history.is_empty() => {
                Ok(self.history.contains(&log.content.start_hash()?))
            }
            _ => Ok(false),
        }
    }

    /// Gives up on an unreadable file if it only lies beside a named one, where old rotations often have another owner.
    pub(crate) fn pass_over(&mut self, id: LogId, why: &io::Error, now: ProcessingTime) -> bool {
        let Some(log) = self.logs.get_mut(&id).filter(|log| log.is_beside && log.progress.is_none()) else {
            return false;
        };
        log.rest(State::History, now);
        self.notices.push(format!("{} can't be read, and is passed over: {why}", log.name()));
        true
    }

    /// Keeps the number of open files within bounds, after this log's may have been opened.
    pub(crate) fn note_use(&mut self, id: LogId) {
        if self.open.contains(&id) || !self.logs.get(&id).is_some_and(|log| log.content.is_open()) {
            return;
        }
        self.open.retain(|id| self.logs.get(id).is_some_and(|log| log.content.is_open()));
        if self.open.len() >= MOST_OPEN {
            // A rotated file may not be found again, and a compressed one is slow to go on with.
            let worth = |id: &LogId| {
                self.logs
                    .get(id)
                    .map(|log| log.state == State::Unread && (log.is_rotated || log.content.is_unpacking()))
            };
            let least = (0..self.open.len()).min_by_key(|&index| worth(&self.open[index]));
            if let Some(log) = least.and_then(|index| self.logs.get_mut(&self.open.remove(index)?)) {
                log.content.close();
            }
        }
        self.open.push_back(id);
    }

    /// Returns whether the log may emit its first record, which ends at `first`. If not, any log's state may have changed.
    pub(crate) fn admit(&mut self, id: LogId, first: Mark, now: ProcessingTime) -> Step<bool> {
        let Some(mut new) = self.logs.remove(&id) else { return Ok(false) };
        let mut left_open = None;
        let kin = copies::nearest_kin(&mut new, first, &self.starts, &mut self.logs, now, &mut left_open);
        let is_admitted =
            kin.map(|kin| kin.is_none_or(|(kinship, kin)| self.relate((id, &mut new), kinship, kin, now)));
        self.logs.insert(id, new);
        left_open.into_iter().for_each(|id| self.note_use(id));
        is_admitted
    }

    fn relate(
        &mut self,
        (id, new): (LogId, &mut Log<F>),
        kinship: Kinship,
        kin: LogId,
        now: ProcessingTime,
    ) -> bool {
        match kinship {
            Kinship::Shortened => return true,
            Kinship::Rewriting => new.rest(State::Rewriting, now),
            Kinship::Copy | Kinship::ShortCopy => new.rest(State::CopyOf(kin), now),
            Kinship::Successor(_) => self.succeed(id, new, kin),
        }
        false
    }

    fn succeed(&mut self, id: LogId, new: &mut Log<F>, kin: LogId) {
        let Some(old) = self.logs.get_mut(&kin) else { return };
        let own = new.replace_progress(old.replace_progress(None));
        own.iter().flat_map(Progress::starts).for_each(|mark| _ = self.starts.remove(&(mark, id)));
        for mark in new.progress.iter().flat_map(Progress::starts) {
            self.starts.remove(&(mark, kin));
            self.starts.insert((mark, id));
        }
        if old.is_gone() {
            let length = new.content.known_length();
            if let Some(lost) = old.unread_to.and_then(|end| end.checked_sub(length)).filter(|&lost| lost > 0)
            {
                self.notices.push(loss_notice(old, lost));
            }
            if !self.lister.is_named(&new.home) || new.is_rotated {
                new.is_rotated |= new.home != old.home;
                new.is_latest = old.is_latest || !new.is_rotated;
                new.home.clone_from(&old.home);
            }
            self.remove(kin);
        }
        self.vacated.insert(kin);
    }

    fn wake_copies(&mut self) {
        let vacated = std::mem::take(&mut self.vacated);
        let is_copy = |log: &&mut Log<F>| matches!(log.state, State::CopyOf(id) if vacated.contains(&id));
        if !vacated.is_empty() {
            self.logs.values_mut().filter(is_copy).for_each(Log::wake);
        }
    }

    fn add(&mut self, log: Log<F>) {
        self.starts.extend(log.progress.iter().flat_map(Progress::starts).map(|mark| (mark, self.next_id)));
        self.logs.insert(self.next_id, log);
        self.next_id += 1;
    }

    fn remove(&mut self, id: LogId) {
        let Some(log) = self.logs.remove(&id) else { return };
        log.progress.iter().flat_map(Progress::starts).for_each(|mark| _ = self.starts.remove(&(mark, id)));
        self.removed.extend(log.stored.map(|_| id));
    }
}
