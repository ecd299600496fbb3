//! Typed handles to state that is too large to rewrite whole, or that has its own time to live.
//!
//! A handle is a constant that holds a name and codecs, like Flink's `StateDescriptor`. The data is in the operator's
//! `CollectionStore`, which each method reaches through the callback's context.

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

use crate::state::collection::{Codec, CollectionKind, Declaration, HandleId, Ttl};

/// The state handles that a function uses, which its `declare_state` lists.
///
/// Declaring them lets a job check their stored values against the current types before it starts.
#[derive(Default)]
pub struct States {
    pub(crate) keyed: Vec<Declaration>,
    pub(crate) broadcast: Vec<Declaration>,
}

impl States {
    /// Declares a handle. Checkpoints store its state under its name, which must be unique in the function.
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

/// The name and the time to live of a handle.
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
    fn id<Handle: 'static>(self) -> HandleId {
        HandleId { name: self.name, handle_type: TypeId::of::<Handle>(), ttl: self.ttl }
    }

    /// The declaration of a value or a list, whose items have no map keys.
    fn declaration<Handle: 'static, T: 'static>(self, kind: CollectionKind, values: Codec<T>) -> Declaration {
        Declaration::new(self.id::<Handle>(), kind, Codec::<()>::serde(), values)
    }
}

/// Implements `Clone` and `Copy` for a handle. Deriving them would require the same of its type parameters.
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
