//! The interval join, as a keyed function that keeps each input's records for as long as they may find a partner.

use std::ops::{Bound, RangeInclusive};
use std::time::Duration;

use super::{LateOutputs, divert};
use crate::api::function::hooks::open_and_close;
use crate::api::function::{CallbackTime, Context, JoinContext, KeyedProcessFunction, ProcessJoinFunction};
use crate::api::handle::{States, Timeline};
use crate::element::Either;
use crate::error::Result;
use crate::time::timer::{Timer, TimerName};
use crate::time::{EventTime, whole_millis};

const FORGET: TimerName = TimerName::new("forget");

/// A distance in event time from the left record of an [interval join](crate::KeyedStream::interval_join).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offset(i128);

impl Offset {
    /// The left record's own instant.
    pub const ZERO: Self = Self(0);

    /// This long before it.
    pub fn before(distance: Duration) -> Self {
        Self(-i128::from(whole_millis(distance)))
    }

    /// This long after it.
    pub fn after(distance: Duration) -> Self {
        Self(whole_millis(distance).into())
    }
}

/// Where one input's records find their partners: from and to these distances, both included.
#[derive(Clone, Copy)]
struct Reach(i128, i128);

impl Reach {
    fn partners(self, time: EventTime) -> RangeInclusive<EventTime> {
        shifted(time, self.0)..=shifted(time, self.1)
    }

    fn kept_until(self, time: EventTime) -> EventTime {
        shifted(time, self.1.max(0))
    }
}

fn shifted(time: EventTime, by_ms: i128) -> EventTime {
    let ms = (i128::from(time.unix_millis()) + by_ms).clamp(i64::MIN.into(), i64::MAX.into());
    EventTime::from_unix_millis(ms as i64)
}

pub(crate) struct IntervalJoin<F: ProcessJoinFunction> {
    function: F,
    left: (Timeline<F::Left>, Reach),
    right: (Timeline<F::Right>, Reach),
    late_outputs: LateOutputs<F::Left, F::Right>,
}

impl<F: ProcessJoinFunction> IntervalJoin<F> {
    pub(crate) fn new(
        function: F,
        interval: (Bound<Offset>, Bound<Offset>),
        late_outputs: LateOutputs<F::Left, F::Right>,
    ) -> Result<Self> {
        let read = |bound| match bound {
            Bound::Included(Offset(ms)) => Ok((ms, 0)),
            Bound::Excluded(Offset(ms)) => Ok((ms, 1)),
            Bound::Unbounded => Err("its interval needs both bounds, or records would be kept for ever"),
        };
        let (start, end) = (read(interval.0)?, read(interval.1)?);
        if start.0 > end.0 {
            return Err("its interval ends before it starts".into());
        }
        let (lower, upper) = (start.0 + start.1, end.0 - end.1);
        let (left, right) = (Timeline::new("left records"), Timeline::new("right records"));
        Ok(Self {
            function,
            left: (left, Reach(lower, upper)),
            right: (right, Reach(-upper, -lower)),
            late_outputs,
        })
    }

    fn pair(
        &self,
        left: (EventTime, &F::Left),
        right: (EventTime, &F::Right),
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let moment = CallbackTime::of_record(left.0.max(right.0), cx.watermark());
        let (environment, key, collections, timestamps) =
            (&mut *cx.environment, cx.key, cx.collections, (left.0, right.0));
        self.function.process_element(
            left.1,
            right.1,
            &mut JoinContext { environment, moment, key, collections, timestamps },
        )
    }
}

impl<F: ProcessJoinFunction> KeyedProcessFunction for IntervalJoin<F> {
    type Key = F::Key;
    type In = Either<F::Left, F::Right>;
    type Out = F::Out;
    type State = ();

    fn process_element(&self, record: Self::In, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        let (time, (lefts, from_left), (rights, from_right)) = (cx.timestamp(), &self.left, &self.right);
        // As in Flink, a record exactly at the watermark still meets the partners that are left.
        let kept_until = match record {
            _ if time < cx.watermark() => {
                let dropped = divert(record, &self.late_outputs, cx).is_some();
                cx.environment.counts.dropped_late_records += u64::from(dropped);
                return Ok(());
            }
            Either::First(left) => {
                lefts.add(cx, time, &left)?;
                let mut partners = rights.during(cx, from_left.partners(time));
                partners.try_for_each(|(theirs, right)| self.pair((time, &left), (theirs, &right), cx))?;
                from_left.kept_until(time)
            }
            Either::Second(right) => {
                rights.add(cx, time, &right)?;
                let mut partners = lefts.during(cx, from_right.partners(time));
                partners.try_for_each(|(theirs, left)| self.pair((theirs, &left), (time, &right), cx))?;
                from_right.kept_until(time)
            }
        };
        if cx.timer(FORGET).is_none_or(|next| next > kept_until.into()) {
            cx.set_timer(FORGET, kept_until);
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        let (now, (lefts, from_left), (rights, from_right)) = (cx.watermark(), &self.left, &self.right);
        let left = lefts.remove_while(cx, |time| from_left.kept_until(time) <= now)?;
        let right = rights.remove_while(cx, |time| from_right.kept_until(time) <= now)?;
        let next =
            [left.map(|time| from_left.kept_until(time)), right.map(|time| from_right.kept_until(time))];
        if let Some(next) = next.into_iter().flatten().min() {
            cx.set_timer(FORGET, next);
        }
        Ok(())
    }

    fn declare_state(&self, states: &mut States) {
        self.function.declare_state(states.declare(&self.left.0).declare(&self.right.0));
    }

    open_and_close!(of function);
}
