//! Opening a keyed operator, from nothing or from a checkpoint, and putting it in one.

use std::sync::Arc;

use super::{KeyedOperator, Phase, RecordOrder};
use crate::codec::Shape;
use crate::element::{Element, Mark};
use crate::error::{Error, Result, guarded};
use crate::function::{Environment, KeyedProcessFunction, SideOutput};
use crate::key::groups_of;
use crate::operator::held::HeldRecords;
use crate::operator::{Origin, backlog};
use crate::report::Counts;
use crate::snapshot::{KeyedPart, Part, overlap};
use crate::state::Store;
use crate::storage::Files;
use crate::time::EventTime;

impl<F: KeyedProcessFunction> KeyedOperator<F> {
    pub(crate) fn open(
        function: Arc<F>,
        order: RecordOrder,
        late_output: Option<SideOutput<F::In>>,
        mut environment: Environment<F::Out>,
        Origin { worker, space, parts, may_drop }: Origin,
    ) -> Result<Self, Error> {
        let groups = groups_of(worker);
        let parts = parts.iter().filter_map(|part| match part {
            Part::Keyed(part) => overlap(&part.groups, &groups).map(|_| &**part),
            _ => None,
        });
        let parts: Vec<&KeyedPart> = parts.collect();
        let watermark = parts.iter().map(|part| part.watermark).min().unwrap_or(EventTime::MIN);
        let advancing = parts.iter().any(|part| part.advancing);
        let store = Store::restore(space.clone(), groups.clone(), &parts, may_drop)?;
        let held = HeldRecords::restore(space.clone(), groups.clone(), &parts, may_drop)?;
        let backlog = backlog::restore(&space.files, &parts, &groups)?;
        if !advancing && watermark > EventTime::MIN {
            environment.outputs.mark(Mark::Watermark(watermark));
        }
        guarded(|| function.open(&mut environment.worker))?;
        Ok(Self {
            function,
            environment,
            store,
            order,
            held,
            backlog,
            late_output,
            watermark,
            latest: EventTime::MIN,
            phase: if advancing { Phase::Advancing } else { Phase::CaughtUp },
            counts: Counts::default(),
            space,
            groups,
        })
    }

    /// How far the timers have fired needs no saving: those that have not are still in the store. And the end of the
    /// input can be gone through again, so it is saved as a mark that is still to come.
    pub(super) fn part(&mut self) -> Result<KeyedPart> {
        let ending = !matches!(self.phase, Phase::CaughtUp | Phase::Advancing);
        let end = ending.then_some(Element::Mark(Mark::End { latest: self.latest }));
        let unhandled: Vec<_> = self.backlog.iter().chain(&end).collect();
        Shape::of(&unhandled, None)?;
        let backlog =
            (!unhandled.is_empty()).then(|| self.space.files.put("input", &Files::encode(&unhandled)?));
        Ok(KeyedPart {
            groups: self.groups.clone(),
            watermark: self.watermark,
            advancing: self.phase == Phase::Advancing,
            backlog: backlog.transpose()?,
            state: self.store.snapshot()?,
            held: self.held.snapshot()?,
        })
    }
}
