//! Opens a keyed operator, empty or from a checkpoint, and takes its snapshots.

use std::sync::Arc;

use super::forgetting::Forgetting;
use super::{KeyedOperator, KeyedOptions, Progress};
use crate::api::function::{CallbackTime, Environment, KeyedBackend, KeyedProcessFunction};
use crate::api::handle::States;
use crate::codec::RoundTrips;
use crate::error::{Error, Remedy, Result, guarded};
use crate::key::{KeyHasher, groups_of};
use crate::metrics::HotKeySampler;
use crate::operator::reorder_buffer::ReorderBuffer;
use crate::operator::{RestoreContext, in_flight};
use crate::state::collection::CollectionStore;
use crate::state::storage::snapshot::{KeyedSnapshot, OperatorSnapshot, overlap};
use crate::state::store::KeyStore;
use crate::time::EventTime;
use crate::time::element::{Element, Keyed, Marker};

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    pub(crate) fn open(
        function: Arc<F>,
        options: KeyedOptions<F::In>,
        mut env: Environment<F::Out>,
        RestoreContext { worker, storage, parts, may_drop }: RestoreContext,
    ) -> Result<Self, Error> {
        let groups = groups_of(worker);
        let parts = parts.iter().filter_map(|part| match part {
            OperatorSnapshot::Keyed(part) => overlap(&part.groups, &groups).map(|_| &**part),
            _ => None,
        });
        let mut parts: Vec<&KeyedSnapshot> = parts.collect();
        if let Some(other) = parts.iter().find(|part| part.purpose != options.purpose) {
            match may_drop {
                true => parts.clear(),
                false => return Err(changed_purpose(&other.purpose, &options.purpose)),
            }
        }
        let watermark = parts.iter().map(|part| part.watermark).min().unwrap_or(EventTime::MIN);
        let advancing = parts.iter().any(|part| part.advancing);
        let processed_to =
            parts.iter().map(|part| part.settled.unwrap_or(part.watermark)).min().unwrap_or(watermark);
        let states: Vec<_> = parts.iter().map(|part| (&part.groups, &part.state)).collect();
        let mut store = KeyStore::restore(storage.clone(), groups.clone(), &states, may_drop)?;
        store.lister = F::LISTER;
        let declared = States::of(|states| function.declare_state(states));
        if !declared.broadcast.is_empty() && env.broadcast.is_none() {
            return Err(Error::new("it declares broadcast state, but has no broadcast input"));
        }
        let stored: Vec<_> =
            parts.iter().filter_map(|part| Some((&part.groups, part.collections.as_ref()?))).collect();
        let (handles, clock) = (declared.keyed, Arc::clone(&env.clock));
        let collections =
            CollectionStore::restore(handles, clock, storage.clone(), groups.clone(), &stored, may_drop)?;
        let buffer = ReorderBuffer::restore(storage.clone(), groups.clone(), &parts, may_drop)?;
        let in_flight = in_flight::restore(&storage.files, &parts, &groups)?;
        env.proven = parts.iter().filter_map(|part| part.proven).fold(EventTime::MAX, EventTime::min);
        if !advancing && watermark > EventTime::MIN {
            env.outputs.mark(Marker::Watermark(watermark));
        }
        env.renewals.is_enabled = options.purpose.is_none() && !function.has_endless_timers();
        guarded(|| function.open(&mut env.worker))?;
        let mut operator = Self {
            next_snapshot: env.clock.now() + storage.tuning.snapshot_every,
            function,
            env,
            keys: KeyedBackend::new(store, collections, groups, processed_to),
            options,
            buffer,
            in_flight,
            watermark,
            latest: EventTime::MIN,
            progress: if advancing { Progress::Advancing } else { Progress::CaughtUp },
            forgetting: Forgetting::NONE,
            has_long_keys: false,
            hot_keys: HotKeySampler::default(),
            storage,
        };
        operator.migrate(&parts)?;
        operator.process_first_records()?;
        Ok(operator)
    }

    /// Runs the function's `revision` on every key if the settings, which all the snapshots share, have changed.
    fn migrate(&mut self, parts: &[&KeyedSnapshot]) -> Result<(), Error> {
        let Self { function, env, keys, .. } = self;
        let revision = guarded(|| {
            let changed = parts.first().filter(|part| part.settings != function.settings());
            Ok::<_, Error>(changed.and_then(|part| function.revision(part.settings.as_deref())))
        })?;
        let Some(migrate) = revision else { return Ok(()) };
        let when = CallbackTime::just_after(keys.processed_to);
        keys.walk(|_| true, |keys, slot| keys.call(env, slot, when, &migrate))
    }

    fn process_first_records(&mut self) -> Result<(), Error> {
        for (key, record) in guarded(|| Ok::<_, Error>(self.function.first_records()))? {
            let hash = KeyHasher::default().hash(&key)?;
            if self.keys.groups.contains(&hash.group()) {
                self.process(Keyed { hash, key, record }, CallbackTime::just_after(self.keys.processed_to))?;
            }
        }
        Ok(())
    }

    /// Progress through the timers needs no saving, since the unfired ones are still in the store. The end of the input
    /// can be replayed, so it is saved as a marker in the in-flight buffer.
    pub(super) fn keyed_snapshot(&mut self) -> Result<KeyedSnapshot> {
        self.next_snapshot = self.env.clock.now() + self.storage.tuning.snapshot_every;
        self.keys.drop_unclaimed()?;
        let ending = !matches!(self.progress, Progress::CaughtUp | Progress::Advancing);
        let end = ending.then_some(Element::Marker(Marker::End { latest: self.latest }));
        RoundTrips::default().check_records(self.in_flight.iter().filter_map(Element::record))?;
        let unhandled: Vec<_> = self.in_flight.iter().chain(&end).collect();
        let file = (!unhandled.is_empty()).then(|| self.storage.files.put_input(&unhandled));
        Ok(KeyedSnapshot {
            groups: self.keys.groups.clone(),
            watermark: self.watermark,
            advancing: self.progress == Progress::Advancing,
            backlog: file.transpose()?,
            state: self.keys.store.snapshot()?,
            held: self.buffer.snapshot()?,
            settled: Some(self.keys.processed_to),
            collections: self.keys.collections.snapshot()?,
            proven: Some(self.env.proven).filter(|&proven| proven < EventTime::MAX),
            purpose: self.options.purpose.clone(),
            settings: self.function.settings(),
        })
    }
}

fn changed_purpose(stored: &Option<String>, today: &Option<String>) -> Error {
    let [stored, today] = [stored, today].map(|purpose| purpose.as_deref().unwrap_or("a keyed function"));
    Error::mismatch(Remedy::DropUnclaimedState.error(format!(
        "the checkpoint has the state of {stored}, and it is now {today}. Change it back, or start it empty with \
         `Checkpoints::dropping_unclaimed_state`"
    )))
}
