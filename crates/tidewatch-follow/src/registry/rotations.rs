//! Finds the rotations of a named file that the listing misses: those named like `app-1.log.gz`, and those in a
//! subfolder, as with logrotate's `olddir`.

use std::collections::HashSet;

use tidewatch::ProcessingTime;

use super::FileRegistry;
use crate::decode::Format;
use crate::discovery::{FolderCache, ListedFile};
use crate::file::{FileId, FileStat, FollowedFile, TrackingId, names};

impl<F: Format> FileRegistry<F> {
    /// Adds the rotations of the `sought` files. Each has gone or been rotated, and comes with its earlier metadata.
    pub(super) fn add_unlisted_rotations(
        &mut self,
        sought: &[(TrackingId, FileStat)],
        cache: &mut FolderCache,
        now: ProcessingTime,
    ) {
        if sought.is_empty() {
            return;
        }
        let mut known: HashSet<_> = self.present().map(|file| file.stat().id).collect();
        for &(id, before) in sought {
            let Some(file) = self.files.get(&id) else { continue };
            let may_have_more =
                !file.is_rotated || file.is_latest || file.needs_check || file.unread_bytes() > 0;
            if !may_have_more || !self.lister.is_named(&file.live_path) {
                continue;
            }
            let (live_path, found) = (file.live_path.clone(), self.rotations_of(file, before, &known, cache));
            for listed in found.into_iter().filter(|listed| known.insert(listed.stat().id)) {
                self.add(FollowedFile::new(listed.path, &listed.metadata, &live_path, now));
            }
        }
    }

    /// The files, other than the `known` ones, that hold `file`'s content or were rotated after it.
    fn rotations_of(
        &self,
        file: &FollowedFile<F>,
        before: FileStat,
        known: &HashSet<FileId>,
        cache: &mut FolderCache,
    ) -> Vec<ListedFile> {
        let target = file.live_path.canonicalize().ok().filter(|_| file.live_path.is_symlink());
        let live = target.unwrap_or_else(|| file.live_path.clone());
        let listing =
            cache.with_stem_of(&live).into_iter().filter_map(|path| self.lister.file_at(path, None));
        let first = file.first_timed();
        let is_copy = |listed: &ListedFile| {
            first.is_some_and(|first| matches!(listed.content().verify(first), Ok(true)))
        };
        let is_new = |listed: &ListedFile| !known.contains(&listed.stat().id) && listed.path != live;
        let (mut rotations, others): (Vec<_>, Vec<_>) = listing.filter(is_new).partition(is_copy);
        // The name that the file's own content was rotated to is an example of how later rotations are named.
        let examples =
            rotations.iter().map(|copy| &copy.path).chain((!file.is_gone()).then_some(&file.content.path));
        let examples = Vec::from_iter(examples.filter(|it| !names::differ_in_numbers(it, &live)).cloned());
        let is_later_rotation = |listed: &ListedFile| {
            let is_named_so = names::is_rotation_of(&listed.path, &live)
                || examples.iter().any(|example| names::differ_in_numbers(example, &listed.path));
            is_named_so && listed.stat().modified_nanos >= before.modified_nanos
        };
        rotations.extend(others.into_iter().filter(is_later_rotation));
        rotations
    }
}
