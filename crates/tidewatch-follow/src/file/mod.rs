//! One followed file: its identity, how far it has been read, and what it is waiting for.
//!
//! A path doesn't identify a log, because rotation renames, copies, truncates and compresses files. So a
//! [`FollowedFile`] is known by its inode, and its content by [`Fingerprint`]s of what has been read. Its *live path*
//! is where its writer appends: `app.log`, also once the file is called `app.log.1`.
//!
//! When another file turns out to hold the same content, it becomes the *successor*: it takes over the [`ReadProgress`],
//! and is read on from there. A file with nothing to emit is *parked* until a scan finds that it has changed.
//!
//! May import: `decode`.

mod content;
mod copies;
mod decompress;
pub(crate) mod names;
mod progress;
mod reading;

pub(crate) use content::{Content, FileId, FileStat, Fingerprint, ReadError, ReadResult, current_metadata};
pub(crate) use copies::{Relation, StartIndex, best_match};
pub(crate) use progress::{ReadProgress, StoredFile};
pub(crate) use reading::ReadContext;

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tidewatch::ProcessingTime;

use crate::decode::{Format, RecordReader};

/// How long a writer is given to finish a record or a rewrite. A rotated file unchanged for this long has ended.
pub(crate) const QUIET_PERIOD: Duration = Duration::from_secs(3);

/// Identifies a followed file in the registry, and its entry in a checkpoint. A restore assigns new ids.
pub(crate) type TrackingId = u64;

/// Whether a file is to be read (`Unread`), or else why not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileState {
    /// The file may have records to emit.
    Unread,
    /// All its whole records have been emitted.
    Drained,
    /// Everything in the file is also in this other one, so it is not read.
    CopyOf(TrackingId),
    /// The file has replaced another and starts like it, but is shorter so far. An editor may still be writing it.
    Rewriting,
    /// The file is compressed, and cut short or damaged.
    HalfWritten,
    /// The file is a rotation from before the job's first start, and is never read.
    History,
    /// The file was found removed or truncated at this time. It is remembered, in case a copy turns up.
    Gone(ProcessingTime),
}

/// What is lost if a file disappears and no successor is found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum LossRisk {
    None,
    /// At most an unfinished record, or what was written since the last scan. The user gets a notice.
    Minor,
    /// Whole records: some were unread, or any number may have been added while the job was stopped. The job fails.
    Records,
}

/// An incomplete record, compressed file or rewrite, for which event time may have to wait.
#[derive(Clone, Copy)]
pub(crate) struct Unfinished {
    pub(crate) offset: u64,
    pub(crate) seen_at: ProcessingTime,
    pub(crate) written_at: ProcessingTime,
    /// The length of the record's whole lines, and when that last grew. Records may pile up behind a stray quote.
    pub(crate) lines_length: usize,
    pub(crate) grew_at: Option<ProcessingTime>,
}

/// A file that is being followed, or that has gone and is still remembered.
pub(crate) struct FollowedFile<F: Format> {
    pub(crate) content: Content,
    pub(crate) state: FileState,
    /// `None` until a record has been emitted.
    pub(crate) progress: Option<ReadProgress>,
    /// The absolute path at which the file is written, or was written before it was rotated.
    pub(crate) live_path: PathBuf,
    pub(crate) is_rotated: bool,
    /// Whether this is the newest file to have been at `live_path`.
    pub(crate) is_latest: bool,
    /// Whether the file is followed only because it lies beside a named file and is named like its rotation.
    pub(crate) is_sibling: bool,
    /// Whether the content must be verified against the fingerprints before it is read on.
    pub(crate) needs_check: bool,
    /// The file's greatest known length, if some of that is unread.
    pub(crate) unread_to: Option<u64>,
    pub(crate) changed_at: ProcessingTime,
    pub(crate) unfinished: Option<Unfinished>,
    /// Whether the user has had the notice that the file is unfinished.
    pub(crate) is_reported: bool,
    /// Whether the file comes from the checkpoint, and no scan has found it yet.
    pub(crate) is_restored: bool,
    /// Whether the file has been compared with the others since it last changed.
    pub(crate) is_identified: bool,
    /// Set while the file is restored and not yet found, or gone and not yet reported.
    pub(crate) risk: LossRisk,
    /// The file's [`digest`](Self::digest) in the last checkpoint.
    pub(crate) stored: Option<u64>,
    records: Option<RecordReader<F>>,
    /// How many zero bytes the file is known to begin with.
    padding: u64,
}

impl<F: Format> FollowedFile<F> {
    pub(crate) fn new(path: PathBuf, metadata: &Metadata, live_path: &Path, now: ProcessingTime) -> Self {
        // Go by ctime, which a rename updates, unlike mtime.
        let changed =
            UNIX_EPOCH.checked_add(Duration::from_secs(metadata.ctime().unsigned_abs().saturating_add(1)));
        let age = changed.and_then(|time| SystemTime::now().duration_since(time).ok()).unwrap_or_default();
        Self::unread(Content::new(path, FileStat::of(metadata)), names::absolute(live_path), now - age)
    }

    pub(crate) fn restore(stored: StoredFile) -> Self {
        let live_path = PathBuf::from(stored.rotated_from.as_ref().unwrap_or(&stored.path));
        // A file with no timestamped record yet may be a copy. That isn't stored, so it must be compared again.
        let is_timed = stored.progress.as_ref().is_some_and(|progress| progress.first_timed.is_some());
        let is_drained = is_timed && stored.unread_to.is_none();
        let state = if is_drained { FileState::Drained } else { FileState::Unread };
        Self {
            state: stored.gone_at.map_or(state, FileState::Gone),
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

    /// A hash that changes whenever [`store`](Self::store)'s result does, and is far cheaper. `None` if the file needs
    /// no checkpoint entry, because a scan after a resume would learn all that is known of it.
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

    /// The fingerprints under which the file is in the [`StartIndex`].
    pub(crate) fn starts(&self) -> impl Iterator<Item = Fingerprint> + use<F> {
        let first = self.progress.as_ref().and_then(|progress| progress.sparse.first().copied());
        first.into_iter().chain(self.first_timed())
    }

    pub(crate) fn name(&self) -> std::path::Display<'_> {
        self.content.path.display()
    }

    pub(crate) fn is_gone(&self) -> bool {
        matches!(self.state, FileState::Gone(_))
    }

    pub(crate) fn may_be_history(&self) -> bool {
        self.is_sibling && self.progress.is_none()
    }

    pub(crate) fn is_quiet(&self, now: ProcessingTime) -> bool {
        now.since(self.changed_at) >= QUIET_PERIOD
    }

    pub(crate) fn offset(&self) -> u64 {
        self.progress.as_ref().map_or(0, |progress| progress.last.0)
    }

    pub(crate) fn move_to(&mut self, path: PathBuf, now: ProcessingTime) {
        let absolute = names::absolute(&path);
        // Compare as text, because a restored path has lost any bytes that are not UTF-8.
        self.is_rotated = absolute.to_string_lossy() != self.live_path.to_string_lossy();
        if !self.is_rotated {
            self.live_path = absolute;
        }
        (self.content.path, self.changed_at) = (path, now);
        if let Some(records) = &mut self.records {
            records.name = self.content.path.to_string_lossy().into();
        }
    }

    /// How many bytes the file is known to have, or have had, beyond those that were emitted.
    pub(crate) fn unread_bytes(&self) -> u64 {
        self.unread_to.map_or(0, |end| end.saturating_sub(self.offset()))
    }

    /// What is lost if the current scan doesn't find the file.
    pub(crate) fn risk_before_scan(&self) -> LossRisk {
        match self.state {
            _ if self.is_restored => self.risk.max(LossRisk::Minor),
            // A file that has given no record yet may be an editor's temporary file, so losing it is minor.
            FileState::Unread if self.progress.is_some() && self.unread_bytes() > 0 => LossRisk::Records,
            _ => LossRisk::Minor,
        }
    }

    pub(crate) fn mark_gone(&mut self, risk: LossRisk, now: ProcessingTime) {
        self.risk = risk;
        self.content.close();
        self.content.free_memory();
        (self.state, self.records, self.unfinished) = (FileState::Gone(now), None, None);
    }

    /// Makes the file continue from another's progress, or from its start, and returns the progress that it had.
    pub(crate) fn replace_progress(&mut self, progress: Option<ReadProgress>) -> Option<ReadProgress> {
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

    /// Applies the metadata from a scan. Returns false if the file no longer holds what was read from it.
    pub(crate) fn update(&mut self, stat: FileStat, now: ProcessingTime) -> ReadResult<bool> {
        let before = self.content.stat();
        // A restored file starts with `ProcessingTime::MAX`, since the time of its last change is unknown.
        self.changed_at = self.changed_at.min(now);
        if stat != before {
            self.content.set_stat(stat);
            // A compressed file can't be verified cheaply, so treat it as replaced. If unchanged, it matches as a copy.
            let is_compressed = matches!(self.content.is_compressed(), Ok(true));
            let was_read = self.progress.is_some() || self.records.is_some();
            if is_compressed && was_read || stat.size < before.size {
                return Ok(false);
            }
            if let Some(records) = self.records.as_mut().filter(|records| records.text.is_complete()) {
                records.discard_unread();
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

    /// Fails with [`ReadError::Stale`] if the file has been truncated or replaced since the last scan.
    pub(crate) fn check(&mut self) -> ReadResult<()> {
        let result = self.is_intact().and_then(|is_intact| is_intact.then_some(()).ok_or(ReadError::Stale));
        self.needs_check |= result.is_err();
        result
    }
}
