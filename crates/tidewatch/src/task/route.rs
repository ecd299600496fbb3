//! The task behind `key_by`: sends each record to its key's worker, and each mark to all of them.

use std::sync::Arc;

use super::{Batch, Inlet, Outbox, Outgoing, Setup, Step, Task};
use crate::codec::{self, Data};
use crate::element::{Element, Keyed, Mark};
use crate::error::{Error, Result};
use crate::key::{Key, KeyHasher};
use crate::report::Counts;

pub(crate) type KeySelector<T, K> = Arc<dyn Fn(&T) -> K + Send + Sync>;

pub(crate) struct RouterTask<K, T> {
    inlet: Inlet<T>,
    key_of: KeySelector<T, K>,
    hasher: KeyHasher,
    by_worker: Vec<Vec<Element<Keyed<K, T>>>>,
    encode: bool,
    counts: Counts,
}

impl<K: Key, T: Data> RouterTask<K, T> {
    pub(crate) fn new(setup: &Setup, key_of: KeySelector<T, K>) -> Self {
        Self {
            inlet: Inlet::local(setup.lanes),
            key_of,
            hasher: KeyHasher::default(),
            by_worker: (0..setup.worker.count).map(|_| Vec::new()).collect(),
            encode: setup.encode_exchanges,
            counts: Counts::default(),
        }
    }
}

impl<K: Key, T: Data> Task for RouterTask<K, T> {
    fn accept(&mut self, lane: usize, batch: Batch) -> Result<(), Error> {
        Ok(self.inlet.accept(lane, batch)?)
    }

    fn step(&mut self, outbox: &mut Outbox) -> Result<Step, Error> {
        let (workers, mut step) = (self.by_worker.len(), Step::Ready { again_at: None });
        for element in &mut self.inlet {
            match element {
                Element::Record(time, record) => {
                    let key = (self.key_of)(&record);
                    let hash = self.hasher.hash(&key).map_err(|cause| Error::new(cause).for_key(&key))?;
                    self.by_worker[hash.worker(workers)]
                        .push(Element::Record(time, Keyed { hash, key, record }));
                    self.counts.records += 1;
                }
                Element::Mark(mark) => {
                    self.by_worker.iter_mut().for_each(|buffer| buffer.push(Element::Mark(mark)));
                    if matches!(mark, Mark::End { .. }) {
                        step = Step::Finished;
                    }
                }
            }
        }
        for (to, buffer) in self.by_worker.iter_mut().enumerate() {
            let batch = if self.encode && !buffer.is_empty() {
                Some(Batch::Encoded(codec::encode(&std::mem::take(buffer))?))
            } else {
                Batch::take(buffer)
            };
            outbox.batches.extend(batch.map(|batch| Outgoing { port: 0, to, batch }));
        }
        Ok(step)
    }

    fn counts(&self) -> Counts {
        self.counts.clone()
    }
}
