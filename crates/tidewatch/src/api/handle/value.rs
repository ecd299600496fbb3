//! One further value for each key.

use super::{Descriptor, HasState, StateHandle, States, copyable};
use crate::codec::Data;
use crate::error::Result;
use crate::state::collection::{Codec, CollectionKind, Ttl};

/// One value for each key, beside the function's own `State`, with its own TTL or codec.
///
/// Like every handle, it is declared in `declare_state`, and its methods take the callback's context. They fail if it is
/// not declared, if a value can't be encoded or decoded, or if the disk fails.
///
/// ```
/// use std::time::Duration;
/// use tidewatch::*;
///
/// const SEEN: ValueState<()> = ValueState::new("seen").with_ttl(Ttl::event_time(Duration::from_secs(3600)));
///
/// /// Passes each id once an hour at most.
/// struct FirstOnly;
///
/// impl KeyedProcessFunction for FirstOnly {
///     type Key = u64;
///     type In = u64;
///     type Out = u64;
///     type State = ();
///
///     fn declare_state(&self, states: &mut States) {
///         states.declare(&SEEN);
///     }
///
///     fn process_element(&self, id: u64, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
///         if SEEN.get(cx)?.is_none() {
///             SEEN.set(cx, &())?;
///             cx.collect(id);
///         }
///         Ok(())
///     }
/// }
///
/// let mut harness = testing::KeyedHarness::new(FirstOnly)?;
/// for minute in [0, 59, 60] {
///     harness.process(7, EventTime::from_unix_millis(minute * 60_000), 7)?;
/// }
/// assert_eq!(harness.take_output().len(), 2);
/// # Ok::<(), Error>(())
/// ```
pub struct ValueState<T> {
    descriptor: Descriptor,
    codec: Codec<T>,
}

copyable!(ValueState<T>);

impl<T: 'static> ValueState<T> {
    /// A handle to the value with this name.
    pub const fn new(name: &'static str) -> Self
    where
        T: Data,
    {
        Self::with_codec(name, Codec::serde())
    }

    /// A handle whose value is stored by a codec of your own.
    pub const fn with_codec(name: &'static str, codec: Codec<T>) -> Self {
        Self { descriptor: Descriptor::new(name), codec }
    }

    /// Gives the value a time to live.
    #[must_use]
    pub const fn with_ttl(mut self, ttl: Ttl) -> Self {
        self.descriptor.ttl = Some(ttl);
        self
    }

    /// A copy of the value. To change it, `set` it again.
    pub fn get<'a>(&self, cx: &impl HasState<'a>) -> Result<Option<T>> {
        cx.scope().open(self.descriptor.id::<Self>())?.get(self.codec.decode)
    }

    /// Replaces the value.
    pub fn set<'a>(&self, cx: &impl HasState<'a>, value: &T) -> Result<()> {
        cx.scope().open(self.descriptor.id::<Self>())?.put(&self.codec, value)
    }

    /// Removes the value and returns it.
    pub fn take<'a>(&self, cx: &impl HasState<'a>) -> Result<Option<T>> {
        self.get(cx).and_then(|value| self.clear(cx).map(|()| value))
    }

    /// Removes the value.
    pub fn clear<'a>(&self, cx: &impl HasState<'a>) -> Result<()> {
        cx.scope().open(self.descriptor.id::<Self>())?.clear()
    }
}

impl<T: 'static> StateHandle for ValueState<T> {
    fn declare_in(&self, states: &mut States) {
        states.keyed.push(self.descriptor.declaration::<Self, T>(CollectionKind::Value, self.codec));
    }
}
