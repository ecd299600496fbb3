//! Tells whether a file is new, or holds what has been read from another.
//!
//! This is asked just before a file's first record is emitted. Until then it has only a header, which says nothing.

use std::collections::{BTreeMap, BTreeSet};

use tidewatch::ProcessingTime;

use crate::content::{Content, Halt, Mark, Step};
use crate::format::Format;
use crate::log::{Log, LogId, State};
use crate::position::Progress;

/// How a file is related to a log. The later ones are the surer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kinship {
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
pub(crate) type Starts = BTreeSet<(Mark, LogId)>;

/// The log that `new` is most surely related to. `first` is its mark after the record that it is about to emit.
pub(crate) fn nearest_kin<F: Format>(
    new: &mut Log<F>,
    first: Mark,
    starts: &Starts,
    logs: &mut BTreeMap<LogId, Log<F>>,
    now: ProcessingTime,
    left_open: &mut Option<LogId>,
) -> Step<Option<(Kinship, LogId)>> {
    let mut alike = BTreeSet::from_iter(starts.range((first, 0)..=(first, LogId::MAX)).map(|start| start.1));
    // Its first record may be half of one that is whole in the file that replaced it.
    if new.is_complete() && new.is_rotated {
        let may_finish_it =
            |log: &Log<F>| matches!(log.state, State::Unread | State::Drained) && log.home == new.home;
        alike.extend(logs.iter().filter(|(_, log)| may_finish_it(log)).map(|(&id, _)| id));
    }
    let mut nearest = None;
    for id in alike {
        let Some(log) = logs.get_mut(&id) else { continue };
        let was_open = log.content.is_open();
        let kinship = kinship(new, log, now);
        // Thousands of files may start alike, so only one that is still being unpacked stays open.
        match kinship {
            Err(Halt::Busy) => *left_open = Some(id),
            _ if !was_open => log.content.close(),
            _ => {}
        }
        nearest = nearest.max(kinship?.map(|kinship| (kinship, id)));
    }
    // Had it been truncated meanwhile, it would have seemed unlike its own copy.
    new.check().map(|()| nearest)
}

fn kinship<F: Format>(new: &mut Log<F>, log: &mut Log<F>, now: ProcessingTime) -> Step<Option<Kinship>> {
    let (length, emitted) = (new.content.length()?, log.offset());
    let first_timed = log.progress.as_ref().and_then(|progress| progress.first_timed);
    for mark in log.progress.iter().flat_map(Progress::all_marks).filter(|mark| mark.0 <= length) {
        if new.content.mark_at(mark.0)? != mark {
            return Ok(None);
        }
    }
    let is_in_its_place = !new.is_rotated && new.home == log.home;
    if !log.is_gone() {
        return match compare(&mut new.content, &mut log.content, is_in_its_place) {
            Err(Halt::HalfWritten) if log.progress.is_none() => Ok(None),
            // The next look finds out what is wrong with it.
            Err(Halt::Unreadable(_) | Halt::HalfWritten) => {
                log.needs_check = true;
                Err(Halt::Stale)
            }
            Ok(Overlap::None) => log.check().map(|()| None),
            Ok(Overlap::Within) => Ok(Some(Kinship::Copy)),
            Ok(Overlap::Beyond) => Ok(log.progress.is_some().then_some(Kinship::Successor(emitted))),
            Err(halt) => Err(halt),
        };
    }
    Ok(match first_timed {
        _ if length >= emitted => Some(Kinship::Successor(emitted)),
        Some(mark) if mark.0 > length => None,
        None => None,
        _ if !is_in_its_place || new.content.is_packed()? => Some(Kinship::ShortCopy),
        _ if new.is_still(now) => Some(Kinship::Shortened),
        _ => Some(Kinship::Rewriting),
    })
}

enum Overlap {
    None,
    Within,
    Beyond,
}

fn compare(new: &mut Content, old: &mut Content, wins_a_tie: bool) -> Step<Overlap> {
    let (new_length, old_length) = (new.length()?, old.length()?);
    let shared = new_length.min(old_length);
    Ok(if new.mark_at(shared)? != old.mark_at(shared)? {
        Overlap::None
    } else if new_length > old_length || new_length == old_length && wins_a_tie {
        Overlap::Beyond
    } else {
        Overlap::Within
    })
}
