//! All the logs that are followed, and those that are remembered.

mod look;
mod waiting;

use std::collections::{BTreeMap, VecDeque};
use std::io;

use tidewatch::ProcessingTime;

use self::waiting::loss_notice;
use crate::content::{Content, Mark, Stamp, Step};
use crate::copies::{self, Kinship};
use crate::format::Format;
use crate::listing::{Found, Lister};
use crate::log::{Log, LogId, State};
use crate::position::FollowPosition;

/// Well below the 256 descriptors that macOS allows a process by default.
const MOST_OPEN: usize = 64;

pub(crate) struct Table<F: Format> {
    pub(crate) lister: Lister,
    pub(crate) logs: BTreeMap<LogId, Log<F>>,
    /// For the reader to pass on.
    pub(crate) notices: Vec<String>,
    next_id: LogId,
    /// The logs whose files are open, in the order of opening.
    open: VecDeque<LogId>,
    history: Vec<u64>,
}

impl<F: Format> Table<F> {
    pub(crate) fn new(mut lister: Lister, after: Option<FollowPosition>) -> Self {
        let FollowPosition { files, history } =
            after.unwrap_or_else(|| FollowPosition { files: Vec::new(), history: history(&mut lister) });
        let logs: BTreeMap<_, _> = (0..).zip(files.into_iter().map(Log::restore)).collect();
        Self {
            lister,
            next_id: logs.len() as LogId,
            logs,
            notices: Vec::new(),
            open: VecDeque::new(),
            history,
        }
    }

    pub(crate) fn position(&self) -> FollowPosition {
        FollowPosition {
            files: self.logs.values().filter_map(Log::store).collect(),
            history: self.history.clone(),
        }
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
        let kin = copies::nearest_kin(&mut new, first, &mut self.logs, now, &mut left_open);
        let is_admitted =
            kin.map(|kin| kin.is_none_or(|(kinship, kin)| self.relate(&mut new, kinship, kin, now)));
        self.logs.insert(id, new);
        left_open.into_iter().for_each(|id| self.note_use(id));
        is_admitted
    }

    fn relate(&mut self, new: &mut Log<F>, kinship: Kinship, kin: LogId, now: ProcessingTime) -> bool {
        match kinship {
            Kinship::Shortened => {
                self.notices.push(format!(
                    "{} was written anew and is shorter, so it is read from its start",
                    new.name()
                ));
                return true;
            }
            Kinship::Rewriting => new.rest(State::Rewriting, now),
            Kinship::Copy | Kinship::ShortCopy => new.rest(State::CopyOf(kin), now),
            Kinship::Successor(_) => self.succeed(new, kin),
        }
        false
    }

    fn succeed(&mut self, new: &mut Log<F>, kin: LogId) {
        let Some(old) = self.logs.get_mut(&kin) else { return };
        new.replace_progress(old.replace_progress(None));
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
            self.logs.remove(&kin);
        }
        self.wake_copies_of(|id| id == kin);
    }

    fn wake_copies_of(&mut self, is_it: impl Fn(LogId) -> bool) {
        self.logs
            .values_mut()
            .filter(|log| matches!(log.state, State::CopyOf(id) if is_it(id)))
            .for_each(Log::wake);
    }

    fn add(&mut self, log: Log<F>) {
        self.logs.insert(self.next_id, log);
        self.next_id += 1;
    }
}

fn history(lister: &mut Lister) -> Vec<u64> {
    let mut files = lister.list().files;
    let hash = |file: &Found| Content::new(file.path.clone(), Stamp::of(&file.metadata)).start_hash().ok();
    let mut history: Vec<_> =
        files.extract_if(.., |file| file.rotation_of.is_some()).filter_map(|it| hash(&it)).collect();
    // A copy of a followed file is not history: it may come to hold that file's unread end.
    if !history.is_empty() {
        let followed: Vec<_> = files.iter().filter_map(hash).collect();
        history.retain(|hash| !followed.contains(hash));
    }
    history
}
