//! The state in which an interval join keeps the records of one input.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use super::{Descriptor, HasState, Items, StateHandle, States};
use crate::codec::{self, Data};
use crate::error::Result;
use crate::state::collection::{Codec, CollectionKind, TreeCursor};
use crate::time::EventTime;

/// For each key, a list of records that is sorted by timestamp, so that a range of times can be read or removed.
pub(crate) struct TimeSortedState<T>(Descriptor, PhantomData<fn(T) -> T>);

impl<T: Data> TimeSortedState<T> {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self(Descriptor::new(name), PhantomData)
    }

    pub(crate) fn add<'a>(&self, cx: &impl HasState<'a>, time: EventTime, record: &T) -> Result<()> {
        cx.scope().open(self.0.id::<Self>())?.at_bytes(&sortable(time)).append(&Codec::serde(), record)
    }

    pub(crate) fn range<'a>(
        &self,
        cx: &impl HasState<'a>,
        times: RangeInclusive<EventTime>,
    ) -> Items<'a, (EventTime, T)> {
        let before = [&sortable(*times.end())[..], &[u8::MAX]].concat();
        let cursor = TreeCursor::between(sortable(*times.start()).to_vec(), Some(before));
        let decode = |key: &[u8], value: &[u8]| Ok((time_of(key)?, codec::decode(value)?));
        Items { scope: cx.scope(), id: self.0.id::<Self>(), cursor: Some(cursor), decode: Box::new(decode) }
    }

    /// Removes the earliest records while their time `is_expired`. Returns the time of the first that is left.
    pub(crate) fn remove_while<'a>(
        &self,
        cx: &impl HasState<'a>,
        is_expired: impl Fn(EventTime) -> bool,
    ) -> Result<Option<EventTime>> {
        let (scope, mut cursor) = (cx.scope(), TreeCursor::default());
        let mut open = scope.open(self.0.id::<Self>())?;
        loop {
            match open.next(&mut cursor, |key, _| time_of(key))? {
                Some(time) if is_expired(time) => open.remove()?,
                first => return Ok(first),
            }
        }
    }
}

impl<T: Data> StateHandle for TimeSortedState<T> {
    fn declare_in(&self, states: &mut States) {
        states.keyed.push(self.0.declaration::<Self, T>(CollectionKind::List, Codec::serde()));
    }
}

/// Flips the sign bit, so that the bytes sort as the times do.
fn sortable(time: EventTime) -> [u8; 8] {
    (time.unix_millis() ^ i64::MIN).to_be_bytes()
}

fn time_of(key: &[u8]) -> Result<EventTime> {
    let sortable = key.first_chunk().ok_or("a stored record has no time")?;
    Ok(EventTime::from_unix_millis(i64::from_be_bytes(*sortable) ^ i64::MIN))
}
