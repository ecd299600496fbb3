//! Typed handles to state that is too large to rewrite whole, or that has its own time to live.

mod broadcast;
mod folding;
mod items;
mod list;
mod map;
mod scope;
mod time_sorted;
mod value;

use std::any::TypeId;

pub use broadcast::BroadcastState;
pub use folding::{AggregateFunction, AggregatingState, ReducingState};
pub use items::Items;
pub use list::ListState;
pub use map::MapState;
pub(crate) use scope::{BroadcastScope, KeyedScope};
pub use scope::{HasState, ReadsBroadcast, StateScope, WritesBroadcast};
pub(crate) use time_sorted::TimeSortedState;
pub use value::ValueState;

use crate::state::collection::{Codec, Declaration, Identity, Kind, Ttl};

/// The handles that a function uses. Its `declare_state` fills this in.
///
/// Knowing them lets a job check their stored values against today's types before it starts.
#[derive(Default)]
pub struct States {
    pub(crate) keyed: Vec<Declaration>,
    pub(crate) broadcast: Vec<Declaration>,
}

impl States {
    /// Declares a handle. Its name must be unique in the function, and is what a checkpoint knows it by.
    pub fn declare(&mut self, handle: &impl StateHandle) -> &mut Self {
        handle.declare_in(self);
        self
    }

    pub(crate) fn of(declare: impl FnOnce(&mut Self)) -> Self {
        let mut states = Self::default();
        declare(&mut states);
        states
    }
}

/// A state handle, which can be [declared](States::declare). A type of your own that wraps handles may implement it.
pub trait StateHandle {
    /// Declares the handle, or each handle that it wraps. [`States::declare`] calls this.
    fn declare_in(&self, states: &mut States);
}

/// What every handle has.
#[derive(Clone, Copy)]
struct Descriptor {
    name: &'static str,
    ttl: Option<Ttl>,
}

impl Descriptor {
    const fn new(name: &'static str) -> Self {
        Self { name, ttl: None }
    }

    #[inline]
    fn identity<Handle: 'static>(self) -> Identity {
        Identity { name: self.name, handle_type: TypeId::of::<Handle>(), ttl: self.ttl }
    }

    /// For a handle whose items have no keys of the user's.
    fn declaration<Handle: 'static, T: 'static>(self, kind: Kind, values: Codec<T>) -> Declaration {
        Declaration::new(self.identity::<Handle>(), kind, Codec::<()>::serde(), values)
    }
}

/// Deriving these would ask the same of the values.
macro_rules! copyable {
    ($handle:ident<$($parameter:ident),*>) => {
        impl<$($parameter),*> Clone for $handle<$($parameter),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($parameter),*> Copy for $handle<$($parameter),*> {}
    };
}

use copyable;
