//! A typed query of one key, and its answer.

use std::any::{TypeId, type_name};

use super::handle::StateScope;
use crate::codec::{self, Data};
use crate::error::{Error, Result, guarded};
use crate::time::EventTime;
use crate::time::timer::Timer;

/// What a keyed function has for one key, between two of its callbacks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer<T> {
    /// The key's state, or what the query made of it.
    pub value: T,
    /// The key's pending timers: those of event time first, and each clock's earliest first.
    pub timers: Vec<Timer>,
    /// Whether records of the key have reached the operator and still wait, as they do for the watermark in time order.
    /// `value` doesn't show them yet. It is also true if too many records are on disk to search them in 20 ms.
    pub has_waiting_records: bool,
    /// Every callback up to this event time has been made.
    pub watermark: EventTime,
}

type Reply<S> = dyn FnOnce(Result<(Answer<Option<&S>>, &StateScope)>) + Send;

/// A query on its way to the key's worker.
pub(crate) struct KeyRead<K, S> {
    pub(crate) key: K,
    pub(crate) reply: Box<Reply<S>>,
}

impl<K, S> KeyRead<K, S> {
    /// A query that calls `read` on the worker, and gives `send` the result. An error or a panic fails only the query.
    pub(crate) fn new<T>(
        key: K,
        read: impl FnOnce(Option<&S>, &StateScope) -> Result<T> + Send + 'static,
        send: impl FnOnce(Result<Answer<T>, Error>) + Send + 'static,
    ) -> Self {
        let reply: Box<Reply<S>> = Box::new(|found| {
            send(guarded(|| {
                let (Answer { value, timers, has_waiting_records, watermark }, handles) = found?;
                let value = read(value, handles)?;
                handles.check().map(|()| Answer { value, timers, has_waiting_records, watermark })
            }))
        });
        Self { key, reply }
    }
}

/// Copies a value through its encoding, so that it need not be `Clone`.
pub(crate) fn copy<T: Data>(value: &T) -> Result<T> {
    codec::decode(&codec::encode(value)?)
}

/// The types of a keyed function's keys and state, which a query must name.
#[derive(Clone, Copy)]
pub(crate) struct StateTypes {
    id: TypeId,
    names: [&'static str; 2],
}

impl StateTypes {
    pub(crate) fn of<K: 'static, S: 'static>() -> Self {
        Self { id: TypeId::of::<(K, S)>(), names: [type_name::<K>(), type_name::<S>()] }
    }

    /// The index of the node `id`, if it is a keyed function of these types.
    pub(crate) fn find<'a>(
        self,
        id: &str,
        nodes: impl Iterator<Item = (&'a str, Option<Self>)>,
    ) -> Result<usize, Error> {
        let keyed =
            Vec::from_iter(nodes.enumerate().filter_map(|(index, (id, types))| Some((index, id, types?))));
        match keyed.iter().find(|node| node.1 == id) {
            Some(&(index, _, types)) if types.id == self.id => Ok(index),
            Some((.., Self { names: [key, state], .. })) => {
                let [asked_key, asked_state] = self.names;
                Err(Error::new(format!(
                    "`{id}` has keys of the type `{key}` and state of `{state}`, and not `{asked_key}` and `{asked_state}`"
                )))
            }
            None => {
                let ids = Vec::from_iter(keyed.iter().map(|node| node.1));
                Err(Error::new(format!("the job has no keyed function `{id}`, only {ids:?}")))
            }
        }
    }
}
