//! Tells whether a file is new, or holds what has been read from another.
//!
//! This is asked just before a file's first record is emitted. Until then it has only a header, which says nothing.

use std::collections::{BTreeMap, BTreeSet};

use tidewatch::ProcessingTime;

use super::{Content, FileState, Fingerprint, FollowedFile, Progress, ReadError, ReadResult, TrackingId};
use crate::decode::Format;

/// How a file is related to a log. The later ones are the surer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Relation {
    /// It has replaced the log's file and begins as that did, but is shorter than what was read.
    Shortened,
    /// It is being written in place of the log's file, and may yet come to hold all of it.
    Rewriting,
    /// It agrees with a log whose file is gone, but ends before the place that was reached.
    ShortCopy,
    /// It holds all that was emitted, which is this many bytes, and is to be read on in place of the log's file.
    Successor(u64),
    /// The log's file holds all of it.
    Copy,
}

/// The logs by the marks after their first records, so that a new file is compared only with those that start alike.
pub(crate) type StartIndex = BTreeSet<(Fingerprint, TrackingId)>;

/// The log that `new` is most surely related to. `first` is its mark after the record that it is about to emit.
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
    // Its first record may be half of one that is whole in the file that replaced it.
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
        // Thousands of files may start alike, so only one that is still being unpacked stays open.
        match relation {
            Err(ReadError::Busy) => *left_open = Some(id),
            _ if !was_open => file.content.close(),
            _ => {}
        }
        best = best.max(relation?.map(|relation| (relation, id)));
    }
    // Had it been truncated meanwhile, it would have seemed unlike its own copy.
    new.check().map(|()| best)
}

fn relation<F: Format>(
    new: &mut FollowedFile<F>,
    file: &mut FollowedFile<F>,
    now: ProcessingTime,
) -> ReadResult<Option<Relation>> {
    let (length, emitted) = (new.content.length()?, file.offset());
    for mark in file.progress.iter().flat_map(Progress::all_marks).filter(|mark| mark.0 <= length) {
        if new.content.mark_at(mark.0)? != mark {
            return Ok(None);
        }
    }
    let is_replacement = !new.is_rotated && new.live_path == file.live_path;
    if !file.is_gone() {
        return match compare(&mut new.content, &mut file.content, is_replacement) {
            Err(ReadError::HalfWritten) if file.progress.is_none() => Ok(None),
            // The next look finds out what is wrong with it.
            Err(ReadError::Unreadable(_) | ReadError::HalfWritten) => {
                file.needs_check = true;
                Err(ReadError::Stale)
            }
            Ok(Prefix::None) => file.check().map(|()| None),
            Ok(Prefix::Within) => Ok(Some(Relation::Copy)),
            Ok(Prefix::Beyond) => Ok(file.progress.is_some().then_some(Relation::Successor(emitted))),
            Err(error) => Err(error),
        };
    }
    Ok(match file.first_timed() {
        _ if length >= emitted => Some(Relation::Successor(emitted)),
        Some(mark) if mark.0 > length => None,
        None => None,
        _ if !is_replacement || new.content.is_packed()? => Some(Relation::ShortCopy),
        _ if new.is_quiet(now) => Some(Relation::Shortened),
        _ => Some(Relation::Rewriting),
    })
}

enum Prefix {
    None,
    Within,
    Beyond,
}

fn compare(new: &mut Content, old: &mut Content, wins_a_tie: bool) -> ReadResult<Prefix> {
    let (new_length, old_length) = (new.length()?, old.length()?);
    let shared = new_length.min(old_length);
    Ok(if new.mark_at(shared)? != old.mark_at(shared)? {
        Prefix::None
    } else if new_length > old_length || new_length == old_length && wins_a_tie {
        Prefix::Beyond
    } else {
        Prefix::Within
    })
}
