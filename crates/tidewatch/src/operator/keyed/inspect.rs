//! Answers an observer's and a program's queries about the keys of a keyed operator.

use std::any::Any;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::KeyedOperator;
use crate::api::function::KeyedProcessFunction;
use crate::api::query::{Answer, KeyRead};
use crate::error::Result;
use crate::key::KeyHash;
use crate::metrics::view::{CollectionReader, HeldView, KeyView, read_runs};
use crate::metrics::{KeyInspector, KeyLookup, MAX_SHOWN};
use crate::state::store::KeySample;
use crate::time::EventTime;
use crate::time::element::Element;

/// How long a typed query may hold up its worker with a search of spilled records.
const SEARCH_FOR: Duration = Duration::from_millis(20);

impl<F: KeyedProcessFunction> KeyInspector for KeyedOperator<F> {
    fn look_up(&mut self, hashes: &[KeyHash]) -> Result<KeyLookup> {
        let is_ours = |hash: &KeyHash| self.keys.groups.contains(&hash.group());
        let hashes = Vec::from_iter(hashes.iter().copied().filter(is_ours));
        let (mut lookup, handles) = (KeyLookup::default(), self.keys.collections.handles());
        let chunk = &mut |owner, number| self.keys.collections.copy_node(owner, number);
        let mut collections =
            CollectionReader { handles: &handles, chunk, max_items: MAX_SHOWN, reads_all: false };
        for &hash in &hashes {
            if let Some(entry) = self.keys.store.entry(hash)? {
                let views = KeyView::all_in(hash, &entry, Some(&mut collections))?;
                lookup.keys.extend(views.into_iter().map(|view| (hash, view)));
            }
        }
        if !hashes.is_empty() {
            let in_flight = self.in_flight.iter().filter_map(|element| match element {
                Element::Record(time, keyed) if hashes.contains(&keyed.hash) => Some((*time, keyed)),
                _ => None,
            });
            let mut buffer = Vec::from_iter(self.buffer.in_memory(&hashes).chain(in_flight));
            buffer.sort_by_key(|(time, _)| *time);
            let shown = buffer.into_iter().take(MAX_SHOWN).map(|(time, keyed)| HeldView::of(time, keyed));
            (lookup.held, lookup.runs) = (shown.collect::<Result<_>>()?, self.buffer.runs());
        }
        Ok(lookup)
    }

    fn samples(&mut self) -> Result<[KeySample; 2]> {
        self.keys.store.samples()
    }

    fn processed_to(&mut self) -> EventTime {
        self.keys.processed_to
    }

    fn read(&mut self, hash: KeyHash, read: Box<dyn Any + Send>) {
        let Ok(read) = read.downcast::<KeyRead<F::Key, F::State>>() else { return };
        let (KeyRead { key, reply }, processed_to) = (*read, self.keys.processed_to);
        let has_waiting_records = self.has_waiting_records(hash);
        let mut reply = Some(reply);
        let looked = self.keys.look_at(hash, key, |value, handles, timers| {
            let answer = Answer { value, timers, has_waiting_records, watermark: processed_to };
            if let Some(reply) = reply.take() {
                reply(Ok((answer, handles)));
            }
        });
        if let (Some(reply), Err(cause)) = (reply, looked) {
            reply(Err(cause));
        }
    }
}

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    /// Also true if the spilled records are too many to search in time, or can't be read.
    fn has_waiting_records(&self, hash: KeyHash) -> bool {
        let (hashes, until) = ([hash], Instant::now() + SEARCH_FOR);
        let go_on = |found: Vec<HeldView>| {
            let is_over = !found.is_empty() || Instant::now() > until;
            Ok(if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        self.in_flight.iter().filter_map(Element::record).any(|keyed| keyed.hash == hash)
            || self.buffer.in_memory(&hashes).next().is_some()
            || !read_runs(&self.storage.files, &self.buffer.runs(), Some(&hashes), go_on)
                .is_ok_and(|it| it.is_continue())
    }
}
