//! Answers an observer's queries about the keys of a keyed operator.

use super::KeyedOperator;
use crate::api::function::KeyedProcessFunction;
use crate::error::Result;
use crate::key::KeyHash;
use crate::metrics::view::{CollectionReader, HeldView, KeyView};
use crate::metrics::{KeyInspector, KeyLookup, MAX_SHOWN};
use crate::state::store::KeySample;
use crate::time::element::Element;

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
}
