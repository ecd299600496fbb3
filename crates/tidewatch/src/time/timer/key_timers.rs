//! The timers of one key. Most keys have at most one, which costs no allocation.

use std::collections::{BTreeMap, BTreeSet};

use super::code::TimerCode;
use super::{RawTimer, Timer, TimerKind, TimerName};

/// Two words, since every key has one.
#[derive(Default)]
#[repr(u32)]
pub(crate) enum KeyTimers {
    #[default]
    None,
    /// Its kind and its name, and when it is due.
    One(TimerCode, i64),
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
    /// The timers that the function has set, without those that expire its state.
    pub(crate) fn of_functions(&self) -> Vec<Timer> {
        self.iter().filter(|timer| TimerKind::OF_FUNCTIONS.contains(&timer.kind)).map(Timer::from).collect()
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::None)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::None => 0,
            Self::One(..) => 1,
            Self::Many(many) => many.by_time.len(),
        }
    }

    /// Returns whether the timer is new. Another timer with its name must have been removed first.
    #[inline(always)]
    pub(crate) fn insert(&mut self, timer: RawTimer) -> bool {
        if self.is_empty()
            && let Some(code) = TimerCode::of(timer)
        {
            *self = Self::One(code, timer.at_ms);
            return true;
        }
        self.insert_among_others(timer)
    }

    fn insert_among_others(&mut self, timer: RawTimer) -> bool {
        if let Self::Many(many) = self {
            return many.insert(timer);
        } else if self.only() == Some(timer) {
            return false;
        }
        let mut many = Box::<Many>::default();
        self.only().into_iter().chain([timer]).for_each(|timer| _ = many.insert(timer));
        *self = Self::Many(many);
        true
    }

    /// The timer, if there is just one and it is stored in place.
    #[inline(always)]
    pub(super) fn only(&self) -> Option<RawTimer> {
        if let Self::One(code, at_ms) = self { Some(code.at(*at_ms)) } else { None }
    }

    /// Returns whether the key had the timer.
    #[inline(always)]
    pub(super) fn remove(&mut self, timer: RawTimer) -> bool {
        match self {
            Self::One(code, at_ms) if code.at(*at_ms).is(&timer) => *self = Self::None,
            Self::None | Self::One(..) => return false,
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

    #[inline(always)]
    pub(crate) fn named(&self, name: TimerName) -> Option<RawTimer> {
        match self {
            Self::Many(many) => many.by_name.get(&name).copied(),
            Self::One(code, at_ms) if code.at(*at_ms).name.is_some_and(|own| own.is(name)) => self.only(),
            Self::One(..) | Self::None => None,
        }
    }

    /// The first timer of `from`'s kind that doesn't sort before `from`.
    #[inline]
    pub(super) fn first_from(&self, from: RawTimer) -> Option<RawTimer> {
        let first = match self {
            Self::Many(many) => many.by_time.range(from..).next().copied(),
            _ => self.only().filter(|only| (only.at_ms, only.name) >= (from.at_ms, from.name)),
        };
        first.filter(|timer| timer.kind == from.kind)
    }

    /// Of the timers due at exactly this instant, the one that fires first: the unnamed one, then by name.
    #[inline(always)]
    pub(crate) fn first_at(&self, kind: TimerKind, at_ms: i64) -> Option<RawTimer> {
        match self {
            Self::One(..) => self.only().filter(|only| only.kind == kind && only.at_ms == at_ms),
            _ => self.first_from(RawTimer { kind, at_ms, name: None }).filter(|timer| timer.at_ms == at_ms),
        }
    }

    #[inline]
    pub(crate) fn earliest_ms(&self, kind: TimerKind) -> Option<i64> {
        match self {
            Self::One(..) => self.only().filter(|only| only.kind == kind).map(|only| only.at_ms),
            _ => self.first_from(RawTimer { kind, at_ms: i64::MIN, name: None }).map(|timer| timer.at_ms),
        }
    }

    #[inline(always)]
    pub(crate) fn iter(&self) -> impl Iterator<Item = RawTimer> {
        let (mut only, mut many) =
            (self.only(), if let Self::Many(many) = self { Some(many.by_time.iter()) } else { None });
        // Unlike a chain, this is small enough to be inlined.
        std::iter::from_fn(move || only.take().or_else(|| many.as_mut()?.next().copied()))
    }
}
