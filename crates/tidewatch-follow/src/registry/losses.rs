//! Handles files that have gone. If no other file holds their records, the user gets a notice, or the job fails.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use tidewatch::{ProcessingTime, Result};

use super::FileRegistry;
use crate::decode::Format;
use crate::discovery::FolderCache;
use crate::file::{FileStat, FileState, FollowedFile, LossRisk, TrackingId, names};

/// A file that has gone is remembered this long in case a copy turns up, and the latest `MAX_REMEMBERED` for longer.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 256;
/// A partial copy accounts for a lost file only if it was made at most this long before that file's last change.
const MAX_COPY_TIME: Duration = Duration::from_secs(60);

impl<F: Format> FileRegistry<F> {
    pub(crate) fn has_open_losses(&self) -> bool {
        self.files.values().any(is_open_loss)
    }

    /// The files that haven't been compared with the others yet, and so may be successors of one that has gone.
    pub(crate) fn unidentified_files(&mut self) -> Vec<TrackingId> {
        self.unpark_copies();
        let is_unidentified = |file: &FollowedFile<F>| {
            let is_known = file.is_identified || file.first_timed().is_some();
            file.state == FileState::Unread && !file.needs_check && !is_known
        };
        self.files.iter().filter(|(_, file)| is_unidentified(file)).map(|(&id, _)| id).rev().collect()
    }

    /// Reports the files that have gone with no successor, and returns the live paths of those whose records were lost.
    /// Call it only when there are no [unidentified files](Self::unidentified_files).
    pub(crate) fn report_losses(&mut self) -> Result<Vec<PathBuf>> {
        let (mut copied_at, mut rewritten, mut occupied) = (HashMap::new(), HashSet::new(), HashSet::new());
        for file in self.files.values().filter(|file| !file.is_gone()) {
            if let FileState::CopyOf(id) = file.state {
                let latest = copied_at.entry(id).or_insert(ProcessingTime::MIN);
                *latest = file.stat().modified().max(*latest);
            }
            rewritten.extend((file.state == FileState::Rewriting).then_some(&file.live_path));
            occupied.extend((!file.is_rotated).then_some(&file.live_path));
        }
        let (mut resolved, mut live_paths, mut cache) = (Vec::new(), Vec::new(), FolderCache::default());
        let losses = self.files.iter().filter(|(_, file)| is_open_loss(file));
        for (&id, file) in losses.filter(|(_, file)| !rewritten.contains(&file.live_path)) {
            resolved.push(id);
            let has_copy = copied_at.get(&id).is_some_and(|&at| at + MAX_COPY_TIME >= file.stat().modified());
            let is_replaced = !file.is_rotated && occupied.contains(&file.live_path);
            let risk = match file.risk {
                _ if file.progress.is_some() => file.risk,
                LossRisk::Minor if file.unread_bytes() == 0 => continue,
                _ if self.was_renamed(file) => continue,
                LossRisk::Records if has_unsupported_rotation(file, &mut cache) => LossRisk::Records,
                // With no fingerprint, the file may have been replaced by its own copy, or been an empty lock file.
                LossRisk::Records if is_replaced || file.unread_bytes() == 0 => LossRisk::Minor,
                risk => risk,
            };
            if risk == LossRisk::Records && !has_copy {
                if !self.skips_lost {
                    return Err(tidewatch::Remedy::SkipLostRecords.error(format!(
                        "{}. Timeouts could be false, so the job goes on only if the file is put back, plain or as gzip or zstd, \
                         or if it is told to skip lost records",
                        describe_loss(file)
                    )));
                }
                self.notices.push(format!("{}. Its unread records are skipped", describe_loss(file)));
                live_paths.push(file.live_path.clone());
            } else if file.unread_bytes() > 0 {
                self.notices.push(loss_notice(file, file.unread_bytes()));
                live_paths.push(file.live_path.clone());
            } else if is_replaced && !has_copy && self.reported_replaced.insert(file.live_path.clone()) {
                self.notices.push(format!(
                    "{} was truncated or replaced, and no copy of it is found. It is read from its start: lines that were \
                     written just before may be lost, and lines that it repeats come again",
                    file.name()
                ));
            }
        }
        for id in resolved {
            self.files.entry(id).and_modify(|file| (file.risk, file.unread_to) = (LossRisk::None, None));
        }
        Ok(live_paths)
    }

    /// Whether a file from which nothing was read seems to exist under another name. With no fingerprint, this goes by
    /// names, inodes and modification times, which compression preserves.
    fn was_renamed(&self, gone: &FollowedFile<F>) -> bool {
        let then = gone.stat();
        self.present().any(|file| {
            let now = file.stat();
            let is_renamed = names::extends_name_of(&file.content.path, &gone.content.path)
                || file.live_path == gone.live_path && file.is_rotated
                || now.id.1 == then.id.1 && file.live_path != gone.live_path;
            now.modified_nanos == then.modified_nanos && file.progress.is_none()
                || is_renamed && now.modified_nanos >= then.modified_nanos
        })
    }

    pub(super) fn forget_gone_files(&mut self, now: ProcessingTime) {
        let (mut gone, mut copied) = (Vec::new(), HashSet::new());
        for (&id, file) in &self.files {
            match file.state {
                FileState::Gone(at) if !is_open_loss(file) => {
                    gone.push((file.progress.as_ref().map(|_| at), id))
                }
                FileState::CopyOf(original) => _ = copied.insert(original),
                _ => {}
            }
        }
        gone.sort_unstable();
        let surplus = gone.len().saturating_sub(MAX_REMEMBERED);
        for (index, (at, id)) in gone.into_iter().enumerate() {
            let is_expired = |at| index < surplus && now.since(at) > REMEMBERED_FOR && !copied.contains(&id);
            if at.is_none_or(is_expired) {
                self.remove(id);
            }
        }
    }
}

/// Whether the file has gone, and has neither a successor nor a report yet.
fn is_open_loss<F: Format>(file: &FollowedFile<F>) -> bool {
    file.is_gone() && file.risk != LossRisk::None
}

/// Whether the file has been rotated into a compression that can't be read, such as xz.
fn has_unsupported_rotation<F: Format>(file: &FollowedFile<F>, cache: &mut FolderCache) -> bool {
    cache.with_stem_of(&file.live_path).iter().any(|path| {
        names::strip_unsupported_compression(path)
            .is_some_and(|it| names::is_rotation_of(&it, &file.live_path))
            && path.metadata().is_ok_and(|it| FileStat::of(&it).modified_nanos > file.stat().modified_nanos)
    })
}

fn describe_loss<F: Format>(file: &FollowedFile<F>) -> String {
    let when = match file.unread_bytes() {
        0 => "while the job was stopped".to_owned(),
        bytes => format!("with {bytes} bytes unread"),
    };
    format!("{} was removed, truncated or rotated away {when}, and no copy of it is found", file.name())
}

pub(super) fn loss_notice<F: Format>(file: &FollowedFile<F>, bytes: u64) -> String {
    let name = file.name();
    format!(
        "{name} was removed or truncated with {bytes} bytes unread; they are lost unless a copy is followed"
    )
}
