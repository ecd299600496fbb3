//! What a keyed operator shows an observer.

use super::KeyedOperator;
use crate::api::function::KeyedProcessFunction;
use crate::element::Element;
use crate::error::Result;
use crate::key::KeyHash;
use crate::metrics::view::{CollectionReader, HeldView, KeyView};
use crate::metrics::{KeyInspector, KeyLookup, KeyedMetrics, MOST_SHOWN, TaskMetrics};
use crate::state::store::Sample;

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    pub(super) fn keyed_reading(&mut self) -> TaskMetrics {
        let (store, (chunk_bytes, _)) = (&self.keys.store, self.keys.collections.memory_bytes());
        let memory_bytes =
            store.hot_bytes() + chunk_bytes + self.keys.index_bytes() + self.held.memory_bytes();
        let keyed = KeyedMetrics { timers: store.timers(), memory_bytes, settled: self.keys.settled };
        TaskMetrics { keyed: Some(keyed), ..self.environment.reading(self.watermark) }
    }
}

impl<F: KeyedProcessFunction> KeyInspector for KeyedOperator<F> {
    fn look_up(&mut self, hashes: &[KeyHash]) -> Result<KeyLookup> {
        let hashes =
            Vec::from_iter(hashes.iter().copied().filter(|it| self.keys.groups.contains(&it.group())));
        let (mut sighting, handles) = (KeyLookup::default(), self.keys.collections.handles());
        let chunk = &mut |owner, number| self.keys.collections.copy_chunk(owner, number);
        let mut collections =
            CollectionReader { handles: &handles, chunk, most_items: MOST_SHOWN, measures: false };
        for &hash in &hashes {
            if let Some(entry) = self.keys.store.entry(hash)? {
                sighting.keys.extend(
                    KeyView::all_in(hash, &entry, Some(&mut collections))?.into_iter().map(|it| (hash, it)),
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
