//! The interval join, as a keyed function that keeps each input's records for as long as they may find a partner.

use std::ops::{Bound, RangeInclusive};
use std::time::Duration;

use super::two_inputs::{LateOutputs, divert};
use crate::api::function::hooks::open_and_close;
use crate::api::function::{CallbackTime, Context, JoinContext, KeyedProcessFunction, ProcessJoinFunction};
use crate::api::handle::{States, TimeSortedState};
use crate::error::Result;
use crate::time::element::Either;
use crate::time::timer::{Timer, TimerName};
use crate::time::{EventTime, whole_millis};

const CLEANUP: TimerName = TimerName::new("forget");

/// A distance in event time from the left record of an [interval join](crate::KeyedStream::interval_join).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offset(i128);

impl Offset {
    /// The left record's own instant.
    pub const ZERO: Self = Self(0);

    /// An offset of `distance` before the left record.
    pub fn before(distance: Duration) -> Self {
        Self(-i128::from(whole_millis(distance)))
    }

    /// An offset of `distance` after the left record.
    pub fn after(distance: Duration) -> Self {
        Self(whole_millis(distance).into())
    }
}

/// The lowest and the highest offset, in milliseconds and inclusive, at which a record of one input finds its partners.
#[derive(Clone, Copy)]
struct JoinBounds(i128, i128);

impl JoinBounds {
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
    left: (TimeSortedState<F::Left>, JoinBounds),
    right: (TimeSortedState<F::Right>, JoinBounds),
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
        let left = (TimeSortedState::new("left records"), JoinBounds(lower, upper));
        let right = (TimeSortedState::new("right records"), JoinBounds(-upper, -lower));
        Ok(Self { function, left, right, late_outputs })
    }

    fn pair(
        &self,
        left: (EventTime, &F::Left),
        right: (EventTime, &F::Right),
        cx: &mut Context<Self>,
    ) -> Result<()> {
        let when = CallbackTime::of_record(left.0.max(right.0), cx.watermark());
        let (key, collections, timestamps) = (cx.key, cx.collections, (left.0, right.0));
        let mut cx = JoinContext { env: cx.env, when, key, collections, timestamps };
        self.function.process_element(left.1, right.1, &mut cx)
    }
}

impl<F: ProcessJoinFunction> KeyedProcessFunction for IntervalJoin<F> {
    type Key = F::Key;
    type In = Either<F::Left, F::Right>;
    type Out = F::Out;
    type State = ();

    fn process_element(&self, record: Self::In, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        let (time, (lefts, left_bounds), (rights, right_bounds)) = (cx.timestamp(), &self.left, &self.right);
        // As in Flink, a record exactly at the watermark still meets the partners that are left.
        let kept_until = match record {
            _ if time < cx.watermark() => {
                let dropped = divert(record, &self.late_outputs, cx).is_some();
                cx.env.counts.dropped_late_records += u64::from(dropped);
                return Ok(());
            }
            Either::First(left) => {
                lefts.add(cx, time, &left)?;
                let mut partners = rights.range(cx, left_bounds.partners(time));
                partners.try_for_each(|(theirs, right)| self.pair((time, &left), (theirs, &right), cx))?;
                left_bounds.kept_until(time)
            }
            Either::Second(right) => {
                rights.add(cx, time, &right)?;
                let mut partners = lefts.range(cx, right_bounds.partners(time));
                partners.try_for_each(|(theirs, left)| self.pair((theirs, &left), (time, &right), cx))?;
                right_bounds.kept_until(time)
            }
        };
        if cx.timer(CLEANUP).is_none_or(|next| next > kept_until.into()) {
            cx.set_timer(CLEANUP, kept_until);
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, _: &mut Option<()>, cx: &mut Context<Self>) -> Result<()> {
        let (now, (lefts, left_bounds), (rights, right_bounds)) = (cx.watermark(), &self.left, &self.right);
        let left = lefts.remove_while(cx, |time| left_bounds.kept_until(time) <= now)?;
        let right = rights.remove_while(cx, |time| right_bounds.kept_until(time) <= now)?;
        let left = left.map(|time| left_bounds.kept_until(time));
        let right = right.map(|time| right_bounds.kept_until(time));
        if let Some(next) = left.into_iter().chain(right).min() {
            cx.set_timer(CLEANUP, next);
        }
        Ok(())
    }

    fn declare_state(&self, states: &mut States) {
        self.function.declare_state(states.declare(&self.left.0).declare(&self.right.0));
    }

    open_and_close!(of function);
}
