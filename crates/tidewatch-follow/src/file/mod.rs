//! One followed file: where it is, how far it has been read, and what it is waiting for.

mod content;
mod copies;
pub(crate) mod names;
mod progress;
mod reading;
mod unpack;

pub(crate) use content::{Content, FileId, FileStat, Fingerprint, ReadError, ReadResult, current_metadata};
pub(crate) use copies::{Relation, StartIndex, best_match};
pub(crate) use progress::{Progress, StoredFile};

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tidewatch::ProcessingTime;

use crate::decode::{Format, Records};

/// How long a writer is given to finish what it has begun.
pub(crate) const QUIET_PERIOD: Duration = Duration::from_secs(3);

/// Names a log for as long as the reader lives.
pub(crate) type TrackingId = u64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileState {
    /// It may have records to emit.
    Unread,
    /// It has no more whole records.
    Drained,
    /// All that it holds is another log's.
    CopyOf(TrackingId),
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
pub(crate) enum LossRisk {
    None,
    /// At most an unfinished record, or what was written since the last look. The user is told.
    Minor,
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

pub(crate) struct FollowedFile<F: Format> {
    pub(crate) content: Content,
    pub(crate) state: FileState,
    /// `None` until a record has been emitted.
    pub(crate) progress: Option<Progress>,
    /// The absolute path at which it is written to, or was before it was rotated.
    pub(crate) live_path: PathBuf,
    pub(crate) is_rotated: bool,
    /// No other file has been at its home since it was.
    pub(crate) is_latest: bool,
    /// It is followed only because it lies beside a named file.
    pub(crate) is_sibling: bool,
    /// Its content has yet to be held against the progress.
    pub(crate) needs_check: bool,
    /// How long it is known to have been, if some of that is unread.
    pub(crate) unread_to: Option<u64>,
    pub(crate) changed_at: ProcessingTime,
    pub(crate) unfinished: Option<Unfinished>,
    pub(crate) is_reported: bool,
    /// It is from the checkpoint, and no look has found it yet.
    pub(crate) is_restored: bool,
    /// It has been compared with the other logs since it last changed.
    pub(crate) is_identified: bool,
    /// While it is restored, or gone and not yet judged.
    pub(crate) risk: LossRisk,
    /// Its [`digest`](Self::digest) when it was last stored.
    pub(crate) stored: Option<u64>,
    records: Option<Records<F>>,
    /// How many zero bytes it is known to begin with.
    padding: u64,
}

impl<F: Format> FollowedFile<F> {
    pub(crate) fn new(path: PathBuf, metadata: &Metadata, live_path: &Path, now: ProcessingTime) -> Self {
        // A rename changes this time, unlike the modification time.
        let changed =
            UNIX_EPOCH.checked_add(Duration::from_secs(metadata.ctime().unsigned_abs().saturating_add(1)));
        let age = changed.and_then(|time| SystemTime::now().duration_since(time).ok()).unwrap_or_default();
        Self::unread(Content::new(path, FileStat::of(metadata)), names::absolute(live_path), now - age)
    }

    pub(crate) fn restore(stored: StoredFile) -> Self {
        let live_path = PathBuf::from(stored.rotated_from.as_ref().unwrap_or(&stored.path));
        // One with no time yet may be a copy, which has to be found out again.
        let is_drained =
            stored.unread_to.is_none() && stored.progress.as_ref().is_some_and(|it| it.first_timed.is_some());
        Self {
            state: stored
                .gone_at
                .map_or(if is_drained { FileState::Drained } else { FileState::Unread }, FileState::Gone),
            progress: stored.progress,
            is_latest: stored.is_latest,
            needs_check: true,
            is_restored: true,
            risk: if stored.is_missed { LossRisk::Records } else { LossRisk::None },
            unread_to: stored.unread_to,
            ..Self::unread(Content::new(stored.path.into(), stored.stamp), live_path, ProcessingTime::MAX)
        }
    }

    fn unread(content: Content, live_path: PathBuf, changed_at: ProcessingTime) -> Self {
        let is_rotated = names::absolute(&content.path) != live_path;
        Self {
            unread_to: Some(content.stat().size).filter(|&size| size > 0),
            content,
            state: FileState::Unread,
            progress: None,
            live_path,
            is_rotated,
            is_latest: !is_rotated,
            is_sibling: false,
            needs_check: false,
            changed_at,
            unfinished: None,
            is_reported: false,
            is_restored: false,
            is_identified: false,
            risk: LossRisk::None,
            stored: None,
            records: None,
            padding: 0,
        }
    }

    /// Changes whenever [`store`](Self::store) does, and is far cheaper. `None` if a resume would find out all there is to know.
    pub(crate) fn digest(&self) -> Option<u64> {
        let must_store = self.progress.is_some()
            || self.unread_to.is_some() && (!self.is_sibling || self.records.is_some())
            || self.is_latest
                && !self.is_gone()
                && (self.is_rotated || !matches!(self.state, FileState::CopyOf(_)))
            || self.risk == LossRisk::Records;
        let mut hasher = DefaultHasher::new();
        (self.content.path.as_os_str(), self.live_path.as_os_str(), self.content.stat()).hash(&mut hasher);
        (self.is_rotated, self.is_latest, self.is_gone(), self.risk, self.stored_unread_to())
            .hash(&mut hasher);
        self.progress.as_ref().map(|it| (it.last, it.next.offset, it.next.column)).hash(&mut hasher);
        must_store.then(|| hasher.finish())
    }

    fn stored_unread_to(&self) -> Option<u64> {
        self.unread_to.or((self.state == FileState::Unread).then(|| self.content.known_length()))
    }

    pub(crate) fn store(&self) -> StoredFile {
        let text = |path: &Path| names::absolute(path).to_string_lossy().into_owned();
        StoredFile {
            path: text(&self.content.path),
            rotated_from: self.is_rotated.then(|| text(&self.live_path)),
            is_latest: self.is_latest,
            stamp: self.content.stat(),
            gone_at: if let FileState::Gone(at) = self.state { Some(at) } else { None },
            unread_to: self.stored_unread_to(),
            progress: self.progress.clone(),
            is_missed: self.is_gone() && self.risk == LossRisk::Records,
        }
    }

    pub(crate) fn stat(&self) -> FileStat {
        self.content.stat()
    }

    pub(crate) fn first_timed(&self) -> Option<Fingerprint> {
        self.progress.as_ref()?.first_timed
    }

    pub(crate) fn name(&self) -> std::path::Display<'_> {
        self.content.path.display()
    }

    pub(crate) fn is_gone(&self) -> bool {
        matches!(self.state, FileState::Gone(_))
    }

    pub(crate) fn is_quiet(&self, now: ProcessingTime) -> bool {
        now.since(self.changed_at) >= QUIET_PERIOD
    }

    pub(crate) fn offset(&self) -> u64 {
        self.progress.as_ref().map_or(0, |progress| progress.last.0)
    }

    pub(crate) fn move_to(&mut self, path: PathBuf, now: ProcessingTime) {
        let absolute = names::absolute(&path);
        // A stored path has lost any bytes that are not UTF-8.
        self.is_rotated = absolute.to_string_lossy() != self.live_path.to_string_lossy();
        if !self.is_rotated {
            self.live_path = absolute;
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
    pub(crate) fn risk_before_scan(&self) -> LossRisk {
        match self.state {
            _ if self.is_restored => self.risk.max(LossRisk::Minor),
            // One that has given no record yet may be an editor's temporary file.
            FileState::Unread if self.progress.is_some() && self.unread_bytes() > 0 => LossRisk::Records,
            _ => LossRisk::Minor,
        }
    }

    pub(crate) fn mark_gone(&mut self, risk: LossRisk, now: ProcessingTime) {
        self.risk = risk;
        self.content.close();
        self.content.rest();
        (self.state, self.records, self.unfinished) = (FileState::Gone(now), None, None);
    }

    /// Goes on from another log's progress, or from the start.
    pub(crate) fn replace_progress(&mut self, progress: Option<Progress>) -> Option<Progress> {
        self.records = None;
        if !self.is_gone() {
            self.unpark();
        }
        std::mem::replace(&mut self.progress, progress)
    }

    pub(crate) fn unpark(&mut self) {
        self.is_identified &= self.state == FileState::Unread;
        self.state = FileState::Unread;
        self.unread_to = Some(self.content.known_length()).filter(|&length| length > 0);
    }

    /// Takes in what a look has found, and returns whether the file still holds what has been read of it.
    pub(crate) fn update(&mut self, stat: FileStat, now: ProcessingTime) -> ReadResult<bool> {
        let before = self.content.stat();
        // A restored log has no such time yet.
        self.changed_at = self.changed_at.min(now);
        if stat != before {
            self.content.set_stat(stat);
            // A compressed file can't be checked cheaply. If it is the same, it will be known as a copy.
            let is_same = match self.content.is_packed() {
                Ok(true) => self.progress.is_none() && self.records.is_none(),
                _ => true,
            };
            if !is_same || stat.size < before.size {
                return Ok(false);
            }
            if let Some(records) = self.records.as_mut().filter(|records| records.text.is_complete()) {
                records.forget_unread();
            }
            (self.state, self.changed_at, self.needs_check, self.padding) = (FileState::Unread, now, true, 0);
            self.is_identified = false;
        }
        if self.needs_check && !self.is_intact()? {
            return Ok(false);
        }
        (self.needs_check, self.is_restored, self.risk) = (false, false, LossRisk::None);
        let waits_for_quiet = match self.state {
            FileState::Rewriting => true,
            FileState::Drained => self.is_rotated && self.unread_to.is_some() && !self.is_complete(),
            _ => false,
        };
        if self.state == FileState::Unread || waits_for_quiet && self.is_quiet(now) {
            self.unpark();
        }
        Ok(true)
    }

    /// Fails if the file has been truncated or replaced since the last look.
    pub(crate) fn check(&mut self) -> ReadResult<()> {
        let result = self.is_intact().and_then(|is_intact| is_intact.then_some(()).ok_or(ReadError::Stale));
        self.needs_check |= result.is_err();
        result
    }
}
