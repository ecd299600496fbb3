//! Decides whether a file is new, or holds content that has been read from another file.
//!
//! The check comes just before a file's first record is emitted. Until then there is only a header, which unrelated
//! files may share.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use tidewatch::ProcessingTime;

use super::{Content, FileState, Fingerprint, FollowedFile, ReadError, ReadProgress, ReadResult, TrackingId};
use crate::decode::Format;

/// How a new file's content relates to a known file's, from the weakest match to the strongest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Relation {
    /// The new file replaced the known one and starts like it, but stays shorter than what was read. It is read anew.
    Shortened,
    /// Like `Shortened`, but the new file is still being written, and may yet come to hold all that was read.
    Rewriting,
    /// The new file matches the start of one that is gone, and ends before the position that was reached.
    ShortCopy,
    /// The new file holds all that was emitted, which is this many bytes, and is read on in the known one's place.
    Successor(u64),
    /// The known file holds all of the new one.
    Copy,
}

/// Files by the fingerprints after their first records, so that only files that start alike are compared.
pub(crate) type StartIndex = BTreeSet<(Fingerprint, TrackingId)>;

/// Finds the known file that `new` matches best. `first` is the fingerprint after the record that `new` is about to
/// emit. `left_open` gets a file that stays open because its comparison is unfinished.
pub(crate) fn best_match<F: Format>(
    new: &mut FollowedFile<F>,
    first: Fingerprint,
    starts: &StartIndex,
    files: &mut BTreeMap<TrackingId, FollowedFile<F>>,
    now: ProcessingTime,
    left_open: &mut Option<TrackingId>,
) -> ReadResult<Option<(Relation, TrackingId)>> {
    let mut alike =
        BTreeSet::from_iter(starts.range((first, 0)..=(first, TrackingId::MAX)).map(|start| start.1));
    // A rotated file's only record may be cut short, and be whole in its replacement, whose fingerprint then differs.
    if new.is_complete() && new.is_rotated {
        let may_finish_it = |file: &FollowedFile<F>| {
            matches!(file.state, FileState::Unread | FileState::Drained) && file.live_path == new.live_path
        };
        alike.extend(files.iter().filter(|(_, file)| may_finish_it(file)).map(|(&id, _)| id));
    }
    let mut best = None;
    for id in alike {
        let Some(file) = files.get_mut(&id) else { continue };
        let was_open = file.content.is_open();
        let relation = relation(new, file, now);
        // Thousands of files may start alike, so close each one again, unless it is still being decompressed.
        match relation {
            Err(ReadError::Busy) => *left_open = Some(id),
            _ if !was_open => file.content.close(),
            _ => {}
        }
        best = best.max(relation?.map(|relation| (relation, id)));
    }
    // Verify `new` last: had it been truncated during the comparison, it would have seemed unlike its own copy.
    new.check().map(|()| best)
}

fn relation<F: Format>(
    new: &mut FollowedFile<F>,
    file: &mut FollowedFile<F>,
    now: ProcessingTime,
) -> ReadResult<Option<Relation>> {
    let (length, emitted) = (new.content.length()?, file.offset());
    let fingerprints = file.progress.iter().flat_map(ReadProgress::fingerprints);
    for fingerprint in fingerprints.filter(|fingerprint| fingerprint.0 <= length) {
        if new.content.fingerprint_at(fingerprint.0)? != fingerprint {
            return Ok(None);
        }
    }
    let is_replacement = !new.is_rotated && new.live_path == file.live_path;
    if !file.is_gone() {
        return match compare(&mut new.content, &mut file.content) {
            Err(ReadError::HalfWritten) if file.progress.is_none() => Ok(None),
            // The known file is at fault, and the next scan finds out how.
            Err(ReadError::Unreadable(_) | ReadError::HalfWritten) => {
                file.needs_check = true;
                Err(ReadError::Stale)
            }
            Ok(None) => file.check().map(|()| None),
            Ok(Some(Ordering::Less)) => Ok(Some(Relation::Copy)),
            Ok(Some(Ordering::Equal)) if !is_replacement => Ok(Some(Relation::Copy)),
            Ok(Some(_)) => Ok(file.progress.is_some().then_some(Relation::Successor(emitted))),
            Err(error) => Err(error),
        };
    }
    Ok(match file.first_timed() {
        _ if length >= emitted => Some(Relation::Successor(emitted)),
        Some(fingerprint) if fingerprint.0 > length => None,
        None => None,
        _ if !is_replacement || new.content.is_compressed()? => Some(Relation::ShortCopy),
        _ if new.is_quiet(now) => Some(Relation::Shortened),
        _ => Some(Relation::Rewriting),
    })
}

/// Compares two files' lengths, if one's content is a prefix of the other's.
fn compare(new: &mut Content, old: &mut Content) -> ReadResult<Option<Ordering>> {
    let (new_length, old_length) = (new.length()?, old.length()?);
    let shared = new_length.min(old_length);
    Ok((new.fingerprint_at(shared)? == old.fingerprint_at(shared)?).then(|| new_length.cmp(&old_length)))
}
