//! `--per-case`: reduces the deadline rule's lines to one for each case, which says how it stood when the input ended.

use compact_str::CompactString;
use tidewatch::{Context, EndOfInput, EventTime, KeyedProcessFunction, Result, Timer, TimerName};

use crate::outcome::{Decision, Line, Outcome};
use crate::rule::{LineWriter, count};

const INPUT_END: TimerName = TimerName::new("the input's end");

pub(crate) struct PerCase(pub(crate) LineWriter);

impl KeyedProcessFunction for PerCase {
    type Key = CompactString;
    type In = Decision;
    type Out = Line;
    /// A timeout, a cancel or an undecided case. It is held back, because a late end would replace it.
    type State = Decision;

    const FORGETS_EARLY: bool = true;

    fn process_element(
        &self,
        decision: Decision,
        held: &mut Option<Decision>,
        cx: &mut Context<Self>,
    ) -> Result<()> {
        match (decision.outcome, held.take()) {
            (Outcome::Reopened, _) => {}
            (Outcome::Partial, mut earlier) => {
                let of_same_case = earlier.as_mut().filter(|it| it.start() == decision.start());
                of_same_case
                    .and_then(|it| it.details.as_mut())
                    .into_iter()
                    .for_each(|it| it.received = decision.details().received);
                *held = earlier;
            }
            // Every case's row shows its start record.
            (Outcome::CompletedLate, Some(earlier)) => {
                self.write(Decision { event: earlier.event, ..decision }, cx)
            }
            (outcome, earlier) => {
                earlier.into_iter().for_each(|it| self.write(it, cx));
                match outcome {
                    Outcome::TimedOut | Outcome::Cancelled | Outcome::Undecided => *held = Some(decision),
                    _ => self.write(decision, cx),
                }
            }
        }
        match held {
            Some(_) => cx.set_timer(INPUT_END, EventTime::MAX),
            None => cx.cancel_timer(INPUT_END),
        }
        Ok(())
    }

    fn on_timer(&self, _: Timer, held: &mut Option<Decision>, cx: &mut Context<Self>) -> Result<()> {
        held.take().into_iter().for_each(|it| self.write(it, cx));
        Ok(())
    }

    fn on_unfired_timer(&self, at: Timer, held: &mut Option<Decision>, cx: &mut Context<Self>) -> Result<()> {
        self.on_timer(at, held, cx)
    }

    fn forgetting_order(&self, held: &Decision, _: EventTime) -> Option<(u8, EventTime)> {
        Some((0, held.time))
    }

    fn on_forgotten(&self, held: Decision, cx: &mut Context<Self>) -> Result<()> {
        self.write(held, cx);
        Ok(())
    }

    fn end_of_input(&self) -> EndOfInput {
        EndOfInput::StopClock
    }
}

impl PerCase {
    /// The outcomes that it must be given.
    pub(crate) fn inputs() -> Vec<Outcome> {
        [Outcome::OF_CASES, &[Outcome::Partial, Outcome::Reopened]].concat()
    }

    fn write(&self, decision: Decision, cx: &mut Context<Self>) {
        count(&decision, cx);
        self.0.emit(Decision { is_final: true, ..decision }, cx);
    }
}
