//! The timers of one key. Most keys have at most one, which costs no allocation.

use std::collections::{BTreeMap, BTreeSet};

use super::{Timer, TimerName};
use crate::time::TimerTime;

#[derive(Default)]
pub(crate) enum KeyTimers {
    #[default]
    None,
    One(Timer),
    Many(Box<Many>),
}

#[derive(Default)]
pub(crate) struct Many {
    by_time: BTreeSet<Timer>,
    by_name: BTreeMap<TimerName, TimerTime>,
}

impl Many {
    fn insert(&mut self, timer: Timer) -> bool {
        if let Some(name) = timer.name {
            self.by_name.insert(name, timer.time);
        }
        self.by_time.insert(timer)
    }
}

impl KeyTimers {
    pub(crate) fn is_empty(&self) -> bool {
        matches!(self, Self::None)
    }

    /// Returns whether the timer is new. Another timer with its name must have been removed first.
    #[inline]
    pub(super) fn insert(&mut self, timer: Timer) -> bool {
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

    /// Returns whether the timer was there.
    #[inline]
    pub(super) fn remove(&mut self, timer: Timer) -> bool {
        match self {
            Self::One(only) if *only == timer => *self = Self::None,
            Self::None | Self::One(_) => return false,
            Self::Many(many) => {
                if !many.by_time.remove(&timer) {
                    return false;
                }
                if let Some(name) = timer.name {
                    many.by_name.remove(&name);
                }
                if many.by_time.is_empty() {
                    *self = Self::None;
                }
            }
        }
        true
    }

    #[inline]
    pub(crate) fn named(&self, name: TimerName) -> Option<Timer> {
        match self {
            Self::None => None,
            Self::One(only) => (only.name == Some(name)).then_some(*only),
            Self::Many(many) => many.by_name.get(&name).map(|&time| Timer { time, name: Some(name) }),
        }
    }

    /// Of the timers due at exactly `time`, the one that fires first: the unnamed one, then by name.
    #[inline]
    pub(crate) fn first_at(&self, time: TimerTime) -> Option<Timer> {
        let first = match self {
            Self::None => None,
            Self::One(only) => Some(only),
            Self::Many(many) => many.by_time.range(Timer { time, name: None }..).next(),
        };
        first.filter(|timer| timer.time == time).copied()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = Timer> {
        let (only, many) = match self {
            Self::None => (None, None),
            Self::One(only) => (Some(only), None),
            Self::Many(many) => (None, Some(&many.by_time)),
        };
        only.into_iter().chain(many.into_iter().flatten()).copied()
    }
}
