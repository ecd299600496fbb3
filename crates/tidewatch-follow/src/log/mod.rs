//! One followed file: where it is, how far it has been read, and what it is waiting for.

mod reading;

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tidewatch::ProcessingTime;

use crate::content::{Content, Halt, Stamp, Step};
use crate::format::Format;
use crate::names;
use crate::position::{Progress, StoredFile};
use crate::records::Records;

/// How long a writer is given to finish what it has begun.
pub(crate) const PATIENCE: Duration = Duration::from_secs(3);

/// Names a log for as long as the reader lives.
pub(crate) type LogId = u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// It may have records to emit.
    Unread,
    /// It has no more whole records.
    Drained,
    /// All that it holds is another log's.
    CopyOf(LogId),
    /// It may be that log's file being written anew.
    Rewriting,
    /// It is compressed, and cut short.
    HalfWritten,
    /// It was rotated away before its log was first followed.
    History,
    /// The file was removed or truncated at this time. A copy may turn up.
    Gone(ProcessingTime),
}

/// What it would mean if a log's file went, or means that it has, with no successor.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Stake {
    Nothing,
    /// At most an unfinished record, or what was written since the last look. The user is told.
    Little,
    /// It has unread records, or may have gained any number while the job was stopped. The job stops.
    Records,
}

/// Something that a writer has begun and not finished.
#[derive(Clone, Copy)]
pub(crate) struct Unfinished {
    pub(crate) offset: u64,
    pub(crate) seen_at: ProcessingTime,
    pub(crate) written_at: ProcessingTime,
    /// The length of its whole lines, and when that last grew. Records may be piling up behind a stray quote.
    pub(crate) lines_length: usize,
    pub(crate) grew_at: Option<ProcessingTime>,
}

pub(crate) struct Log<F: Format> {
    pub(crate) content: Content,
    pub(crate) state: State,
    /// `None` until a record has been emitted.
    pub(crate) progress: Option<Progress>,
    /// The absolute path at which it is written to, or was before it was rotated.
    pub(crate) home: PathBuf,
    pub(crate) is_rotated: bool,
    /// No other file has been at its home since it was.
    pub(crate) is_latest: bool,
    /// It is followed only because it lies beside a named file.
    pub(crate) is_beside: bool,
    /// Its content has yet to be held against the progress.
    pub(crate) needs_check: bool,
    /// How long it is known to have been, if some of that is unread.
    pub(crate) unread_to: Option<u64>,
    pub(crate) changed_at: ProcessingTime,
    pub(crate) unfinished: Option<Unfinished>,
    pub(crate) has_had_notice: bool,
    /// It is from the checkpoint, and no look has found it yet.
    pub(crate) is_restored: bool,
    /// It has been compared with the other logs since it last changed.
    pub(crate) is_identified: bool,
    /// While it is restored, or gone and not yet judged.
    pub(crate) stake: Stake,
    /// Its [`digest`](Self::digest) when it was last stored.
    pub(crate) stored: Option<u64>,
    records: Option<Records<F>>,
    /// How many zero bytes it is known to begin with.
    padding: u64,
}

impl<F: Format> Log<F> {
    pub(crate) fn new(path: PathBuf, metadata: &Metadata, home: &Path, now: ProcessingTime) -> Self {
        // A rename changes this time, unlike the modification time.
        let changed =
            UNIX_EPOCH.checked_add(Duration::from_secs(metadata.ctime().unsigned_abs().saturating_add(1)));
        let age = changed.and_then(|time| SystemTime::now().duration_since(time).ok()).unwrap_or_default();
        Self::unread(Content::new(path, Stamp::of(metadata)), names::absolute(home), now - age)
    }

    pub(crate) fn restore(stored: StoredFile) -> Self {
        let home = PathBuf::from(stored.rotated_from.as_ref().unwrap_or(&stored.path));
        // One with no time yet may be a copy, which has to be found out again.
        let is_drained =
            stored.unread_to.is_none() && stored.progress.as_ref().is_some_and(|it| it.first_timed.is_some());
        Self {
            state: stored
                .gone_at
                .map_or(if is_drained { State::Drained } else { State::Unread }, State::Gone),
            progress: stored.progress,
            is_latest: stored.is_latest,
            needs_check: true,
            is_restored: true,
            stake: if stored.is_missed { Stake::Records } else { Stake::Nothing },
            unread_to: stored.unread_to,
            ..Self::unread(Content::new(stored.path.into(), stored.stamp), home, ProcessingTime::MAX)
        }
    }

    fn unread(content: Content, home: PathBuf, changed_at: ProcessingTime) -> Self {
        let is_rotated = names::absolute(&content.path) != home;
        Self {
            unread_to: Some(content.stamp().size).filter(|&size| size > 0),
            content,
            state: State::Unread,
            progress: None,
            home,
            is_rotated,
            is_latest: !is_rotated,
            is_beside: false,
            needs_check: false,
            changed_at,
            unfinished: None,
            has_had_notice: false,
            is_restored: false,
            is_identified: false,
            stake: Stake::Nothing,
            stored: None,
            records: None,
            padding: 0,
        }
    }

    /// Changes whenever [`store`](Self::store) does, and is far cheaper. `None` if a resume would find out all there is to know.
    pub(crate) fn digest(&self) -> Option<u64> {
        let is_worth_it = self.progress.is_some()
            || self.unread_to.is_some() && (!self.is_beside || self.records.is_some())
            || self.is_latest
                && !self.is_gone()
                && (self.is_rotated || !matches!(self.state, State::CopyOf(_)))
            || self.stake == Stake::Records;
        let mut hasher = DefaultHasher::new();
        (self.content.path.as_os_str(), self.home.as_os_str(), self.content.stamp()).hash(&mut hasher);
        (self.is_rotated, self.is_latest, self.is_gone(), self.stake, self.stored_unread_to())
            .hash(&mut hasher);
        self.progress.as_ref().map(|it| (it.last, it.next.offset, it.next.column)).hash(&mut hasher);
        is_worth_it.then(|| hasher.finish())
    }

    fn stored_unread_to(&self) -> Option<u64> {
        self.unread_to.or((self.state == State::Unread).then(|| self.content.known_length()))
    }

    pub(crate) fn store(&self) -> StoredFile {
        let text = |path: &Path| names::absolute(path).to_string_lossy().into_owned();
        StoredFile {
            path: text(&self.content.path),
            rotated_from: self.is_rotated.then(|| text(&self.home)),
            is_latest: self.is_latest,
            stamp: self.content.stamp(),
            gone_at: if let State::Gone(at) = self.state { Some(at) } else { None },
            unread_to: self.stored_unread_to(),
            progress: self.progress.clone(),
            is_missed: self.is_gone() && self.stake == Stake::Records,
        }
    }

    pub(crate) fn name(&self) -> std::path::Display<'_> {
        self.content.path.display()
    }

    pub(crate) fn is_gone(&self) -> bool {
        matches!(self.state, State::Gone(_))
    }

    pub(crate) fn is_still(&self, now: ProcessingTime) -> bool {
        now.since(self.changed_at) >= PATIENCE
    }

    pub(crate) fn offset(&self) -> u64 {
        self.progress.as_ref().map_or(0, |progress| progress.last.0)
    }

    pub(crate) fn move_to(&mut self, path: PathBuf, now: ProcessingTime) {
        let absolute = names::absolute(&path);
        // A stored path has lost any bytes that are not UTF-8.
        self.is_rotated = absolute.to_string_lossy() != self.home.to_string_lossy();
        if !self.is_rotated {
            self.home = absolute;
        }
        (self.content.path, self.changed_at) = (path, now);
        if let Some(records) = &mut self.records {
            records.name = self.content.path.to_string_lossy().into();
        }
    }

    /// How many bytes it is known to have had beyond what was read.
    pub(crate) fn unread_bytes(&self) -> u64 {
        self.unread_to.map_or(0, |end| end.saturating_sub(self.offset()))
    }

    /// What is at stake if the look that is under way doesn't find its file.
    pub(crate) fn stake_before_look(&self) -> Stake {
        match self.state {
            _ if self.is_restored => self.stake.max(Stake::Little),
            // One that has given no record yet may be an editor's temporary file.
            State::Unread if self.progress.is_some() && self.unread_bytes() > 0 => Stake::Records,
            _ => Stake::Little,
        }
    }

    pub(crate) fn lose_file(&mut self, stake: Stake, now: ProcessingTime) {
        self.stake = stake;
        self.content.close();
        self.content.rest();
        (self.state, self.records, self.unfinished) = (State::Gone(now), None, None);
    }

    /// Goes on from another log's progress, or from the start.
    pub(crate) fn replace_progress(&mut self, progress: Option<Progress>) -> Option<Progress> {
        self.records = None;
        if !self.is_gone() {
            self.wake();
        }
        std::mem::replace(&mut self.progress, progress)
    }

    pub(crate) fn wake(&mut self) {
        self.is_identified &= self.state == State::Unread;
        self.state = State::Unread;
        self.unread_to = Some(self.content.known_length()).filter(|&length| length > 0);
    }

    /// Takes in what a look has found, and returns whether the file still holds what has been read of it.
    pub(crate) fn update(&mut self, stamp: Stamp, now: ProcessingTime) -> Step<bool> {
        let before = self.content.stamp();
        // A restored log has no such time yet.
        self.changed_at = self.changed_at.min(now);
        if stamp != before {
            self.content.restamp(stamp);
            // A compressed file can't be checked cheaply. If it is the same, it will be known as a copy.
            let is_same = match self.content.is_packed() {
                Ok(true) => self.progress.is_none() && self.records.is_none(),
                _ => true,
            };
            if !is_same || stamp.size < before.size {
                return Ok(false);
            }
            if let Some(records) = self.records.as_mut().filter(|records| records.text.is_complete()) {
                records.forget_unread();
            }
            (self.state, self.changed_at, self.needs_check, self.padding) = (State::Unread, now, true, 0);
            self.is_identified = false;
        }
        if self.needs_check && !self.is_intact()? {
            return Ok(false);
        }
        (self.needs_check, self.is_restored, self.stake) = (false, false, Stake::Nothing);
        let waits_for_stillness = match self.state {
            State::Rewriting => true,
            State::Drained => self.is_rotated && self.unread_to.is_some() && !self.is_complete(),
            _ => false,
        };
        if self.state == State::Unread || waits_for_stillness && self.is_still(now) {
            self.wake();
        }
        Ok(true)
    }

    /// Fails if the file has been truncated or replaced since the last look.
    pub(crate) fn check(&mut self) -> Step<()> {
        let result = self.is_intact().and_then(|is_intact| is_intact.then_some(()).ok_or(Halt::Stale));
        self.needs_check |= result.is_err();
        result
    }
}
