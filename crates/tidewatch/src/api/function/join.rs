//! The function that is given the pairs of an interval join.

use super::hooks::{declare_state, open_and_close};
use super::{CallbackTime, Environment};
use crate::codec::Data;
use crate::error::Result;
use crate::key::Key;
use crate::state::collection::CollectionStore;
use crate::time::EventTime;

/// Handles each pair that an [interval join](crate::KeyedStream::interval_join) finds.
#[allow(unused_variables)]
pub trait ProcessJoinFunction: Sized + Send + Sync + 'static {
    /// What both streams are keyed by.
    type Key: Key;
    /// The records of the first input.
    type Left: Data;
    /// The records of the second input.
    type Right: Data;
    /// The records of the main output.
    type Out: Send + 'static;

    /// Handles one pair, as soon as its second record has arrived.
    fn process_element(
        &self,
        left: &Self::Left,
        right: &Self::Right,
        cx: &mut JoinContext<Self::Key, Self::Out>,
    ) -> Result<()>;

    declare_state!();
    open_and_close!();
}

/// The context of a [`ProcessJoinFunction`] with keys `K` and main output `T`. Its timestamp is the later of the pair's.
pub struct JoinContext<'a, K, T> {
    pub(crate) env: &'a mut Environment<T>,
    pub(crate) when: CallbackTime,
    pub(crate) key: &'a K,
    pub(crate) collections: &'a CollectionStore,
    pub(crate) timestamps: (EventTime, EventTime),
}

impl<K, T> JoinContext<'_, K, T> {
    /// The timestamp of the left record.
    pub fn left_timestamp(&self) -> EventTime {
        self.timestamps.0
    }

    /// The timestamp of the right record.
    pub fn right_timestamp(&self) -> EventTime {
        self.timestamps.1
    }
}
