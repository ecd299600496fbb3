//! What a keyed operator shows an observer.

use super::KeyedOperator;
use crate::element::Element;
use crate::error::Result;
use crate::function::KeyedProcessFunction;
use crate::key::KeyHash;
use crate::reading::{HasKeys, KeyedReading, MOST_SHOWN, Reading, Sighting};
use crate::state::Sample;
use crate::view::{HeldView, KeyView, Shelves};

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    pub(super) fn keyed_reading(&mut self) -> Reading {
        let (store, (chunk_bytes, _)) = (&self.keys.store, self.keys.shelf.memory_bytes());
        let memory_bytes =
            store.hot_bytes() + chunk_bytes + self.keys.index_bytes() + self.held.memory_bytes();
        let keyed = KeyedReading { timers: store.timers(), memory_bytes, settled: self.keys.settled };
        Reading { keyed: Some(keyed), ..self.environment.reading(self.watermark) }
    }
}

impl<F: KeyedProcessFunction> HasKeys for KeyedOperator<F> {
    fn look_up(&mut self, hashes: &[KeyHash]) -> Result<Sighting> {
        let hashes =
            Vec::from_iter(hashes.iter().copied().filter(|it| self.keys.groups.contains(&it.group())));
        let (mut sighting, handles) = (Sighting::default(), self.keys.shelf.handles());
        let chunk = &mut |owner, number| self.keys.shelf.copy_chunk(owner, number);
        let mut shelves = Shelves { handles: &handles, chunk, most_items: MOST_SHOWN, measures: false };
        for &hash in &hashes {
            if let Some(entry) = self.keys.store.entry(hash)? {
                sighting.keys.extend(
                    KeyView::all_in(hash, &entry, Some(&mut shelves))?.into_iter().map(|it| (hash, it)),
                );
            }
        }
        if !hashes.is_empty() {
            let set_aside = self.backlog.iter().filter_map(|element| match element {
                Element::Record(time, keyed) if hashes.contains(&keyed.hash) => Some((*time, keyed)),
                _ => None,
            });
            let mut held = Vec::from_iter(self.held.in_memory(&hashes).chain(set_aside));
            held.sort_by_key(|(time, _)| *time);
            let shown = held.into_iter().take(MOST_SHOWN).map(|(time, keyed)| HeldView::of(time, keyed));
            (sighting.held, sighting.runs) = (shown.collect::<Result<_>>()?, self.held.runs());
        }
        Ok(sighting)
    }

    fn samples(&mut self) -> Result<[Sample; 2]> {
        self.keys.store.samples()
    }
}
