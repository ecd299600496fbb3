//! Opening a keyed operator, from nothing or from a checkpoint, and putting it in one.

use std::sync::Arc;

use super::forgetting::Forgetting;
use super::{KeyedOperator, KeyedOptions, Phase};
use crate::api::function::{CallbackTime, Environment, KeyedProcessFunction, Keyspace};
use crate::api::handle::States;
use crate::codec::RoundTrips;
use crate::element::{Element, Keyed, Marker};
use crate::error::Remedy;
use crate::error::{Error, Result, guarded};
use crate::key::{KeyHasher, groups_of};
use crate::operator::reorder_buffer::ReorderBuffer;
use crate::operator::{RestoreContext, in_flight};
use crate::state::collection::CollectionStore;
use crate::state::storage::snapshot::{KeyedSnapshot, OperatorSnapshot, overlap};
use crate::state::store::KeyStore;
use crate::time::EventTime;

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    pub(crate) fn open(
        function: Arc<F>,
        options: KeyedOptions<F::In>,
        mut environment: Environment<F::Out>,
        RestoreContext { worker, space, parts, may_drop }: RestoreContext,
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
        let settled =
            parts.iter().map(|part| part.settled.unwrap_or(part.watermark)).min().unwrap_or(watermark);
        let states: Vec<_> = parts.iter().map(|part| (&part.groups, &part.state)).collect();
        let store = KeyStore::restore(space.clone(), groups.clone(), &states, may_drop)?;
        let declared = States::of(|states| function.declare_state(states));
        if !declared.broadcast.is_empty() && environment.broadcast.is_none() {
            return Err(Error::new("it declares broadcast state, but has no broadcast input"));
        }
        let stored: Vec<_> =
            parts.iter().filter_map(|part| Some((&part.groups, part.collections.as_ref()?))).collect();
        let clock = Arc::clone(&environment.clock);
        let collections = CollectionStore::restore(
            declared.keyed,
            clock,
            space.clone(),
            groups.clone(),
            &stored,
            may_drop,
        )?;
        let held = ReorderBuffer::restore(space.clone(), groups.clone(), &parts, may_drop)?;
        let backlog = in_flight::restore(&space.files, &parts, &groups)?;
        environment.proven = parts.iter().filter_map(|part| part.proven).fold(EventTime::MAX, EventTime::min);
        if !advancing && watermark > EventTime::MIN {
            environment.outputs.mark(Marker::Watermark(watermark));
        }
        guarded(|| function.open(&mut environment.worker))?;
        let mut operator = Self {
            next_snapshot: environment.clock.now() + space.tuning.snapshot_every,
            function,
            environment,
            keys: Keyspace::new(store, collections, groups, settled),
            options,
            held,
            backlog,
            watermark,
            latest: EventTime::MIN,
            phase: if advancing { Phase::Advancing } else { Phase::CaughtUp },
            forgetting: Forgetting::new(),
            space,
        };
        operator.revise(&parts)?;
        operator.process_first_records()?;
        Ok(operator)
    }

    /// Brings stored keys into line with the function's settings. All the parts of one checkpoint have the same ones.
    fn revise(&mut self, parts: &[&KeyedSnapshot]) -> Result<(), Error> {
        let Self { function, environment, keys, .. } = self;
        let revision = guarded(|| {
            let changed = parts.first().filter(|part| part.settings != function.settings());
            Ok::<_, Error>(changed.and_then(|part| function.revision(part.settings.as_deref())))
        })?;
        let (Some(revise), moment) = (revision, CallbackTime::just_after(keys.settled)) else {
            return Ok(());
        };
        keys.walk(|_| true, |keys, slot| keys.call(environment, slot, moment, &revise))
    }

    fn process_first_records(&mut self) -> Result<(), Error> {
        for (key, record) in guarded(|| Ok::<_, Error>(self.function.first_records()))? {
            let hash = KeyHasher::default().hash(&key)?;
            if self.keys.groups.contains(&hash.group()) {
                self.process(Keyed { hash, key, record }, CallbackTime::just_after(self.keys.settled))?;
            }
        }
        Ok(())
    }

    /// How far the timers have fired needs no saving: those that have not are still in the store. And the end of the
    /// input can be gone through again, so it is saved as a mark that is still to come.
    pub(super) fn part(&mut self) -> Result<KeyedSnapshot> {
        self.next_snapshot = self.environment.clock.now() + self.space.tuning.snapshot_every;
        self.keys.drop_unclaimed()?;
        let ending = !matches!(self.phase, Phase::CaughtUp | Phase::Advancing);
        let end = ending.then_some(Element::Marker(Marker::End { latest: self.latest }));
        RoundTrips::default().check_records(self.backlog.iter().filter_map(Element::record))?;
        let unhandled: Vec<_> = self.backlog.iter().chain(&end).collect();
        let backlog = (!unhandled.is_empty()).then(|| self.space.files.put_input(&unhandled));
        Ok(KeyedSnapshot {
            groups: self.keys.groups.clone(),
            watermark: self.watermark,
            advancing: self.phase == Phase::Advancing,
            backlog: backlog.transpose()?,
            state: self.keys.store.snapshot()?,
            held: self.held.snapshot()?,
            settled: Some(self.keys.settled),
            collections: self.keys.collections.snapshot()?,
            proven: Some(self.environment.proven).filter(|&proven| proven < EventTime::MAX),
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
