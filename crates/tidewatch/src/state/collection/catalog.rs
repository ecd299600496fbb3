//! The state handles that a function declares, matched by name with those in its checkpoint.

use std::any::TypeId;

use super::{Codec, Ttl};
use crate::error::{Cause, Error, Remedy, Result, guarded};
use crate::state::storage::snapshot::{HandleSnapshot, TypeSamples};
use crate::state::store::{KeyValueSampler, changed_type};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CollectionKind {
    Value,
    List,
    Map,
}

impl CollectionKind {
    /// The kind's name in checkpoints, which must not change.
    fn name(self) -> &'static str {
        match self {
            Self::Value => "value",
            Self::List => "list",
            Self::Map => "map",
        }
    }
}

/// What a handle in use must have in common with a declared one.
#[derive(Clone, Copy)]
pub(crate) struct HandleId {
    pub(crate) name: &'static str,
    pub(crate) handle_type: TypeId,
    pub(crate) ttl: Option<Ttl>,
}

type CheckSamples = dyn Fn(&mut KeyValueSampler, &TypeSamples, bool) -> Result<()>;

/// A handle as its function declares it, with its key and value types erased.
pub(crate) struct Declaration {
    pub(super) identity: HandleId,
    pub(super) kind: CollectionKind,
    opaque: [bool; 2],
    check_samples: Box<CheckSamples>,
}

impl Declaration {
    pub(crate) fn new<K: 'static, V: 'static>(
        identity: HandleId,
        kind: CollectionKind,
        keys: Codec<K>,
        values: Codec<V>,
    ) -> Self {
        let check_samples = move |samples: &mut KeyValueSampler, stored: &TypeSamples, may_drop| {
            for sample in &stored.keys {
                let mut current = Vec::new();
                (keys.encode)(&keys.restore(&mut samples.keys, sample, false)?, &mut current)?;
                if current != **sample {
                    let why = "a map's entries are found by the encoding of their keys, which can't change";
                    return Err(why.into());
                }
            }
            for sample in &stored.values {
                values.restore(&mut samples.values, sample, may_drop)?;
            }
            Ok(())
        };
        let opaque = [keys.is_opaque(), values.is_opaque()];
        Self { identity, kind, opaque, check_samples: Box::new(check_samples) }
    }
}

/// A declared handle, with what the store has learnt about it.
pub(super) struct DeclaredHandle {
    pub(super) declaration: Declaration,
    /// The handle's number in keys' directories. It is the same on every worker, since all declare the same handles.
    pub(super) number: u32,
    pub(super) written: bool,
    pub(super) samples: KeyValueSampler,
    stamps_event_time: Option<bool>,
}

#[derive(Default)]
pub(super) struct Catalog {
    pub(super) handles: Vec<DeclaredHandle>,
    /// Whether keys may still have state of a handle that is no longer declared.
    pub(super) has_dropped: bool,
    pub(super) has_ttl: bool,
}

impl Catalog {
    pub(super) fn restore(
        declarations: Vec<Declaration>,
        stored: &[&HandleSnapshot],
        may_drop: bool,
    ) -> Result<Self, Error> {
        let mut catalog = Self::default();
        let mut unused_number = stored.iter().map(|saved| saved.number + 1).max().unwrap_or(0);
        for declaration in declarations {
            let HandleId { name, ttl, .. } = declaration.identity;
            if catalog.handles.iter().any(|handle| handle.declaration.identity.name == name) {
                return Err(Error::new(format!("the state name `{name}` is declared twice")));
            }
            if ttl.is_some_and(Ttl::is_zero) {
                return Err(Error::new(format!("the state `{name}` needs a TTL of at least a millisecond")));
            }
            let matching = stored.iter().filter(|saved| saved.name == name);
            let number = matching.clone().next().map_or(unused_number, |saved| saved.number);
            unused_number = unused_number.max(number + 1);
            let stamps_event_time = ttl.map(|ttl| ttl.by_event_time);
            let samples = KeyValueSampler::default();
            let mut handle =
                DeclaredHandle { declaration, number, written: false, samples, stamps_event_time };
            for saved in matching.filter(|saved| saved.written) {
                handle.restore_from(saved, may_drop)?;
            }
            catalog.has_ttl |= ttl.is_some();
            catalog.handles.push(handle);
        }
        let unclaimed =
            stored.iter().find(|saved| saved.written && catalog.by_number(saved.number).is_none());
        if let Some(HandleSnapshot { name, .. }) = unclaimed.filter(|_| !may_drop) {
            return Err(Error::mismatch(Remedy::DropUnclaimedState.error(format!(
                "the checkpoint has the state `{name}`, which the function doesn't declare. Declare it again, or drop \
                 it with `Checkpoints::dropping_unclaimed_state`"
            ))));
        }
        catalog.has_dropped = unclaimed.is_some();
        Ok(catalog)
    }

    #[inline]
    pub(super) fn index_of(&self, used: HandleId) -> Result<usize> {
        let has_name = |id: &HandleId| std::ptr::eq(id.name, used.name) || id.name == used.name;
        let declared = self.handles.iter().map(|handle| &handle.declaration.identity);
        match declared.enumerate().find(|(_, id)| has_name(id)) {
            Some((index, id)) if (id.handle_type, id.ttl) == (used.handle_type, used.ttl) => Ok(index),
            Some(_) => Err(format!("the state `{}` was declared with another type or TTL", used.name).into()),
            None => Err(undeclared(used.name)),
        }
    }

    #[inline]
    pub(super) fn by_number(&self, number: u32) -> Option<&Declaration> {
        self.handles.iter().find(|handle| handle.number == number).map(|handle| &handle.declaration)
    }

    #[inline]
    pub(super) fn ttl_of(&self, number: u32) -> Option<Ttl> {
        self.by_number(number)?.identity.ttl
    }

    pub(super) fn stored(&self) -> Vec<HandleSnapshot> {
        let saved = |handle: &DeclaredHandle| HandleSnapshot {
            number: handle.number,
            name: handle.declaration.identity.name.to_owned(),
            kind: handle.declaration.kind.name().to_owned(),
            written: handle.written,
            stamps_event_time: handle.stamps_event_time,
            opaque: handle.declaration.opaque,
            samples: handle.samples.stored(),
        };
        self.handles.iter().map(saved).collect()
    }
}

#[cold]
fn undeclared(name: &str) -> Cause {
    format!("the state `{name}` is not declared: add it in the function's `declare_state`").into()
}

impl DeclaredHandle {
    fn restore_from(&mut self, saved: &HandleSnapshot, may_drop: bool) -> Result<(), Error> {
        let (what, kind) = (format!("state `{}`", saved.name), self.declaration.kind.name());
        if saved.kind != kind {
            return Err(changed_type(&what, format!("it was a {}, and is now a {kind}", saved.kind)));
        }
        if self.stamps_event_time.zip(saved.stamps_event_time).is_some_and(|(now, then)| now != then) {
            let why = format!("the TTL of its {what} has changed its clock since the checkpoint");
            return Err(Error::mismatch(why));
        }
        (self.written, self.stamps_event_time) = (true, self.stamps_event_time.or(saved.stamps_event_time));
        guarded(|| (self.declaration.check_samples)(&mut self.samples, &saved.samples, may_drop))
            .map_err(|why| changed_type(&what, why))
    }
}
