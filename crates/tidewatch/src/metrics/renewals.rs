//! Finds a timer that sets itself again and again, for a key that has no more records.
//!
//! Counting that for every key would take memory for each, so only a few keys are watched. A function that has the
//! fault has it for most of its keys.

use serde::{Deserialize, Serialize};

use crate::key::KeyHash;

const WATCHED_KEYS: usize = 64;
/// A timer counts as endless once it has been set again this often.
const ENDLESS_AFTER: u64 = 1_000;

/// A key whose timers have set further timers a thousand times, with no record of the key in between.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EndlessTimer {
    /// The key, as `explain` takes it.
    pub key: String,
    /// The timer's name, if it has one.
    pub name: Option<String>,
}

impl EndlessTimer {
    /// A clause that says what is wrong in the operator `id`, and what to do.
    pub(crate) fn in_words(&self, id: &str) -> String {
        let name = self.name.as_ref().map(|name| format!(" `{name}`")).unwrap_or_default();
        format!(
            "the timer{name} of the key {:?} in `{id}` keeps setting itself again: {ENDLESS_AFTER} times with no record of \
             the key. Such keys are never freed, and a jump in event time fires every period in between. Stop renewing it \
             at some point or, if it is meant to go on for ever, say so with `has_endless_timers` or `with_endless_timers`",
            self.key
        )
    }
}

#[derive(Default)]
pub(crate) struct RenewalWatch {
    pub(crate) is_enabled: bool,
    /// Each watched key with its renewals so far, at the place that its hash picks. Empty until the first renewal.
    watched: Vec<Option<(KeyHash, u64)>>,
    endless: Option<(KeyHash, EndlessTimer)>,
    has_found_any: bool,
}

impl RenewalWatch {
    /// Notes that a key has had a record, or a timer that set no other.
    #[inline(always)]
    pub(crate) fn reset(&mut self, hash: KeyHash) {
        if let Some(place) = self.watched.get_mut(hash.0 as usize % WATCHED_KEYS)
            && place.take_if(|watched| watched.0 == hash).is_some()
        {
            self.endless.take_if(|endless| endless.0 == hash);
        }
    }

    /// Notes that a key's timer has set another. Returns the first endless timer, once.
    #[inline(never)]
    pub(crate) fn renew(
        &mut self,
        hash: KeyHash,
        timer: &dyn Fn() -> (String, Option<String>),
    ) -> Option<EndlessTimer> {
        self.watched.resize(WATCHED_KEYS, None);
        match &mut self.watched[hash.0 as usize % WATCHED_KEYS] {
            Some((watched, renewals)) if *watched == hash => {
                *renewals += 1;
                if *renewals >= ENDLESS_AFTER && self.endless.is_none() {
                    let (key, name) = timer();
                    self.endless = Some((hash, EndlessTimer { key, name }));
                    return self.endless().filter(|_| !std::mem::replace(&mut self.has_found_any, true));
                }
            }
            // The lowest hash keeps the place, so that keys which take turns don't evict each other for ever.
            Some((watched, renewals)) if *watched < hash || *renewals >= ENDLESS_AFTER => {}
            place => *place = Some((hash, 1)),
        }
        None
    }

    pub(crate) fn endless(&self) -> Option<EndlessTimer> {
        self.endless.as_ref().map(|(_, timer)| timer.clone())
    }
}
