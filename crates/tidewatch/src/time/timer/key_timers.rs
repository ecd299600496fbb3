//! The timers of one key. Most keys have at most one, which costs no allocation.

use std::collections::{BTreeMap, BTreeSet};

use super::{RawTimer, TimerKind, TimerName};

#[derive(Default)]
pub(crate) enum KeyTimers {
    #[default]
    None,
    One(RawTimer),
    Many(Box<Many>),
}

#[derive(Default)]
pub(crate) struct Many {
    by_time: BTreeSet<RawTimer>,
    by_name: BTreeMap<TimerName, RawTimer>,
}

impl Many {
    fn insert(&mut self, timer: RawTimer) -> bool {
        if let Some(name) = timer.name {
            self.by_name.insert(name, timer);
        }
        self.by_time.insert(timer)
    }

    #[inline(never)]
    fn remove(&mut self, timer: RawTimer) -> bool {
        let was_there = self.by_time.remove(&timer);
        if let Some(name) = timer.name.filter(|_| was_there) {
            self.by_name.remove(&name);
        }
        was_there
    }
}

impl KeyTimers {
    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::None)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::None => 0,
            Self::One(_) => 1,
            Self::Many(many) => many.by_time.len(),
        }
    }

    /// Returns whether the timer is new. Another timer with its name must have been removed first.
    #[inline]
    pub(crate) fn insert(&mut self, timer: RawTimer) -> bool {
        match self {
            Self::None => *self = Self::One(timer),
            Self::One(only) if *only == timer => return false,
            Self::One(only) => {
                let mut many = Box::<Many>::default();
                many.insert(*only);
                many.insert(timer);
                *self = Self::Many(many);
            }
            Self::Many(many) => return many.insert(timer),
        }
        true
    }

    /// Returns whether the key had the timer.
    #[inline(always)]
    pub(super) fn remove(&mut self, timer: RawTimer) -> bool {
        match self {
            Self::One(only) if only.is(&timer) => *self = Self::None,
            Self::None | Self::One(_) => return false,
            Self::Many(many) => {
                if !many.remove(timer) {
                    return false;
                }
                if many.by_time.is_empty() {
                    *self = Self::None;
                }
            }
        }
        true
    }

    #[inline]
    pub(crate) fn named(&self, name: TimerName) -> Option<RawTimer> {
        match self {
            Self::None => None,
            Self::One(only) => only.name.is_some_and(|own| own.is(name)).then_some(*only),
            Self::Many(many) => many.by_name.get(&name).copied(),
        }
    }

    /// The first timer of `from`'s kind that doesn't sort before `from`.
    #[inline]
    pub(super) fn first_from(&self, from: RawTimer) -> Option<RawTimer> {
        let first = match self {
            Self::None => None,
            Self::One(only) => Some(only).filter(|only| (only.at_ms, only.name) >= (from.at_ms, from.name)),
            Self::Many(many) => many.by_time.range(from..).next(),
        };
        first.filter(|timer| timer.kind == from.kind).copied()
    }

    /// Of the timers due at exactly this instant, the one that fires first: the unnamed one, then by name.
    #[inline(always)]
    pub(crate) fn first_at(&self, kind: TimerKind, at_ms: i64) -> Option<RawTimer> {
        match self {
            Self::One(only) => (only.kind == kind && only.at_ms == at_ms).then_some(*only),
            _ => self.first_from(RawTimer { kind, at_ms, name: None }).filter(|timer| timer.at_ms == at_ms),
        }
    }

    #[inline]
    pub(crate) fn earliest_ms(&self, kind: TimerKind) -> Option<i64> {
        match self {
            Self::One(only) => (only.kind == kind).then_some(only.at_ms),
            _ => self.first_from(RawTimer { kind, at_ms: i64::MIN, name: None }).map(|timer| timer.at_ms),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = RawTimer> {
        let (only, many) = match self {
            Self::None => (None, None),
            Self::One(only) => (Some(only), None),
            Self::Many(many) => (None, Some(&many.by_time)),
        };
        only.into_iter().chain(many.into_iter().flatten()).copied()
    }
}
